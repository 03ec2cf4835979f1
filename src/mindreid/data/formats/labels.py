"""This module turns labels as people write them, in folder names or manifests, into a dataset."""

import logging
from collections.abc import Iterable
from operator import itemgetter
from pathlib import Path

from mindreid.config.data import DataConfig
from mindreid.data.samples import Dataset, Sample
from mindreid.errors import some_of
from mindreid.names import canonical, is_unknown

log = logging.getLogger(__name__)

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["query", "queries", "probe"], "query"),
    "gallery": "gallery",
    **dict.fromkeys(["test", "testing"], "test"),
    "database": "database",  # trained on, and searched in
}
MODALITY_WORDS = {
    "": "",
    "visible": "visible",
    "rgb": "visible",
    "infrared": "infrared",
    "ir": "infrared",
    "thermal": "infrared",
}

NEEDS_IDENTITIES = "Give them identities."

Splits = dict[str, list[Sample]]


def _changes(names: Iterable[str], kind: str, unknown: set[str] | None = None) -> dict[str, str]:
    """Maps each name that is not canonical to its canonical spelling. An unknown one becomes empty."""
    spelt = {name: canonical(name) for name in names}
    changes = {}
    for name, spelling in spelt.items():
        if is_unknown(spelling, unknown):
            changes[name] = ""
        elif spelling != name:
            changes[name] = spelling
    if shown := sorted(f"{name!r} as {spelling!r}" for name, spelling in changes.items() if spelling):
        log.info("%s read in their plain spelling: %s.", kind, some_of(shown))
    if shown := sorted(repr(name) for name, spelling in changes.items() if name and not spelling):
        log.info("%s that mean unknown: %s.", kind, some_of(shown, 8))
    return changes if kind == "Identities" else {name: new for name, new in changes.items() if name}


def respell(splits: Splits, data: DataConfig) -> dict[str, str]:
    """Gives each name its canonical spelling, in place. It returns the identities that changed."""

    def column(place: int) -> set[str]:
        return set().union(*(map(itemgetter(place), samples) for samples in splits.values()))

    unknown = None if data.unlabelled is None else {canonical(str(word)) for word in data.unlabelled}
    identities = _changes(column(1), "Identities", unknown)
    cameras, sequences = _changes(column(2), "Cameras"), _changes(column(3), "Sequences")
    if identities or cameras or sequences:
        for samples in splits.values():
            samples[:] = [
                Sample(
                    path, identities.get(who, who), cameras.get(at, at), sequences.get(when, when), kind, box
                )
                for path, who, at, when, kind, box in samples
            ]
    return {name: spelling for name, spelling in identities.items() if spelling}


def assemble(root: Path, splits: Splits, faults: list[str], respelt: dict[str, str]) -> Dataset:
    """`test` is the gallery where there are queries, and is matched against itself where there are none."""
    unlabelled = [sample for samples in splits.values() for sample in samples if not sample.identity]
    if unlabelled:
        splits = {name: [sample for sample in samples if sample.identity] for name, samples in splits.items()}
    train, validation, query, gallery, test, database = (
        splits.get(name, []) for name in dict.fromkeys(SPLITS.values())
    )
    if database and (train or gallery or (query and test)):
        faults.append(
            "A database split is both the training split and the gallery. Keep one split beside it."
        )
    elif database:
        train, query = database, query or test
    elif test and gallery:
        faults.append("There is both a test and a gallery split. Keep the one to search in.")
    elif test:
        query, gallery = (query, test) if query else (test, [])
    elif bool(query) != bool(gallery):
        faults.append(
            f"There is no {'gallery' if query else 'query'} split. "
            "Add it, or call the other one 'test' to match its images against each other."
        )
    if unlabelled and not any(splits.values()):
        faults.append(f"All {len(unlabelled):,} images are unlabelled. {NEEDS_IDENTITIES}")
    return Dataset(
        root,
        train,
        query,
        gallery,
        validation,
        unlabelled=unlabelled,
        respelt=respelt,
        train_is_gallery=bool(database and query),
        faults=tuple(faults),
    )
