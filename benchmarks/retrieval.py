"""Times evaluation, re-ranking and search, beside torchreid if its interpreter is given. Use an idle machine.

Each case is a process of its own. Its time starts with the features in memory, and its peak includes them.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.processes import MINDREID, run

Figures = dict[str, float]


class Size(NamedTuple):
    queries: int
    gallery: int
    dimensions: int
    identities: int
    cameras: int


MARKET = Size(3368, 15_913, 512, 750, 6)
MSMT17 = Size(11_659, 82_161, 2048, 3060, 15)
MILLION = Size(10_000, 1_000_000, 512, 30_000, 15)


@contextmanager
def generated(size: Size, clustered: bool = False) -> Iterator[Path]:
    """A features file. Plain noise scatters the positives, which is the slowest case to score."""
    rng, arrays = np.random.default_rng(0), {}
    centres = rng.standard_normal((size.identities, size.dimensions), np.float32) * 2 / size.dimensions**0.25
    for side, count in (("query", size.queries), ("gallery", size.gallery)):
        ids = arrays[f"{side}_ids"] = rng.integers(size.identities, size=count)
        arrays[f"{side}_cameras"] = rng.integers(size.cameras, size=count)
        arrays[f"{side}_features"] = rng.standard_normal((count, size.dimensions), np.float32)
        arrays[f"{side}_features"] += centres[ids] if clustered else 0
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "features.npz"), **arrays)
        arrays.clear()
        yield path


def measure(side: str, task: str, features: Path, python: str = sys.executable) -> Figures:
    """`side` is mindreid or torchreid, and `task` is cosine, euclidean, rerank or search."""
    command = [python, str(Path(__file__).with_name("retrieval_case.py")), side, task, str(features)]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    scores = f"  rank-1 {found['rank1']:.4%}  mAP {found['mAP']:.4%}" if "mAP" in found else ""
    print(f"  {side:10}{found['seconds']:7.2f} s  peak {found['peak_gb']:5.2f} GB{scores}", flush=True)
    return found


def compare(title: str, task: str, features: Path, torchreid_python: str | None = None) -> dict[str, Figures]:
    print(title, flush=True)
    found = {"mindreid": measure("mindreid", task, features)}
    if torchreid_python:
        found["torchreid"] = measure("torchreid", task, features, torchreid_python)
        print(f"  {found['torchreid']['seconds'] / found['mindreid']['seconds']:.1f}x as fast")
    return found


def evaluation(torchreid_python: str | None = None) -> dict[str, Figures]:
    """torchreid needs about 21 GB."""
    with generated(MSMT17) as features:
        return compare("Evaluation at MSMT17's size", "cosine", features, torchreid_python)


def reranking(torchreid_python: str | None = None, market: Path | None = None) -> dict[str, Figures]:
    """On `market`, a file of real features, or else on generated ones. torchreid needs about 9 GB."""
    with generated(MARKET, clustered=True) as features:
        return compare("Re-ranking at Market-1501's size", "rerank", market or features, torchreid_python)


def large_reranking() -> dict[str, Figures]:
    with generated(MSMT17, clustered=True) as features:
        return compare("Re-ranking at MSMT17's size", "rerank", features)


def million(parts: Sequence[int] = (4, 2, 1)) -> dict[int, Figures]:
    """A query has about 33 positives at each size. Each positive costs a pass over the query's row."""
    found = {}
    for part in parts:
        gallery = MILLION.gallery // part
        with generated(MILLION._replace(gallery=gallery, identities=MILLION.identities // part)) as features:
            found[gallery] = compare(f"Evaluation against {gallery:,}", "cosine", features)["mindreid"]
    return found


def search() -> dict[str, Figures]:
    with generated(MILLION._replace(queries=100)) as features:
        return compare("Search: the top 10 of a million, for 100 queries", "search", features)


def start_up() -> None:
    print("Whole commands")
    with generated(MARKET) as features:
        print(f"  {'eval --features':18}{run([*MINDREID, 'eval', '--features', features]).seconds:5.2f} s")
    for name in re.findall(r"(?m)^    (\w+)", run([*MINDREID, "--help"]).output):
        print(f"  {name + ' --help':18}{run([*MINDREID, name, '--help']).seconds:5.2f} s")
