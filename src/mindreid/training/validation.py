"""A run is scored before, during and after its training. Only the validation split picks the best model."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mindreid.device.collectives import Exchange
from mindreid.embedding.embedder import Embedder
from mindreid.errors import UserError
from mindreid.evaluation.eval_set import EvalSet
from mindreid.evaluation.scoring import embed_split
from mindreid.files import write_text
from mindreid.retrieval.result import Evaluation
from mindreid.retrieval.scoring import score
from mindreid.storage.model import SavedModel
from mindreid.storage.scores import scores_json
from mindreid.training.checkpoints import as_model, step_of
from mindreid.training.health import embedding_finding, refuse_failed
from mindreid.training.job import Job

log = logging.getLogger(__name__)

_CHOSEN_BY = "validation_mAP"
_VALIDATIONS_A_RUN, _MOST_EPOCHS_BETWEEN = 10, 5
# A starting score is cheap if it embeds few images, or few beside those that the run trains on.
_FEW_IMAGES, _CHEAP_SHARE = 1000, 0.2


class _Scored(NamedTuple):
    result: Evaluation
    collapse: str | None


class Scorer:
    """It scores one model after another with one compiled graph. Every rank must make the same calls.

    The graph has its own copy of the weights, so scoring cannot change what is being trained.
    """

    def __init__(self, job: Job, exchange: Exchange) -> None:
        self._job, self._exchange = job, exchange
        self._embedder: Embedder | None = None
        self._known: dict[EvalSet, _Scored | None] = {}  # the scores of the model that the embedder holds

    def _embedder_of(self, model: SavedModel) -> Embedder:
        if (embedder := self._embedder) is None:
            embedder = self._embedder = Embedder(model, self._job.config)
        elif embedder.step != model.step or embedder.card.fingerprint != model.card.fingerprint:
            embedder.load_weights(model)
            self._known.clear()
        return embedder

    def score(self, model: SavedModel, index: int, eval_set: EvalSet) -> _Scored | None:
        """Rank 0 returns the score on `eval_set`, which belongs to the dataset of that `index`."""
        job, embedder = self._job, self._embedder_of(model)
        if self._exchange([eval_set not in self._known]).any():  # all ranks embed, or none does
            features = embed_split(embedder, job.datasets[index], eval_set, self._exchange.ranks)
            self._known[eval_set] = None
            if features:
                vectors = features.query if features.gallery is None else features.gallery
                collapse = embedding_finding(vectors, job.config, model.step)
                self._known[eval_set] = _Scored(score(features), collapse)
        return self._known[eval_set]

    def start_is_worth_scoring(self) -> bool:
        job = self._job
        if not job.is_scored:
            return False
        parts = [check.eval_set.dataset for check in job.checks]
        images = sum(len(part.query) + len(part.gallery) for part in parts)
        is_cheap = images <= max(_FEW_IMAGES, _CHEAP_SHARE * job.last_step * job.config.data.batch_size)
        is_free = all(check.eval_set in job.validation_sets.values() for check in job.checks)
        return is_free or (is_cheap and job.parent.file is not None)  # random weights score about chance

    def score_start(self, model: SavedModel) -> None:
        """Writes the starting scores, for the report. A run does not need them, so it goes on without."""
        for index, check in enumerate(self._job.checks):
            try:
                scored = self.score(model, index, check.eval_set)
            except UserError as error:
                log.info("Note: There is no score before training. %s", error)
                return
            if scored:
                write_text(self._job.run.start_scores(index), scores_json(scored.result))
                log.info("Before training, on the %s split: %s", scored.result.split, scored.result.scores)

    def score_end(self, model: SavedModel) -> list[Evaluation]:
        """Writes the final scores, which rank 0 returns."""
        results = []
        for index, check in enumerate(self._job.checks):
            scored = self.score(model, index, check.eval_set)
            refuse_failed(scored.collapse if scored else None, self._exchange)
            if scored:
                write_text(self._job.run.scores(index), scores_json(scored.result))
                results.append(scored.result)
        return results


def with_first_ranks_statistics(model: SavedModel, exchange: Exchange) -> SavedModel:
    """Without SyncBN each rank has its own moving statistics. Rank 0's are saved, so they are scored."""
    moving = {name: array for name, array in model.weights.items() if "moving_" in name}
    if exchange.ranks.size == 1 or not moving:
        return model
    joined = exchange(np.concatenate([array.ravel() for array in moving.values()]))[0]
    pieces = np.split(joined, np.cumsum([array.size for array in moving.values()])[:-1])
    shared = {name: piece.reshape(moving[name].shape) for name, piece in zip(moving, pieces, strict=True)}
    return replace(model, weights=model.weights | shared)


