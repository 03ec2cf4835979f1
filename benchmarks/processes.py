"""Each case is a process of its own, so that its start-up and peak memory count."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

REPO = Path(__file__).parents[1]
MINDREID = [sys.executable, "-m", "mindreid"]


class Finished(NamedTuple):
    seconds: float
    peak_gib: float
    output: str
    first_write: float | None  # seconds until the watched file had something in it

    def figures(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def run(command: list[Any], watched: Path | None = None) -> Finished:
    with tempfile.TemporaryFile("w+") as output:
        began, first_write = time.perf_counter(), None
        process = subprocess.Popen(list(map(str, command)), cwd=REPO, stdout=output, stderr=subprocess.STDOUT)
        while not (ended := os.wait4(process.pid, os.WNOHANG if watched and not first_write else 0))[0]:
            time.sleep(0.1)
            if watched.exists() and watched.stat().st_size:
                first_write = time.perf_counter() - began
        seconds = time.perf_counter() - began
        output.seek(0)
        text = output.read()
    if ended[1]:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{text[-2000:]}")
    return Finished(seconds, ended[2].ru_maxrss / 2**20, text, first_write)
