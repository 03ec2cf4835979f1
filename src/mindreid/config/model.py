"""The `model` section of a recipe."""

import json
import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from mindreid.config.section import Fraction, Options, Positive, Section
from mindreid.registry import BACKBONES, IMAGENET_MEAN, IMAGENET_STD, NAME, BackboneSpec

# A backbone's spec says which of these it takes. The others must keep their defaults.
OPTIONAL_KEYS = (
    "drop_path",
    "ibn",
    "last_stride",
    "modality_stems",
    "non_local",
    "parts",
    "patch_stride",
    "pool",
    "stem",
)
# What a trained model's weights depend on. The other keys only say how to train.
BACKBONE_KEYS = ("backbone", "last_stride", "stem", "ibn", "non_local", "modality_stems", "patch_stride")
HEAD_KEYS = ("pool", "parts", "stripes", "embedding_size", "neck")
NETWORK_KEYS = (*BACKBONE_KEYS, "options", *HEAD_KEYS, "embedding", "pixel_mean", "pixel_std")


class ModelConfig(Section):
    backbone: str = "resnet50"
    """A [built-in network](recipes.md#pretrained-weights), or one that a [plugin](extending.md) adds."""
    options: Options = Field(default_factory=dict)
    """The backbone's own options, such as `model.options.width=32`."""
    pretrained: str | None = "timm/resnet50.tv_in1k"
    """A Hugging Face name, a safetensors file, a trained run or model, or `null` for random weights.
    The default follows the backbone."""
    pixel_mean: tuple[float, float, float] = IMAGENET_MEAN
    """Subtracted from RGB values of 0 to 255."""
    pixel_std: tuple[Positive, Positive, Positive] = IMAGENET_STD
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
    """Vision Transformer: patches overlap if this is less than their size."""
    drop_path: Annotated[float, Field(ge=0, lt=1)] = 0
    """Stochastic depth of ViT, Swin and ConvNeXt: the chance that the last block skips a branch."""
    pool: Literal["average", "max", "average_max", "gem"] = "average"
    """`gem` learns its power, from 3. A Vision Transformer takes its class token instead."""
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

    @field_validator("backbone")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(NAME, name.lower()):
            raise ValueError(f"it must be a name, such as {', '.join(BACKBONES.built_in())}")
        return name.lower()

    @property
    def spec(self) -> BackboneSpec:
        """The backbone's description. A backbone that is not built in needs its plugin for this."""
        return BACKBONES[self.backbone]

    @property
    def part_count(self) -> int:
        return {"none": 1, "pcb": self.stripes, "mgn": 8}[self.parts]

    @property
    def draws_per_image(self) -> int:
        """How many random numbers the model needs for each image in training."""
        return self.spec.draws(self)

    def check_keys_apply(self) -> None:
        spec = self.spec
        for key in OPTIONAL_KEYS:
            value, default = getattr(self, key), type(self).model_fields[key].default
            if value != default and (key not in spec.keys or (value == "mgn" and not spec.has_branches)):
                raise ValueError(
                    f"model.{key} does not apply to {self.backbone}. Set it to {json.dumps(default)}."
                )
        spec.arguments(self)
