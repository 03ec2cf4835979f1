"""`mindreid doctor`: a Markdown table to paste into a bug report."""

import logging
import platform
from argparse import Namespace

import mindspore as ms
import numpy as np

from mindreid.config import Config
from mindreid.device import chips
from mindreid.device.session import Device, prefer_native_convolution, start_device
from mindreid.doctor.checks import examine
from mindreid.errors import RunError

log = logging.getLogger(__name__)


def _row(name: str, result: str, detail: str) -> None:
    log.info("| %-48s | %-7s | %s |", name, result, " ".join(detail.replace("|", "/").split())[:400])


def _describe(device: Device) -> None:
    _row("Check", "Result", "Detail")
    _row("---", "---", "---")
    _row(
        "Software",
        "",
        f"MindSpore {ms.__version__}, NumPy {np.__version__}, Python {platform.python_version()}",
    )
    _row("CANN", "", chips.cann_version() or "not found")
    chip = f"{device.ranks.size} x {device.target} {chips.chip_name()}"
    _row("Device", "", f"{chip} on {platform.system()} {platform.machine()}")


def run(arguments: Namespace) -> None:
    prefer_native_convolution()
    device = start_device(Config(), arguments.device_target, arguments.device_id)
    _describe(device)
    failed = []
    for finding in examine(device):
        _row(*finding)
        failed += [finding.name] if finding.result == "FAILED" else []
    if failed:
        raise RunError(f"Failed: {', '.join(failed)}.")
