"""An event file has the framing that MindInsight and TensorBoard share."""

import os
import re
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mindspore._c_expression import EventWriter_

_HEADER, _FOOTER = struct.Struct("<QI"), 4  # the length and its checksum; the event's checksum


def read_events(path: Path) -> Iterator[bytes]:
    """Yields the events, up to any that a kill has cut short."""
    with path.open("rb") as file:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            length = _HEADER.unpack(header)[0]
            if not 0 < length <= path.stat().st_size - file.tell() - _FOOTER:
                return
            yield file.read(length + _FOOTER)[:length]


class EventFile:
    """It copies the events up to `start` from the run's earlier file, so that a curve is one line.

    `message` is the events' protobuf class. The viewers order files by the time in their names, and read
    anew when one disappears.
    """

    def __init__(self, folder: Path, prefix: str, suffix: str, message: Any, start: int) -> None:
        name = re.compile(rf"{re.escape(prefix)}(\d+){re.escape(suffix)}")
        earlier = {int(found[1]): path for path in folder.iterdir() if (found := name.fullmatch(path.name))}
        path = folder / f"{prefix}{max(int(time.time()), max(earlier, default=0) + 1)}{suffix}"
        path.touch()
        mode = path.stat().st_mode
        # Not SummaryRecord, which starts processes that outlive a kill, and wants Tensors.
        self._writer, self.is_empty = EventWriter_(os.fsencode(path)), True
        # The oldest, for a second file is a copy that was interrupted.
        for event in read_events(earlier[min(earlier)]) if earlier and start else ():
            if message.FromString(event).step <= start:
                self._writer.Write(event)
                self.is_empty = False
        self._writer.Flush()
        path.chmod(mode)  # the writer ignores the umask
        for stale in earlier.values():
            stale.unlink()

    def write(self, event: Any, step: int = 0) -> None:
        event.wall_time, event.step = time.time(), step
        self._writer.Write(event.SerializeToString())
        self._writer.Flush()

    def close(self) -> None:
        self._writer.Shut()
