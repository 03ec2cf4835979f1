"""Finds all that is wrong with a dataset at once, before the long work starts."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from mindreid.config.data import DataConfig
from mindreid.data.facts import Facts, examine_files
from mindreid.data.matching import Matching
from mindreid.data.samples import Dataset, Sample, cameras_of, identities_of
from mindreid.data.splits import scored_part
from mindreid.errors import UserError, some_of

log = logging.getLogger(__name__)

_FAULTS_SHOWN = 50
_SIDES = {"train": "training", "validation": "validation", "query": "test", "gallery": "test"}


def refuse_faults(faults: list[str], most: int | None = _FAULTS_SHOWN) -> None:
    if faults:
        rest = ["`mindreid data` lists the rest."] if most and len(faults) > most else []
        raise UserError("\n  ".join([f"Faults in the data: {len(faults):,}.", *faults[:most], *rest]))


@dataclass(frozen=True)
class Inspection:
    faults: list[str]
    notes: list[str]  # allowed, but worth knowing
    matching: Matching
    digests: dict[str, str]  # by path

    def pictures(self, samples: list[Sample]) -> np.ndarray:
        """A 64-bit hash of each sample's bytes and box."""
        keys = (f"{self.digests[sample.path]} {sample.box}".encode() for sample in samples)
        return np.frombuffer(b"".join(hashlib.sha256(key).digest()[:8] for key in keys), "<i8")

    def among(self, samples: list[Sample], pictures: np.ndarray) -> list[str]:
        """The paths of the samples that are any of `pictures`."""
        return [samples[index].path for index in np.flatnonzero(np.isin(self.pictures(samples), pictures))]

    def require_usable(self) -> None:
        refuse_faults(self.faults)
        for note in self.notes:
            log.info("Note: %s", note)


def _box_faults(samples: list[Sample], facts: dict[str, Facts]) -> list[str]:
    faults = []
    for sample in samples:
        if sample.box and (image := facts.get(sample.path)):
            x, y, width, height = sample.box
            if x >= image.width or y >= image.height or x + width <= 0 or y + height <= 0:
                faults.append(
                    f"The box {sample.box} lies outside {sample.path}, which is {image.width}x{image.height}."
                )
    return faults


def _repeats(dataset: Dataset, digests: dict[str, str]) -> tuple[list[str], list[str]]:
    """Pictures and sequences on two sides of a split, and pictures with two identities."""
    leaks, conflicts, crossing = [], [], {}
    pictures: dict[object, tuple[str, Sample]] = {}
    sequences: dict[object, str] = {}
    for split, samples in dataset.splits():
        side = _SIDES[split]
        for sample in samples:
            picture = (digests.get(sample.path, sample.path), sample.box)
            first_side, first = pictures.setdefault(picture, (side, sample))
            if first_side != side:
                leaks.append(f"{first.path} in {first_side} and {sample.path} in {side} are the same image.")
            elif first.identity != sample.identity:
                conflicts.append(f"{first.path} ('{first.identity}') and {sample.path} ('{sample.identity}')")
            key = (sample.identity, sample.sequence)
            if sample.sequence and sequences.setdefault(key, side) != side:
                crossing[key] = f"Sequence '{key[1]}' of '{key[0]}' is in both {sequences[key]} and {side}."
    return leaks + list(crossing.values()), conflicts


def _case_notes(samples: list[Sample]) -> list[str]:
    notes = []
    for kind, names in (("identities", set(identities_of(samples))), ("cameras", cameras_of(samples))):
        counts = Counter(name.casefold() for name in names)
        if alike := sorted((name for name in names if counts[name.casefold()] > 1), key=str.casefold):
            notes.append(
                f"These differ only in letter case, and count as different {kind}: {some_of(alike, 6)}."
            )
    return notes


def _no_match_fault(split: str, matching: Matching) -> str:
    if not len(matching.query):
        return (
            f"There is no {split} split to score. Raise data.{split}_fraction, or set train.evaluate=false."
        )
    fault = f"No {split} query has another image of its identity to find ({matching.protocol}). Add some"
    by_camera = ", set data.match_same_camera=true" if matching.protocol.startswith("standard") else ""
    return f"{fault}{by_camera}, or train with train.evaluate=false."


def inspect_dataset(
    dataset: Dataset, data: DataConfig, scored: bool = True, trained: bool = True
) -> Inspection:
    """`scored` and `trained` say what it is wanted for. Images that will not be used are not opened."""
    split, part = scored_part(dataset, data)
    dataset = replace(dataset, gallery=dataset.gallery + dataset.undrawn)
    samples = (
        [sample for _, group in dataset.splits() for sample in group]
        if trained
        else part.query + part.gallery
    )
    facts, faults = examine_files(dataset.root, (sample.path for sample in samples))
    digests = {path: image.digest for path, image in facts.items()}
    faults, notes = [*dataset.faults, *faults, *_box_faults(samples, facts)], _case_notes(samples)

    leaks, conflicts = _repeats(dataset, digests)
    if leaks and dataset.published:
        notes.append(
            f"The published split repeats {len(leaks):,} images across its sides. The first: {leaks[0]}"
        )
    else:
        faults += leaks
    if conflicts:
        notes.append(f"The same image has two identities: {some_of(conflicts)}.")

    matching = Matching(part, data, digests)
    if scored:
        (queries, rows), held_out = matching.queries(), part.query + part.gallery
        unmatched = [held_out[row].path for row in rows]
        if len(unmatched) == queries:
            faults.append(_no_match_fault(split, matching))
        elif unmatched:
            notes.append(f"Skipped, with no possible match: {len(unmatched):,} ({some_of(unmatched, 10)}).")
    return Inspection(faults, notes, matching, digests)


def leaks_between(datasets: Sequence[Dataset], inspections: Sequence[Inspection]) -> list[str]:
    """Images that one dataset holds out and another trains on."""
    return [
        f"{tested.root / path} is held out, but {trained.root} has the same image in training."
        for (trained, known), (tested, seen) in permutations(zip(datasets, inspections, strict=True), 2)
        for path in seen.among(
            tested.validation + tested.query + tested.gallery, known.pictures(trained.train)
        )
    ]
