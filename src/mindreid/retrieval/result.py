"""An `Evaluation` is a score with all that is needed to read it. It is also the schema of scores files."""

from dataclasses import dataclass, field
from typing import ClassVar

from typing_extensions import NotRequired, TypedDict

from mindreid.errors import printable
from mindreid.retrieval.metrics import CameraScores, Scores
from mindreid.retrieval.open_set import OpenSetScores

_MOST_CAMERAS_SHOWN = 20


class Roc(TypedDict):
    fpr: list[float]
    tpr: list[float]


class Histograms(TypedDict):
    """`same` and `different` are the shares of each kind of pair between the `edges`."""

    same_pairs: int
    different_pairs: int
    edges: list[float]
    same: list[float]
    different: list[float]


class ShownImage(TypedDict):
    path: str
    box: NotRequired[tuple[int, int, int, int]]
    identity: NotRequired[str]
    camera: NotRequired[str]


class ShownMatch(ShownImage):
    similarity: float
    right: bool


class Example(ShownImage):
    """An example is a query with the start of its ranked gallery."""

    first_rank: int
    AP: float
    positives: int
    matches: list[ShownMatch]


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A new field needs a default, which the files of earlier releases then take."""

    __pydantic_config__: ClassVar[dict[str, bool]] = {"allow_inf_nan": False}  # for reading a file

    scores: Scores
    split: str | None = None
    protocol: str
    caveats: list[str] = field(default_factory=list)
    step: int | None = None
    model: str | None = None  # its fingerprint
    resizing: str | None = None
    metric: str = "cosine"
    post_processing: list[str] = field(default_factory=list)
    reranked: bool = False
    intervals: dict[str, tuple[float, float]] | None = None
    cameras: dict[str, CameraScores] = field(default_factory=dict)
    tpr_at_fpr: dict[str, float] = field(default_factory=dict)
    open_set: dict[str, OpenSetScores] = field(default_factory=dict)  # by false-alarm rate
    roc: Roc | None = None
    similarities: Histograms | None = None
    cmc: list[float] = field(default_factory=list)
    examples: dict[str, list[Example]] | None = None
    other_protocols: dict[str, Scores] = field(default_factory=dict)

    @property
    def rank1(self) -> float:
        return self.scores.rank1

    @property
    def rank5(self) -> float:
        return self.scores.rank5

    @property
    def rank10(self) -> float:
        return self.scores.rank10

    @property
    def mAP(self) -> float:
        return self.scores.mAP

    @property
    def mINP(self) -> float:
        return self.scores.mINP

    def __str__(self) -> str:
        scores = self.scores
        source = f"The {self.split} split" if self.split else "Saved features"
        source += "" if self.step is None else f" at step {self.step}"
        lines = [
            str(scores),
            f"{source}; protocol: {self.protocol}; {self.metric}; "
            f"post-processing: {', '.join(self.post_processing) or 'none'}.",
            f"{scores.scored_queries:,} queries scored, {scores.skipped_queries:,} without a match skipped.",
            *(f"{name}: {other}" for name, other in self.other_protocols.items()),
        ]
        return "\n".join(map(printable, lines + self.caveats))

    def details(self) -> str:
        lines = []
        if self.intervals:
            names = {"rank1": "rank-1", "mAP": "mAP"}
            spans = (f"{names[key]} {low:.2%} to {high:.2%}" for key, (low, high) in self.intervals.items())
            lines.append(f"95% intervals, over identities: {'; '.join(spans)}.")
        if self.tpr_at_fpr:
            rates = (f"{tpr:.2%} at {float(fpr) * 100:g}%" for fpr, tpr in self.tpr_at_fpr.items())
            lines.append(f"TPR at FPR: {'; '.join(rates)}.")
        lines += [
            f"Open set, at {float(rate) * 100:g}% false alarms: DIR {row['DIR']:.2%}; by individual, known "
            f"{row['BAKS']:.2%}, unknown {row['BAUS']:.2%}, geometric mean {row['geometric_mean']:.2%}."
            for rate, row in self.open_set.items()
        ]
        if 1 < len(self.cameras) <= _MOST_CAMERAS_SHOWN:
            lines.append(f"{'queries':>9}{'rank-1':>9}{'mAP':>9}  camera")
            lines += [
                f"{row['queries']:>9,}{row['rank1']:>9.2%}{row['mAP']:>9.2%}  {printable(name)}"
                for name, row in self.cameras.items()
            ]
        return "\n".join(lines)
