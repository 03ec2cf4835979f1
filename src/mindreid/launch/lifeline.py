"""A launcher that is killed outright cannot end its ranks, so they watch it."""

import os
import signal
import threading
import time

LIFELINE = "MINDREID_LAUNCHER"

_SECONDS_TO_SAVE = 120


def _watch(pid: int) -> None:
    import psutil

    try:
        launcher = psutil.Process(pid)
        while launcher.is_running() and launcher.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    except psutil.NoSuchProcess:
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_SECONDS_TO_SAVE)
    os.kill(os.getpid(), signal.SIGKILL)


def exit_with_launcher() -> None:
    if pid := os.environ.pop(LIFELINE, None):
        threading.Thread(target=_watch, args=(int(pid),), daemon=True).start()
