"""A PyTorch file is read without running any code in it. Nothing else needs PyTorch."""

import pickle
import re
import shlex
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mindreid.errors import UserError
from mindreid.extras import import_extra
from mindreid.memory import memory_limit
from mindreid.outputs import head_of
from mindreid.storage.tensors import Arrays

_WEIGHTS_KEYS = ("state_dict", "model_state_dict", "model", "net")
# DataParallel adds the first, and torch.compile the second, at any depth.
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
_MAGIC_NUMBER = bytes.fromhex("6cfc9c46f9206aa85019")  # starts a file from before PyTorch 1.6
# Latin-1 reads Python 2's strings, and "x" replaces no file.
_CONVERT = (
    "import sys, torch; m = torch.load(sys.argv[1], 'cpu', weights_only=False, encoding='latin1'); "
    f"m = next((m[k] for k in {_WEIGHTS_KEYS} if isinstance(m, dict) and k in m), m); "
    "m = m if isinstance(m, dict) else m.state_dict(); "
    "torch.save({k: v.data for k, v in m.items() if torch.is_tensor(v)}, open(sys.argv[2], 'xb'))"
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


def _refusal(path: Path, error: Exception) -> UserError:
    head = head_of(path)
    is_saved_by_torch = head.startswith(b"PK") or _MAGIC_NUMBER in head[:32]
    if "TorchScript" in str(error):
        return UserError(f"{path} is a TorchScript program. Import the checkpoint that it was made from.")
    if not (is_saved_by_torch and isinstance(error, pickle.UnpicklingError)):
        return UserError(f"{path} is not a PyTorch checkpoint, or is damaged ({type(error).__name__}).")
    needed = re.search(r"GLOBAL (\S+)", str(error))
    cause = (
        f"holds Python objects ({needed[1]}), as a whole pickled model does, and loading them runs code"
        if needed
        else "is pickled in a way that PyTorch cannot load safely, as Python 2's optimiser state is"
    )
    converted = f"{path.stem}_weights.pth"
    return UserError(
        f"{path} {cause}.\nIf you trust it, run this in the project that saved it, and import {converted}:\n"
        f'  python -c "{_CONVERT}" {shlex.join([str(path.resolve()), converted])}'
    )


def _read(path: Path) -> Arrays:
    torch = import_extra("torch", "torch", "mindreid import")
    try:
        with torch.serialization.safe_globals(_numpy_scalars()):
            stored = torch.load(path, map_location="cpu", weights_only=True, encoding="latin1")
    except Exception as error:  # a damaged pickle can raise anything
        raise _refusal(path, error) from None
    for key in _WEIGHTS_KEYS:
        if isinstance(stored, Mapping) and isinstance(stored.get(key), Mapping):
            stored = stored[key]
    if not (isinstance(stored, Mapping) and stored and all(map(torch.is_tensor, stored.values()))):
        raise UserError(f"{path} holds no table of weights, by itself or under {', '.join(_WEIGHTS_KEYS)}.")
    # A tensor can repeat one stored number over any shape.
    if 4 * sum(tensor.numel() for tensor in stored.values()) > memory_limit():
        raise UserError(f"{path} claims more weights than fit in memory, so it is damaged.")
    try:
        arrays = {_WRAPPERS.sub("", name): tensor.detach().float().numpy() for name, tensor in stored.items()}
    except (RuntimeError, TypeError) as error:
        raise UserError(f"{path} does not hold plain weights by name: {error}") from None
    return {name: array for name, array in arrays.items() if not name.endswith("num_batches_tracked")}


def read_pth(path: Path) -> Arrays:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch's advice on old files is for its own users
        return _read(path)
