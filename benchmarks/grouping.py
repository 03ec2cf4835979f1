"""Clustering's time and memory, beside scikit-learn's HDBSCAN if that can be imported.

`python -m benchmarks.grouping METHOD SOURCE [DIMENSIONS]` runs one case, on a count or a features file.
"""

import json
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.processes import run
from mindreid.retrieval.cluster_scores import score_groups
from mindreid.retrieval.clustering import cluster_vectors
from mindreid.retrieval.pooling import unit_rows
from mindreid.storage.features import read_features

METHODS = ("mindreid", "hdbscan-cosine", "hdbscan")


def _features(source: str, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Market-1501's gallery without its distractors, or generated individuals of about 17 images."""
    if not source.isdigit():
        features = read_features(Path(source))
        names = features.split.gallery.identities
        return features.gallery[names != "0000"], names[names != "0000"]
    random, count = np.random.default_rng(0), int(source)
    names = random.integers(0, count // 17, count)
    vectors = random.standard_normal((count, dimensions), np.float32)
    vectors += random.standard_normal((count // 17, dimensions), np.float32)[names]
    return unit_rows(vectors, in_place=True), names


def _case(method: str, source: str, dimensions: str = "512") -> None:
    vectors, names = _features(source, int(dimensions))
    group = cluster_vectors
    if method != "mindreid":
        from sklearn.cluster import HDBSCAN

        group = HDBSCAN(metric="cosine" if method.endswith("cosine") else "euclidean").fit_predict
    began, cpu = time.perf_counter(), time.process_time()
    groups = group(vectors)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    f = score_groups(groups, names).bcubed.f
    print(json.dumps({"images": len(names), "seconds": seconds, "cpu": cpu, "f": f}))


def time_clustering(market_features: Path | None) -> None:
    source = market_features.resolve() if market_features else 13_000
    cases = [(method, source) for method in (METHODS if find_spec("sklearn") else METHODS[:1])]
    for method, each in [*cases, ("mindreid", 200_000)]:
        finished = run([sys.executable, "-m", "benchmarks.grouping", method, each])
        line = "{images:,} images in {seconds:.1f} s ({cpu:.1f} s of CPU), BCubed F {f:.3f}"
        print(
            f"cluster, {method}: {line.format(**finished.figures())}, {finished.peak_gib:.2f} GiB", flush=True
        )


if __name__ == "__main__":
    _case(*sys.argv[1:])
