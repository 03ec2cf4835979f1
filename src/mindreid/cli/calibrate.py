"""`mindreid calibrate`."""

import logging
import os
from argparse import Namespace

from mindreid.errors import UserError, printable
from mindreid.evaluation.held_out import find_held_out
from mindreid.retrieval.calibration import calibrate, require_enough_pairs
from mindreid.retrieval.features import Features
from mindreid.storage.any_model import read_model, store_threshold
from mindreid.storage.card import Threshold

log = logging.getLogger(__name__)


def calibrate_and_store(model: os.PathLike[str], features: Features, rate: float) -> None:
    similarity, true_match_rate = calibrate(features, rate)
    path = store_threshold(model, Threshold(similarity, rate, true_match_rate), features.origin.model)
    log.info(
        "Threshold %.4f, kept in %s.\n"
        "On the %s split, it accepts %.2f%% of matching pairs and at most %g%% of the others.",
        *(similarity, path, features.split.name, 100 * true_match_rate, 100 * rate),
    )
    for caveat in features.split.caveats:
        log.info("%s", printable(caveat))


def run(arguments: Namespace) -> None:
    path = read_model(arguments.checkpoint)[0].resolve()
    if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        raise UserError(f"The threshold is kept in {path}, which cannot be written. Calibrate a copy.")
    held_out = find_held_out(arguments.checkpoint, arguments, for_tuning=True)
    require_enough_pairs(held_out.eval_set.split, arguments.false_match_rate)
    if features := held_out.embed(arguments):
        calibrate_and_store(arguments.checkpoint, features, arguments.false_match_rate)
