"""The console prints the commands' messages."""

import io
import logging
import os
import sys
from contextlib import suppress
from typing import TextIO


def _discard(stream: TextIO) -> None:
    """The rest is sent nowhere, or each later line and Python's last flush would fail too."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


class Console(logging.StreamHandler):  # type: ignore[type-arg, unused-ignore]
    """A reader that leaves, as `head` does, ends the messages. The work goes on, and writes its files."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self.fault: OSError | None = None  # lost output that a reader did want, as on a full disk
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a file's name may be in any encoding
        logger = logging.getLogger("mindreid")
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.INFO)

    def handleError(self, record: logging.LogRecord) -> None:
        if isinstance(error := sys.exc_info()[1], OSError):
            self.fault = None if isinstance(error, BrokenPipeError) else error
            _discard(self.stream)
        else:
            super().handleError(record)


def show_error(text: str) -> None:
    with suppress(OSError):
        print(text, file=sys.stderr)


def flush_streams() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            _discard(stream)