def epochs_between_validations(validate_every: int | None, epochs: int) -> int:
    return validate_every or min(math.ceil(epochs / _VALIDATIONS_A_RUN), _MOST_EPOCHS_BETWEEN)


class Validation:
    """It scores the validation splits, and keeps the model with the highest mean mAP as the run's best.

    A resumed run scores the stored best model again. So the file alone is the state, whenever a kill came.
    """

    def __init__(self, job: Job, scorer: Scorer, exchange: Exchange) -> None:
        self._job, self._scorer, self._exchange = job, scorer, exchange
        train = job.config.train
        self._interval = epochs_between_validations(train.validate_every, train.epochs) * job.steps_per_epoch
        self._best: tuple[float, int] | None = None  # its score and step, once the run folder has been read
        self._first_score = -math.inf

    def is_due(self, step: int, is_last: bool = False) -> bool:
        return bool(self._job.validation_sets) and (step % self._interval == 0 or is_last)

    def _mean_scores(self, model: SavedModel) -> dict[str, float]:
        sets = self._job.validation_sets.items()
        found = filter(None, [self._scorer.score(model, index, eval_set) for index, eval_set in sets])
        own: Sequence[tuple[float, float]] = [(x.result.scores.mAP, x.result.scores.rank1) for x in found]
        means = np.mean(own or [(0, 0)], axis=0)
        shared = self._exchange(means.view(np.uint8))[0].astype(np.uint8).view(np.float64)  # exactly rank 0's
        return dict(zip((_CHOSEN_BY, "validation_rank1"), shared.tolist(), strict=True))

    def _stored_best(self) -> tuple[float, int]:
        file = self._job.run.best_model
        step = int(self._exchange([step_of(file) if self._exchange.ranks.leads else 0])[0, 0])
        return self._mean_scores(SavedModel.read(file))[_CHOSEN_BY] if step else -math.inf, step

    def score(self, model: SavedModel) -> dict[str, float]:
        """Returns the same scores on every rank, or none if an image or the model is at fault."""
        try:
            self._best = self._best or self._stored_best()
            scores = self._mean_scores(model)
        except UserError as error:
            log.warning("WARNING: There is no validation score at step %d. %s", model.step, error)
            return {}
        if not model.step:
            self._first_score = scores[_CHOSEN_BY]
        return scores

    def keep_if_best(self, model: SavedModel, scores: dict[str, float]) -> bool:
        """Returns whether `model` beats all earlier ones. The earlier of two equal models stays."""
        job, is_saved = self._job, True
        if not (scores and self._best and scores[_CHOSEN_BY] > self._best[0]):
            return False
        if self._exchange.ranks.leads:
            job.seen.add_changed_files()
            try:
                as_model(job, model.weights, model.step).save(job.run.best_model)
            except OSError as error:
                log.warning("WARNING: Cannot save %s: %s.", job.run.best_model, error)
                is_saved = False
        if self._exchange([is_saved]).all():
            self._best = scores[_CHOSEN_BY], model.step
        return True

    def report(self) -> None:
        if not (self._best and self._best[1]):
            return
        (best, step), file = self._best, self._job.run.best_model
        log.info(
            "The best validation mAP was %.2f%%, at step %d. To use that model, pass --checkpoint %s. "
            "The run's folder means the last model.",
            *(100 * best, step, file),
        )
        if best < self._first_score:
            log.info("Note: The starting weights were better, with mAP %.2f%%.", 100 * self._first_score)
