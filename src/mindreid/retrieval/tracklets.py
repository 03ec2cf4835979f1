"""Scoring video: a tracklet is one item, whose embedding is the mean of its frames'."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mindreid.retrieval.features import Features
from mindreid.retrieval.labels import Labels


def _pooled(vectors: np.ndarray, labels: Labels, tracklets: Sequence[str]) -> tuple[np.ndarray, Labels]:
    names = np.array(tracklets)
    starts = np.flatnonzero(np.r_[True, names[1:] != names[:-1]])
    sums = np.add.reduceat(vectors, starts)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12), labels[starts]


def pool_tracklets(features: Features, tracklets: Sequence[str]) -> Features:
    """`tracklets` names each query's and then each gallery image's, whose frames lie together.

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
