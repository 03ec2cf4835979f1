"""TensorBoard gets the same curves, batch and recipe as MindInsight."""

import json
from collections.abc import Mapping

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from mindreid.errors import printable
from mindreid.training.job import Job
from mindreid.training.summaries.events import EventFile
from mindreid.training.summaries.sheet import Sheet


def _shown(value: object) -> float | str:
    if isinstance(value, int | float):
        return value
    return printable(value) if isinstance(value, str) else json.dumps(value)


class TensorBoard:
    def __init__(self, job: Job, start: int) -> None:
        self._file = EventFile(job.run.path, "events.out.tfevents.", ".mindreid", Event, start)
        if self._file.is_empty:
            recipe = {key: _shown(value) for key, value in job.config.flat().items()}
            self._file.write(Event(file_version="brain.Event:2"))
            self._file.write(Event(summary=hparams_pb(recipe)))

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        listed = [{"tag": tag, "simple_value": value} for tag, value in values.items()]
        self._file.write(Event(summary={"value": listed}), step)

    scores = scalars

    def picture(self, step: int, tag: str, sheet: Sheet) -> None:
        self._file.write(
            Event(summary={"value": [{"tag": tag, "image": sheet.as_image("encoded_image_string")}]}), step
        )

    def close(self) -> None:
        self._file.close()
