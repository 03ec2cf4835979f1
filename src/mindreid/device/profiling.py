"""Records a MindSpore profile of a few steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mindspore import profiler, runtime

from mindreid.device import chips

_SETTLING_STEPS = 4


@contextmanager
def profiling(folder: Path, count: int, steps_left: int) -> Iterator[Callable[[], None]]:
    """Yields what to call after each step. The first few are slow, so are left out if possible."""
    count = min(count, steps_left)
    if not count:
        yield lambda: None
        return
    activities = [profiler.ProfilerActivity.CPU]
    if chips.current_target() != "CPU":
        activities.append(profiler.ProfilerActivity["NPU" if chips.current_target() == "Ascend" else "GPU"])
    skipped = min(_SETTLING_STEPS, steps_left - count)
    with profiler.profile(
        activities=activities,
        schedule=profiler.schedule(wait=0, warmup=0, active=count, repeat=1, skip_first=skipped),
        on_trace_ready=profiler.tensorboard_trace_handler(str(folder)),
    ) as recording:
        taken = 0

        def step() -> None:
            nonlocal taken
            taken += 1
            if taken == skipped and chips.current_target() != "CPU":
                runtime.synchronize()  # or steps that are still queued would be recorded too
            recording.step()

        yield step
