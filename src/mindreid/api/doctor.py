"""The doctor describes this machine, and checks it."""

import platform
from collections.abc import Iterator

import mindspore as ms
import numpy as np

from mindreid.config import Config
from mindreid.device import chips
from mindreid.device.session import Device, prefer_native_convolution, start_device
from mindreid.doctor.checks import Finding, examine
from mindreid.errors import RunError


def _findings(device: Device) -> Iterator[Finding]:
    versions = f"MindSpore {ms.__version__}, NumPy {np.__version__}, Python {platform.python_version()}"
    chip = f"{device.ranks.size} x {device.target} {chips.chip_name()}"
    yield Finding("Software", "", versions)
    yield Finding("CANN", "", chips.cann_version() or "not found")
    yield Finding("Device", "", f"{chip} on {platform.system()} {platform.machine()}")
    failed = []
    for finding in examine(device):
        yield finding
        failed += [finding.name] if finding.result == "FAILED" else []
    if failed:
        raise RunError(f"Failed: {', '.join(failed)}.")


def run_doctor(device_target: str | None, device_id: int | None) -> Iterator[Finding]:
    """The device starts at once. Each check runs when it is read, and a failure raises after the last."""
    prefer_native_convolution()
    return _findings(start_device(Config(), device_target, device_id))
