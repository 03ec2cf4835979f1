"""A run's curves, scores, first batch and recipe, for MindInsight and TensorBoard.

All of it is already on the host, and is written by this process as it comes.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from mindreid.device.ranks import Ranks
from mindreid.training.job import Job
from mindreid.training.summaries.mindinsight import MindInsight
from mindreid.training.summaries.sheet import contact_sheet

if TYPE_CHECKING:
    from mindreid.training.summaries.tensorboard import TensorBoard

_SCORES = ("rank1", "rank5", "rank10", "mAP", "mINP")


class Summaries:
    """Continues the run's summaries from step `start`. On other ranks than 0 it writes nothing."""

    def __init__(self, job: Job, start: int, ranks: Ranks) -> None:
        self._viewers: list[MindInsight | TensorBoard] = []
        if ranks.leads and job.config.train.summaries:
            self._viewers.append(MindInsight(job, start, ranks.size))
        if ranks.leads and job.config.train.tensorboard:
            from mindreid.training.summaries import tensorboard

            self._viewers.append(tensorboard.TensorBoard(job, start))

    def log(self, record: Mapping[str, Any]) -> None:
        """A line of metrics.jsonl. A loss that is not finite leaves a gap."""
        values = {
            key: value for key, value in record.items() if key not in ("step", "epoch") and value is not None
        }
        for viewer in self._viewers:
            viewer.scalars(record["step"], values)

    def show_batch(self, step: int, images: np.ndarray) -> None:
        for viewer in self._viewers:
            viewer.picture(step, "batch", contact_sheet(images))

    def score(self, step: int, dataset: int, scores_json: str) -> None:
        scores, number = json.loads(scores_json), f"-{dataset + 1}" if dataset else ""
        for viewer in self._viewers:
            viewer.scores(step, {name + number: scores[name] for name in _SCORES})

    def close(self) -> None:
        for viewer in self._viewers:
            viewer.close()
