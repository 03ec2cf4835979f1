"""A leak is one image on two sides of a split, or a test image that the model trained on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, compress, permutations

import numpy as np

from mindreid.config.data import DataConfig
from mindreid.data.hashing import as_keys, nearest
from mindreid.data.image_info import ImageInfo, byte_hashes, examine_files, perceptual_hashes
from mindreid.data.likeness import are_copies, confirmed
from mindreid.data.samples import Dataset, Sample, identities_of

SIDES = {"train": "training", "validation": "validation", "query": "test", "gallery": "test"}

_MOST_BITS = 64  # where the pixels then decide
_MOST_BITS_ALONE = 24  # where a hash is all that is left of an image


@dataclass(frozen=True)
class Examined:
    """This holds some samples of a dataset, with their image info."""

    dataset: Dataset
    samples: list[Sample]
    infos: Mapping[str, ImageInfo]

    @property
    def image_hashes(self) -> np.ndarray:
        return byte_hashes(self.samples, self.infos)

    @property
    def perceptual_hashes(self) -> np.ndarray:
        return perceptual_hashes(self.samples, self.infos)

    def among(self, image_hashes: np.ndarray) -> np.ndarray:
        """Tells which samples have one of `image_hashes`, or are a box in such an image."""
        frames = byte_hashes((sample._replace(box=None) for sample in self.samples), self.infos)
        return np.isin(self.image_hashes, image_hashes) | np.isin(frames, image_hashes)

    def copies_of(self, known: "Examined") -> Iterator[tuple[Sample, Sample]]:
        """Pairs each sample that is one of `known` saved again with its original."""
        crops = self.dataset.crops(self.samples) + known.dataset.crops(known.samples)
        samples, count = self.samples + known.samples, len(self.samples)
        pairs = [
            (row, count + other)
            for row, other in nearest(self.perceptual_hashes, known.perceptual_hashes, _MOST_BITS)
        ]
        return ((samples[row], samples[other]) for row, other in confirmed(crops, pairs, are_copies))


def repeats(dataset: Dataset, infos: Mapping[str, ImageInfo]) -> tuple[list[str], list[str]]:
    """Finds files and sequences on two sides of a split, and files with two identities."""
    leaks, conflicts, crossing = [], [], {}
    firsts: dict[object, tuple[str, Sample]] = {}
    sequences: dict[object, str] = {}
    for split, samples in dataset.splits():
        side = SIDES[split]
        for sample in samples:
            image = (infos[sample.path].digest if sample.path in infos else sample.path, sample.box)
            first_side, first = firsts.setdefault(image, (side, sample))
            if first_side != side:
                leaks.append(f"{first.path} in {first_side} and {sample.path} in {side} are the same image.")
            elif first.identity != sample.identity:
                conflicts.append(f"{first.path} ('{first.identity}') and {sample.path} ('{sample.identity}')")
            key = (sample.identity, sample.sequence)
            if sample.sequence and sequences.setdefault(key, side) != side:
                crossing[key] = f"Sequence '{key[1]}' of '{key[0]}' is in both {sequences[key]} and {side}."
    return leaks + list(crossing.values()), conflicts


def copies_across(dataset: Dataset, infos: Mapping[str, ImageInfo]) -> Iterator[str]:
    """Finds images on two sides of a split whose bytes differ, which `repeats` does not see."""
    sides = {
        "training": dataset.train,
        "validation": dataset.validation,
        "test": dataset.query + dataset.gallery,
    }
    for (earlier, known), (later, own) in combinations(sides.items(), 2):
        for copy, first in Examined(dataset, own, infos).copies_of(Examined(dataset, known, infos)):
            if (infos[copy.path].digest, copy.box) != (infos[first.path].digest, first.box):
                yield f"{first.path} in {earlier} and {copy.path} in {later} are the same image, saved again."


def leaks_between(sides: Sequence[tuple[Examined, Examined]], data: DataConfig) -> list[str]:
    """Finds images that one dataset holds out and another trains on. Each pair is (train, held out)."""
    faults = []
    for (known, _), (_, own) in permutations(sides, 2):
        found = list(compress(own.samples, own.among(known.image_hashes)))
        found += [copy for copy, _ in own.copies_of(known)] if data.near_duplicates else []
        faults += [
            f"{own.dataset.root / sample.path} is held out, "
            f"but {known.dataset.root} has the same image in training."
            for sample in dict.fromkeys(found)
        ]
    return faults


def trained_here(dataset: Dataset, image_hashes: np.ndarray) -> Examined:
    """Returns the samples of the dataset's training split whose files a model recorded."""
    infos = examine_files(dataset.root, dataset.train)[0]
    is_trained = Examined(dataset, dataset.train, infos).among(image_hashes)
    return Examined(dataset, list(compress(dataset.train, is_trained)), infos)


def trained_names(dataset: Dataset, names: list[str], image_hashes: np.ndarray) -> list[str]:
    """Returns a model's identities. If it stored a wrongly decoded name, its image hashes find them."""
    if dataset.query or all(map(str.isascii, set(names).difference(identities_of(dataset.train)))):
        return names
    return names + sorted(set(identities_of(trained_here(dataset, image_hashes).samples)).difference(names))


def seen_by_model(
    held_out: Examined, image_hashes: np.ndarray, hashes: np.ndarray, data: DataConfig
) -> list[str]:
    """Returns the paths of the samples that a model trained on, by both kinds of hash."""
    seen = list(compress(held_out.samples, held_out.among(image_hashes)))
    if data.near_duplicates and len(image_hashes):
        own = held_out.perceptual_hashes
        if not held_out.dataset.published or nearest(own, hashes, _MOST_BITS_ALONE):
            # Where the training images are at hand, their pixels decide.
            here = trained_here(held_out.dataset, image_hashes)
            seen += [copy for copy, _ in held_out.copies_of(here)]
            absent = hashes[~np.isin(as_keys(hashes), as_keys(here.perceptual_hashes))]
            seen += [held_out.samples[row] for row, _ in nearest(own, absent, _MOST_BITS_ALONE)]
    return [sample.path for sample in dict.fromkeys(seen)]
