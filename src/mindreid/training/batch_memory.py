"""Whether a batch fits in memory, and which one would. This does not import MindSpore."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from mindreid.config import Config
from mindreid.errors import RunError, UserError
from mindreid.memory import gibibytes, memory_limit

log = logging.getLogger(__name__)

_PROCESS_BYTES, _LARGE_PROCESS_BYTES = 1.2 * 2**30, 2.1 * 2**30
_ERROR = 1.25  # the estimate may be off by this factor
_OUT_OF_MEMORY = re.compile(
    r"memory (is not|isn't|not) enough|out of memory|bad_alloc|alloc\w* memory failed", re.I
)


def _image_bytes(config: Config) -> float:
    """The activations that the backward pass keeps. Where nothing was measured, this errs low."""
    size = config.model.spec.image_bytes(config)
    return size / (2 if config.device.layers == "native" or config.train.precision == "mixed" else 1)


def _process_bytes(config: Config) -> float:
    return _LARGE_PROCESS_BYTES if config.model.spec.is_large else _PROCESS_BYTES


def peak_bytes(config: Config, ranks: int = 1) -> float:
    """An estimate of one rank's peak while it trains on CPU."""
    return _process_bytes(config) + _image_bytes(config) * config.data.batch_size / ranks


def smaller_batch(config: Config, ranks: int, on_cpu: bool) -> str:
    """The mend for a batch that does not fit: half of it, or on CPU as many identities as should fit."""
    data, identities = config.data, config.data.ids_per_batch // 2
    if on_cpu and _image_bytes(config) and peak_bytes(config) * _ERROR > (limit := memory_limit()):
        room = limit / _ERROR - ranks * _process_bytes(config)  # the ranks may all be on this machine
        identities = min(int(room / _image_bytes(config) / data.images_per_id), data.ids_per_batch - 1)
    identities -= identities % ranks
    if identities < (2 if config.parallel.global_mining else 2 * ranks):
        return "Lower data.image_size or data.images_per_id, or choose a smaller model.backbone."
    images = identities * data.images_per_id
    return f"Try data.ids_per_batch={identities} ({images} images), or a smaller data.image_size."


def check_batch_fits(config: Config, ranks: int) -> None:
    """For CPU, where the system kills a process that takes too much, and leaves it no time to say why."""
    needed, limit = peak_bytes(config, ranks), memory_limit()
    finding = f"A batch of {config.data.batch_size:,} images needs about {gibibytes(needed)} of memory"
    finding += " on each rank" * (ranks > 1)
    if needed / _ERROR > limit:
        raise UserError(f"{finding}, and there is {gibibytes(limit)}. {smaller_batch(config, ranks, True)}")
    if needed * _ERROR > (free := min(limit, psutil.virtual_memory().available)):
        log.warning(
            "WARNING: %s, and %s is free, so the system may kill this run. %s",
            *(finding, gibibytes(free), smaller_batch(config, ranks, True)),
        )


def killed_rank_advice(config: Config, ranks: int, target: str | None) -> str:
    return (
        "A rank was killed, as the system does when the host's memory runs out. If nobody else killed it, "
        f"the batch of {config.data.batch_size:,} images is too large. "
        f"{smaller_batch(config, ranks, target == 'CPU')}"
    )


@contextmanager
def naming_a_batch_that_fits(config: Config, ranks: int, target: str) -> Iterator[None]:
    """MindSpore reports a full card as a RuntimeError, with pages of text."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        said = next(filter(_OUT_OF_MEMORY.search, str(error).splitlines()), None)
        if not (said or isinstance(error, MemoryError)):
            raise
        raise RunError(
            f"The {target} ran out of memory, with {config.data.batch_size // ranks:,} images on it. "
            f"{smaller_batch(config, ranks, target == 'CPU')}"
            + f"\nMindSpore said: {str(said).strip()[:300]}"
            * bool(said)
        ) from None
