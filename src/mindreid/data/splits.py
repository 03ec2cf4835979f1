"""This module holds identities out, so that no image, track or individual is on both sides of a split."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from mindreid.config.data import DataConfig
from mindreid.data.samples import Dataset, Sample, identities_of
from mindreid.errors import UserError, some_of
from mindreid.names import canonical

log = logging.getLogger(__name__)

_OTHER_INDIVIDUALS = "If these are other individuals with the same names, pass data.test_fraction=1."


def seeded_order(seed: int, name: str) -> bytes:
    """Returns a sort key that shuffles, and that depends on no library's generator."""
    return hashlib.sha256(ascii((seed, name)).encode()).digest()


def _partition(samples: list[Sample], held_out: Collection[str]) -> tuple[list[Sample], list[Sample]]:
    kept = [sample for sample in samples if sample.identity not in held_out]
    return kept, [sample for sample in samples if sample.identity in held_out]


def _hold_out(samples: list[Sample], fraction: float, seed: int) -> tuple[list[Sample], list[Sample]]:
    """Takes a share of the identities, at least two. Those with one image go last: they have no match."""
    counts = Counter(sample.identity for sample in samples)
    names = sorted(counts, key=lambda name: (counts[name] == 1, seeded_order(seed, name)))
    return _partition(samples, set(names[: max(2, round(fraction * len(names)))]))


def split_dataset(dataset: Dataset, data: DataConfig) -> Dataset:
    """Makes the splits that the recipe asks for and that the data lacks."""
    if data.train_on_all:
        rest = dataset.validation + dataset.query + dataset.gallery + dataset.undrawn + dataset.spare
        added = [sample for sample in rest if sample.identity != dataset.distractor]
        if len(added) < len(rest):
            log.info("Distractors, which have no identity to train on: %d.", len(rest) - len(added))
        train = list(dict.fromkeys(dataset.train + added))
        dataset = replace(
            dataset, train=train, query=[], gallery=[], validation=[], undrawn=[], spare=[], protocol=None
        )
    elif data.test_fraction and not (dataset.query or dataset.validation):
        train, test = _hold_out(dataset.train, data.test_fraction, data.split_seed)
        dataset = replace(dataset, train=train, query=test)
    if data.validation_fraction and not dataset.validation:
        train, validation = _hold_out(dataset.train, data.validation_fraction, data.split_seed)
        dataset = replace(dataset, train=train, validation=validation)
    return dataset


def class_names(datasets: Sequence[Dataset]) -> list[str]:
    """Returns the names in class order. With several datasets, each starts with its dataset's number."""
    if len(datasets) == 1:
        return identities_of(datasets[0].train)
    return [f"{n}:{name}" for n, dataset in enumerate(datasets, 1) for name in identities_of(dataset.train)]


def _by_dataset(names: Sequence[str]) -> list[set[str]]:
    """Returns the sets of names that `class_names` may have been given, as stored and as canonical."""
    groups = defaultdict(set)
    for number, colon, name in (name.partition(":") for name in names):
        if colon and number.isdecimal():
            groups[number].add(name)
    stored = [set(names), *groups.values()]
    return stored + [spelt for each in stored if (spelt := set(map(canonical, each))) != each]


def label_shared_names(dataset: Dataset, trained: set[str]) -> Dataset:
    """Adds a caveat if held-out identities have names that were trained on elsewhere."""
    shared = sorted(trained.intersection(identities_of(dataset.query + dataset.validation)))
    if dataset.published or not shared:  # benchmarks all count from 0, so there equal names mean nothing
        return dataset
    caveat = f"Closed-set, unless only the names are the same: the model trained on {some_of(shared)}."
    return replace(dataset, caveats=(*dataset.caveats, caveat))


def split_unseen(dataset: Dataset, data: DataConfig, trained: Sequence[str]) -> Dataset:
    """Splits data to score a model that trained on `trained`. The run's own data gets the run's split."""
    groups = _by_dataset(trained)
    known = set().union(*groups)
    if data.test_fraction == 1 and not dataset.query:
        return label_shared_names(replace(dataset, train=[], query=dataset.train), known)
    as_in_the_run = split_dataset(dataset, data)
    if (own := set(identities_of(as_in_the_run.train))) in groups:
        unseen = label_shared_names(as_in_the_run, set().union(*(names for names in groups if names != own)))
    elif dataset.family and any(name.startswith(dataset.family) for name in known):
        raise UserError("The model trained on another trial's split, which has this one's test identities.")
    elif dataset.query or dataset.validation:
        unseen = label_shared_names(dataset, known)
    else:
        new, seen = _partition(dataset.train, known)
        if new and seen:
            names = some_of(identities_of(seen))
            log.info("Left out, as the model trained on them: %s. %s", names, _OTHER_INDIVIDUALS)
        unseen = replace(dataset, train=seen, query=new)
    if not (unseen.query or unseen.validation):
        raise UserError(f"The model trained on every identity in {dataset.root}. {_OTHER_INDIVIDUALS}")
    return unseen


def scored_part(dataset: Dataset, data: DataConfig) -> tuple[str, Dataset]:
    """Returns the name of the split to score, and the dataset with that split as queries and gallery."""
    if data.score_on == "validation" or (data.score_on == "auto" and dataset.validation):
        return "validation", replace(dataset, query=dataset.validation, gallery=[], protocol=None)
    if dataset.train_is_gallery and dataset.query:
        return "test", replace(dataset, gallery=dataset.train)
    if dataset.undrawn:
        return "test", replace(dataset, gallery=sorted(dataset.gallery + dataset.undrawn), undrawn=[])
    return "test", dataset
