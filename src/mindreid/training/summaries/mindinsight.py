"""MindInsight looks only one folder deep, so its summaries lie in the run's folder itself."""

import json
from collections.abc import Mapping

from mindspore.train.lineage_pb2 import LineageEvent
from mindspore.train.summary_pb2 import Event

from mindreid.errors import printable
from mindreid.training.job import Job
from mindreid.training.summaries.events import EventFile
from mindreid.training.summaries.sheet import Sheet

_PREFIX = "mindreid.out.events.summary."


def _recipe(job: Job) -> LineageEvent:
    event = LineageEvent()
    for key, value in job.config.flat().items():
        entry = event.user_defined_info.user_info.add()
        if isinstance(value, int | float) and not isinstance(value, bool):
            entry.map_double[key] = value
        else:
            entry.map_str[key] = printable(value) if isinstance(value, str) else json.dumps(value)
    return event


def _training(job: Job, ranks: int, loss: float) -> LineageEvent:
    config = job.config
    hyper_parameters = {
        "optimizer": config.optimizer.name,
        "learning_rate": config.optimizer.lr,
        "loss_function": " + ".join(name for name, weight in config.loss.weights().items() if weight),
        "epoch": config.train.epochs,
        "parallel_mode": "data_parallel" if ranks > 1 else "stand_alone",
        "device_num": ranks,
        "batch_size": config.data.batch_size,
    }
    return LineageEvent(
        train_lineage={
            "hyper_parameters": hyper_parameters,
            "train_dataset": {"train_dataset_size": sum(len(dataset.train) for dataset in job.datasets)},
            "algorithm": {"network": config.model.backbone, "loss": loss},
        }
    )


class MindInsight:
    def __init__(self, job: Job, start: int, ranks: int) -> None:
        self._job, self._ranks, self._scores = job, ranks, dict[str, float]()
        self._curves = EventFile(job.run.path, _PREFIX, "_MS", Event, start)
        self._lineage = EventFile(job.run.path, _PREFIX, "_lineage", LineageEvent, start)
        self._last_loss: tuple[int, float] | None = None
        if self._curves.is_empty:
            self._curves.write(Event(version="MindSpore.Event:1"))
        if self._lineage.is_empty:
            self._lineage.write(_training(job, ranks, 0))
        self._lineage.write(_recipe(job), start)

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        listed = [{"tag": tag, "scalar_value": value} for tag, value in values.items()]
        self._curves.write(Event(summary={"value": listed}), step)
        self._last_loss = (step, values["loss"]) if "loss" in values else self._last_loss

    def picture(self, step: int, tag: str, sheet: Sheet) -> None:
        self._curves.write(
            Event(summary={"value": [{"tag": tag, "image": sheet.as_image("encoded_image")}]}), step
        )

    def scores(self, step: int, values: Mapping[str, float]) -> None:
        self.scalars(step, values)
        self._scores |= values
        self._lineage.write(LineageEvent(evaluation_lineage={"metric": json.dumps(self._scores)}), step)

    def close(self) -> None:
        if self._last_loss:
            step, loss = self._last_loss
            self._lineage.write(_training(self._job, self._ranks, loss), step)
        self._curves.close()
        self._lineage.close()
