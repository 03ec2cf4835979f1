"""The `loss` and `finetune` sections of a recipe."""

import re
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from mindreid.config.section import Fraction, Natural, NotNegative, Positive, Section
from mindreid.registry import LOSSES, NAME

Cosine = Annotated[float, Field(ge=-1, le=1)]

# Their specs say this too, but reading those would import MindSpore.
BUILT_IN_ON_LOGITS = ("identity", "focal")


class ExtraLoss(Section):
    """A plugin's loss has a weight. Its other keys are the plugin's own options."""

    model_config = ConfigDict(extra="allow")

    weight: NotNegative = 1.0


class LossConfig(Section):
    """Each `NAME_weight` belongs to the loss that a file in `losses/` registers as NAME."""

    identity_weight: NotNegative = 1.0
    """Weight of the cross-entropy."""
    label_smoothing: Fraction = 0.1
    """Share of the target that is spread over all classes."""
    focal_weight: NotNegative = 0
    """Weight of the focal cross-entropy."""
    focal_gamma: NotNegative = 2
    """The focal loss's exponent."""
    features: Literal["before", "after"] = "before"
    """Whether the losses below take the pooled feature, or the one after the neck."""
    triplet_weight: NotNegative = 1.0
    """Weight of the batch-hard triplet."""
    triplet_margin: NotNegative | None = 0.3
    """`null` gives the soft margin."""
    triplet_distance: Literal["euclidean", "squared_euclidean", "cosine"] = "euclidean"
    """The distance that the batch-hard triplet uses."""
    unit_triplet_weight: NotNegative = 0
    """Weight of a batch-hard triplet on L2-normalised features."""
    unit_triplet_margin: NotNegative | None = 0.3
    """`null` gives the soft margin."""
    weighted_triplet_weight: NotNegative = 0
    """Weight of the soft triplet over all pairs, each weighted by its hardness."""
    centre_weight: NotNegative = 0
    """Weight of the centre loss, such as 5e-4."""
    centre_lr: Positive = 0.5
    """The centres move by plain SGD at this rate, whatever the weight."""
    circle_weight: NotNegative = 0
    """Weight of the pairwise Circle loss."""
    circle_margin: Fraction = 0.25
    """The Circle loss's margin."""
    circle_scale: Positive = 128
    """The Circle loss's scale."""
    pair_weight: NotNegative = 0
    """Weight of the cosine-embedding pair loss."""
    pair_positive_margin: Cosine = 1
    """Two images of one identity are pulled to at least this cosine."""
    pair_negative_margin: Cosine = 0.3
    """Two identities are pushed below this cosine."""
    extra: dict[str, ExtraLoss] = Field(default_factory=dict)
    """The losses that [plugins](extending.md) add, such as `loss.extra.mine.weight=0.5`."""

    def weights(self) -> dict[str, float]:
        """Returns the weight of every loss by its name, with the built-in ones first."""
        built_in = {name: getattr(self, f"{name}_weight") for name in BUILT_IN_LOSSES}
        return built_in | {name: loss.weight for name, loss in self.extra.items()}

    def options(self, name: str) -> dict[str, Any]:
        return dict(self.extra[name].model_extra or {}) if name in self.extra else {}

    def takes_logits(self) -> bool:
        """Whether any loss reaches the classifier. This needs the plugins of `extra`."""
        added = (LOSSES.added(name) for name, loss in self.extra.items() if loss.weight)
        built_in = (self.weights()[name] for name in BUILT_IN_ON_LOGITS)
        return any(built_in) or any(spec.takes == "logits" for spec in added)

    def check_something_trains(self, images_per_id: int) -> None:
        if odd := [name for name in self.extra if not re.fullmatch(NAME, name)]:
            raise ValueError(f"loss.extra needs the name of a loss, in small letters, not {odd[0][:100]!r}.")
        if built_in := sorted(self.extra.keys() & set(BUILT_IN_LOSSES)):
            raise ValueError(f"The loss {built_in[0]} is built in. Set loss.{built_in[0]}_weight instead.")
        used = {name for name, weight in self.weights().items() if weight} - {"centre"}
        if not (used & {*BUILT_IN_ON_LOGITS, *self.extra} or (used and images_per_id > 1)):
            raise ValueError(
                "With loss.identity_weight=0, only pairs can train: that needs loss.triplet_weight, "
                "or another such weight, above 0 and data.images_per_id of at least 2."
            )


BUILT_IN_LOSSES = [key.removesuffix("_weight") for key in LossConfig.model_fields if key.endswith("_weight")]


class FinetuneConfig(Section):
    backbone_lr: NotNegative = 1
    """Multiplies the backbone's learning rate."""
    head_lr: NotNegative = 1
    """The same for all that follows the backbone."""
    bias_lr: NotNegative = 1
    """A further factor for biases."""
    norm_lr: NotNegative = 1
    """A further factor for the scales and shifts of normalisations."""
    backbone_decay: NotNegative = 1
    """Multiplies the backbone's weight decay."""
    head_decay: NotNegative = 1
    """The same for all that follows the backbone."""
    bias_decay: NotNegative = 1
    """A further factor for biases."""
    norm_decay: NotNegative = 1
    """A further factor for the scales and shifts of normalisations."""
    freeze_epochs: NotNegative = 0
    """The backbone is frozen, with its statistics, for this long. The step compiles again when it thaws."""
    freeze_stages: Natural = 0
    """This many of the backbone's first stages never train. The stem is one, as is a transformer's block."""
    freeze_statistics: bool = False
    """The backbone's BatchNorm keeps the statistics that it started with."""
    average: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The saved model is a moving average (EMA) of the weights, with this decay a step."""

    def check_stages(self, stages: int | None, backbone: str) -> None:
        if stages is not None and self.freeze_stages > stages:
            raise ValueError(f"finetune.freeze_stages is at most {stages} for {backbone}.")
