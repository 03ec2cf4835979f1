"""Each check runs on the device, on every rank, and returns what it saw or raises."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.config import make_config
from mindreid.device import chips
from mindreid.device.collectives import Exchange, JoinRanks
from mindreid.device.session import Device
from mindreid.doctor.comparing import require_close
from mindreid.doctor.network import SMALL, check_against_cpu, check_skipped_step
from mindreid.doctor.pairs import PAIRS, Pair, compare_pair
from mindreid.doctor.speed import settings_to_time, time_steps
from mindreid.errors import RunError
from mindreid.export.writing import write_export
from mindreid.layers import FusedLayers
from mindreid.losses import BatchHardTriplet, CrossEntropy
from mindreid.models.weights import arrays_of
from mindreid.storage.model import SavedModel
from mindreid.training.learner import make_encoder
from mindreid.training.loss_scale import LossScale
from mindreid.training.step import LossScaleStep

KNOWN_LOSSES = {"the triplet loss": 1.75488, "the cross-entropy": 2.50082}  # from float32 on an x86-64 CPU

_CLASSES = 8


def loss_inputs() -> tuple[np.ndarray, np.ndarray]:
    return np.random.default_rng(0).standard_normal((16, _CLASSES), np.float32), np.arange(
        16, dtype=np.int32
    ) // 2


def check_losses(device: Device) -> str:
    values, labels = map(Tensor, loss_inputs())
    measured = [loss(values, labels).asnumpy() for loss in (BatchHardTriplet(), CrossEntropy())]
    known = {name: np.array(value) for name, value in KNOWN_LOSSES.items()}
    return require_close(
        dict(zip(known, measured, strict=True)), known, 1e-4 if chips.has_infinity() else 2e-3
    )


def check_pair(pair: Pair, device: Device) -> str:
    return compare_pair(pair, FusedLayers, (ms.float16, ms.bfloat16), device.ranks)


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
    received = JoinRanks(device.ranks)(Tensor([device.ranks.rank + 1], ms.float32)).asnumpy().tolist()
    if received != list(range(1, device.ranks.size + 1)):
        raise RunError(f"expected 1 to {device.ranks.size}, received {received}")
    return f"heard from all {device.ranks.size} ranks"


def check_export(device: Device) -> str:
    config = make_config(SMALL)
    weights = arrays_of(make_encoder(config, Device(device.target)).get_parameters())
    with tempfile.TemporaryDirectory() as folder:
        distance = write_export(SavedModel(weights, config, [], 0), Path(folder, "model.mindir"))
    return f"MindIR within {distance:.0e} of the checkpoint"


Check = Callable[[Device], str | None]


def checks_of_numbers(device: Device) -> dict[str, Check]:
    has_fused = device.target == "Ascend" and chips.has_infinity()
    pairs = [name for name in PAIRS if has_fused and (name != "SyncBN" or device.ranks.size > 1)]
    return {
        "All-reduce": check_all_reduce,
        "Losses": check_losses,
        **{f"Fused {name}": partial(check_pair, PAIRS[name]) for name in pairs},
        "Training step": check_against_cpu,
        "Forced overflow": check_overflow,
        "Overflow in flat buffers": check_skipped_step,
        "Export": check_export,
    }


class Finding(NamedTuple):
    name: str
    result: str  # ok, skipped or FAILED
    detail: str


def examine(device: Device) -> Iterator[Finding]:
    """Runs every check. A device whose numbers are wrong is not timed."""
    timings = {
        f"Speed, {name}": partial(time_steps, settings=x) for name, x in settings_to_time(device).items()
    }
    numbers_are_wrong = False
    for name, check in (checks_of_numbers(device) | timings).items():
        if name in timings and Exchange(device.ranks)([numbers_are_wrong]).any():
            yield Finding(name, "skipped", "the numbers above are wrong, so a speed would mean nothing")
            continue
        try:
            detail = check(device)
        except Exception as error:  # whatever the device raises is a finding
            numbers_are_wrong |= name not in timings
            ran_to_its_end = isinstance(error, RunError)
            yield Finding(
                name, "FAILED", str(error) if ran_to_its_end else f"{type(error).__name__}: {error}"
            )
            if device.ranks.size > 1 and not ran_to_its_end:
                return  # this rank's collectives may no longer pair with the others'
        else:
            yield Finding(name, "ok" if detail else "skipped", detail or "needs several ranks")
