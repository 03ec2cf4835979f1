"""The ranks agree on the step at which to save, to finish early, or to stop for a signal or a bad image."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mindreid.device.collectives import Exchange

_SECONDS_BETWEEN_VOTES = 2.0
_MOST_STEPS_BETWEEN_VOTES = 100


class Decision(NamedTuple):
    save: bool = False
    stop_signal: int = 0
    lacks_data: bool = False
    finish: bool = False  # a callback asked for it


class StopAgreement:
    """A vote makes the host wait for the device, so several ranks hold one only every few seconds."""

    def __init__(self, exchange: Exchange, step: int, seconds_between_saves: float) -> None:
        self._exchange, self._seconds_between_saves = exchange, seconds_between_saves
        self._signal = 0
        self._voted_step, self._next_step = step, step + 1
        self._voted_at = self._saved_at = time.monotonic()

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Only the main thread can catch signals. In another, they are left to the program."""

        def note(number: int, frame: object) -> None:
            self._signal = number

        is_main = threading.current_thread() is threading.main_thread()
        caught = (signal.SIGTERM, signal.SIGINT) if is_main else ()
        before = {number: signal.signal(number, note) for number in caught}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def saved(self) -> None:
        self._saved_at = time.monotonic()

    def after(self, step: int, lacks_data: bool = False, finish: bool = False) -> Decision:
        if step < self._next_step:
            return Decision()
        now = time.monotonic()
        ballot = (now - self._saved_at, self._signal, (now - self._voted_at) / (step - self._voted_step))
        unsaved_seconds, stop_signal, step_seconds, lacking, finishing = (
            self._exchange((*ballot, lacks_data, finish)).max(axis=0).tolist()
        )
        gap = min(int(_SECONDS_BETWEEN_VOTES / step_seconds), _MOST_STEPS_BETWEEN_VOTES)
        self._next_step = step + (max(gap, 1) if self._exchange.ranks.size > 1 else 1)
        self._voted_step, self._voted_at = step, now
        save = bool(stop_signal or lacking) or unsaved_seconds >= self._seconds_between_saves
        return Decision(save, int(stop_signal), bool(lacking), bool(finishing))
