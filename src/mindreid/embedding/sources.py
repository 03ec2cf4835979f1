"""A model is named by its file, by its run, or by the Hugging Face name of a pretrained backbone."""

from pathlib import Path
from typing import Any

from mindreid.config import make_config
from mindreid.errors import UserError
from mindreid.models.pretrained import find_pretrained, read_foreign
from mindreid.models.weight_names import imagenet_weights
from mindreid.registry import BACKBONES, Pretrained
from mindreid.storage.any_model import Model, ModelPath, read_model
from mindreid.storage.model import SavedModel


def _published() -> dict[str, tuple[str, Pretrained]]:
    """These are the weights that can be downloaded, each with its backbone, by their names in lower case."""
    listed = [(name, each) for name, spec in BACKBONES.all().items() for each in spec.weights]
    return {each.name.lower(): (name, each) for name, each in listed if not each.to_bring}


def find_backbone(path: Path) -> tuple[str, Pretrained] | None:
    """A file or a folder of that name comes first. A name of timm's may leave out `timm/`."""
    if path.exists() or path.is_absolute() or len(path.parts) > 2:
        return None
    published, name = _published(), path.as_posix().lower()
    return published.get(name) or published.get(f"timm/{name}")


def untrained_model(backbone: str, weights: Pretrained) -> SavedModel:
    """The embedding is the backbone's pooled feature, at the size and with the colours that it learnt on."""
    recipe: dict[str, Any] = {
        "data.image_size": weights.image_size,
        "data.interpolation": "bicubic",
        "model.backbone": backbone,
        "model.pretrained": weights.name,
        "model.pixel_mean": weights.pixel_mean,
        "model.pixel_std": weights.pixel_std,
        "model.neck": "none",
    }
    if "last_stride" in BACKBONES[backbone].keys:
        recipe["model.last_stride"] = 2  # as it was published
    config = make_config(recipe)
    arrays = imagenet_weights(read_foreign(find_pretrained(weights.name)), config.model)
    return SavedModel(arrays, config, [], 0)


def read_any_model(name: ModelPath) -> tuple[Path | None, Model]:
    """This returns the model and its file. A pretrained backbone has no file of ours."""
    path = Path(name).expanduser()
    if found := find_backbone(path):
        return None, untrained_model(*found)
    if len(path.parts) == 2 and not (path.is_absolute() or path.parent.exists()):  # like a Hugging Face name
        known = ", ".join(sorted(weights.name for _, weights in _published().values()))
        raise UserError(
            f"There is no usable checkpoint at {path}. Give a run folder, a model file, or one of these "
            f"pretrained backbones: {known}."
        )
    return read_model(path)
