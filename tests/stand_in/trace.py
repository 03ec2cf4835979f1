"""Reads what a process asked of the card."""

import os
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

KERNEL_KINDS = ("aclnn", "aclop", "fused", "aicpu")


@dataclass(frozen=True)
class Trace:
    """Each event is a kind, a name and perhaps a value, such as ("copy", "to_card", "4096")."""

    events: tuple[tuple[str, ...], ...]

    @classmethod
    def read(cls, path):
        return cls(tuple(tuple(line.split(" ", 2)) for line in Path(path).read_text().splitlines()))

    def _of(self, kind):
        return [event[1:] for event in self.events if event[0] == kind]

    def launches(self, *kinds):
        """Counts by names such as "aclnn Add" and "aclop Conv2D". Level O1's kernels are "fused Kernel"."""
        return Counter(" ".join(event) for event in self.events if event[0] in (kinds or KERNEL_KINDS))

    def aicpu_launches(self):
        """MindSpore names its own AICPU kernels Cust*. CANN may place more there, which no trace can show."""
        names = [name for (name,) in self._of("aclop") if name.startswith("Cust")]
        return Counter(f"aclop {name}" for name in names) + self.launches("aicpu")

    def copies(self, direction):
        """The bytes of each copy "to_card", "to_host" or "on_card"."""
        return [int(size) for name, size in self._of("copy") if name == direction]

    def waits(self):
        """How often the host waited for the card."""
        return len(self._of("wait"))

    def collectives(self):
        """Each one's name, and the bytes that this rank gave."""
        return [(name, int(size)) for name, size in self._of("collective")]

    def settings(self):
        """The last value of each, such as "device", "rank" and "rank_table"."""
        return {name: "".join(value) for name, *value in self._of("setting")}

    def _between(self, is_boundary):
        starts = [index for index, event in enumerate(self.events) if is_boundary(event)]
        return [Trace(self.events[start:end]) for start, end in pairwise(starts)]

    def between_marks(self):
        return self._between(lambda event: event[0] == "mark")

    def steps(self, image_bytes):
        """For a program that sets no marks: from each upload of a batch of this size to the next."""
        return self._between(lambda event: event == ("copy", "to_card", str(image_bytes)))


def _own_path():
    return Path(os.environ["STAND_IN_FOLDER"], f"trace.{os.getpid()}")


def mark(name="step"):
    """For a program on the stand-in: lets MindSpore finish its launches, then marks the trace."""
    import mindspore as ms

    ms.runtime.synchronize()
    with _own_path().open("a") as file:
        file.write(f"mark {name}\n")


def own_trace():
    """For a program on the stand-in: its trace so far."""
    return Trace.read(_own_path())
