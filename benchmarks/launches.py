"""Counts what one training step asks of an Ascend card, on the tests' stand-in for CANN. Nothing is timed."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tests.stand_in import StandIn, Trace


class Counts(NamedTuple):
    launches: int
    copies_on_card: int
    copies_to_or_from_host: int
    waits: int
    collectives: int

    @classmethod
    def of(cls, step: Trace) -> "Counts":
        launches = step.launches()
        on_card = len(step.copies("on_card")) + launches["aclop TensorMove"] + launches["aclnn InplaceCopy"]
        crossing = len(step.copies("to_card") + step.copies("to_host"))
        return cls(launches.total(), on_card, crossing, step.waits(), len(step.collectives()))


def trace_step(
    recipe: str, overrides: Sequence[str] = (), cards: int = 1, chip: str = "910B", stock: bool = False
) -> Trace:
    """Rank 0's third step, without the wait that ends the count."""
    words = ["-m", "benchmarks.launches_case", "stock" if stock else "ours", recipe, *overrides]
    launcher = (
        "import sys, pathlib; from mindreid.launch import supervisor, topology;"
        f"sys.exit(supervisor.Supervisor(topology.read_cluster({cards}), pathlib.Path()).run(sys.argv[1:]))"
    )
    with tempfile.TemporaryDirectory() as folder:
        host = StandIn(Path(folder, "traces"), chip)
        environment = os.environ | host.environment() | {"GLOG_v": "3"}
        command = [sys.executable, "-c", launcher, *words]
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(result.stdout[-3000:] + result.stderr[-3000:])
        *_, step, idle = host.traces()[0].between_marks()
    return Trace(step.events[: len(step.events) - idle.waits()])


def print_launches(recipes: Iterable[str], overrides: Sequence[str]) -> None:
    def row(name: str, recipe: str, words: Sequence[str] = (), cards: int = 1, chip: str = "910B") -> None:
        ours = Counts.of(trace_step(recipe, [*words, *overrides], cards, chip))
        stock = (
            Counts.of(trace_step(recipe, overrides, 1, chip, stock=True))
            if cards == 1 and not words
            else None
        )
        beside = [f" ({value:,})" for value in stock] if stock else [""] * len(ours)
        print(
            f"| {name} |",
            *(f"{value:,}{other} |" for value, other in zip(ours, beside, strict=True)),
            flush=True,
        )

    print("One step on a 910B. MindSpore's stock step, with cross-entropy alone, is in brackets.")
    print("| Recipe | Launches | Copies on the card | Copies to or from the host | Waits | Collectives |")
    for recipe in recipes:
        is_for_eight = recipe == "resnet50_8p"
        row(f"`{recipe}`{', eight cards' * is_for_eight}", recipe, cards=8 if is_for_eight else 1)
        if recipe == "resnet50":
            row("`resnet50`, eight cards", recipe, cards=8)
            row("`resnet50`, `device.fused=false`", recipe, ["device.fused=false"])
            row("`resnet50` on a 910A", recipe, chip="910A")
