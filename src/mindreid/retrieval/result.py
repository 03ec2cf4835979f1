"""A score with all that is needed to read it, as text and as JSON."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from mindreid.errors import printable
from mindreid.retrieval.metrics import Scores

_MOST_CAMERAS_SHOWN = 20


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    split: str | None
    protocol: str
    caveats: list[str]
    step: int | None
    model: str | None  # its fingerprint
    resizing: str | None
    metric: str
    post_processing: list[str]
    reranked: bool
    intervals: dict[str, list[float]] | None
    cameras: dict[str, dict[str, Any]]
    tpr_at_fpr: dict[str, float]
    roc: dict[str, list[float]] | None
    similarities: dict[str, Any] | None
    cmc: list[float]
    examples: dict[str, list[dict[str, Any]]] | None
    other_protocols: dict[str, Scores] = field(default_factory=dict)

    def as_json(self) -> str:
        """A line for each key, as the curves are long."""
        values = asdict(self.scores) | {key: value for key, value in vars(self).items() if key != "scores"}
        lines = (f'  "{key}": {json.dumps(value, default=asdict)}' for key, value in values.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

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
        if 1 < len(self.cameras) <= _MOST_CAMERAS_SHOWN:
            lines.append(f"{'queries':>9}{'rank-1':>9}{'mAP':>9}  camera")
            lines += [
                f"{row['queries']:>9,}{row['rank1']:>9.2%}{row['mAP']:>9.2%}  {printable(name)}"
                for name, row in self.cameras.items()
            ]
        return "\n".join(lines)
