"""Builds the model and its step from a recipe, and moves their state in and out."""

import numpy as np
from mindspore import Parameter, Tensor

from mindreid.checkpoint.tensors import Arrays
from mindreid.config import Config
from mindreid.data.loader import Batch
from mindreid.device.collectives import broadcast
from mindreid.device.ranks import ALONE
from mindreid.device.session import Device, prefer_native_convolution
from mindreid.layers import Layers, LoweredLayers, NativeLayers
from mindreid.losses import BatchHardTriplet, CrossEntropy
from mindreid.losses.cross_entropy import ShardedCrossEntropy
from mindreid.models.classifier import ClassifyingNetwork, LinearClassifier
from mindreid.models.encoder import Encoder
from mindreid.models.weights import arrays_of, load_arrays
from mindreid.training.loss_scale import LossScale
from mindreid.training.objective import Objective
from mindreid.training.optimizers import make_optimizer
from mindreid.training.step import LossScaleStep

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
    return Encoder(config.model, layers, device.ranks if parallel.global_neck_statistics else ALONE)


class Learner:
    def __init__(
        self, encoder: Encoder, config: Config, classes: int, rates: np.ndarray, device: Device
    ) -> None:
        self.encoder, ranks = encoder, device.ranks
        loss, train = config.loss, config.train
        self.is_sharded = config.parallel.shard_classifier
        class_ranks = ranks if self.is_sharded else ALONE
        self.classes = class_ranks.share(classes)
        classifier = LinearClassifier(
            encoder.width, classes, config.model.classifier_std, train.seed, class_ranks
        )
        identity = CrossEntropy(loss.label_smoothing)
        if self.is_sharded:
            identity = ShardedCrossEntropy(loss.label_smoothing, classes, ranks)
        self.objective = Objective(
            ClassifyingNetwork(encoder, classifier),
            identity,
            BatchHardTriplet(loss.triplet_margin, loss.triplet_distance),
            loss.identity_weight,
            loss.triplet_weight,
            ranks if config.parallel.global_mining else ALONE,
        )
        self.optimizer = make_optimizer(config.optimizer, self.objective.trainable_params(), rates)
        self.loss_scale = LossScale(1, dynamic=False)
        if device.mixed_precision(config):
            self.loss_scale = LossScale(train.loss_scale, train.dynamic_loss_scale)
        self.step = LossScaleStep(
            self.objective,
            self.optimizer,
            self.loss_scale,
            config.optimizer.clip_norm,
            ranks=ranks,
            sharded=classifier.trainable_params() if self.is_sharded else (),
        )

    def compile(self, number: int, batch: Batch) -> None:
        self.step.compile(*map(Tensor.from_numpy, batch))

    def take_step(self, number: int, batch: Batch) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
        return self.step(*map(Tensor.from_numpy, batch))

    def _is_shard(self, name: str) -> bool:
        return self.is_sharded and name.endswith(_CLASSIFIER)  # the optimiser's copies end alike

    def _state(self) -> list[Parameter]:
        """All that resuming needs besides the encoder."""
        elsewhere = {parameter.name for parameter in self.encoder.get_parameters()}
        elsewhere |= {"learning_rate", "rollback.saved"}
        if not self.loss_scale.dynamic:
            elsewhere.add(self.loss_scale.value.name)
        return [parameter for parameter in self.step.get_parameters() if parameter.name not in elsewhere]

    def broadcast_weights(self) -> None:
        broadcast([weight for weight in self.objective.get_parameters() if not self._is_shard(weight.name)])

    def weights(self) -> Arrays:
        return arrays_of(self.encoder.get_parameters())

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
        parameters = [*self.encoder.get_parameters(), *self._state()]
        load_arrays(parameters, weights | state, "The checkpoint does not fit its own recipe.")
