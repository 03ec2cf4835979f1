"""Both sides' embedding is timed alike. This runs in PyTorch's environment too."""

import statistics
import time
from collections.abc import Callable, Sequence

_SETTLING_CALLS, _SETTLING_SECONDS = 6, 3
_LEAST_CALLS, _LEAST_SECONDS = 2, 2


def images_per_second(embed: Callable[[Sequence[str]], object], paths: Sequence[str]) -> float:
    """From JPEG files, by the median call. The first call compiles, and the next few settle."""

    def timed() -> float:
        began = time.perf_counter()
        embed(paths)
        return time.perf_counter() - began

    settling, calls = [], []
    timed()
    while len(settling) < _SETTLING_CALLS and sum(settling) < _SETTLING_SECONDS:
        settling.append(timed())
    while len(calls) < _LEAST_CALLS or sum(calls) < _LEAST_SECONDS:
        calls.append(timed())
    return len(paths) / statistics.median(calls)
