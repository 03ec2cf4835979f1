"""What mindreid knows about a backbone, a loss or a dataset layout, whether it is built in or a plugin's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from mindreid.registry.lookup import with_options

if TYPE_CHECKING:
    from mindreid.config.data import DataConfig
    from mindreid.config.model import ModelConfig
    from mindreid.config.schema import Config

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Pretrained:
    """Published weights of a backbone, and the images that they were trained on."""

    name: str  # on Hugging Face, or the folder that the user brings them to
    image_size: tuple[int, int] = (224, 224)
    pixel_mean: tuple[float, float, float] = IMAGENET_MEAN
    pixel_std: tuple[float, float, float] = IMAGENET_STD
    to_bring: str | None = None  # the file and its home, if they are not on Hugging Face


@dataclass(frozen=True, kw_only=True)
class BackboneSpec:
    """All that mindreid knows about one backbone. Only `build` may import MindSpore."""

    weights: tuple[Pretrained, ...] = ()  # the first is the default of model.pretrained
    keys: tuple[str, ...] = ("pool", "parts")  # those of config.model.OPTIONAL_KEYS that it takes
    has_branches: bool = False  # whether model.parts may be mgn
    is_large: bool = False  # a process that trains it takes about 2 GB before any image
    is_plain: bool = False  # it is made of MindSpore's own cells, and not of `layers`

    def build(self, config: "Config", layers: Any) -> Any:
        """Returns a Cell made of `layers`. Any further parameter of this method is a key of model.options.

        The Cell has `channels`, and `stages()`, which lists the cells of each stage. It takes normalised
        images, then its draws if it has any. It returns a feature map, or a tuple with one for each branch.
        If `keys` lacks "pool", it returns float32 features [N, channels] instead.
        """
        raise NotImplementedError

    def check(self, config: "Config") -> None:
        """Raises ValueError for a recipe that this backbone cannot follow."""

    def stage_count(self) -> int | None:
        """The length of `stages()`, if it is known before the Cell is built."""
        return None

    def draws(self, model: "ModelConfig") -> int:
        """How many uniform random numbers it needs for each image in training."""
        return 0

    def image_bytes(self, config: "Config") -> float:
        """An estimate of the activations of one image in training, in the lowered layers. 0 is unknown."""
        return 0

    def convert(self, weights: Weights, model: "ModelConfig") -> Weights:
        """Gives another library's weights the names and shapes of this Cell's parameters."""
        return weights

    def resize(self, weights: Weights, shapes: Mapping[str, tuple[int, ...]]) -> Weights:
        """Fits weights from another image size to `shapes`. Here the names start with `backbone.`."""
        return weights

    def arguments(self, model: "ModelConfig") -> dict[str, Any]:
        return with_options(partial(self.build, cast(Any, None)), {}, model.options, "model.options")


@dataclass(frozen=True, kw_only=True)
class PlainBackbone(BackboneSpec):
    """A function that returns an ordinary Cell."""

    make: Callable[..., Any]
    rename: Callable[[Weights], Weights] | None = None
    is_plain: bool = True

    def build(self, config: "Config", layers: Any, **options: Any) -> Any:
        return self.make(config, **options)

    def convert(self, weights: Weights, model: "ModelConfig") -> Weights:
        return self.rename(weights) if self.rename else weights

    def arguments(self, model: "ModelConfig") -> dict[str, Any]:
        return with_options(self.make, {}, model.options, "model.options")


@dataclass(frozen=True)
class LossSpec:
    """`make` takes the recipe, and any of `classes`, `width` and `ranks` by name. It returns the loss's Cell.

    `ranks` share out the classes. Only a loss that takes them can use the logits of a sharded classifier.
    """

    make: Callable[..., Any]
    takes: Literal["features", "logits"] = "features"
    batch_fields: tuple[str, ...] = ()  # those of the batch that the Cell takes after the labels

    def arguments(
        self, name: str, options: Mapping[str, Any], classes: int = 0, width: int = 0, ranks: Any = None
    ) -> dict[str, Any]:
        given = {"classes": classes, "width": width, "ranks": ranks}
        return with_options(self.make, given, options, f"loss.extra.{name}")


@dataclass(frozen=True)
class LayoutSpec:
    """`read` takes a folder, and the recipe's `data` section by name.

    A built-in one returns a Dataset. A plugin's returns rows, which are then checked like a manifest's.
    """

    title: str
    read: Callable[..., Any]
    marks: tuple[str, ...] = ()  # a folder that holds any of these paths has this layout

    def arguments(self, data: "DataConfig") -> dict[str, Any]:
        return with_options(self.read, {"data": data}, data.options if data.layout else {}, "data.options")
