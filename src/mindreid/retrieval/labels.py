"""Labels are what is known about the images of a split, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

Rows = slice | np.ndarray


@dataclass(frozen=True)
class Labels:
    """Each column has a row for each image. Names are whole numbers or text, and empty text is unknown."""

    identities: np.ndarray
    cameras: np.ndarray | None = None
    sequences: np.ndarray | None = None
    image_ids: np.ndarray | None = None  # equal for copies of one image
    paths: np.ndarray | None = None
    boxes: np.ndarray | None = None  # [N, 4], and zeros for a whole image
    draws: np.ndarray | None = None  # [N, draws]: its place in each of SYSU-MM01's official orders

    def __len__(self) -> int:
        return len(self.identities)

    def __getitem__(self, rows: Rows) -> "Labels":
        return Labels(**{name: column[rows] for name, column in vars(self).items() if column is not None})

    def __add__(self, other: "Labels") -> "Labels":
        """Joins the rows, and keeps the columns that both have."""
        pairs = {name: (column, getattr(other, name)) for name, column in vars(self).items()}
        return Labels(
            **{name: np.concatenate(pair) for name, pair in pairs.items() if all(c is not None for c in pair)}
        )

    def describe(self, row: int) -> dict[str, object]:
        """Returns one row for JSON, without what is unknown."""
        names = {"path": self.paths, "identity": self.identities, "camera": self.cameras}
        known = {key: str(column[row]) for key, column in names.items() if column is not None}
        box = self.boxes[row].tolist() if self.boxes is not None and self.boxes[row].any() else None
        return {key: value for key, value in (known | {"box": box}).items() if value}


@dataclass(frozen=True)
class SplitLabels:
    query: Labels
    gallery: Labels | None  # without one, each query is matched against the others
    protocol: str = "standard"
    name: str | None = None
    seed: int = 0  # for a protocol that draws its galleries
    closed_set: bool = False
    caveats: Sequence[str] = field(default_factory=list)


def codes(names: np.ndarray) -> np.ndarray:
    """Equal names get equal numbers, but an unknown one equals no other."""
    numbers = np.unique(names, return_inverse=True)[1]
    return np.where(names == "", -1 - np.arange(len(names)), numbers) if names.dtype.kind == "U" else numbers
