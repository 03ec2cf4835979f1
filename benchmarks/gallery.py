"""Times a gallery of a million beside `search` over the same .npz, and measures the rates of `identify`.

Each timed case is a process of its own, and its time includes opening the file.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.retrieval import MILLION, generated
from mindreid import Gallery
from mindreid.retrieval import neighbours
from mindreid.retrieval.features import Side
from mindreid.retrieval.labels import Labels
from mindreid.storage.features import read_features, read_gallery

_ROUNDS, _DRAWS = 3, 10
_TASKS = ("npz", "search", "identify")


def _work(task: str, path: Path, seed: int) -> None:
    vectors = np.random.default_rng(seed + 1).standard_normal((100, MILLION.dimensions), np.float32)
    began, used = time.perf_counter(), time.process_time()
    if task == "npz":
        neighbours.search(Side(vectors, Labels(np.full(100, ""))), read_gallery(path), 10)
    elif task == "add":
        Gallery(path).add_features(vectors, np.arange(100) // 4)
    else:
        getattr(Gallery(path), task)(vectors)
    print(json.dumps([time.perf_counter() - began, time.process_time() - used]))


def _time(cases: dict[str, tuple[str, Path]]) -> None:
    """The cases take turns, and each is shown beside the first."""
    times: dict[str, list[list[float]]] = {name: [] for name in cases}
    for seed in range(_ROUNDS):
        for name, (task, path) in cases.items():
            command = [sys.executable, "-m", "benchmarks.gallery", task, str(path), str(seed)]
            times[name].append(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
    medians = [[statistics.median(each) for each in zip(*rows, strict=True)] for rows in times.values()]
    for name, (wall, cpu) in zip(cases, medians, strict=True):
        ratios = f"{wall / medians[0][0]:.1f}x and {cpu / medians[0][1]:.1f}x the first"
        print(f"  {name:28}{wall:7.3f} s  CPU {cpu:7.3f} s  {ratios}", flush=True)


def time_gallery() -> None:
    """It needs 5 GB of disk and 6 GB of memory."""
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.db"), Path(folder, "large.db")
        with generated(MILLION._replace(queries=1, gallery=1000, identities=30)) as features:
            Gallery(small).add_features(features)
        with generated(MILLION._replace(queries=1)) as features:
            used = time.process_time()
            Gallery(large).add_features(features)
            print(f"Making a gallery of a million took {time.process_time() - used:.0f} s of CPU.")
            print("Opening a million, and answering 100 queries", flush=True)
            names = ("search, over the .npz", "search, over the gallery", "identify")
            _time(dict(zip(names, zip(_TASKS, (features, large, large), strict=True), strict=True)))
        print("Adding 100")
        _time({"to a thousand": ("add", small), "to a million": ("add", large)})


def measure_rates(path: Path) -> None:
    """`path` is a test split from `mindreid embed`. Half of its queries' identities are the strangers."""
    features = read_features(path)
    asked, held = features.split.query.identities, features.split.gallery.identities
    half = len(names := np.unique(asked)) // 2
    print(f"Three images of each individual, in {_DRAWS} draws: the mean, the lowest and the highest")
    for count, rate in ((half, 0.1), (half // 10, 0.1), (half, 0.01)):
        shares = []
        for seed in range(_DRAWS):
            order = (rng := np.random.default_rng(seed)).permutation(names)
            rows = np.concatenate(
                [rng.permutation(np.flatnonzero(held == each))[:3] for each in order[:count]]
            )
            with tempfile.TemporaryDirectory() as folder:
                (gallery := Gallery(Path(folder, "g.db"))).add_features(features.gallery[rows], held[rows])
                results = gallery.identify(features.query, false_alarm_rate=rate)
            given = np.array([each.identity if each.status == "known" else "" for each in results])
            alarms, right = (
                (given != "")[np.isin(asked, order[half:])],
                (given == asked)[np.isin(asked, order[:count])],
            )
            shares.append((alarms.mean(), right.mean(), results.rule.expected_named))
        columns = zip(("strangers named", "known named rightly", "expected"), np.array(shares).T, strict=True)
        figures = (
            f"{name} {each.mean():.1%} ({each.min():.1%} to {each.max():.1%})" for name, each in columns
        )
        print(f"  {count} enrolled, asking for {rate:.0%}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    _work(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
