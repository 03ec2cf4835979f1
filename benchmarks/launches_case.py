"""Runs on each rank of the stand-in: three steps of a recipe, ours or on MindSpore's stock cells."""

import sys
from collections.abc import Callable
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from mindreid.config import Config, load_config
from mindreid.data.loader import Batch
from mindreid.device.session import Device, start_device
from mindreid.layers import NativeLayers
from mindreid.models.encoder import Encoder
from mindreid.training.finetuning import frozen_cells
from mindreid.training.learner import Learner, make_encoder
from tests.stand_in import mark

CLASSES, STEPS = 751, 1000


class Classifying(nn.Cell):
    """The native layers hold the operators of `nn.Conv2d` and `nn.BatchNorm2d`."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.encoder = Encoder(config, NativeLayers(precision=ms.float16))
        for cell in frozen_cells(self.encoder, config.finetune):
            for parameter in cell.get_parameters():
                parameter.requires_grad = False
        self.classifier = nn.Dense(self.encoder.neck_width, CLASSES, has_bias=False)
        self.loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")

    def construct(self, images: Tensor, labels: Tensor, *draws: Tensor) -> Tensor:
        return self.loss(self.classifier(self.encoder(images, *draws)[1]), labels)


def stock_step(config: Config, device: Device) -> Callable[[Batch], object]:
    network, kind = Classifying(config), nn.SGD if config.optimizer.name == "sgd" else nn.Adam
    optimizer = kind(network.trainable_params(), 1e-3, weight_decay=config.optimizer.weight_decay)
    step = nn.TrainOneStepWithLossScaleCell(network, optimizer, nn.DynamicLossScaleUpdateCell(2**16, 2, 1000))
    step.set_train()
    return lambda batch: step(
        *(
            Tensor.from_numpy(array)
            for array in (batch.images, batch.labels, batch.draws)
            if array is not None
        )
    )


def our_step(config: Config, device: Device) -> Callable[[Batch], object]:
    learner = Learner(make_encoder(config, device), config, CLASSES, np.ones(STEPS, np.float32), device)
    return lambda batch: learner.take_step(STEPS, batch)  # the last step, when the backbone has thawed


def main() -> None:
    config = load_config(Path(sys.argv[2]), sys.argv[3:])
    device = start_device(config, "Ascend")
    step = (stock_step if sys.argv[1] == "stock" else our_step)(config, device)
    count, draws = config.data.batch_size // device.ranks.size, config.model.draws_per_image
    for _ in range(3):
        images, labels = np.zeros((count, *config.data.image_size, 3), np.uint8), np.zeros(count, np.int32)
        step(Batch(images, labels, np.zeros((count, draws), np.float32) if draws else None))
        mark()
    mark()  # what marking itself costs


main()
