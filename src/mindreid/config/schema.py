"""Every key of a recipe. The defaults are the strong baseline's (Luo et al., 2019)."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from mindreid.config.data import DataConfig
from mindreid.config.learning import FinetuneConfig, LossConfig
from mindreid.config.model import ModelConfig
from mindreid.config.section import Count, Fraction, Natural, NotNegative, Positive, Section
from mindreid.errors import UserError
from mindreid.registry import BACKBONES, LAYOUTS, LOSSES


class AugmentConfig(Section):
    flip: Fraction = 0.5
    """Chance of mirroring an image left to right."""
    pad: Annotated[int, Field(ge=0, le=4096)] = 10
    """Black pixels added on each side before a random crop."""
    erase: Fraction = 0.5
    """Chance of painting a rectangle in the mean colour."""
    erase_area: tuple[Fraction, Fraction] = (0.02, 0.4)
    """Least and greatest share of the image that it covers."""
    jitter: Fraction = 0
    """Chance of colour jitter, by the next four."""
    brightness: Fraction = 0.2
    """Its factor lies within this of 1."""
    contrast: Fraction = 0.15
    """The same for contrast."""
    saturation: Fraction = 0.1
    """The same for saturation."""
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0
    """The greatest turn of the hue, as a share of the circle."""
    greyscale: Fraction = 0
    """Chance of dropping the colour."""
    autoaugment: Fraction = 0
    """Chance of applying AutoAugment's ImageNet policy."""


class OptimizerConfig(Section):
    name: Literal["adam", "adamw", "sgd"] = "adam"
    """The optimiser."""
    lr: Positive = 3.5e-4
    """The learning rate after warm-up."""
    weight_decay: NotNegative = 5e-4
    """L2 for `adam` and `sgd`, decoupled for `adamw`."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """For `sgd`."""
    clip_norm: Positive | None = None
    """Greatest global norm of the gradients."""


class ScheduleConfig(Section):
    name: Literal["steps", "cosine"] = "steps"
    """How the learning rate falls after warm-up."""
    warmup_epochs: NotNegative = 10
    """Length of the linear warm-up."""
    warmup_factor: Fraction = 0.01
    """Share of the learning rate that it starts from."""
    milestones: tuple[Positive, ...] = (40, 70)
    """For `steps`: the epochs after which the rate falls."""
    gamma: Fraction = 0.1
    """For `steps`: the factor at each milestone."""
    flat_epochs: NotNegative = 0
    """For `cosine`: it starts to fall after this epoch, or after the warm-up if that ends later."""
    final_factor: Fraction = 0.001
    """For `cosine`: the share of the learning rate that it ends at."""


class TrainConfig(Section):
    epochs: Count = 120
    """An epoch has as many batches as the training images fill."""
    max_steps: Count | None = None
    """Stops early without reshaping the schedule."""
    seed: Natural = 0
    """Decides the first weights and every batch."""
    precision: Literal["auto", "float32", "mixed", "bfloat16"] = "auto"
    """`auto` is `mixed` (a float16 backbone) on Ascend, and `float32` elsewhere. `bfloat16` needs a 910B."""
    loss_scale: Annotated[float, Field(ge=1, le=2**100)] = 65536
    """The first loss scale, in mixed precision."""
    dynamic_loss_scale: bool = True
    """`false` keeps the scale fixed."""
    log_every: Count = 20
    """Steps between log lines."""
    checkpoint_every: Count | None = None
    """Steps between checkpoints, besides the timed ones."""
    checkpoint_minutes: Positive = 10
    """Minutes between timed checkpoints."""
    keep_checkpoints: Count = 2
    """Older ones are deleted."""
    evaluate: bool = True
    """Scores the model at the end, and its validation split during training."""
    validate_every: Natural | None = None
    """Epochs between validation scores. `null` is a tenth of the run, from 1 to 5. 0 turns them off."""
    check_learning: bool = True
    """Ends a run that has diverged or collapsed as a failure."""
    summaries: bool = True
    """Writes MindInsight summaries in the run's folder."""
    tensorboard: bool = False
    """Also writes TensorBoard events. It needs `mindreid[tensorboard]`."""
    deterministic: bool = False
    """Bit-identical runs, at the cost of speed."""
    profile_steps: Natural = 0
    """Records a MindSpore profile of this many steps in `RUN/profile`."""


