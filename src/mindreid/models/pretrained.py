"""ImageNet weights with torchvision's names, as timm publishes them. This does not import MindSpore."""

import re
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from mindreid.checkpoint.tensors import Arrays
from mindreid.errors import UserError

_HUB_FILE = "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".npz")

_UNUSED = re.compile(r"^fc\.|num_batches_tracked$")
_RENAMES = (
    (r"\bbn(\d)\.", r"conv\1.norm."),
    (r"downsample\.0\.", "downsample."),
    (r"downsample\.1\.", "downsample.norm."),
    (r"norm\.weight$", "norm.gamma"),
    (r"norm\.bias$", "norm.beta"),
    (r"running_mean$", "moving_mean"),
    (r"running_var$", "moving_variance"),
)


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, _HUB_FILE)  # an offline cluster should not wait for the network
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, _HUB_FILE))
    except Exception as error:  # the hub's errors, its HTTP client's and the disk's share no base
        raise UserError(
            f"model.pretrained={name} is not a file, and fetching it from Hugging Face failed "
            f"({type(error).__name__}).\nCheck the name, or download {_HUB_FILE} from "
            f"https://huggingface.co/{name} elsewhere and give its path."
        ) from None


def find_pretrained(source: str) -> Path:
    """The file for a path, a folder or a Hugging Face name."""
    path = Path(source).expanduser()
    path = path / _HUB_FILE if path.is_dir() else path
    if path.is_file():
        return path
    if _HUB_NAME.fullmatch(source) and path.suffix not in _FILE_SUFFIXES:
        return _download(source)
    raise UserError(
        f"model.pretrained: there is no file at {path}. Give a path, a Hugging Face name or null."
    )


def backbone_name(foreign: str) -> str:
    for pattern, replacement in _RENAMES:
        foreign = re.sub(pattern, replacement, foreign)
    return f"backbone.{foreign}"


def read_pretrained(path: Path) -> Arrays:
    """The backbone's weights, under our names."""
    try:
        arrays = load_file(path)
    except (SafetensorError, TypeError) as error:
        raise UserError(
            f"model.pretrained: {path} is not a safetensors file that NumPy can read ({error}). "
            "Convert a PyTorch file with safetensors.torch.save_file(torch.load(FILE), OUT)."
        ) from None
    used = {name: array for name, array in arrays.items() if not _UNUSED.search(name)}
    return {backbone_name(name): array.astype(np.float32) for name, array in used.items()}
