"""Another framework's features do not say which images are on both sides, so this module finds out."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mindreid.errors import UserError, some_of
from mindreid.names import canonical, is_unknown
from mindreid.retrieval.features import Features, Side
from mindreid.retrieval.labels import SplitLabels, codes

_LEAST_VALUES = 4  # a feature with fewer, such as a code of bits, may fit many images


def _spelt(names: np.ndarray) -> np.ndarray:
    distinct, places = np.unique(names, return_inverse=True)
    return np.array(["" if is_unknown(name) else name for name in map(canonical, distinct.tolist())], str)[
        places
    ]


def _respelt(side: Side) -> Side:
    """Gives each name its canonical spelling, or none if unknown. MATLAB pads names with spaces."""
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
    """Compares the columns that both have, except for paths, which have many spellings."""
    pairs = zip(*(vars(replace(side.labels, paths=None)).values() for side in (query, gallery)), strict=True)
    shared = [pair for pair in pairs if all(column is not None for column in pair)]
    return all(np.array_equal(*pair) for pair in (*shared, (query.vectors, gallery.vectors)))


def _finding_themselves(query: Side, gallery: Side) -> dict[int, list[int]]:
    """Finds gallery rows with a query's exact feature and identity that no protocol would drop."""
    own, theirs = (side.vectors.view(np.uint32).sum(1, dtype=np.uint32) for side in (query, gallery))
    both = query.labels + gallery.labels
    cameras = both.cameras if both.cameras is not None and len(np.unique(both.cameras)) > 1 else None
    views = [column for column in (cameras, both.sequences, both.image_ids) if column is not None]
    rows = defaultdict(list)
    for row in np.flatnonzero(np.isin(theirs, own)):
        rows[theirs[row], gallery.labels.identities[row]].append(row)
    found = {
        at: [
            row
            for row in rows.get(key, ())
            if all(view[at] != view[len(query.labels) + row] for view in views)
            and np.array_equal(query.vectors[at], gallery.vectors[row])
        ]
        for at, key in enumerate(zip(own, query.labels.identities, strict=True))
    }
    return {at: copies for at, copies in found.items() if copies}


def _marked(query: Side, gallery: Side, copies: dict[int, list[int]]) -> tuple[Side, Side] | None:
    """Marks each query and its copies as one image. Returns None if features repeat where images do not."""
    kinds = np.unique(gallery.vectors.view(np.uint32).sum(1, dtype=np.uint32))
    is_plain = all(len(np.unique(query.vectors[at])) < _LEAST_VALUES for at in copies)
    if is_plain or len(kinds) <= len(np.unique(gallery.labels.identities)):
        return None
    given = (query.labels + gallery.labels).image_ids
    count = len(query.labels)
    image_ids = np.arange(count + len(gallery.labels)) if given is None else codes(given)
    for at, rows in copies.items():
        image_ids[[at, *(count + row for row in rows)]] = image_ids[count + rows[0]]
    return (
        Side(query.vectors, replace(query.labels, image_ids=image_ids[:count])),
        Side(gallery.vectors, replace(gallery.labels, image_ids=image_ids[count:])),
    )


def third_party_features(query: Side, given: Side, unused: list[str]) -> Features:
    """Identity -1 is junk, as in Market-1501."""
    query, given = _respelt(query), _respelt(given)
    caveats, gallery = [], _without_junk(given)
    if unused and query.labels.cameras is None:
        caveats.append(f"Not used: {some_of(unused)}. Cameras belong in query_cameras and gallery_cameras.")
    if junk := len(given.labels) - len(gallery.labels):
        caveats.append(f"Gallery images that are unlabelled or of identity -1, dropped as junk: {junk:,}.")
    if _are_same_images(query, given) or _are_same_images(query, gallery):  # or each would find itself
        return Features(SplitLabels(gallery.labels, None, caveats=caveats), gallery.vectors, None)
    copies = _finding_themselves(query, gallery)
    count = len(copies)
    if copies and (marked := _marked(query, gallery, copies)):
        query, gallery = marked
        caveats.append(
            f"Queries whose own image is in the gallery, where it never counts as a match: {count:,}."
        )
    elif copies:
        caveats.append(
            f"Queries whose very feature is in the gallery and counts as a match: {count:,}. If those are "
            "the same images, this score is flattered: save equal query_sequences and gallery_sequences "
            "for them."
        )
    return Features(
        SplitLabels(query.labels, gallery.labels, caveats=caveats), query.vectors, gallery.vectors
    )
