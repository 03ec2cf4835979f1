"""How much memory this process may use."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _cgroup_limits() -> Iterator[int]:
    """Of this process's group and of each group above it, as containers and Slurm set them."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        version_1 = "memory" in controllers.split(",")
        if version_1 or not controllers:
            root, name = ("memory", "memory.limit_in_bytes") if version_1 else ("", "memory.max")
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # no limit reads "max"
                    yield int((_CGROUPS / root / folder / name).read_text())


def memory_limit() -> int:
    """In bytes, without swap."""
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    own = [] if address_space == resource.RLIM_INFINITY else [address_space]
    return min([psutil.virtual_memory().total, *_cgroup_limits(), *own])


def gibibytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB"
