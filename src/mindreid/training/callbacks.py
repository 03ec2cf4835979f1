"""The callback interface of the trainer, and the callback that shows progress."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

if TYPE_CHECKING:
    from mindreid.data.loader import Batch
    from mindreid.retrieval.result import Evaluation
    from mindreid.training.trainer import Trainer

log = logging.getLogger(__name__)

Record = dict[str, Any]  # a line of metrics.jsonl


class Callback:
    """A callback watches a run. Override the methods that you need.

    Every rank calls them, unless a method says otherwise. `trainer.ranks.leads` is true on rank 0.
    An exception in a callback ends the run, and leaves the earlier checkpoints intact.
    """

    def on_fit_start(self, trainer: "Trainer") -> None:
        """The run folder is locked. `trainer.step` is the step that the run starts or resumes from."""

    def on_train_start(self, trainer: "Trainer") -> None:
        """The step is compiled. A run that has already finished does not call this."""

    def on_step_end(self, trainer: "Trainer", batch: "Batch") -> None:
        """A step has been sent to the device. `batch` is this rank's share, as NumPy arrays."""

    def on_validation(self, trainer: "Trainer", scores: dict[str, float]) -> None:
        """The validation split has been scored. `scores` has `validation_mAP` and `validation_rank1`."""

    def on_log(self, trainer: "Trainer", record: Record) -> None:
        """`record` is the line that was just written to metrics.jsonl."""

    def on_checkpoint(self, trainer: "Trainer", folder: Path) -> None:
        """A checkpoint is whole on disk, in `folder`."""

    def on_epoch_end(self, trainer: "Trainer") -> None:
        """The last step of `trainer.epoch` is done, with its validation, log line and checkpoint, if any."""

    def on_score(self, trainer: "Trainer", results: "Sequence[Evaluation]") -> None:
        """The last model has been scored on each dataset. Only rank 0 calls this."""

    def on_fit_end(self, trainer: "Trainer") -> None:
        """`fit` is about to return or to raise. Close your files here."""


class Progress(Callback):
    """This callback shows a bar on a terminal, and plain lines in a log."""

    _bar: "tqdm[Any] | None" = None

    def on_train_start(self, trainer: "Trainer") -> None:
        total = trainer.job.last_step
        self._bar = tqdm(total=total, initial=trainer.step, unit="step", smoothing=0.05, disable=None)

    def on_step_end(self, trainer: "Trainer", batch: "Batch") -> None:
        if self._bar is not None:
            self._bar.update()

    def on_log(self, trainer: "Trainer", record: Record) -> None:
        loss = "not finite" if record["loss"] is None else f"{record['loss']:.4f}"
        rate, total = record["images_per_second"], trainer.job.last_step
        text = f"epoch {record['epoch']}  loss {loss}  lr {record['lr']:.2e}  {rate:.1f} images/s"
        if record["skipped_steps"]:
            text += f"  skipped {record['skipped_steps']}  scale {record['loss_scale']:g}"
        if self._bar is None or self._bar.disable:
            left = tqdm.format_interval((total - record["step"]) * trainer.config.data.batch_size / rate)
            log.info("step %d/%d  %s  %s left", record["step"], total, text, left)
        else:
            self._bar.set_postfix_str(text, refresh=False)
        if trainer.is_last_step:
            self.on_fit_end(trainer)

    def on_validation(self, trainer: "Trainer", scores: dict[str, float]) -> None:
        shown = f"rank-1 {scores['validation_rank1']:.2%}  mAP {scores['validation_mAP']:.2%}"
        with tqdm.external_write_mode():
            log.info("Validation at step %d: %s", trainer.step, shown)

    def on_fit_end(self, trainer: "Trainer") -> None:
        if self._bar is not None:
            self._bar.close()
