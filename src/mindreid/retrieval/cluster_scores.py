"""How well groups agree with true identities."""

from dataclasses import dataclass

import numpy as np

from mindreid.retrieval.labels import codes


@dataclass(frozen=True)
class PrecisionRecall:
    precision: float
    recall: float

    @property
    def f(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)

    def __str__(self) -> str:
        return f"F {self.f:.3f} (precision {self.precision:.3f}, recall {self.recall:.3f})"


@dataclass(frozen=True)
class ClusterScores:
    bcubed: PrecisionRecall  # a mean over images
    pairwise: PrecisionRecall  # over pairs of images, so large individuals count for more
    images: int
    identities: int

    def __str__(self) -> str:
        return (
            f"Scores over {self.images:,} images of {self.identities:,} identities:\n"
            f"  BCubed   {self.bcubed}\n  pairwise {self.pairwise}"
        )


def _company(numbers: np.ndarray) -> np.ndarray:
    """For each item, how many have its number."""
    _, inverse, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    return counts[inverse]


def score_groups(groups: np.ndarray, identities: np.ndarray) -> ClusterScores | None:
    """Over the labelled images, or None without any. An image in group -1 counts as a group of its own."""
    truth = codes(identities if identities.dtype.kind in "iu" else identities.astype(str))
    found = np.where(groups < 0, len(groups) + np.arange(len(groups)), groups)[truth >= 0]
    if not len(truth := truth[truth >= 0]):
        return None
    in_group, in_identity = _company(found), _company(truth)
    in_both = _company(found * (truth.max() + 1) + truth)
    right, proposed, true = (int((each - 1).sum()) for each in (in_both, in_group, in_identity))
    return ClusterScores(
        PrecisionRecall(float((in_both / in_group).mean()), float((in_both / in_identity).mean())),
        PrecisionRecall(right / proposed if proposed else 1.0, right / true if true else 1.0),
        len(truth),
        len(np.unique(truth)),
    )
