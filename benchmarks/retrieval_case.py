"""One case of `retrieval.py`, in mindreid's environment or torchreid's. Prints its figures as JSON."""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

Work = Callable[[], dict[str, float]]


def mindreid_work(task: str, path: Path) -> Work:
    from mindreid.retrieval.choices import Method, Reranking
    from mindreid.retrieval.features import Side
    from mindreid.retrieval.neighbours import search
    from mindreid.retrieval.scoring import score
    from mindreid.storage.features import read_features

    features = read_features(path)

    def work() -> dict[str, float]:
        if task == "search":
            search(
                Side(features.query, features.split.query), Side(features.gallery, features.split.gallery), 10
            )
            return {}
        scores = score(features, Method(reranking=Reranking()) if task == "rerank" else Method(task)).scores
        return {name: getattr(scores, name) for name in ("rank1", "rank5", "rank10", "mAP")}

    return work


def torchreid_work(task: str, path: Path) -> Work:
    import torch
    from torchreid.metrics import compute_distance_matrix, evaluate_rank, rank
    from torchreid.utils import re_ranking

    if not rank.IS_CYTHON_AVAI:
        sys.exit("Build torchreid's Cython evaluator first. Without it, the comparison is unfair.")
    arrays = dict(np.load(path))
    query, gallery = (torch.from_numpy(arrays[f"{side}_features"]) for side in ("query", "gallery"))
    labels = [arrays[f"{side}_{key}"] for key in ("ids", "cameras") for side in ("query", "gallery")]

    def work() -> dict[str, float]:
        if task == "rerank":
            # Plain distances, as published. torchreid's own engine passes squares, which get squared again.
            q, g = (torch.nn.functional.normalize(each) for each in (query, gallery))
            pairs = ((q, g), (q, q), (g, g))
            matrix = re_ranking(*(compute_distance_matrix(*pair).clamp_(0).sqrt_().numpy() for pair in pairs))
        else:
            matrix = compute_distance_matrix(query, gallery, task).numpy()
        cmc, precision = evaluate_rank(matrix, *labels)
        return {f"rank{k}": float(cmc[k - 1]) for k in (1, 5, 10)} | {"mAP": float(precision)}

    return work


if __name__ == "__main__":
    work = {"mindreid": mindreid_work, "torchreid": torchreid_work}[sys.argv[1]](
        sys.argv[2], Path(sys.argv[3])
    )
    began = time.perf_counter()
    figures = work() | {"seconds": time.perf_counter() - began}
    # Not ru_maxrss, which starts from the parent's.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    print(json.dumps(figures | {"peak_gb": peak * 1024 / 1e9}))
