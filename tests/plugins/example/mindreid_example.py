"""An example plugin, with a backbone, two losses and a dataset layout."""

import json

import mindspore as ms
import numpy as np
from mindspore import Parameter, nn, ops

import mindreid


class SmallNet(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.stem = nn.SequentialCell(
            nn.Conv2d(3, 8, 3, pad_mode="pad", padding=1),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, pad_mode="pad", padding=1),
        )
        self.conv = nn.Conv2d(8, width, 3, stride=2, has_bias=True)
        self.norm = nn.BatchNorm2d(width, eps=1e-3, momentum=0.8)
        self.pool = nn.AvgPool2d(2, 2)

    def construct(self, images):
        return self.pool(ops.relu(self.norm(self.conv(self.stem(images)))))


@mindreid.register_backbone("small")
def small(config, width: int = 16):
    return SmallNet(width)


class ProxyLoss(nn.Cell):
    """This loss pulls each feature towards a learnt proxy of its identity, in odd or in even cameras."""

    def __init__(self, classes, width, scale):
        super().__init__()
        self.proxies, self.scale = Parameter(np.zeros((2 * classes, width), np.float32)), scale

    def construct(self, features, labels, cameras):
        proxies = ops.gather(self.proxies, 2 * labels + cameras % 2, 0)
        return self.scale * ops.square(features - proxies).mean()


@mindreid.register_loss("proxy", batch_fields=["camera"])
def proxy(config, classes, width, scale: float = 1.0):
    return ProxyLoss(classes, width, scale)


class Brier(nn.Cell):
    def construct(self, logits, labels):
        targets = labels.reshape(-1, 1) == ops.arange(logits.shape[1], dtype=ms.int32)
        return ops.square(ops.softmax(logits) - ops.cast(targets, ms.float32)).sum(1).mean()


@mindreid.register_loss("brier", takes="logits")
def brier(config):
    return Brier()


@mindreid.register_dataset("sightings", marks="sightings.jsonl")
def sightings(root, since: int = 0):
    for line in (root / "sightings.jsonl").read_text().splitlines():
        seen = json.loads(line)
        if seen["year"] >= since:
            yield {"path": seen["file"], "identity": seen["who"], "camera": seen["where"]}
