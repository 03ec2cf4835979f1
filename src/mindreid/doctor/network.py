"""Steps of a real network on the device, against the same steps on the CPU and against a skipped one."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from mindreid.config import Config, make_config
from mindreid.data.loader import Batch
from mindreid.device.ranks import environment_of_one
from mindreid.device.session import Device, start_device
from mindreid.doctor.comparing import require_close
from mindreid.errors import RunError
from mindreid.export.check import probe_images
from mindreid.storage.tensors import Arrays, read_tensors, write_tensors
from mindreid.training.learner import Learner, make_encoder

SMALL = {"model.backbone": "resnet10", "data.image_size": [64, 32], "train.loss_scale": 128}
MOST_STEPS = 16

_CHILD = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import write_reference as w; w(sys.argv[1])"
)


def learner_and_batch(config: Config, device: Device, images: int) -> tuple[Learner, Batch]:
    """Every rank gets the same batch, so the results do not depend on how many there are."""
    rates = np.full(MOST_STEPS, 1e-5, np.float32)
    learner = Learner(make_encoder(config, device), config, 8, rates, device)
    return learner, Batch(
        probe_images(images, *config.data.image_size), np.arange(images, dtype=np.int32) // 4
    )


def _joined(arrays: Arrays, *parts: str) -> np.ndarray:
    return np.concatenate([array.ravel() for name, array in arrays.items() if all(x in name for x in parts)])


def two_steps(device: Device, settings: dict[str, Any]) -> Arrays:
    """The second loss shows that the network reads what the optimiser wrote."""
    learner, batch = learner_and_batch(make_config(SMALL | settings), device, 16)
    start = _joined(learner.weights(), "weight")
    first = learner.take_step(1, batch)[0][0].asnumpy().copy()
    weights, state = learner.weights(), learner.state(sharded=False)
    found = {
        "the loss": first,
        "the moving means": _joined(weights, "moving_mean"),
        "the size of the update": np.linalg.norm(_joined(weights, "weight") - start),
        "BatchNorm's gradient": _joined(state, "moment1.", "norm."),
    }
    for part in ("backbone.conv1", *(f"layer{number}" for number in (1, 2, 3, 4)), "classifier"):
        found[f"the gradient of {part}"] = _joined(state, "moment1.", part, "weight")  # Adam keeps a tenth
    return found | {"the fall of the loss": first - learner.take_step(2, batch)[0][0].asnumpy()}


def write_reference(path: str) -> None:
    write_tensors(Path(path), two_steps(start_device(Config(), "CPU"), {}), {})


def _on_cpu() -> Arrays:
    """A process has one device, so a child takes the CPU's steps."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _CHILD, f"{folder}/reference", *sys.path]
        child = subprocess.run(command, env=environment_of_one(), cwd=folder, capture_output=True, text=True)
        if child.returncode:
            raise RunError(f"the CPU's step failed: {child.stderr[-300:]}")
        return read_tensors(Path(folder, "reference"))[0]


def check_against_cpu(device: Device) -> str:
    """In half precision, rounding switches some ReLUs on or off, which moves the gradients a little."""
    measured = two_steps(device, {"device.layers": "native"})
    return require_close(measured, _on_cpu(), 0.25 if device.mixed_precision(Config()) else 0.02)


def check_skipped_step(device: Device) -> str:
    settings = {"train.precision": "mixed", "train.loss_scale": 2**60, "device.flat_buffers": True}
    learner, batch = learner_and_batch(make_config(SMALL | settings), device, 16)

    def stored() -> dict[str, bytes]:
        arrays = learner.weights() | learner.state(sharded=False)
        return {name: array.tobytes() for name, array in arrays.items() if "loss_scale" not in name}

    before = stored()
    if not learner.take_step(1, batch)[1].asnumpy():
        raise RunError("a loss scale of 2**60 did not overflow")
    if changed := [name for name, value in stored().items() if value != before[name]]:
        raise RunError(f"an overflowed step changed {changed[0]}")
    return f"all {len(before)} tensors are unchanged"
