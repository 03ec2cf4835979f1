"""What the chip at hand does, asked as MindSpore's own loss-scale cell asks it."""

import os
from pathlib import Path

import mindspore as ms
from mindspore._c_expression import MSContext
from mindspore.run_check._check_version import AscendEnvChecker


def current_target() -> str:
    return str(ms.get_context("device_target"))


def chip_name() -> str:
    return str(MSContext.get_instance().get_ascend_soc_version()) if current_target() == "Ascend" else ""


def has_infinity() -> bool:
    """False on the 910A, which also has no float32 matrix unit."""
    if current_target() != "Ascend":
        return True
    return bool(MSContext.get_instance().ascend_soc_supports_feature("train_hq_dtype_line"))


def saturates() -> bool:
    """Whether an overflow gives the largest number, so that only the status register tells."""
    asked = os.environ.get("MS_ASCEND_CHECK_OVERFLOW_MODE") == "SATURATION_MODE"
    return current_target() == "Ascend" and (asked or not has_infinity())


def has_all_finite() -> bool:
    """The fused check is built for one CANN version, and does not run under a rank table."""
    if current_target() != "Ascend" or "RANK_TABLE_FILE" in os.environ:
        return False
    return bool(AscendEnvChecker(None).check_custom_version())


def cann_version() -> str:
    """Empty off Ascend, or where MindSpore finds no version file."""
    if current_target() != "Ascend":
        return ""
    checker = AscendEnvChecker(None)
    found = Path(checker.compiler_version).is_file()
    return str(checker._read_version(checker.compiler_version)) if found else ""
