"""Optional dependencies."""

import importlib
from importlib.util import find_spec
from typing import Any

from mindreid.errors import UserError


def require_extra(package: str, extra: str, purpose: str) -> None:
    if find_spec(package) is None:
        raise UserError(
            f"{purpose} needs {package}, which comes with the extra mindreid[{extra}]. "
            f"In mindreid's folder, run: pip install '.[{extra}]'"
        )


def import_extra(package: str, extra: str, purpose: str) -> Any:
    require_extra(package, extra, purpose)
    return importlib.import_module(package)
