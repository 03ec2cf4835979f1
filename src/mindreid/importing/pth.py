"""Reads a PyTorch file without running any code in it. Nothing else needs PyTorch."""

import pickle
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mindreid.checkpoint.tensors import Arrays
from mindreid.errors import UserError
from mindreid.extras import import_extra

_CONVERT = (
    "import sys, torch; m = torch.load(sys.argv[1], 'cpu', weights_only=False); "
    "m = m.get('state_dict', m.get('model', m)) if isinstance(m, dict) else m; "
    "torch.save(m if isinstance(m, dict) else m.state_dict(), 'weights.pth')"
)


def _numpy_scalars() -> list[Any]:
    """Checkpoints keep their best score as one. NumPy 2 moved the function that rebuilds it."""
    rebuild = np.float32(0).__reduce__()[0]
    kinds = [type(np.dtype(kind)) for kind in ("f4", "f8", "i4", "i8")]
    return [
        *((rebuild, f"numpy.{module}.multiarray.scalar") for module in ("core", "_core")),
        np.dtype,
        *kinds,
    ]


def read_pth(path: Path) -> Arrays:
    torch = import_extra("torch", "torch", "mindreid import")
    try:
        with torch.serialization.safe_globals(_numpy_scalars()):
            stored = torch.load(
                path, map_location="cpu", weights_only=True, encoding="latin1"
            )  # Python 2's too
    except Exception as error:  # a damaged pickle can raise anything
        needed = re.search(r"Unsupported global: GLOBAL (\S+)", str(error))
        if not (isinstance(error, pickle.UnpicklingError) and needed):
            raise UserError(
                f"{path} is not a PyTorch checkpoint, or is damaged ({type(error).__name__})."
            ) from None
        raise UserError(
            f"{path} holds Python objects ({needed[1]}), as a whole pickled model does, and loading them "
            "runs code.\nIf you trust it, run this in the project that saved it, and import weights.pth:\n"
            f'  python -c "{_CONVERT}" {shlex.quote(str(path.resolve()))}'
        ) from None
    for key in ("state_dict", "model"):
        if isinstance(stored, Mapping) and isinstance(stored.get(key), Mapping):
            stored = stored[key]
    if not (isinstance(stored, Mapping) and stored and all(map(torch.is_tensor, stored.values()))):
        raise UserError(f"{path} holds no table of weights, by itself or under 'state_dict' or 'model'.")
    arrays = {
        name.removeprefix("module."): tensor.detach().float().numpy() for name, tensor in stored.items()
    }
    return {name: array for name, array in arrays.items() if not name.endswith("num_batches_tracked")}
