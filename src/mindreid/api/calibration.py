"""`mindreid.calibrate` finds the similarity that means a match, and keeps it in the model."""

import os
from dataclasses import dataclass
from pathlib import Path

from mindreid.api.arguments import DataLike, Overrides
from mindreid.api.limits import FALSE_MATCH_RATE, RATE
from mindreid.api.model import ModelLike, open_model
from mindreid.api.ranks import on_rank_0
from mindreid.data.formats.records import as_source
from mindreid.embedding import Embedder
from mindreid.errors import UserError, printable
from mindreid.evaluation.held_out import RUNNING_KEYS, SPLIT_KEYS, find_held_out
from mindreid.retrieval import calibration
from mindreid.storage.any_model import store_threshold, with_threshold
from mindreid.storage.card import Threshold

# The training identities cannot stand in: the model parts them too well, so their threshold is too low.
_ON_THE_TEST_SPLIT = (
    "These identities chose the threshold, so its rates are not a test score. "
    "To keep the test split apart, train with data.validation_fraction=0.1."
)


@dataclass(frozen=True)
class Calibration:
    threshold: Threshold
    split: str | None  # the one that it was measured on
    caveats: list[str]
    path: Path | None  # the model file that keeps it

    def __str__(self) -> str:
        threshold = self.threshold
        kept = (
            f"kept in {self.path}" if self.path else "which no file keeps. Give it to search as --threshold"
        )
        lines = [
            f"Threshold {threshold.similarity:.4f}, {kept}.",
            f"On the {self.split} split, it accepts {threshold.true_match_rate:.2%} of matching pairs "
            f"and at most {100 * threshold.false_match_rate:g}% of the others.",
        ]
        return "\n".join(lines + list(map(printable, self.caveats)))


def calibrate(
    model: ModelLike,
    data_dir: DataLike,
    *,
    false_match_rate: float = FALSE_MATCH_RATE,
    overrides: Overrides = None,
    device_target: str | None = None,
    device_id: int | None = None,
) -> Calibration:
    """This finds the lowest cosine that at most `false_match_rate` of the different pairs reach.

    It writes the threshold into the model's file. An `Embedder` gets it in its `card` too.
    """
    RATE.require("false_match_rate", false_match_rate)
    opened = open_model(model, overrides, device_target, device_id, SPLIT_KEYS + RUNNING_KEYS)
    path = opened.path
    if path and not all(os.access(each, os.W_OK) for each in (path.resolve(), path.resolve().parent)):
        raise UserError(
            f"The threshold is kept in {path.resolve()}, which cannot be written. Calibrate a copy."
        )
    job = find_held_out(opened.card, as_source(data_dir), opened.overrides, for_tuning=True)
    calibration.require_enough_pairs(job.eval_set.split, false_match_rate)
    features = job.embed(opened.embedder)

    def measure_and_store() -> Calibration:
        assert features is not None  # rank 0 has them
        similarity, true_match_rate = calibration.calibrate(features, false_match_rate)
        threshold = Threshold(similarity, float(false_match_rate), true_match_rate)
        # A run that is still training is named again, since it may have a newer model by now.
        source = path if isinstance(model, Embedder) or path is None else model
        kept_in = store_threshold(source, threshold, opened.card.fingerprint) if source else None
        caveats = [*features.split.caveats, *[_ON_THE_TEST_SPLIT] * (features.split.name == "test")]
        return Calibration(threshold, features.split.name, caveats, kept_in)

    result = on_rank_0(opened.embedder.ranks, measure_and_store)
    if isinstance(model, Embedder):
        model.model = with_threshold(model.model, result.threshold)
        model.card = model.model.card
    return result
