"""Summaries hold a run's curves, scores, first batch and recipe, for MindInsight and TensorBoard.

All of it is already on the host, and is written by this process as it comes.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mindreid.data.loader import Batch
from mindreid.retrieval.result import Evaluation
from mindreid.training.callbacks import Callback, Record
from mindreid.training.summaries.mindinsight import MindInsight
from mindreid.training.summaries.sheet import contact_sheet

if TYPE_CHECKING:
    from mindreid.training.summaries.tensorboard import TensorBoard
    from mindreid.training.trainer import Trainer

_SCORES = ("rank1", "rank5", "rank10", "mAP", "mINP")


class Summaries(Callback):
    """This callback continues the run's summaries from its starting step. Only rank 0 writes them."""

    def on_fit_start(self, trainer: "Trainer") -> None:
        job, self._start = trainer.job, trainer.step
        self._viewers: list[MindInsight | TensorBoard] = []
        if trainer.ranks.leads and job.config.train.summaries:
            self._viewers.append(MindInsight(job, self._start, trainer.ranks.size))
        if trainer.ranks.leads and job.config.train.tensorboard:
            from mindreid.training.summaries import tensorboard

            self._viewers.append(tensorboard.TensorBoard(job, self._start))

    def on_step_end(self, trainer: "Trainer", batch: Batch) -> None:
        for viewer in self._viewers if trainer.step == self._start + 1 else ():
            viewer.picture(trainer.step, "batch", contact_sheet(batch.images))

    def on_validation(self, trainer: "Trainer", scores: dict[str, float]) -> None:
        for viewer in self._viewers if trainer.step == 0 else ():  # later scores come with their log line
            viewer.scalars(0, scores)

    def on_log(self, trainer: "Trainer", record: Record) -> None:
        """A loss that is not finite leaves a gap."""
        values = {
            key: value for key, value in record.items() if key not in ("step", "epoch") and value is not None
        }
        for viewer in self._viewers:
            viewer.scalars(record["step"], values)

    def on_score(self, trainer: "Trainer", results: Sequence[Evaluation]) -> None:
        for index, result in enumerate(results):
            number = f"-{index + 1}" if index else ""
            for viewer in self._viewers:
                viewer.scores(trainer.step, {name + number: getattr(result.scores, name) for name in _SCORES})

    def on_fit_end(self, trainer: "Trainer") -> None:
        for viewer in self._viewers:
            viewer.close()
