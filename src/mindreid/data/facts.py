"""What decoding each file shows, remembered for as long as the file keeps its size and its time."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path
from tqdm import tqdm

from mindreid.data.ahead import map_ahead
from mindreid.data.images import upright_size
from mindreid.errors import UserError
from mindreid.files import write_text

_FILES_A_TASK = 32
_MOST_THREADS = 16


class Facts(NamedTuple):
    stamp: str
    digest: str  # of the file's bytes
    width: int
    height: int


def stamp_of(path: str) -> str:
    """Changes whenever the file does."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _examine(path: str) -> Facts | str:
    stamp = stamp_of(path)
    try:
        size = upright_size(path)
    except UserError as error:
        return str(error)
    return Facts(stamp, hashlib.sha256(Path(path).read_bytes()).hexdigest()[:24], *size)


def examine_files(root: Path, paths: Iterable[str]) -> tuple[dict[str, Facts], list[str]]:
    """The facts of each readable image by its path from `root`, and the faults of the others."""
    folder = os.fspath(root.resolve())
    memory = (
        user_cache_path("mindreid") / f"images-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]}.json"
    )
    remembered = {}
    with suppress(OSError, TypeError, ValueError):
        remembered = {path: Facts(*row) for path, row in json.loads(memory.read_bytes()).items()}

    def whole(path: str) -> str:
        return os.path.join(root, path)  # noqa: PTH118

    facts, fresh, faults = {}, [], []
    for path in dict.fromkeys(paths):
        if path in remembered and remembered[path].stamp == stamp_of(whole(path)):
            facts[path] = remembered[path]
        else:
            fresh.append(path)
    tasks = (fresh[first : first + _FILES_A_TASK] for first in range(0, len(fresh), _FILES_A_TASK))
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with tqdm(
        desc="Checking images", total=len(fresh), unit="image", leave=False, delay=1, disable=None
    ) as bar:
        for results in map_ahead(lambda task: {path: _examine(whole(path)) for path in task}, tasks, threads):
            facts |= {path: result for path, result in results.items() if isinstance(result, Facts)}
            faults += [result for result in results.values() if isinstance(result, str)]
            bar.update(len(results))
    if len(fresh) > len(faults):
        with suppress(OSError):  # a read-only home only costs the time again
            memory.parent.mkdir(parents=True, exist_ok=True)
            write_text(memory, json.dumps(remembered | facts))
    return facts, faults
