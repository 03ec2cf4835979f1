"""A report reads these parts of each run. Any part may be absent: an imported run has only a model."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from mindreid.embedding import read_card
from mindreid.embedding.sources import find_backbone, untrained_model
from mindreid.errors import UserError
from mindreid.evaluation.scoring import stored_threshold
from mindreid.retrieval.features import Origin
from mindreid.retrieval.result import Evaluation
from mindreid.storage.card import ModelCard, Threshold
from mindreid.storage.run_folder import RunFolder
from mindreid.storage.scores import read_scores


@dataclass(frozen=True)
class Run:
    path: Path
    name: str = ""
    card: ModelCard | None = None
    log: list[dict[str, Any]] = field(default_factory=list)
    scores: list[Evaluation] = field(default_factory=list)  # one for each dataset
    start_scores: list[Evaluation] = field(default_factory=list)  # of the weights that it started from

    def start_of(self, scores: Evaluation) -> Evaluation | None:
        """Returns the starting score that was measured as `scores` was. Equal chance means equal labels."""

        def setting(each: Evaluation) -> tuple[object, ...]:
            queries = each.scores.scored_queries, each.scores.skipped_queries, each.scores.chance
            return each.split, each.protocol, each.resizing, each.post_processing, queries

        at = next(at for at, each in enumerate(self.scores) if each is scores)
        return next((x for x in self.start_scores[at : at + 1] if setting(x) == setting(scores)), None)

    def best_validation(self) -> dict[str, Any] | None:
        """Returns the first log line with the highest validation mAP."""
        lines = [line for line in self.log if isinstance(line.get("validation_mAP"), float)]
        return max(lines, key=lambda line: line["validation_mAP"], default=None)

    def threshold_for(self, scores: Evaluation) -> Threshold | None:
        is_plain = scores.metric == "cosine" and not scores.post_processing
        origin = Origin(scores.model, scores.step, scores.resizing)
        return stored_threshold(self.card, origin, is_plain) if self.card else None


def _log(path: Path) -> list[dict[str, Any]]:
    """A live or killed run may end in half a line."""
    records = []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError):
            records.append(json.loads(line))
    return [each for each in records if isinstance(each, dict) and isinstance(each.get("step"), int)]


def _read_run(path: Path) -> Run:
    if backbone := find_backbone(path):
        return Run(path, card=untrained_model(*backbone).card)
    if path.is_file():
        with path.open("rb") as file:
            is_json = path.suffix == ".json" or file.read(2) == b"{\n"
        return Run(path, scores=[read_scores(path)]) if is_json else Run(path, card=read_card(path))
    folder = RunFolder(path)
    scores, start_scores = (
        [read_scores(each) for each in takewhile(Path.is_file, map(name, count()))]
        for name in (folder.scores, folder.start_scores)
    )
    log, card = _log(folder.metrics), read_card(path) if folder.has_trained() else None
    if not (card or log or scores):
        raise UserError(f"There is no run at {path}: it has no model, no metrics.jsonl and no scores.json.")
    return Run(path, card=card, log=log, scores=scores, start_scores=start_scores)


def read_runs(paths: Sequence[Path]) -> list[Run]:
    """Runs are named by as little of their paths as tells them apart, since a report gets passed on."""
    runs = {path.resolve(): _read_run(path) for path in paths}
    for depth in count(1):
        names = ["/".join(path.parts[-depth:]) for path in runs]
        if len(set(names)) == len(names):
            break
    return [replace(run, name=name) for run, name in zip(runs.values(), names, strict=True)]
