"""Chooses the device, sets MindSpore up for it, and connects the ranks."""

import os
from dataclasses import dataclass

import mindspore as ms
from mindspore import _c_expression, communication
from mindspore.graph._parse import compile_config

from mindreid.config import Config
from mindreid.device import chips
from mindreid.device.ranks import ALONE, RANK_TABLE_VARIABLES, Ranks, launched_size, under_msrun
from mindreid.errors import UserError

_BACKENDS = {"Ascend": "hccl", "GPU": "nccl", "CPU": "mccl"}
_DISPATCH_THREADS = 5  # as MindSpore chooses on a large host
_NEEDS = {
    "Ascend": "It needs the driver, CANN, and CANN's set_env.sh sourced.",
    "GPU": "MindSpore needs CUDA 11.1 or 11.6.",
}


@dataclass(frozen=True)
class Device:
    target: str
    ranks: Ranks = ALONE

    def mixed_precision(self, config: Config) -> bool:
        precision = config.train.precision
        return precision in ("mixed", "bfloat16") or (precision == "auto" and self.target == "Ascend")

    def lowers(self, config: Config, mixed: bool = False) -> bool:
        """Whether the lowered layers run, rather than the native ones."""
        is_wanted = self.target == "CPU" and config.device.layers != "native" and not mixed
        return is_wanted and not config.model.spec.is_plain


def _count(target: str) -> int:
    if target == "CPU":
        return 1
    context = ms.device_context.ascend if target == "Ascend" else ms.device_context.gpu
    return int(context.device_count()) if context.is_available() else 0


def _choose_target(target: str | None) -> str:
    target = target or next(name for name in _BACKENDS if _count(name))
    if not _count(target):
        raise UserError(f"MindSpore finds no {target} device. {_NEEDS[target]} Or pass --device_target CPU.")
    return target


def _choose_card(target: str, device_id: int | None) -> int | None:
    if device_id is not None and launched_size() > 1:
        raise UserError("--device_id names one card. Choose a job's cards with ASCEND_RT_VISIBLE_DEVICES.")
    if device_id is None and target == "Ascend":
        device_id = int(os.environ.get("DEVICE_ID", 0))  # msrun sets it
    if device_id is not None and not 0 <= device_id < _count(target):
        raise UserError(
            f"There is no {target} device {device_id}: this node shows {_count(target)}, counted from 0. "
            "Lower --device_id, or the number of ranks."
        )
    return device_id


def prefer_native_convolution() -> None:
    """With AVX-512, oneDNN gives MindSpore its reference convolution, some 50 times slower than AVX2's.

    The cap slows MatMul, holds for the whole process, and counts only before oneDNN's first use.
    """
    os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")


def _drop_platform_table() -> None:
    """ModelArts sets a rank table for every job. Outside msrun, it would force level O2."""
    if not under_msrun():
        for name in RANK_TABLE_VARIABLES:
            os.environ.pop(name, None)


def _refuse_platform_ranks() -> None:
    """Each would train alone, since MindSpore connects only the ranks that msrun starts."""
    rank = os.environ.get("RANK_ID", "")
    if not under_msrun() and os.environ.keys() & RANK_TABLE_VARIABLES and rank.isdecimal() and int(rank):
        raise UserError(
            f"This process is rank {rank} of a rank table, but MindSpore connects ranks only through msrun. "
            "Run scripts/run_rank_table_train.sh once on each node. To use one card alone, unset RANK_ID."
        )


def complete_setup() -> None:
    """Sets what Ascend needs and the program has not chosen itself. It may be called at any time."""
    if chips.current_target() != "Ascend":
        return
    _drop_platform_table()
    if not _c_expression.AscendOpPrecisionConf.get_instance().is_precision_mode_configured():
        # MindSpore's docs disagree on the default, and one candidate turns all float32 into float16.
        mode = "must_keep_origin_dtype" if chips.has_infinity() else "allow_fp32_to_fp16"
        ms.device_context.ascend.op_precision.precision_mode(mode)
    if not _c_expression.RuntimeConf.get_instance().is_dispatch_threads_num_configured():
        # Left to itself, a host or container with few cores gets one, and a runtime that copies weights.
        ms.runtime.dispatch_threads_num(_DISPATCH_THREADS)
    if not ms.get_context("jit_level"):  # the 910A's own default is O2, which MindSpore has deprecated
        ms.set_context(jit_config={"jit_level": "O0"})


def _has_run() -> bool:
    context = _c_expression.DeviceContextManager.get_instance().get_device_context(chips.current_target())
    return context is not None and bool(context.initialized())


def _device_in_use() -> tuple[str, int] | None:
    """The device is fixed once the program has chosen it, or has run anything on it."""
    if _c_expression.DeviceManagerConf.get_instance().is_device_enable():
        return chips.current_target(), ms.get_current_device().device_id
    return (chips.current_target(), ms.get_context("device_id")) if _has_run() else None


def _make_deterministic(target: str) -> None:
    """MindSpore takes this once, before it runs anything, and keeps it for the whole process."""
    if _c_expression.DeviceManagerConf.get_instance().is_deterministic_configured():
        return
    if _has_run():
        raise UserError(
            "train.deterministic=true must come before MindSpore runs anything. Start a new process."
        )
    ms.set_deterministic(True)
    if target == "CPU":
        # The thread split tunes itself, and moves last bits. On a card, one thread would select a runtime
        # that copies the optimiser's state to the host and back in every step.
        ms.device_context.cpu.op_tuning.threads_num(1)


def start_device(config: Config, target: str | None = None, device_id: int | None = None) -> Device:
    """A later call stays on the device of the first. msrun's scheduler does not return from it."""
    _refuse_platform_ranks()
    _drop_platform_table()
    in_use = _device_in_use()
    target = _choose_target(target or (in_use and in_use[0]))
    if config.device.layers == "lowered" and target != "CPU":
        raise UserError(f"device.layers=lowered is for CPU. On {target}, leave it at auto.")
    card = _choose_card(target, device_id)
    if in_use is None:
        ms.set_device(target, card)
    elif target != in_use[0] or device_id not in (None, in_use[1]):
        raise UserError(
            f"This process already runs on {in_use[0]} device {in_use[1]}, and MindSpore cannot change that. "
            "Leave out device_target and device_id, or start a new process."
        )
    ms.set_context(mode=ms.GRAPH_MODE)
    # Tracking the unused items of tuples takes quadratic time, and inlining drops them anyway.
    compile_config.ENABLE_DDE = 0
    if target == "Ascend":
        ms.set_context(jit_config={"jit_level": config.device.jit_level})
    complete_setup()
    if config.train.deterministic:
        _make_deterministic(target)
    if not under_msrun():
        return Device(target)
    if not communication.GlobalComm.INITED:
        communication.init(_BACKENDS[target])
    return Device(target, Ranks(communication.get_rank(), communication.get_group_size()))
