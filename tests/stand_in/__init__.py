"""A stand-in for CANN, over which MindSpore's real Ascend backend runs with no card.

MindSpore selects kernels, plans memory and launches as it would on a card, and every call is traced. That
proves the host's side only: no result of a network, none of CANN's own checks, and no speed.

    stand_in = StandIn(folder, "910A")
    subprocess.run(command, env=os.environ | stand_in.environment())
    (trace,) = stand_in.traces()
"""

import os
from dataclasses import dataclass
from pathlib import Path

from tests.stand_in.build import Unavailable, built
from tests.stand_in.trace import Trace, mark, own_trace

__all__ = ["CHIPS", "StandIn", "Trace", "Unavailable", "built", "mark", "own_trace"]

CHIPS = {"910A": "Ascend910A", "910B": "Ascend910B3"}


@dataclass(frozen=True)
class StandIn:
    """A host with eight cards. `folder` takes the traces, and every overflow check answers `overflows`."""

    folder: Path
    chip: str = "910B"
    overflows: bool = False
    cores: int = 24

    def environment(self):
        """The variables to add for a new process. Raises `Unavailable` where the stand-in cannot be built."""
        out = built()
        self.folder.mkdir(parents=True, exist_ok=True)
        modules = [out / "python", out / "cann/opp/built-in/op_impl/ai_core/tbe", Path(__file__).parents[2]]
        variables = {
            "LD_LIBRARY_PATH": out / "cann/lib64",
            "LD_PRELOAD": out / "cores.so",
            "ASCEND_HOME_PATH": out / "cann",
            "ASCEND_OPP_PATH": out / "cann/opp",
            "PYTHONPATH": os.pathsep.join(map(str, filter(None, [os.environ.get("PYTHONPATH"), *modules]))),
            "MS_ALLOC_CONF": "enable_vmm:False",
            "MS_DEV_RUNTIME_CONF": "aclnn_cache_queue_length:0",
            "STAND_IN_FOLDER": self.folder.absolute(),
            "STAND_IN_SOC": CHIPS[self.chip],
            "STAND_IN_CORES": self.cores,
            "STAND_IN_OVERFLOW": int(self.overflows),
        }
        return {name: str(value) for name, value in variables.items()}

    def traces(self):
        """Those of the processes that launched or copied anything, by rank."""
        traces = map(Trace.read, sorted(self.folder.glob("trace.*"), key=lambda path: path.stat().st_mtime))
        used = [trace for trace in traces if trace.launches() or trace.copies("to_card")]
        return sorted(used, key=lambda trace: int(trace.settings().get("rank", 0)))
