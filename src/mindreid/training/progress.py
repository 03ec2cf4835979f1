"""Shows a run's progress: a bar on a terminal, plain lines in a log."""

import logging
import time
from typing import Any

from tqdm import tqdm

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, steps: range, batch_size: int) -> None:
        self._steps, self._batch_size = steps, batch_size
        self._bar = tqdm(total=steps.stop, initial=steps.start, unit="step", smoothing=0.05, disable=None)
        self._logged_step, self._logged_at = steps.start, time.perf_counter()

    def advance(self) -> None:
        self._bar.update()

    def images_per_second(self, step: int) -> float:
        """Since the previous call."""
        now = time.perf_counter()
        rate = (step - self._logged_step) * self._batch_size / (now - self._logged_at)
        self._logged_step, self._logged_at = step, now
        return rate

    def show(self, record: dict[str, Any]) -> None:
        loss = "not finite" if record["loss"] is None else f"{record['loss']:.4f}"
        rate = record["images_per_second"]
        text = f"epoch {record['epoch']}  loss {loss}  lr {record['lr']:.2e}  {rate:.1f} images/s"
        if record["skipped_steps"]:
            text += f"  skipped {record['skipped_steps']}  scale {record['loss_scale']:g}"
        if self._bar.disable:
            left = tqdm.format_interval((self._steps.stop - record["step"]) * self._batch_size / rate)
            log.info("step %d/%d  %s  %s left", record["step"], self._steps.stop, text, left)
        else:
            self._bar.set_postfix_str(text, refresh=False)

    def close(self) -> None:
        self._bar.close()
