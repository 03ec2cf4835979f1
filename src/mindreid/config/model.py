"""The `model` section of a recipe."""

import json
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from mindreid.config.section import Fraction, Positive, Section


class Transformer(NamedTuple):
    width: int
    depth: int
    heads: int
    patch: int
    epsilon: float
    layer_scale: bool


TRANSFORMERS = {
    "vit_trial": Transformer(96, 3, 3, 8, 1e-6, False),
    "vit_base": Transformer(768, 12, 12, 16, 1e-12, False),
    "dinov2_small": Transformer(384, 12, 6, 14, 1e-6, True),
}
_MOST_TOKENS = 4096

# What a trained model's weights depend on. The other keys only say how to train.
BACKBONE_KEYS = ("backbone", "last_stride", "stem", "ibn", "non_local", "modality_stems", "patch_stride")
HEAD_KEYS = ("pool", "parts", "stripes", "embedding_size", "neck")
NETWORK_KEYS = (*BACKBONE_KEYS, *HEAD_KEYS, "embedding", "pixel_mean", "pixel_std")


class ModelConfig(Section):
    backbone: Literal[
        "resnet10",
        "resnet18",
        "resnet34",
        "resnet50",
        "resnet101",
        "osnet_x0_25",
        "osnet_x0_5",
        "osnet_x0_75",
        "osnet_x1_0",
        "vit_trial",
        "vit_base",
        "dinov2_small",
    ] = "resnet50"
    """The network. `resnet10` and `vit_trial` are for quick trials, and have no pretrained weights."""
    pretrained: str | None = "timm/resnet50.tv_in1k"
    """A Hugging Face name, a safetensors file, a trained run or model, or `null` for random weights."""
    pixel_mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    """Subtracted from RGB values of 0 to 255."""
    pixel_std: tuple[Positive, Positive, Positive] = (58.395, 57.12, 57.375)
    """They are then divided by this."""
    last_stride: Annotated[int, Field(ge=1, le=2)] = 1
    """ResNet: the stride of the last stage."""
    stem: Literal["torchvision", "fastreid", "bot"] = "torchvision"
    """ResNet: `fastreid` pools without padding in front, and `bot` has no ReLU."""
    ibn: bool = False
    """ResNet: IBN-a in the first three stages."""
    non_local: bool = False
    """ResNet: fast-reid's non-local blocks in the second and third stages."""
    modality_stems: bool = False
    """ResNet: a stem for visible and one for infrared images, before a shared trunk."""
    patch_stride: Annotated[int, Field(ge=1, le=16)] | None = None
    """Transformer: patches overlap if this is less than their size."""
    drop_path: Annotated[float, Field(ge=0, lt=1)] = 0
    """Transformer: stochastic depth. The chance of skipping a branch rises to this at the last block."""
    pool: Literal["average", "max", "average_max", "gem"] = "average"
    """`gem` learns its power, from 3. A transformer takes its class token instead."""
    parts: Literal["none", "pcb", "mgn"] = "none"
    """`pcb` pools horizontal stripes. `mgn` has three ResNet branches, whole and in 2 and 3 stripes."""
    stripes: Annotated[int, Field(ge=2, le=32)] = 6
    """For `pcb`."""
    embedding_size: Annotated[int, Field(ge=1, le=16384)] | None = None
    """A linear layer takes each pooled part to this size, before the neck."""
    neck: Literal["centred", "relu", "none"] = "centred"
    """BatchNorm with its shift frozen, BatchNorm and ReLU, or nothing."""
    embedding: Literal["after", "before"] = "after"
    """Whether the feature after the neck, or the pooled one, is scored and exported."""
    classifier: Literal["linear", "normalised", "cosface", "arcface", "circle"] = "linear"
    """All but `linear` take the cosine between a feature and each class."""
    classifier_scale: Positive = 30
    """Multiplies the cosines."""
    classifier_margin: Fraction = 0.35
    """For `cosface`, `arcface` (in radians) and `circle`."""
    classifier_std: Positive = 0.001
    """Standard deviation of the classifier's first weights."""

    @property
    def family(self) -> str:
        return "transformer" if self.backbone in TRANSFORMERS else self.backbone.partition("net")[0] + "net"

    @property
    def part_count(self) -> int:
        return {"none": 1, "pcb": self.stripes, "mgn": 8}[self.parts]

    @property
    def draws_per_image(self) -> int:
        """Random numbers that the model needs in training."""
        return 2 * TRANSFORMERS[self.backbone].depth if self.drop_path else 0

    def patch_grid(self, image_size: tuple[int, int]) -> tuple[int, int]:
        patch = TRANSFORMERS[self.backbone].patch
        down, across = ((side - patch) // (self.patch_stride or patch) + 1 for side in image_size)
        return down, across

    def check_keys_agree(self, image_size: tuple[int, int]) -> None:
        takers = {
            "resnet": ("last_stride", "stem", "ibn", "non_local", "modality_stems", "pool", "parts"),
            "osnet": ("pool", "parts") if self.parts != "mgn" else ("pool",),
            "transformer": ("patch_stride", "drop_path"),
        }
        for key in sorted({*takers["resnet"], *takers["transformer"]} - set(takers[self.family])):
            if getattr(self, key) != (default := type(self).model_fields[key].default):
                raise ValueError(
                    f"model.{key} does not apply to {self.backbone}. Set it to {json.dumps(default)}."
                )
        if self.family == "transformer":
            if (self.patch_stride or 0) > (patch := TRANSFORMERS[self.backbone].patch):
                raise ValueError(f"model.patch_stride above the patches' size, {patch}, would skip pixels.")
            down, across = self.patch_grid(image_size)
            if min(down, across) < 1 or down * across > _MOST_TOKENS:
                raise ValueError(f"data.image_size must hold from 1 to {_MOST_TOKENS:,} patches.")
        elif min(image_size) < (
            least := 16 if self.family == "osnet" else 3 if self.stem == "fastreid" else 1
        ):
            raise ValueError(f"This backbone needs a data.image_size of at least {least} a side.")
