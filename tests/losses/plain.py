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


def _sides(values, labels, anchor):
    """An anchor's values for its positives and for its negatives."""
    others = [other for other in range(len(labels)) if other != anchor]
    return [
        np.array([values[other] for other in others if (labels[other] == labels[anchor]) == same])
        for same in (True, False)
    ]


def _cosines(features):
    return np.array([[1 - plain_distance(a, b, "cosine") for b in features] for a in features])


def plain_weighted_triplet(features, labels):
    features, losses = np.float64(features), []
    for anchor, own in enumerate(features):
        near, far = _sides([plain_distance(own, other, "euclidean") for other in features], labels, anchor)
        if len(near) and len(far):
            gap = np.average(near, weights=np.exp(near)) - np.average(far, weights=np.exp(-far))
            losses.append(np.logaddexp(0, gap))
    return np.mean(losses)


def plain_circle(features, labels, fixed, margin, scale):
    """The pairs' weights come from `fixed`, as they carry no gradient."""
    cosines, held, losses = _cosines(np.float64(features)), _cosines(np.float64(fixed)), []
    for anchor in range(len(labels)):
        (same, other), (held_same, held_other) = (
            _sides(each[anchor], labels, anchor) for each in (cosines, held)
        )
        if len(same) and len(other):
            pull = -scale * np.maximum(1 + margin - held_same, 0) * (same - 1 + margin)
            push = scale * np.maximum(held_other + margin, 0) * (other - margin)
            losses.append(np.logaddexp(0, np.logaddexp.reduce(pull) + np.logaddexp.reduce(push)))
    return np.mean(losses)


def plain_cosine_pairs(features, labels, positive_margin, negative_margin):
    sides = [_sides(row, labels, anchor) for anchor, row in enumerate(_cosines(np.float64(features)))]
    same, other = (np.concatenate(side) for side in zip(*sides, strict=True))
    return np.maximum(positive_margin - same, 0).mean() + np.maximum(other - negative_margin, 0).mean()


def plain_focal(logits, labels, gamma):
    chances = [
        math.exp(row[label]) / np.exp(row).sum()
        for row, label in zip(np.float64(logits), labels, strict=True)
    ]
    return np.mean([-((1 - chance) ** gamma) * math.log(chance) for chance in chances])


def plain_margin_logits(cosines, labels, fixed, kind, scale, margin):
    logits = np.float64(cosines).copy()
    for (row, column), cosine in np.ndenumerate(np.float64(cosines)):
        is_target, held = column == labels[row], float(fixed[row, column])
        if kind == "circle":
            weight, optimum = (1 + margin - held, 1 - margin) if is_target else (held + margin, margin)
            logits[row, column] = max(weight, 0) * (cosine - optimum)
        elif is_target and kind != "normalised":
            logits[row, column] = (
                cosine - margin if kind == "cosface" else math.cos(math.acos(cosine) + margin)
            )
    return scale * logits
