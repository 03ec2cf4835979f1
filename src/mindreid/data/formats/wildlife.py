"""This module applies the conventions of wildlife-datasets to an ordinary manifest."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

from mindreid.data.formats.columns import plain
from mindreid.data.formats.labels import Splits

log = logging.getLogger(__name__)

_TIME = re.compile(r"[ T]\d\d?:\d\d.*")


def is_wildlife(header: Sequence[str]) -> bool:
    return {"imageid", "identity", "path"} <= set(map(plain, header))


def _days_as_sequences(splits: Splits) -> tuple[str, ...]:
    """The photos of an individual on one day are one sighting."""
    for samples in splits.values():
        samples[:] = [sample._replace(sequence=_TIME.sub("", sample.sequence)) for sample in samples]
    sides = {name: "test" if name in ("query", "gallery") else name for name in splits}
    seen = {(s.identity, s.sequence, sides[name]) for name in splits for s in splits[name] if s.identity}
    days = Counter((identity, day) for identity, day, _ in seen)
    divided = {(identity, day) for (identity, day), count in days.items() if day and count > 1}
    if len(days) == len({identity for identity, _ in days}):
        divided, caveat = set(days), "No individual was seen on two days, so each is matched within one day."
    else:
        caveat = f"Days of one individual that the given split divides, which flatters it: {len(divided):,}."
    for samples in splits.values():
        samples[:] = [s._replace(sequence="") if (s.identity, s.sequence) in divided else s for s in samples]
    return (caveat,) if any(day for _, day in divided) else ()


def as_wildlife(splits: Splits, is_dated: bool) -> tuple[str, ...]:
    """Changes `splits` in place, and returns caveats. `is_dated` says that the sequences hold dates."""
    caveats = _days_as_sequences(splits) if is_dated else ()
    tested = {sample.identity for sample in splits.get("test", ())} - {""}
    is_shared = any(sample.identity in tested for sample in splits.get("train", ()))
    if is_shared and not splits.keys() & {"query", "gallery", "database"}:
        log.info("As in wildlife-datasets, the training images are the gallery for the test.")
        splits["database"] = splits.pop("train")
    return caveats
