"""The health check notices a run that has diverged or collapsed, so that it does not end as a success."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from mindreid.config import Config
from mindreid.errors import RunError
from mindreid.training.callbacks import Callback, Record

if TYPE_CHECKING:
    from mindreid.device.collectives import Exchange
    from mindreid.training.trainer import Trainer

# A run may yet recover, so a fault must last longer in the middle of it than at its end.
_PATIENCE, _PATIENCE_AT_END = 100, 50
_STEPS_BETWEEN_JUDGEMENTS = 20
_FEWEST_STEPS = 20  # a shorter trial says nothing about learning
_FEWEST_EPOCHS = 3  # with very many classes, the identity loss falls only once each has come round
_LEAST_SPREAD = 1e-3
_MEND = "Lower optimizer.lr or optimizer.weight_decay, or lengthen schedule.warmup_epochs, and train again"


def chance_identity_loss(config: Config, classes: int) -> float:
    """Returns the cross-entropy of a classifier that gives every class a product, or a cosine, of 0."""
    model, margin = config.model, config.model.classifier_margin
    handicaps = {"cosface": margin, "arcface": math.sin(margin), "circle": 1 - 2 * margin**2}
    gap, others = model.classifier_scale * handicaps.get(model.classifier, 0), max(classes - 1, 1)
    return (
        float(np.logaddexp(0, math.log(others) + gap)) - config.loss.label_smoothing * gap * others / classes
    )


def refuse_failed(finding: str | None, exchange: "Exchange") -> None:
    """Each rank has its own losses, so all follow rank 0, whose log is kept."""
    if exchange([finding is not None])[0, 0]:
        finding = finding or "Training has diverged or collapsed, as rank 0's log shows."
        raise RunError(
            f"{finding}\n{_MEND} in another --output_dir. train.check_learning=false turns this check off."
        )


def embedding_finding(vectors: np.ndarray, config: Config, step: int) -> str | None:
    """Finds a collapse that the losses did not show, as in a short run or under a pair loss alone."""
    is_judged = config.train.check_learning and step >= _FEWEST_STEPS and len(vectors) > 1
    if is_judged and np.linalg.norm(np.ptp(vectors, axis=0)) < _LEAST_SPREAD:
        return "Training has collapsed: the model gives every held-out image the same embedding."
    return None


class Health:
    """It judges the logged losses against those of a model that knows nothing.

    The whole of a stretch and its last quarter must both fail, so neither a spike nor a slow start does.
    """

    def __init__(
        self, config: Config, classes: int, steps_per_epoch: int, earlier: Iterable[Record] = ()
    ) -> None:
        self._config, self._steps_per_epoch, self._records = config, steps_per_epoch, list(earlier)
        self._chance = chance_identity_loss(config, classes)
        self._allowance = 200 * config.model.classifier_std  # large first weights start the loss above chance
        # The triplet loss of features that are all equal.
        self._margin = math.log(2) if config.loss.triplet_margin is None else config.loss.triplet_margin
        self._classifies = bool(config.loss.identity_weight or config.loss.focal_weight)
        self._judged_step = 0

    def _medians(self, term: str, steps: int, distance_from: float | None = None) -> np.ndarray:
        """Returns the median over the last `steps` steps, and over the last quarter of them."""
        now, medians = self._records[-1]["step"], []
        for span in (steps, steps / 4):
            first = bisect_right(self._records, now - span, key=lambda each: each["step"])
            values = np.array([_value(each, term) for each in self._records[first:]])
            medians.append(np.median(values if distance_from is None else np.abs(values - distance_from)))
        return np.array(medians)

    def _divergence(self, steps: int) -> str | None:
        bounds = {
            "identity_loss": 3 * self._chance + 5 + self._allowance,
            "loss": 10 * _value(self._records[0], "loss") + 10,
        }
        if not self._classifies:
            del bounds["identity_loss"]
        for term, bound in bounds.items():
            if ((medians := self._medians(term, steps)) > bound).all():
                return f"diverged: {term} has risen to {medians[-1]:.4g}, and stays above {bound:.3g}"
        return None

    def _identity_collapse(self, steps: int, long_steps: int, settled: float) -> str | None:
        """A slow start can be worse than guessing for long, but it is noisy, and it improves."""
        is_stuck = (self._medians("identity_loss", steps, self._chance) < 0.005 * self._chance).all()
        is_stuck |= (self._medians("identity_loss", steps) > 1.5 * self._chance + 1 + self._allowance).all()
        if not is_stuck and settled >= long_steps:
            level = max(0.99 * self._chance, 0.95 * _value(self._records[0], "identity_loss"))
            is_stuck = (self._medians("identity_loss", long_steps) > level).all()
        has_pairs = self._config.data.images_per_id > 1
        pairs_learn = has_pairs and (self._medians("triplet_loss", steps) < 0.95 * self._margin).any()
        if not is_stuck or pairs_learn or self._config.loss.label_smoothing > 0.5:
            return None
        identity = self._medians("identity_loss", steps)[-1]
        return f"collapsed: identity_loss is {identity:.4g}, and guessing gives {self._chance:.4g}"

    def _triplet_collapse(self, steps: int) -> str | None:
        loss = self._config.loss
        closeness = 0.005 if loss.triplet_distance == "cosine" else 0.1  # cosines span little anyway
        is_stuck = (self._medians("triplet_loss", steps, self._margin) < closeness * self._margin).all()
        if not (loss.triplet_weight and is_stuck):
            return None
        return f"collapsed: triplet_loss stays at {self._margin:.3g}, as if all features were equal"

    def finding(self, record: Record, is_last: bool) -> str | None:
        """Takes each log line in turn, and says what is wrong once the run has failed."""
        self._records.append(record)
        config, step, epoch = self._config, record["step"], self._steps_per_epoch
        scheduled, updates = config.train.epochs * epoch, step - record["skipped_steps"]
        is_due = is_last or step - self._judged_step >= _STEPS_BETWEEN_JUDGEMENTS
        if not (
            config.train.check_learning and is_due and updates >= (_FEWEST_STEPS if is_last else _PATIENCE)
        ):
            return None
        self._judged_step = step
        patience = max(_PATIENCE, 3 * config.train.log_every)  # one odd batch must not end a run
        found = self._divergence(_FEWEST_STEPS if is_last else patience)

        classifies, is_complete = self._classifies, step == scheduled
        steps = max(_PATIENCE_AT_END if is_complete else patience, _FEWEST_EPOCHS * epoch)
        if not (classifies or is_complete):
            steps = max(steps, scheduled // 2)  # triplets alone pass through the margin on their way down
        settled = updates - max(config.schedule.warmup_epochs, config.finetune.freeze_epochs) * epoch
        if not found and settled >= steps:
            long_steps = max(steps, 2 * _PATIENCE, scheduled // 3)
            found = (
                self._identity_collapse(steps, long_steps, settled)
                if classifies
                else self._triplet_collapse(steps)
            )
        return found and f"At step {step}, training has {found}."


class HealthCheck(Callback):
    """This callback ends a run that keeps overflowing, has diverged or has collapsed."""

    def on_train_start(self, trainer: "Trainer") -> None:
        job = trainer.job
        earlier = job.run.records() if trainer.ranks.leads else []
        self._health = Health(job.config, len(job.identities), job.steps_per_epoch, earlier)

    def on_log(self, trainer: "Trainer", record: Record) -> None:
        trainer.learner.loss_scale.raise_if_stuck()
        if trainer.is_last_step and record["skipped_steps"] == trainer.step:
            raise RunError(
                f"Training cannot stop overflowing: all {trainer.step} steps were skipped, so nothing was "
                "learnt. Lower train.loss_scale, or check the weights that it started from."
            )
        finding = self._health.finding(record, trainer.is_last_step) if trainer.ranks.leads else None
        refuse_failed(finding, trainer.exchange)


def _value(record: Record, term: str) -> float:
    """A loss that is not finite is logged as None."""
    return math.inf if record[term] is None else float(record[term])
