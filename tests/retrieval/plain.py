"""The definitions, as float64 loops over whole matrices, and seeded cases to try them on."""

import numpy as np

from mindreid.retrieval.features import Features
from mindreid.retrieval.labels import Labels, SplitLabels


def case(seed, queries=25, gallery=60, identities=11, dimensions=8, cameras=3):
    """Clustered by identity. Some queries' identities are not in the gallery."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(identities + 2, dimensions))

    def side(count, known):
        labels = Labels(rng.integers(known, size=count), rng.integers(cameras, size=count))
        return labels, centres[labels.identities] + rng.normal(size=(count, dimensions))

    (query_labels, query), (gallery_labels, vectors) = (
        side(queries, identities + 2),
        side(gallery, identities),
    )
    return Features(SplitLabels(query_labels, gallery_labels), query, vectors)


def unit(vectors):
    vectors = np.asarray(vectors, np.float64)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def distances(query, gallery, metric="cosine"):
    """Squared."""
    query, gallery = (unit(each) if metric == "cosine" else each.astype(float) for each in (query, gallery))
    return np.array([((gallery - row) ** 2).sum(1) for row in query])


def same_camera(identity, camera, other_identity, other_camera):
    return identity == other_identity and camera == other_camera


def outcomes(matrix, query, gallery, dropped=same_camera, by_identity=False):
    """By query: the first hit's rank, AP and INP. Among equal distances, the wrong images come first."""
    rows = {}
    for index, (row, identity, camera) in enumerate(
        zip(matrix, query.identities, query.cameras, strict=True)
    ):
        ranked = sorted(
            (round(distance, 10), other == identity, other)
            for distance, other, other_camera in zip(row, gallery.identities, gallery.cameras, strict=True)
            if not dropped(identity, camera, other, other_camera)
        )
        if hits := [rank for rank, (_, hit, _) in enumerate(ranked, 1) if hit]:
            first = len({other for _, _, other in ranked[: hits[0]]}) if by_identity else hits[0]
            precision = np.mean([count / rank for count, rank in enumerate(hits, 1)])
            rows[index] = first, precision, len(hits) / hits[-1]
    return rows


def figures(rows):
    first, precision, penalty = np.array(list(rows.values())).T
    return (*(np.mean(first <= k) for k in (1, 5, 10)), precision.mean(), penalty.mean())


def reranked(squared, queries, k1, k2, weight):
    """Zhong et al., 2017, equations 3 to 12, with each image's distances as shares of its largest."""
    scaled = squared / squared.max(1, keepdims=True)
    order = np.argsort(scaled, 1).tolist()

    def reciprocal(image, k):
        return {other for other in order[image][: k + 1] if image in order[other][: k + 1]}

    encodings = np.zeros_like(scaled)
    for image, row in enumerate(encodings):
        own = reciprocal(image, k1)
        theirs = (reciprocal(other, round(k1 / 2)) for other in own)
        members = list(own.union(*(each for each in theirs if 3 * len(each & own) > 2 * len(each))))
        row[members] = np.exp(-scaled[image, members]) / np.exp(-scaled[image, members]).sum()
    encodings = np.array([encodings[nearest[:k2]].mean(0) for nearest in order])
    gallery = encodings[queries:]
    overlap = [
        np.minimum(row, gallery).sum(1) / np.maximum(row, gallery).sum(1) for row in encodings[:queries]
    ]
    return (1 - weight) * (1 - np.array(overlap)) + weight * scaled[:queries, queries:]
