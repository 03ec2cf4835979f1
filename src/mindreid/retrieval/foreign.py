"""Another framework's features, which do not say whether an image is on both sides."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mindreid.errors import UserError, some_of
from mindreid.names import canonical, is_unknown
from mindreid.retrieval.features import Features
from mindreid.retrieval.labels import Split
from mindreid.retrieval.sides import Side


def _spelt(names: np.ndarray) -> np.ndarray:
    distinct, places = np.unique(names, return_inverse=True)
    return np.array(["" if is_unknown(name) else name for name in map(canonical, distinct.tolist())], str)[
        places
    ]


def _respelt(side: Side) -> Side:
    """Each name in its one spelling, and empty where unknown. MATLAB, for one, pads names with spaces."""
    columns = {
        name: _spelt(column)
        for name in ("identities", "cameras", "sequences")
        if (column := getattr(side.labels, name)) is not None and column.dtype.kind == "U"
    }
    return Side(side.vectors, replace(side.labels, **columns))


def _without_junk(side: Side) -> Side:
    identities = side.labels.identities
    is_junk = identities == ("" if identities.dtype.kind == "U" else -1)
    if is_junk.all():
        raise UserError(
            "Every gallery image has identity -1, which means junk, or is unlabelled. Save their identities."
        )
    return Side(side.vectors[~is_junk], side.labels[~is_junk]) if is_junk.any() else side


def _are_same_images(query: Side, gallery: Side) -> bool:
    """By the columns that both have, but for paths, which have many spellings."""
    pairs = zip(*(vars(replace(side.labels, paths=None)).values() for side in (query, gallery)), strict=True)
    shared = [pair for pair in pairs if all(column is not None for column in pair)]
    return all(np.array_equal(*pair) for pair in (*shared, (query.vectors, gallery.vectors)))


def _finding_themselves(query: Side, gallery: Side) -> int:
    """How many queries have their very feature and identity in the gallery, and no view to drop it by."""
    own, theirs = (side.vectors.view(np.uint32).sum(1, dtype=np.uint32) for side in (query, gallery))
    both = query.labels + gallery.labels
    cameras = both.cameras if both.cameras is not None and len(np.unique(both.cameras)) > 1 else None
    views = [column for column in (cameras, both.sequences, both.pictures) if column is not None]
    rows = defaultdict(list)
    for row in np.flatnonzero(np.isin(theirs, own)):
        rows[theirs[row], gallery.labels.identities[row]].append(row)
    return sum(
        any(
            all(view[at] != view[len(query.labels) + row] for view in views)
            and np.array_equal(query.vectors[at], gallery.vectors[row])
            for row in rows.get(key, ())
        )
        for at, key in enumerate(zip(own, query.labels.identities, strict=True))
    )


def foreign_features(query: Side, given: Side, unused: list[str]) -> Features:
    """Identity -1 is junk, as in Market-1501."""
    query, given = _respelt(query), _respelt(given)
    caveats, gallery = [], _without_junk(given)
    if unused and query.labels.cameras is None:
        caveats.append(f"Not used: {some_of(unused)}. Cameras belong in query_cameras and gallery_cameras.")
    if junk := len(given.labels) - len(gallery.labels):
        caveats.append(f"Gallery images that are unlabelled or of identity -1, dropped as junk: {junk:,}.")
    if _are_same_images(query, given) or _are_same_images(query, gallery):  # or each would find itself
        return Features(Split(gallery.labels, None, caveats=caveats), gallery.vectors, None)
    if count := _finding_themselves(query, gallery):
        caveats.append(
            f"Queries whose very feature is in the gallery and counts as a match: {count:,}. If those are "
            "the same images, this score is flattered: save equal query_sequences and gallery_sequences "
            "for them."
        )
    return Features(Split(query.labels, gallery.labels, caveats=caveats), query.vectors, gallery.vectors)
