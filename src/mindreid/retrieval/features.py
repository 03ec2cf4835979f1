"""Features are a split's embeddings, with their labels and the model that made them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mindreid.errors import UserError, some_of
from mindreid.retrieval.labels import Labels, Rows, SplitLabels
from mindreid.retrieval.pooling import group_means, unit_rows

NO_SEQUENCES = (
    "--by_sequence needs sequences. Give them in a manifest's column 'sequence', as "
    "data.folders=identity/sequence, or in a features file's query_sequences and gallery_sequences."
)

_CHECKED_AT_ONCE = 2**22


@dataclass(frozen=True)
class Origin:
    """This says which model made some features, and how. Another framework's features do not say."""

    model: str | None = None  # its fingerprint
    step: int | None = None
    resizing: str | None = None
    flip: bool = False


class Side(NamedTuple):
    """A side is the queries or the gallery."""

    vectors: np.ndarray
    labels: Labels


def as_vectors(values: np.ndarray, name: str) -> np.ndarray:
    """Returns finite float32 [N, D]. Trailing axes of length 1, as pooling leaves them, are dropped."""
    values = np.asarray(values)
    if values.dtype.kind not in "fiub" or values.ndim < 2 or not 0 < values.size == np.prod(values.shape[:2]):
        raise UserError(f"{name} must be numbers, a row for each image, not {values.dtype} {values.shape}.")
    with np.errstate(over="ignore"):
        vectors = np.ascontiguousarray(values.reshape(values.shape[:2]), np.float32)
    parts = np.array_split(vectors, 1 + vectors.size // _CHECKED_AT_ONCE)
    if len(faulty := np.flatnonzero(np.concatenate([~np.isfinite(part).all(1) for part in parts]))):
        raise UserError(
            f"{name} is not finite in float32, in rows {some_of(faulty.tolist())}. "
            "The model diverged or overflowed, so its features cannot be ranked."
        )
    return vectors


@dataclass
class Features:
    split: SplitLabels
    query: np.ndarray
    gallery: np.ndarray | None
    origin: Origin = Origin()

    def __post_init__(self) -> None:
        self.query = as_vectors(self.query, "query_features")
        if self.gallery is not None:
            self.gallery = as_vectors(self.gallery, "gallery_features")
            if self.query.shape[1] != self.gallery.shape[1]:
                raise UserError(
                    f"query_features is {self.query.shape} and gallery_features is {self.gallery.shape}. "
                    "Both must be [images, dimensions], from one model."
                )
        sides = (("query", self.query, self.split.query), ("gallery", self.gallery, self.split.gallery))
        for side, vectors, labels in sides:
            rows, names = (0 if each is None else len(each) for each in (vectors, labels))
            if rows != names:
                raise UserError(f"{side}_features has {rows:,} rows, but {side}_ids has {names:,}.")

    @cached_property
    def _both(self) -> np.ndarray:
        return self.query if self.gallery is None else np.concatenate([self.query, self.gallery])

    def __getitem__(self, rows: Rows) -> np.ndarray:
        """Indexes the queries followed by the gallery. A slice is one whole side, and is not copied."""
        if isinstance(rows, slice):
            return self.gallery if rows.start and self.gallery is not None else self.query
        return self._both[rows]


def _pooled(vectors: np.ndarray, labels: Labels, tracklets: Sequence[object]) -> tuple[np.ndarray, Labels]:
    numbers: dict[object, int] = {}
    groups = np.array([numbers.setdefault(name, len(numbers)) for name in tracklets])
    return unit_rows(group_means(vectors, groups)), labels[np.unique(groups, return_index=True)[1]]


def pool_tracklets(features: Features, tracklets: Sequence[object]) -> Features:
    """Averages the frames of each tracklet. `tracklets` names each image's, with the queries first.

    A tracklet keeps the labels of its first frame.
    """
    split, queries = features.split, len(features.query)
    query, query_labels = _pooled(features.query, split.query, tracklets[:queries])
    gallery, gallery_labels = None, None
    if features.gallery is not None and split.gallery is not None:
        gallery, gallery_labels = _pooled(features.gallery, split.gallery, tracklets[queries:])
    caveats = [*split.caveats, "Each query and gallery item is a tracklet: the mean of its frames."]
    split = replace(split, query=query_labels, gallery=gallery_labels, caveats=caveats)
    return replace(features, split=split, query=query, gallery=gallery)


def pool_sequences(features: Features) -> Features:
    """Makes each sequence of an identity and a camera one item. An image in none stays an item."""
    split, keys = features.split, list[object]()
    for labels in (split.query, *filter(None, [split.gallery])):
        unknown = [""] * len(labels)
        columns = (labels.identities, labels.cameras, labels.sequences)
        rows = zip(*(unknown if column is None else column.tolist() for column in columns), strict=True)
        keys += [at if row[2] == "" else row for at, row in enumerate(rows)]
    if all(isinstance(key, int) for key in keys):
        raise UserError(NO_SEQUENCES)
    return pool_tracklets(features, keys)
