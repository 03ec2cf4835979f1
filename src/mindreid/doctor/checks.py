"""Each check runs on the device, on every rank, and returns what it saw or raises."""

import tempfile
import time
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.checkpoint.model import SavedModel
from mindreid.config import Config, make_config
from mindreid.device import chips
from mindreid.device.collectives import Exchange
from mindreid.device.session import Device
from mindreid.errors import RunError
from mindreid.export.check import probe_images
from mindreid.export.writing import export_model
from mindreid.losses import BatchHardTriplet, CrossEntropy
from mindreid.models.weights import arrays_of
from mindreid.training.learner import Learner, make_encoder
from mindreid.training.loss_scale import LossScale
from mindreid.training.step import LossScaleStep

# From float32 on an x86-64 CPU.
KNOWN_LOSSES = (1.75488, 2.50082)  # triplet, cross-entropy
KNOWN_STEPS = (6.92721, 6.05433)  # the loss before and after one SGD step

_SMALL = {"model.backbone": "resnet10", "data.image_size": [32, 16], "train.loss_scale": 128}
_CLASSES = 8
_SETTLING_STEPS, _TIMED_STEPS = 5, 10


def _compare(measured: list[float], known: tuple[float, ...], tolerance: float) -> str:
    text = ", ".join(
        f"{value:.5f} (CPU {expected:.5f})" for value, expected in zip(measured, known, strict=True)
    )
    if not np.allclose(measured, known, rtol=tolerance, atol=0):
        raise RunError(f"{text}: not within {tolerance:g}")
    return f"{text}, within {tolerance:g}"


def loss_inputs() -> tuple[np.ndarray, np.ndarray]:
    return np.random.default_rng(0).standard_normal((16, _CLASSES), np.float32), np.arange(
        16, dtype=np.int32
    ) // 2


def check_losses(device: Device) -> str:
    values, labels = map(Tensor, loss_inputs())
    measured = [float(loss(values, labels).asnumpy()) for loss in (BatchHardTriplet(), CrossEntropy())]
    return _compare(measured, KNOWN_LOSSES, 1e-4 if chips.has_infinity() else 2e-3)


def _learner(config: Config, device: Device, images: int) -> tuple[Learner, tuple[Tensor, Tensor]]:
    """Every rank gets the same batch, so the losses do not depend on how many there are."""
    rates = np.full(_SETTLING_STEPS + _TIMED_STEPS, 1e-4, np.float32)
    learner = Learner(make_encoder(config, device), config, _CLASSES, rates, device)
    labels = np.arange(images, dtype=np.int32) // 4
    return learner, (Tensor(probe_images(images, *config.data.image_size)), Tensor(labels))


def check_step(device: Device) -> str:
    config = make_config(_SMALL | {"optimizer.name": "sgd"})
    learner, batch = _learner(config, device, 16)
    measured = [float(learner.step(*batch)[0][0].asnumpy()) for _ in KNOWN_STEPS]
    return _compare(measured, KNOWN_STEPS, 3e-2 if device.mixed_precision(config) else 2e-3)


class _HalfPrecisionLoss(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.weight = ms.Parameter(np.full((16, 16), 0.5, np.float32))
        self.norm = nn.BatchNorm2d(16)

    def construct(self, x: Tensor) -> Tensor:
        product = ops.matmul(ops.cast(x, ms.float16), ops.cast(self.weight, ms.float16))
        return ops.square(self.norm(ops.cast(product, ms.float32).reshape(-1, 16, 1, 1)) - 1).mean()


def check_overflow(device: Device) -> str:
    """Only the last rank overflows, and all must skip."""
    loss, ranks = _HalfPrecisionLoss(), device.ranks
    step = LossScaleStep(loss, nn.SGD(loss.trainable_params(), 0.1), LossScale(16), ranks=ranks)
    ordinary = np.random.default_rng(0).uniform(1, 2, (16, 16)).astype(np.float32)
    poisoned = ordinary * (2e4 if ranks.rank == ranks.size - 1 else 1)
    seen = []
    for batch in (ordinary, poisoned, ordinary):
        before = {name: array.copy() for name, array in arrays_of(loss.get_parameters()).items()}
        overflow = bool(step(Tensor(batch))[1].asnumpy())
        after = arrays_of(loss.get_parameters())
        seen.append((overflow, all(np.array_equal(before[name], after[name]) for name in before)))
    if seen != [(False, False), (True, True), (False, False)]:
        raise RunError(f"(overflow, unchanged) for a clean, an overflowing and a clean step was {seen}")
    return (
        f"skipped, then recovered at scale {step.loss_scale.value.asnumpy():g}, by {step.overflow.cls_name}"
    )


def check_all_reduce(device: Device) -> str | None:
    if device.ranks.size == 1:
        return None
    received = Exchange(device.ranks)([device.ranks.rank + 1])[:, 0].tolist()
    if received != list(range(1, device.ranks.size + 1)):
        raise RunError(f"expected 1 to {device.ranks.size}, received {received}")
    return f"heard from all {device.ranks.size} ranks"


def check_export(device: Device) -> str:
    config = make_config(_SMALL)
    weights = arrays_of(make_encoder(config, Device(device.target)).get_parameters())
    with tempfile.TemporaryDirectory() as folder:
        distance = export_model(SavedModel(weights, config, [], 0), Path(folder, "model.mindir"))
    return f"MindIR within {distance:.0e} of the checkpoint"


def _speed(device: Device, settings: dict[str, Any]) -> str:
    config = make_config((_SMALL if device.target == "CPU" else {}) | settings)
    learner, batch = _learner(config, device, 32)
    for count in (_SETTLING_STEPS, _TIMED_STEPS):
        began = time.perf_counter()
        [learner.step(*batch) for _ in range(count)][-1][0][0].asnumpy()
    rate = 32 * device.ranks.size * _TIMED_STEPS / (time.perf_counter() - began)
    if skipped := int(learner.loss_scale.skipped_steps.asnumpy()):
        raise RunError(f"{skipped} steps overflowed, so the timing does not count")
    height, width = config.data.image_size
    return f"{rate:.0f} images/s: {config.model.backbone}, {height}x{width}, 32 a card, no loading"


def speed_with_global_statistics(device: Device) -> str:
    return _speed(device, {"train.loss_scale": 128})


def speed_with_local_statistics(device: Device) -> str | None:
    if device.ranks.size == 1:
        return None
    return _speed(device, {"train.loss_scale": 128, "parallel.global_backbone_statistics": False})


CHECKS = {
    "All-reduce": check_all_reduce,
    "Losses": check_losses,
    "Training step": check_step,
    "Forced overflow": check_overflow,
    "Speed, global statistics": speed_with_global_statistics,
    "Speed, statistics on each card": speed_with_local_statistics,
    "Export": check_export,
}
