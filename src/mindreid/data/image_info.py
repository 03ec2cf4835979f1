"""This module finds each image's size, time and hashes, and caches them until the file changes."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from platformdirs import user_cache_path
from tqdm import tqdm

from mindreid.data.faults import Unreadable
from mindreid.data.hashing import HASH_BYTES, SIDE, hash_thumbnails
from mindreid.data.images import Box, preview
from mindreid.data.prefetch import prefetch
from mindreid.data.samples import Sample
from mindreid.errors import UserError
from mindreid.files import write_text

THREADS = min(os.cpu_count() or 1, 16)

_FILES_A_TASK = 32
_LEAST_SIDE = 8  # a smaller image is too plain to be recognised
_NO_HASH = "00" * HASH_BYTES


class ImageInfo(NamedTuple):
    stamp: str
    digest: str  # of the file's bytes
    width: int
    height: int
    taken: int | None  # in seconds, by the camera's clock
    hashes: dict[str, str]  # perceptual, in hexadecimal, by the box as text


def stamp_of(path: str) -> str:
    """Returns text that changes whenever the file does."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _thumbnail(part: Image.Image) -> bytes:
    if min(part.size) < _LEAST_SIDE:
        return bytes(SIDE * SIDE)
    return (
        part if part.size == (SIDE, SIDE) else part.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    ).tobytes()


def _examine(path: str, boxes: list[Box | None]) -> tuple[ImageInfo, bytes] | str:
    """Returns the image's info, still without hashes, and the boxes' thumbnails. Or it returns the fault."""
    stamp = stamp_of(path)
    try:
        size, taken, parts = preview(path, boxes, SIDE, grey=True)
        with open(path, "rb", 0) as file:  # noqa: PTH123
            digest = hashlib.sha256(file.read()).hexdigest()[:24]
    except UserError as error:
        return str(error)
    except OSError as error:
        return f"{path} cannot be read: {error.strerror}."
    return ImageInfo(stamp, digest, *size, taken, {}), b"".join(map(_thumbnail, parts))


def _decode_all(root: Path, boxes: Mapping[str, list[Box | None]]) -> tuple[dict[str, ImageInfo], list[str]]:
    def examine(task: list[str]) -> list[tuple[str, tuple[ImageInfo, bytes] | str]]:
        return [(path, _examine(os.path.join(root, path), boxes[path])) for path in task]  # noqa: PTH118

    paths, infos, thumbnails = list(boxes), {}, bytearray()
    faults: list[str] = []
    tasks = (paths[first : first + _FILES_A_TASK] for first in range(0, len(paths), _FILES_A_TASK))
    with tqdm(
        desc="Checking images", total=len(paths), unit="image", leave=False, delay=1, disable=None
    ) as bar:
        for results in prefetch(examine, tasks, THREADS):
            for path, result in results:
                if isinstance(result, str):
                    faults.append(Unreadable(result))
                else:
                    infos[path] = result[0]
                    thumbnails += result[1]
            bar.update(len(results))
    hashes = iter(hash_thumbnails(np.frombuffer(thumbnails, np.uint8).reshape(-1, SIDE, SIDE)))
    for path, image in infos.items():
        image.hashes.update({str(box): next(hashes).tobytes().hex() for box in boxes[path]})
    return infos, faults


def examine_files(root: Path, images: Iterable[str | Sample]) -> tuple[dict[str, ImageInfo], list[str]]:
    """Returns the info of each readable file by its path from `root`, and the faults of the others."""
    name = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:24]
    memory, remembered = user_cache_path("mindreid") / f"images-2-{name}.json", {}
    with suppress(AttributeError, OSError, TypeError, ValueError):
        remembered = {path: ImageInfo(*row) for path, row in json.loads(memory.read_bytes()).items()}
    wanted: dict[str, list[Box | None]] = {}
    for image in images:
        path, box = (image, None) if isinstance(image, str) else (image.path, image.box)
        wanted.setdefault(path, []).append(box)
    current = {
        path: remembered[path]
        for path in wanted
        if path in remembered and remembered[path].stamp == stamp_of(os.path.join(root, path))  # noqa: PTH118
    }
    fresh = {
        path: boxes
        for path, boxes in wanted.items()
        if path not in current or any(str(box) not in current[path].hashes for box in boxes)
    }
    decoded, faults = _decode_all(root, fresh)
    for path in decoded.keys() & current.keys():
        decoded[path].hashes.update(current[path].hashes)
    if decoded:
        with suppress(OSError):  # a read-only home only costs the time again
            memory.parent.mkdir(parents=True, exist_ok=True)
            write_text(memory, json.dumps(remembered | decoded))
    return current | decoded, faults


def byte_hashes(samples: Iterable[Sample], infos: Mapping[str, ImageInfo]) -> np.ndarray:
    """Returns a 64-bit hash of each sample's bytes and box. The path stands in for unread bytes."""
    keys = (f"{infos[s.path].digest if s.path in infos else s.path} {s.box}" for s in samples)
    digests = (hashlib.sha256(key.encode(errors="surrogateescape")).digest()[:8] for key in keys)
    return np.frombuffer(b"".join(digests), "<i8")


def perceptual_hashes(samples: Iterable[Sample], infos: Mapping[str, ImageInfo]) -> np.ndarray:
    """Returns a row for each sample. The row is zeros if its file was not read."""
    rows = (infos[s.path].hashes.get(str(s.box), _NO_HASH) if s.path in infos else _NO_HASH for s in samples)
    return np.frombuffer(bytes.fromhex("".join(rows)), np.uint8).reshape(-1, HASH_BYTES)
