"""This process's place in a job."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Ranks:
    rank: int
    size: int

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This rank's run of `count` items. Shares differ in length by one at most."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)


ALONE = Ranks(0, 1)


def launched_size() -> int:
    """The number of ranks that msrun or a rank table started, known before they connect."""
    if "MS_ROLE" in os.environ:
        return int(os.environ["MS_WORKER_NUM"])
    return int(os.environ.get("RANK_SIZE", 1)) if "RANK_TABLE_FILE" in os.environ else 1


def is_scheduler() -> bool:
    """msrun runs the command once more, only to connect the ranks."""
    return os.environ.get("MS_ROLE") == "MS_SCHED"
