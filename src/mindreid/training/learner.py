"""The learner builds the model and its step from a recipe, and moves their state in and out."""

import logging
import math
import re
from collections.abc import Sequence
from functools import cached_property, partial

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn

from mindreid.config import Config
from mindreid.data.loader import Batch
from mindreid.device import chips
from mindreid.device.collectives import broadcast
from mindreid.device.queued import QueuedGraph
from mindreid.device.ranks import ALONE
from mindreid.device.session import Device, prefer_native_convolution
from mindreid.errors import UserError
from mindreid.layers import FusedLayers, Layers, LoweredLayers, NativeLayers
from mindreid.layers.norm import Norm
from mindreid.models.encoder import Encoder
from mindreid.models.weights import arrays_of, load_arrays
from mindreid.storage.tensors import Arrays
from mindreid.training.finetuning import WeightAverage, frozen_cells, make_groups, set_modes
from mindreid.training.flat_step import FlatState, FlatStep
from mindreid.training.loss_scale import LossScale
from mindreid.training.optimizers import Clock, Optimizer
from mindreid.training.recipe_objective import make_objective
from mindreid.training.step import LossScaleStep

log = logging.getLogger(__name__)

_WEIGHTS_STREAM = 2
_CLASSIFIER = "classifier.weight"
_UNUSED_STATE = re.compile(r"(\w+\.)?classifier\.weight|group\d+\.\w+")

StepResult = tuple[Sequence[Tensor], Tensor, Tensor]  # the losses, the overflow flag and the loss scale


def activation_type(config: Config, device: Device) -> ms.Type:
    if config.train.precision == "bfloat16":
        if device.target != "Ascend" or not chips.has_infinity():
            raise UserError("train.precision=bfloat16 needs an Ascend 910B or later. Use mixed, or auto.")
        return ms.bfloat16
    return ms.float16 if device.mixed_precision(config) else ms.float32


def uses_flat_buffers(config: Config, device: Device) -> bool:
    """They save launches, which count only on a card. On CPU, tests turn them on to check their numbers."""
    by_default = config.device.fused and device.target == "Ascend"
    chosen = by_default if config.device.flat_buffers is None else config.device.flat_buffers
    return chosen and device.target != "GPU"  # MindSpore cannot share memory between tensors there


def make_encoder(config: Config, device: Device) -> Encoder:
    precision, parallel = activation_type(config, device), config.parallel
    rng = np.random.default_rng([config.train.seed, _WEIGHTS_STREAM])
    ranks = device.ranks if parallel.global_backbone_statistics else ALONE
    layers: Layers = LoweredLayers(rng, ranks)
    if not device.lowers(config, precision != ms.float32):
        prefer_native_convolution()
        is_fused = config.device.fused and device.target == "Ascend" and chips.has_infinity()
        layers = (FusedLayers if is_fused else NativeLayers)(rng, ranks, precision)
    return Encoder(config, layers, device.ranks if parallel.global_neck_statistics else ALONE)


def _statistics(encoder: Encoder) -> list[Parameter]:
    """Returns the statistics that the encoder's current mode writes."""
    norms = [cell for _, cell in encoder.cells_and_names() if isinstance(cell, Norm) and cell.training]
    return [moving for norm in norms for moving in (norm.moving_mean, norm.moving_variance)]


