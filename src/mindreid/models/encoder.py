"""The part of a model that is kept after training: images in, features out."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.checkpoint.tensors import Arrays
from mindreid.config.schema import Config, ModelConfig
from mindreid.data.images import IMAGENET_MEAN, IMAGENET_STD
from mindreid.device.ranks import ALONE, Ranks
from mindreid.layers import Layers
from mindreid.layers.norm import channels_first_norm
from mindreid.models.resnet import ResNet
from mindreid.models.weights import load_arrays


class Encoder(nn.Cell):
    """uint8 NHWC RGB to float32 features [N, D], before and after the BatchNorm neck."""

    def __init__(self, model: ModelConfig, layers: Layers, neck_ranks: Ranks = ALONE) -> None:
        super().__init__()
        self.pixel_mean = Tensor(IMAGENET_MEAN, ms.float32)
        self.pixel_scale = Tensor(1 / np.array(IMAGENET_STD), ms.float32)
        self.from_channels_last = layers.from_channels_last()
        self.backbone = ResNet(layers, model.backbone, model.last_stride)
        self.pool = layers.average_pool()
        self.width = self.backbone.channels
        self.neck = channels_first_norm(self.width, neck_ranks)
        self.neck.beta.requires_grad = False  # features stay centred, which suits the cosine

    def construct(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = (ops.cast(images, ms.float32) - self.pixel_mean) * self.pixel_scale
        pooled = self.pool(self.backbone(self.from_channels_last(pixels)))
        return pooled, self.neck(pooled.reshape(-1, self.width, 1, 1)).reshape(-1, self.width)


class Embedding(nn.Cell):
    """What is scored and exported: the feature after the neck, at unit length."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(auto_prefix=False)
        self.encoder = encoder
        self.set_train(False)

    def construct(self, images: Tensor) -> Tensor:
        features = self.encoder(images)[1]
        return features / ops.sqrt(ops.sum(features * features, 1, keepdim=True) + 1e-12)


def embedding_cell(weights: Arrays, config: Config, layers: Layers) -> Embedding:
    encoder = Encoder(config.model, layers)
    load_arrays(encoder.get_parameters(), weights, "The checkpoint does not fit its own recipe.")
    return Embedding(encoder)
