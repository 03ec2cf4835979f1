"""The part of a model that is kept after training: images in, features out."""

from functools import partial

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.config.schema import Config
from mindreid.device.ranks import ALONE, Ranks
from mindreid.layers import Layers
from mindreid.layers.lengths import unit_length
from mindreid.layers.lowered.units import bake
from mindreid.models.plain import plain_backbone
from mindreid.models.pooling import Pooling
from mindreid.models.weights import load_arrays
from mindreid.storage.tensors import Arrays


class Reduce(nn.Cell):
    """This applies a linear layer to each part."""

    def __init__(self, weight: np.ndarray) -> None:
        super().__init__()
        self.weight, self.project = Parameter(weight), ops.BatchMatMul(transpose_b=True)

    def construct(self, pooled: Tensor) -> Tensor:
        parts, outputs, inputs = self.weight.shape
        reduced = self.project(ops.transpose(pooled.reshape(-1, parts, inputs), (1, 0, 2)), self.weight)
        return ops.transpose(reduced, (1, 0, 2)).reshape(-1, parts * outputs)


class Encoder(nn.Cell):
    """The encoder turns uint8 NHWC RGB into float32 features [N, D], as pooled and after the BNNeck.

    Any further input is the backbone's: which images are infrared, or a transformer's random draws.
    """

    def __init__(self, config: Config, layers: Layers, neck_ranks: Ranks = ALONE) -> None:
        super().__init__()
        model, (height, width) = config.model, config.data.image_size
        # Over whole rows of pixels, since broadcasting over three channels is slow.
        self.pixel_shift = Tensor(np.tile(-np.array(model.pixel_mean), width), ms.float32)
        self.pixel_scale = Tensor(np.tile(1 / np.array(model.pixel_std), width), ms.float32)
        self.space, self.image_shape = layers.space(), (-1, height, width, 3)
        self.spec = spec = model.spec
        build = partial(spec.build, config, layers, **spec.arguments(model))
        if spec.is_plain:
            self.backbone, channels = plain_backbone(build, config, layers)
        else:
            self.backbone = build()
            channels = self.backbone.channels
        self.pool = Pooling(model, self.space) if "pool" in spec.keys else nn.Identity()
        parts, size = model.part_count, model.embedding_size
        self.widths = {"before": parts * channels, "after": parts * (size or channels)}
        self.width, self.neck_width = self.widths[model.embedding], self.widths["after"]
        self.reduce = (
            Reduce(layers.normal((2 / size) ** 0.5, parts, size, channels)) if size else nn.Identity()
        )
        self.neck = None if model.neck == "none" else layers.batch_norm(self.neck_width, neck_ranks)
        self.activate = nn.ReLU() if model.neck == "relu" else nn.Identity()
        if self.neck is not None and model.neck == "centred":
            self.neck.beta.requires_grad = False  # features stay centred, which suits the cosine
        for name, parameter in self.parameters_and_names():
            parameter.name = name

    def construct(self, images: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
        rows = ops.cast(images, ms.float32).reshape(-1, self.pixel_shift.shape[0])
        pixels = self.space.scale_columns(self.space.shift(rows, self.pixel_shift), self.pixel_scale)
        pooled = self.pool(
            self.backbone(self.space.from_channels_last(pixels.reshape(self.image_shape)), *others)
        )
        features = self.reduce(pooled)
        if self.neck is not None:
            features = self.neck(features.reshape(-1, self.neck_width, 1, 1)).reshape(-1, self.neck_width)
        return pooled, self.activate(features)


class Embedding(nn.Cell):
    """This Cell returns the unit-length embedding that is scored and exported."""

    def __init__(self, encoder: Encoder, config: Config) -> None:
        super().__init__(auto_prefix=False)
        self.encoder, self.chosen = encoder, int(config.model.embedding == "after")
        self.stripes = config.model.stripes if config.model.parts == "pcb" else 0
        self.set_train(False)

    def construct(self, images: Tensor, *others: Tensor) -> Tensor:
        features, width = self.encoder(images, *others)[self.chosen], self.encoder.width
        if self.stripes:  # they count equally, and interleave as in torchreid
            each = unit_length(features.reshape(-1, self.stripes, width // self.stripes))
            features = ops.transpose(each, (0, 2, 1)).reshape(-1, width)
        return unit_length(features)


def load_weights(encoder: Encoder, weights: Arrays, complaint: str) -> None:
    shapes = {parameter.name: parameter.shape for parameter in encoder.get_parameters()}
    load_arrays(encoder.get_parameters(), encoder.spec.resize(weights, shapes), complaint)


def embedding_cell(weights: Arrays, config: Config, layers: Layers) -> Embedding:
    encoder = Encoder(config, layers)
    load_weights(encoder, weights, "The checkpoint does not fit its own recipe.")
    bake(encoder)
    return Embedding(encoder, config)
