"""This process's place in a job."""

import os
from dataclasses import dataclass

RANK_TABLE_VARIABLES = frozenset({"RANK_TABLE_FILE", "MINDSPORE_HCCL_CONFIG_PATH"})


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


def under_msrun() -> bool:
    return "MS_ROLE" in os.environ


def launched_size() -> int:
    """The number of ranks that msrun started, known before they connect."""
    return int(os.environ["MS_WORKER_NUM"]) if under_msrun() else 1


def is_scheduler() -> bool:
    """msrun runs the command once more, only to connect the ranks."""
    return os.environ.get("MS_ROLE") == "MS_SCHED"


def environment_of_one() -> dict[str, str]:
    """For a child process that must not join this one's job."""
    cluster = ("MS_ROLE", "MS_SCHED_", "MS_WORKER_", "MS_NODE_", "RANK_")
    return {"GLOG_v": "3"} | {name: text for name, text in os.environ.items() if not name.startswith(cluster)}
