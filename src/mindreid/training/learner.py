"""Builds the model and its step from a recipe, and moves their state in and out."""

import logging

import numpy as np
from mindspore import Parameter, Tensor

from mindreid.checkpoint.tensors import Arrays
from mindreid.config import Config
from mindreid.data.loader import Batch
from mindreid.device.collectives import broadcast
from mindreid.device.ranks import ALONE
from mindreid.device.session import Device, prefer_native_convolution
from mindreid.layers import Layers, LoweredLayers, NativeLayers
from mindreid.layers.norm import Norm
from mindreid.models.encoder import Encoder
from mindreid.models.weights import arrays_of, load_arrays
from mindreid.training.finetuning import WeightAverage, frozen_cells, make_groups, set_modes
from mindreid.training.loss_scale import LossScale
from mindreid.training.optimizers import Clock, Optimizer
from mindreid.training.recipe_objective import make_objective
from mindreid.training.step import LossScaleStep

log = logging.getLogger(__name__)

_WEIGHTS_STREAM = 2
_CLASSIFIER = "classifier.weight"


def make_encoder(config: Config, device: Device) -> Encoder:
    mixed, parallel = device.mixed_precision(config), config.parallel
    rng = np.random.default_rng([config.train.seed, _WEIGHTS_STREAM])
    ranks = device.ranks if parallel.global_backbone_statistics else ALONE
    layers: Layers = LoweredLayers(rng, ranks)
    if not device.lowers(config, mixed):
        prefer_native_convolution()
        layers = NativeLayers(rng, ranks, mixed)
    return Encoder(config, layers, device.ranks if parallel.global_neck_statistics else ALONE)


def _tensors(batch: Batch) -> list[Tensor]:
    return [Tensor.from_numpy(array) for array in batch if array is not None]


class Learner:
    """`step` is the current phase's: the backbone is frozen, or it is not."""

    def __init__(
        self, encoder: Encoder, config: Config, classes: int, rates: np.ndarray, device: Device
    ) -> None:
        self.encoder, self._config, self._ranks = encoder, config, device.ranks
        finetune, train = config.finetune, config.train
        self.is_sharded = config.parallel.shard_classifier
        self.classes = (device.ranks if self.is_sharded else ALONE).share(classes)
        for cell in frozen_cells(encoder, finetune):
            for parameter in cell.get_parameters():
                parameter.requires_grad = False
        self.objective = make_objective(encoder, config, classes, device.ranks)
        early, late = make_groups(self.objective.trainable_params(), config)
        clock = Clock(rates)
        self.optimizer, self._early_optimizer = Optimizer(early + late, clock), Optimizer(early, clock)
        self.loss_scale = LossScale(1, dynamic=False)
        if device.mixed_precision(config):
            self.loss_scale = LossScale(train.loss_scale, train.dynamic_loss_scale)
        self._average = (
            WeightAverage(list(encoder.get_parameters()), finetune.average) if finetune.average else None
        )
        self._frozen_steps = round(finetune.freeze_epochs * len(rates) / train.epochs) if late else 0
        self._enter_phase(self._frozen_steps > 0)

    def _enter_phase(self, frozen: bool) -> None:
        set_modes(self.encoder, self._config.finetune, frozen)
        norms = [
            cell for _, cell in self.encoder.cells_and_names() if isinstance(cell, Norm) and cell.training
        ]
        self._is_frozen = frozen
        self.step = LossScaleStep(
            self.objective,
            self._early_optimizer if frozen else self.optimizer,
            self.loss_scale,
            self._config.optimizer.clip_norm,
            ranks=self._ranks,
            sharded=[weight for weight in self.optimizer.parameters if self._is_shard(weight.name)],
            rollback=[moving for norm in norms for moving in (norm.moving_mean, norm.moving_variance)],
        )
        set_modes(self.encoder, self._config.finetune, frozen)  # the step sets every cell to train

    def compile(self, number: int, batch: Batch) -> None:
        if self._is_frozen and number > self._frozen_steps:
            self._enter_phase(frozen=False)
        self.step.compile(*_tensors(batch))

    def take_step(self, number: int, batch: Batch) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
        if self._is_frozen and number > self._frozen_steps:
            log.info("The backbone thaws at step %d. Compiling its step...", number)
            self._enter_phase(frozen=False)
        result: tuple[tuple[Tensor, ...], Tensor, Tensor] = self.step(*_tensors(batch))
        if self._average is not None:
            self._average.update(number)
        return result

    def _is_shard(self, name: str) -> bool:
        return self.is_sharded and name.endswith(_CLASSIFIER)  # the optimiser's copies end alike

    def _saved(self) -> dict[str, Parameter]:
        """What the model file holds, by its name there."""
        live = list(self.encoder.get_parameters())
        saved = live if self._average is None else self._average.averages
        return {named.name: parameter for named, parameter in zip(live, saved, strict=True)}

    def _state(self) -> list[Parameter]:
        """All that resuming needs besides the model file."""
        elsewhere = {parameter.name for parameter in self._saved().values()} | {"learning_rate"}
        if not self.loss_scale.dynamic:
            elsewhere.add(self.loss_scale.value.name)
        cells = (self.objective, self.optimizer, self.loss_scale)
        everything = {parameter.name: parameter for cell in cells for parameter in cell.get_parameters()}
        return [parameter for name, parameter in everything.items() if name not in elsewhere]

    def broadcast_weights(self) -> None:
        broadcast([weight for weight in self.objective.get_parameters() if not self._is_shard(weight.name)])

    def weights(self) -> Arrays:
        return {name: parameter.asnumpy() for name, parameter in self._saved().items()}

    def state(self, sharded: bool) -> Arrays:
        """The part that this rank alone holds, or the part that all ranks share."""
        return arrays_of(
            parameter for parameter in self._state() if self._is_shard(parameter.name) == sharded
        )

    def restore(self, weights: Arrays, state: Arrays) -> None:
        # A run may move between devices of which only one scales the loss.
        scale = self.loss_scale.value
        stored_scale = state.pop(scale.name, scale.asnumpy())
        if self.loss_scale.dynamic:
            state[scale.name] = stored_scale
        saved = self._saved()
        state |= {saved[name].name if name in saved else name: array for name, array in weights.items()}
        load_arrays([*saved.values(), *self._state()], state, "The checkpoint does not fit its own recipe.")