class Learner:
    """Restore or broadcast the weights before the first step, which may move them to flat buffers."""

    def __init__(
        self, encoder: Encoder, config: Config, classes: int, rates: np.ndarray, device: Device
    ) -> None:
        self.encoder, self._config, self._device = encoder, config, device
        finetune, train = config.finetune, config.train
        for cell in frozen_cells(encoder, finetune):
            for parameter in cell.get_parameters():
                parameter.requires_grad = False
        self.objective = make_objective(encoder, config, classes, device.ranks)
        self._classifies = self.objective.network.classifier is not None
        self.is_sharded = config.parallel.shard_classifier and self._classifies
        self.classes = (device.ranks if self.is_sharded else ALONE).share(classes)
        self._early, self._late = make_groups(self.objective.trainable_params(), config)
        if not (self._early or self._late):
            raise UserError(
                "The model has no head, and all of its backbone is frozen. Lower finetune.freeze_stages."
            )
        self._rates, self._clock = rates, Clock(rates)
        self.loss_scale = LossScale(1, dynamic=False)
        if activation_type(config, device) == ms.float16:
            self.loss_scale = LossScale(train.loss_scale, train.dynamic_loss_scale)
        live = list(encoder.get_parameters())
        self._average = WeightAverage(live, finetune.average) if finetune.average else None
        self._frozen_steps = 0  # with no head to train first, the backbone does not wait
        if self._early and self._late:
            self._frozen_steps = round(finetune.freeze_epochs * len(rates) / train.epochs)
        self._is_frozen, self._has_stepped = self._frozen_steps > 0, False

        saved = live if self._average is None else self._average.averages
        self._saved = dict(zip((each.name for each in live), saved, strict=True))  # the model file, by name
        elsewhere = {parameter.name for parameter in saved} | {"learning_rate"}
        if not self.loss_scale.dynamic:
            elsewhere.add(self.loss_scale.value.name)
        cells: list[nn.Cell] = [self.objective, *self._early, *self._late, self._clock, self.loss_scale]
        everything = {parameter.name: parameter for cell in cells for parameter in cell.get_parameters()}
        self._state = [each for name, each in everything.items() if name not in elsewhere]  # for resuming

    @cached_property
    def _flat(self) -> FlatState | None:
        if not uses_flat_buffers(self._config, self._device):
            return None
        averaged = self._saved.keys() if self._average else ()
        set_modes(self.encoder, self._config.finetune, backbone_frozen=False)
        flat = FlatState(
            self.objective,
            self._early + self._late,
            _statistics(self.encoder),
            activation_type(self._config, self._device),
            lambda weight: (self._is_shard(weight.name), weight.name in averaged),
            self._device.ranks,
        )
        if self._average is not None:
            flat.buffers += self._average.flatten(flat.buffers)
        return flat

    @cached_property
    def step(self) -> LossScaleStep:
        """The step belongs to the current phase, in which the backbone is frozen, or it is not."""
        flat, finetune = self._flat, self._config.finetune
        optimizer = Optimizer(self._early + ([] if self._is_frozen else self._late), self._clock)
        set_modes(self.encoder, finetune, self._is_frozen)
        make = (
            partial(FlatStep, state=flat)
            if flat
            else partial(LossScaleStep, rollback=_statistics(self.encoder))
        )
        step = make(
            self.objective,
            optimizer,
            self.loss_scale,
            self._config.optimizer.clip_norm,
            ranks=self._device.ranks,
            sharded=[weight for weight in optimizer.parameters if self._is_shard(weight.name)],
        )
        set_modes(self.encoder, finetune, self._is_frozen)  # the step sets every cell to train
        return step

    def _runner(self, cell: nn.Cell) -> nn.Cell | QueuedGraph:
        jit_level = self._config.device.jit_level if self._device.target == "Ascend" else "O0"
        return QueuedGraph(cell, jit_level) if self._flat else cell

    @cached_property
    def _run_step(self) -> nn.Cell | QueuedGraph:
        return self._runner(self.step)

    @cached_property
    def _run_average(self) -> nn.Cell | QueuedGraph:
        return self._runner(self._average)

    def _thaw_if_due(self, number: int) -> bool:
        if is_due := self._is_frozen and number > self._frozen_steps:
            self._is_frozen = self._has_stepped = False
            for stale in ("step", "_run_step"):
                vars(self).pop(stale, None)
        return is_due

    def _inputs(self, batch: Batch) -> list[Tensor]:
        """Only the fields that the objective uses are sent to the device."""
        return [Tensor.from_numpy(getattr(batch, name)) for name in self.objective.batch_fields]

    def compile(self, number: int, batch: Batch) -> None:
        self._thaw_if_due(number)
        self._run_step.compile(*self._inputs(batch))

    def take_step(self, number: int, batch: Batch) -> StepResult:
        if self._thaw_if_due(number):
            log.info("The backbone thaws at step %d. Compiling its step...", number)
        result: StepResult = self._run_step.compile_and_run(*self._inputs(batch))
        if self._average is not None:
            self._run_average.compile_and_run(self._average.share_at(number))
        if self._flat and not self._has_stepped:
            result[1].asnumpy()  # waits until the runtime has placed every parameter
            self._flat.require_shared()
        self._has_stepped = True
        return result

    def metrics(self, number: int, result: StepResult) -> dict[str, float | None]:
        """Reads the result of step `number` from the device. A loss that is absent or not finite is None."""
        losses, overflow, scale = result
        values = dict(zip(self.objective.terms, (float(loss.asnumpy()) for loss in losses), strict=True))
        if not self._classifies:
            values["identity_loss"] = math.nan
        skipped = int(self.loss_scale.skipped_steps.asnumpy())
        earlier_updates = number - 1 - skipped + int(overflow.asnumpy())  # a skipped step holds the schedule
        return {
            **{name: value if math.isfinite(value) else None for name, value in values.items()},
            "lr": float(self._rates[earlier_updates]),
            "loss_scale": float(scale.asnumpy()),
            "skipped_steps": skipped,
        }

    def _is_shard(self, name: str) -> bool:
        is_ours = {"backbone", "loss"}.isdisjoint(name.split("."))  # a plugin may have a classifier too
        return self.is_sharded and is_ours and name.endswith(_CLASSIFIER)  # the optimiser's copies end alike

    def broadcast_weights(self) -> None:
        broadcast([weight for weight in self.objective.get_parameters() if not self._is_shard(weight.name)])

    def weights(self) -> Arrays:
        return {name: parameter.asnumpy() for name, parameter in self._saved.items()}

    def state(self, sharded: bool) -> Arrays:
        """Returns the part that this rank alone holds, or the part that all ranks share."""
        return arrays_of(parameter for parameter in self._state if self._is_shard(parameter.name) == sharded)

    def restore(self, weights: Arrays, state: Arrays) -> None:
        # A run may move between devices of which only one scales the loss.
        scale = self.loss_scale.value
        stored_scale = state.pop(scale.name, scale.asnumpy())
        if self.loss_scale.dynamic:
            state[scale.name] = stored_scale
        if not self._classifies:  # release 0.2 stored an unused classifier, with its optimiser's state
            needed = {parameter.name for parameter in self._state}
            state = {
                name: x for name, x in state.items() if name in needed or not _UNUSED_STATE.fullmatch(name)
            }
        saved = self._saved
        state |= {saved[name].name if name in saved else name: array for name, array in weights.items()}
        load_arrays([*saved.values(), *self._state], state, "The checkpoint does not fit its own recipe.")
