"""The losses as plain float64 loops."""

import math

import numpy as np


def plain_distance(a, b, kind):
    if kind == "cosine":
        return 1 - a @ b / math.sqrt((a @ a) * (b @ b))
    squared = (a - b) @ (a - b)
    return math.sqrt(squared) if kind == "euclidean" else squared


def plain_triplet(features, labels, margin=0.3, distance="euclidean", weights=None):
    features, total, counted = np.float64(features), 0.0, 0.0
    for anchor, label in enumerate(labels):
        distances = [plain_distance(features[anchor], other, distance) for other in features]
        positives = [d for other, d in enumerate(distances) if labels[other] == label and other != anchor]
        negatives = [d for other, d in enumerate(distances) if labels[other] != label]
        if positives and negatives:
            gap, weight = max(positives) - min(negatives), 1 if weights is None else float(weights[anchor])
            total += weight * (np.logaddexp(0, gap) if margin is None else max(gap + margin, 0))
            counted += weight
    return total / counted if counted else 0.0


def plain_cross_entropy(logits, labels, smoothing=0.1):
    total = 0.0
    for row, label in zip(np.float64(logits), labels, strict=True):
        for column, log_probability in enumerate(row - np.logaddexp.reduce(row)):
            total -= (smoothing / len(row) + (1 - smoothing) * (column == label)) * log_probability
    return total / len(labels)


def plain_gradient(loss, values):
    values, gradient = np.float64(values), np.zeros(values.shape)
    for index in np.ndindex(values.shape):
        nudge = np.zeros(values.shape)
        nudge[index] = 1e-6
        gradient[index] = (loss(values + nudge) - loss(values - nudge)) / 2e-6
    return gradient
