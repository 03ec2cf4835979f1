"""Our safetensors files carry a format version, a description and a checksum over all of it."""

import json
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from mindreid.errors import UserError
from mindreid.files import replacing
from mindreid.storage.migrations import CHECKPOINT_FORMAT, Format

Arrays = dict[str, np.ndarray]


class DamagedFile(UserError):
    pass


def _checksum(header: Mapping[str, Any], arrays: Iterable[tuple[str, np.ndarray]]) -> int:
    crc = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name, array in arrays:
        crc = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.reshape(-1).data, crc)
    return crc


def looks_like_tensors(path: Path) -> bool:
    """A safetensors file starts with a length of eight bytes, then JSON."""
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def write_tensors(
    path: Path, arrays: Arrays, description: Mapping[str, Any], kind: Format = CHECKPOINT_FORMAT
) -> None:
    arrays = {name: np.asarray(arrays[name], order="C") for name in sorted(arrays)}
    header = {**kind.stamp, **description}
    # One entry, because safetensors writes several in a random order.
    metadata = {"mindreid": json.dumps(header | {"crc32": _checksum(header, arrays.items())})}
    with replacing(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            save_file(arrays, draft, metadata)
        except SafetensorError as error:
            raise OSError(str(error)) from None
        draft.chmod(mode)  # safetensors ignores the umask


def read_tensors(
    path: Path, keep: bool = True, kind: Format = CHECKPOINT_FORMAT
) -> tuple[Arrays, dict[str, Any]]:
    """Returns the arrays and the description. With `keep` off, it only verifies, one array at a time."""
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["mindreid"])
            stored, names = header.pop("crc32"), sorted(file.keys())
            loaded = ((name, file.get_tensor(name)) for name in names)
            arrays = dict(loaded) if keep else {}
            intact = stored == _checksum(header, arrays.items() if keep else loaded)
    except (SafetensorError, FileNotFoundError, KeyError, TypeError, ValueError):
        raise DamagedFile(f"{path} is damaged, or is not a mindreid {kind.name}.") from None
    if not intact:
        raise DamagedFile(f"{path} is damaged: its checksum does not match.")
    kind.refuse_newer(path, header)
    return arrays, header