class ParallelConfig(Section):
    global_mining: bool = True
    """Mines triplets over the global batch. `false` mines on each rank."""
    global_backbone_statistics: bool = True
    """The backbone's BatchNorm uses the global batch. `false` uses each rank's images."""
    global_neck_statistics: bool = True
    """The same for the neck."""
    shard_classifier: bool = False
    """Each rank holds a slice of the classes."""


class DeviceConfig(Section):
    layers: Literal["auto", "native", "lowered"] = "auto"
    """`auto` is `lowered` for float32 on CPU, and `native` otherwise."""
    fused: bool = True
    """Trains with the operators that only Ascend has. `false` keeps to those that CPU tests check."""
    flat_buffers: bool | None = None
    """Holds the weights and their state in a few buffers. `null` follows `fused` on Ascend."""
    jit_level: Literal["O0", "O1"] = "O0"
    """On Ascend, `O1` fuses small operators and compiles for longer."""


class Config(Section):
    data: DataConfig = DataConfig()
    augment: AugmentConfig = AugmentConfig()
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    finetune: FinetuneConfig = FinetuneConfig()
    train: TrainConfig = TrainConfig()
    parallel: ParallelConfig = ParallelConfig()
    device: DeviceConfig = DeviceConfig()

    def flat(self) -> dict[str, Any]:
        """Values by dotted key."""
        sections = self.model_dump(mode="json")
        return {f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()}

    def _check_backbone(self) -> None:
        spec = self.model.spec
        self.model.check_keys_apply()
        spec.check(self)
        self.finetune.check_stages(spec.stage_count(), self.model.backbone)
        if spec.is_plain and self.device.layers == "lowered":
            raise ValueError(f"{self.model.backbone} has no lowered form. Leave device.layers at auto.")

    def check_plugins(self) -> None:
        """Finds every plugin that the recipe names, and lets each check its keys. Training needs this."""
        try:
            if self.model.backbone not in BACKBONES.built_in():
                self._check_backbone()
        except ValueError as error:
            raise UserError(str(error)) from None
        if self.data.layout:
            LAYOUTS[self.data.layout].arguments(self.data)
        for name in (name for name, loss in self.loss.extra.items() if loss.weight):
            spec = LOSSES.added(name)
            arguments = spec.arguments(name, self.loss.options(name))
            if spec.takes == "logits" and self.parallel.shard_classifier and "ranks" not in arguments:
                raise UserError(
                    f"The loss {name} needs the logits of all classes. Drop parallel.shard_classifier."
                )

    @model_validator(mode="after")
    def _keys_agree(self) -> "Config":
        if self.schedule.warmup_epochs > self.train.epochs:
            raise ValueError(
                f"The warm-up (schedule.warmup_epochs={self.schedule.warmup_epochs:g}) is longer than the "
                f"run (train.epochs={self.train.epochs}). Shorten it, or stop early with train.max_steps."
            )
        if self.device.layers == "lowered" and self.train.precision in ("mixed", "bfloat16"):
            raise ValueError(
                f"device.layers=lowered is float32 only. Drop it or train.precision={self.train.precision}."
            )
        if self.train.precision == "bfloat16" and not self.device.fused:
            raise ValueError("train.precision=bfloat16 needs device.fused=true. Use mixed instead.")
        if self.data.sampler == "modality" and self.data.images_per_id % 2:
            raise ValueError("data.sampler=modality needs an even data.images_per_id: half for each.")
        if self.augment.erase_area[0] > self.augment.erase_area[1]:
            raise ValueError("augment.erase_area must be [least, greatest].")
        if self.data.options and not self.data.layout:
            raise ValueError("data.options needs data.layout, the layout that they are for.")
        if self.model.modality_stems and self.data.sampler != "modality":
            raise ValueError("model.modality_stems needs data.sampler=modality.")
        # Without the key, a trained model may yet say which it is. A stored recipe opens without its plugin.
        if "backbone" in self.model.model_fields_set and self.model.backbone in BACKBONES.built_in():
            self._check_backbone()
        self.loss.check_something_trains(self.data.images_per_id)
        if self.loss.centre_weight and self.model.parts == "mgn":
            raise ValueError("The centre loss takes one feature an image, and model.parts=mgn gives five.")
        return self
