"""The sample table that every layout is read into, and its split."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from mindreid.errors import UserError


class Sample(NamedTuple):
    path: str  # relative to the dataset's root, with forward slashes
    identity: str
    camera: str = ""  # empty where there are none


def identities_of(samples: Iterable[Sample]) -> list[str]:
    """Sorted, so that a name's position is its class."""
    return sorted({sample.identity for sample in samples})


@dataclass(frozen=True)
class Dataset:
    """Without a gallery, each query is matched against every other one. Without queries, it has no split."""

    root: Path
    train: list[Sample]
    query: list[Sample] = field(default_factory=list)
    gallery: list[Sample] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # files that are not images

    def paths(self, samples: Iterable[Sample]) -> list[str]:
        return [f"{self.root}/{sample.path}" for sample in samples]

    def splits(self) -> Iterator[tuple[str, list[Sample]]]:
        yield from (("train", self.train), ("query", self.query), ("gallery", self.gallery))

    def _holding_out(self, names: Collection[str]) -> "Dataset":
        train = [sample for sample in self.train if sample.identity not in names]
        return replace(self, train=train, query=[sample for sample in self.train if sample.identity in names])

    def split(self, test_fraction: float, seed: int) -> "Dataset":
        """Holds out a share of the identities, at least two, unless the data has a split of its own."""
        if self.query or not test_fraction:
            return self
        names = identities_of(self.train)
        # By hash, so that the choice depends on no library's generator.
        names.sort(key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())
        return self._holding_out(set(names[: max(2, round(test_fraction * len(names)))]))

    def unseen_by(self, trained: Collection[str]) -> "Dataset":
        """Holds out every identity that a model did not train on, unless the data has a split of its own."""
        if self.query:
            return self
        unseen = set(identities_of(self.train)) - set(trained)
        if not unseen:
            raise UserError(
                f"The model was trained on every identity name in {self.root}, so none is left to score. "
                "If these are other individuals with the same names, pass data.test_fraction=1."
            )
        return self._holding_out(unseen)

    def describe(self) -> str:
        parts = [
            f"{name} {len(samples):,} images of {len(identities_of(samples)):,} identities"
            for name, samples in self.splits()
            if samples
        ]
        return "; ".join(parts)
