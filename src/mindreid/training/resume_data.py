"""A resumed run takes its samples from its `split.csv`. These rules tell whether the data has changed."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from mindreid.config.data import DataConfig
from mindreid.data.faults import SKIP_MEND
from mindreid.data.formats import read_dataset
from mindreid.data.formats.records import DataSource
from mindreid.data.samples import Dataset, Sample, identities_of
from mindreid.data.splits import split_dataset
from mindreid.errors import UserError, some_of
from mindreid.names import canonical, is_unknown
from mindreid.storage.split_file import is_stored, read_split

log = logging.getLogger(__name__)

_EARLIER_CAVEAT = (
    "This run keeps the labels that mindreid 0.2 gave it, and its bursts and re-saved copies are unchecked. "
    "`mindreid eval` scores it by today's rules."
)


def _by_path(dataset: Dataset) -> dict[str, list[tuple[Sample, str]]]:
    found = defaultdict(list)
    for split, samples in dataset.splits():
        for sample in samples:
            found[sample.path].append((sample, split))
    return found


def _was_drawn(stored: Dataset, data: DataConfig) -> bool:
    """Whether the recipe made the test split. It then follows from the names, and may move with them."""
    whole = Dataset(stored.root, [sample for _, samples in stored.splits() for sample in samples])
    return identities_of(split_dataset(whole, data).query) == identities_of(stored.query)


def _read_otherwise(stored: Dataset, now: Dataset) -> Callable[[Sample, Sample], bool]:
    """A test of whether one unchanged row could give the first sample in 0.2, and the second today."""
    samples = _by_path(now)
    counts: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for path, rows in _by_path(stored).items():
        for (old, _), (new, _) in zip(rows, samples.get(path, ()), strict=False):
            for column in (1, 2, 3):
                counts[column, str(old[column])][str(new[column])] += 1

    def is_same_name(column: int, old: str, new: str) -> bool:
        if canonical(old) == canonical(new) or is_unknown(canonical(old)):
            return True
        # Text that was decoded wrongly is wrong in the same way on every row.
        return not old.isascii() and new in dict(counts[column, old].most_common(1))

    return lambda old, new: (
        all(is_same_name(column, str(old[column]), str(new[column])) for column in (1, 2, 3))
        and old.modality in ("", new.modality)
        and old.box in (None, new.box)
    )


def _changes(
    stored: Dataset, now: Dataset, source: DataSource, data: DataConfig, is_earlier: bool
) -> list[str]:
    before, after = _by_path(stored), _by_path(now)
    missing, added = before.keys() - after.keys(), after.keys() - before.keys()
    vanished = {path for path in missing if not (now.root / path).exists()}
    is_same = _read_otherwise(stored, now) if is_earlier else Sample.__eq__
    # How far the splits must agree: in full, on what is tested, or not at all.
    sides = {"train": 0, "validation": 1, "query": 2, "gallery": 3}
    if is_earlier or vanished:
        sides = dict.fromkeys(sides, 0) if _was_drawn(stored, data) else sides | {"validation": 0}
    if is_earlier:
        unlabelled = {sample.path for sample in now.unlabelled}
        missing -= {
            path for path in missing & unlabelled if is_unknown(canonical(before[path][0][0].identity))
        }
        if (
            isinstance(source, Path) and source.is_dir()
        ):  # a file that is still there is junk that today's reader leaves out
            missing &= vanished
        if data.train_on_all:  # which dropped a person numbered 0
            added = {path for path in added if after[path][0][0].identity.strip("0")}

    def differs(path: str) -> bool:
        table = [
            [is_same(old, new) and sides[was] == sides[split] for new, split in after[path]]
            for old, was in before[path]
        ]
        is_dropped = [is_earlier and is_unknown(canonical(old.identity)) for old, _ in before[path]]
        kept = all(any(row) or dropped for row, dropped in zip(table, is_dropped, strict=True))
        return not (kept and all(map(any, zip(*table, strict=True))))

    shared = before.keys() & after.keys()
    changes = {
        "added": added,
        "missing": missing - vanished if data.skip_unreadable else missing,
        "with another label, box or split": {
            path for path in shared if before[path] != after[path] and differs(path)
        },
    }
    found = [f"Images {kind}: {some_of(sorted(names))}." for kind, names in changes.items() if names]
    return found + [SKIP_MEND] * bool(vanished & changes["missing"])


def _earlier_caveats(stored: Dataset) -> Iterator[str]:
    trained = set(identities_of(stored.train))
    spelt = set(map(canonical, trained))
    held_out = identities_of(stored.query + stored.validation)
    if leaked := [name for name in held_out if name not in trained and canonical(name) in spelt]:
        yield f"Closed-set: the run trained on these under another spelling: {some_of(leaked)}."
    yield _EARLIER_CAVEAT


def resumed_dataset(
    path: Path, source: DataSource, data: DataConfig, is_earlier: bool
) -> tuple[Dataset, list[str]]:
    """The split stored at `path`, and how `source` has changed since. `is_earlier` is for a run of 0.2."""
    changes: list[str] = []
    try:
        now = split_dataset(read_dataset(source, data), data)
        if is_earlier and now.faults:
            raise UserError(now.faults[0])
    except UserError as error:
        if not (is_earlier and isinstance(source, Path) and source.exists()):
            raise
        log.info("A new run would refuse this data, but this one has its split already: %s", error)
        stored = read_split(path, Dataset(source if source.is_dir() else source.parent, []))
    else:
        stored = now if is_stored(path, now) else read_split(path, now)
        if stored is not now:
            changes = _changes(stored, now, source, data, is_earlier)
            if is_earlier and not changes:
                log.info("A new run would read this data otherwise. This one keeps the labels in %s.", path)
    if is_earlier and not stored.published:
        stored = replace(stored, caveats=(*stored.caveats, *_earlier_caveats(stored)))
    return stored, changes
