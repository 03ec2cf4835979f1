"""Every format is read into one sample table, a `Dataset`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mindreid.data.images import Box, Crop
from mindreid.names import usual_spellings

MODALITIES = ("visible", "infrared")


class Sample(NamedTuple):
    """Labels are text, and empty where unknown."""

    path: str  # with forward slashes, and relative to the dataset's root wherever it lies below it
    identity: str
    camera: str = ""
    sequence: str = ""  # a track or a burst of this identity
    modality: str = ""
    box: Box | None = None


def identities_of(samples: Iterable[Sample]) -> list[str]:
    """Returns the names sorted, so that a name's position is its class."""
    return sorted({sample.identity for sample in samples} - {""})


def cameras_of(samples: Iterable[Sample]) -> set[str]:
    return {sample.camera for sample in samples} - {""}


@dataclass(frozen=True)
class Dataset:
    """A dataset with no queries has no test split. With no gallery, the queries match each other."""

    root: Path
    train: list[Sample]
    query: list[Sample] = field(default_factory=list)
    gallery: list[Sample] = field(default_factory=list)
    validation: list[Sample] = field(default_factory=list)  # matched against each other
    spare: list[Sample] = field(default_factory=list)  # a benchmark's images that its protocol leaves out
    unlabelled: list[Sample] = field(default_factory=list)  # of nobody known, so in no split
    respelt: dict[str, str] = field(default_factory=dict)  # identities as the data has them, to their names
    train_is_gallery: bool = False  # the test's queries are searched for among the training images
    by_tracklet: bool = False  # a held-out sequence is scored as one item, by the mean of its frames
    distractor: str | None = None  # an identity name that stands for many individuals
    family: str | None = None  # how names start in this split and in other splits of the same individuals
    published: bool = False  # a benchmark of its published size, whose split is not the user's to mend
    caveats: tuple[str, ...] = ()  # what any score on it must say
    protocol: str | None = None  # the test split's, where it is not the standard one
    undrawn: list[Sample] = field(default_factory=list)  # `gallery` is one draw, and others take these too
    draws: dict[str, list[int]] = field(default_factory=dict)  # by path, the place in each official draw
    faults: tuple[str, ...] = ()  # found while reading, and reported with those in the images

    def crops(self, samples: Iterable[Sample]) -> list[Crop]:
        root = os.fspath(self.root)
        return [Crop(os.path.join(root, sample.path), sample.box) for sample in samples]  # noqa: PTH118

    def splits(self) -> Iterator[tuple[str, list[Sample]]]:
        for name in ("train", "validation", "query", "gallery"):
            yield name, getattr(self, name)

    def spellings(self) -> Iterator[str]:
        """Yields every identity, in each spelling under which a model may have trained on it."""
        names = identities_of(sample for _, samples in self.splits() for sample in samples)
        yield from (*names, *self.respelt)
        yield from (other for name in names for other in usual_spellings(name))

    def describe(self) -> str:
        parts = [
            f"{name} {len(samples):,} images of {len(identities_of(samples)):,} identities"
            for name, samples in self.splits()
            if samples
        ]
        return "; ".join(parts + [f"{len(self.unlabelled):,} unlabelled images"] * bool(self.unlabelled))
