"""Watches a node's ranks: shows the first one's log, passes signals on, and leaves nothing running."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from mindreid.launch.spawning import SCHEDULER, process_names, spawn
from mindreid.launch.topology import Cluster

_SECONDS_TO_SAVE = 300
_SECONDS_TO_FOLLOW = 5  # for the other ranks, once one has failed or stopped
_SECONDS_FOR_SCHEDULER = 60  # it outlives this node's ranks only while other nodes finish
_ERROR_LINES = 25
_STOPPED = 128 + signal.SIGTERM


class _Log:
    """Launches append, so only what this one wrote is read."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path, self._position = path, path.stat().st_size

    def news(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self._position)
            text = file.read()
        self._position += len(text)
        return text


def _kill_descendants() -> None:
    while processes := psutil.Process().children(recursive=True):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if psutil.wait_procs(processes, timeout=10)[1]:
            return  # stuck in a driver, where no signal reaches


def _status(pid: int) -> int | None:
    """As a shell gives it, or None while the process runs."""
    try:
        ended, status = os.waitpid(pid, os.WNOHANG)
    except ChildProcessError:  # it ended at once, and msrun collected it
        return 1
    code = os.waitstatus_to_exitcode(status)
    return None if not ended else code if code >= 0 else 128 - code


class Supervisor:
    def __init__(self, cluster: Cluster, log_folder: Path, log_prefix: str = "") -> None:
        log_folder.mkdir(parents=True, exist_ok=True)
        self._cluster, self._prefix = cluster, f"{log_folder.resolve()}/{log_prefix}"
        self._logs = {name: _Log(Path(f"{self._prefix}{name}.log")) for name in process_names(cluster)}
        self._shown = next(iter(self._logs.values()))
        self._signals: list[int] = []
        self._statuses: dict[str, int] = {}

    def _show_news(self) -> None:
        with suppress(OSError):  # a closed terminal must not cost the checkpoint
            sys.stdout.buffer.write(self._shown.news())
            sys.stdout.flush()

    def _wait(self, running: dict[str, int]) -> None:
        deadline, forwarded = float("inf"), False
        while running and time.monotonic() < deadline and self._signals.count(signal.SIGINT) < 2:
            time.sleep(0.1)
            self._show_news()
            waits = []
            for name, pid in list(running.items()):
                if (status := _status(pid)) is None:
                    continue
                del running[name]
                if name != SCHEDULER or (status and status != _STOPPED):
                    self._statuses[name] = status
                    waits += [_SECONDS_TO_FOLLOW] if status else []
            if list(running) == [SCHEDULER]:
                waits.append(0 if any(self._statuses.values()) else _SECONDS_FOR_SCHEDULER)
            if self._signals and not forwarded:
                forwarded = True
                waits.append(_SECONDS_TO_SAVE)
                for name in running.keys() - {SCHEDULER}:
                    os.kill(running[name], signal.SIGTERM)
            deadline = min([deadline, *(time.monotonic() + wait for wait in waits)])

    def _outcome(self) -> int:
        failed = next((name for name, status in self._statuses.items() if status), None)
        if not failed and self._statuses.keys() >= self._logs.keys() - {SCHEDULER}:
            return 0
        if not failed or self._statuses[failed] == _STOPPED:
            return 128 + self._signals[0] if self._signals else _STOPPED
        log, status = self._logs[failed], self._statuses[failed]
        last_lines = log.news().decode(errors="replace").splitlines()[-_ERROR_LINES:]
        print(
            *last_lines,
            f"{failed} failed with status {status}. Its log is {log.path}.",
            sep="\n",
            file=sys.stderr,
        )
        return status

    def run(self, argv: Sequence[str], on_cpu: bool = False) -> int:
        """Runs `python *argv` on each of this node's ranks, and returns the job's status."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup's wish stands
                signal.signal(number, lambda number, frame: self._signals.append(number))
        try:
            self._wait(spawn(self._cluster, argv, self._prefix, on_cpu))
        finally:
            _kill_descendants()
            self._show_news()
        return self._outcome()
