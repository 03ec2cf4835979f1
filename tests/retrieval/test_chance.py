"""Chance, against every order of a small gallery and against random features."""

import json
from itertools import combinations

import numpy as np
import pytest

from mindreid.errors import RunError
from mindreid.retrieval.calibration import calibrate
from mindreid.retrieval.features import Features
from mindreid.retrieval.metrics import chance_scores
from mindreid.retrieval.scoring import score
from mindreid.storage.scores import scores_json
from tests.retrieval import plain


@pytest.mark.parametrize(("positives", "negatives"), [(1, 0), (3, 0), (1, 40), (2, 3), (3, 12), (40, 2)])
def test_chance_is_the_mean_over_every_order(positives, negatives):
    rows = {
        hits: (hits[0], np.mean(np.arange(1, positives + 1) / hits), positives / hits[-1])
        for hits in combinations(range(1, positives + negatives + 1), positives)
    }
    found = chance_scores([(positives, negatives, negatives)])
    assert list(found.values()) == pytest.approx(plain.figures(rows))


def test_random_features_score_chance_in_text_and_json():
    split, rng = plain.case(0, queries=20000).split, np.random.default_rng(0)
    result = score(Features(split, rng.normal(size=(20000, 128)), rng.normal(size=(60, 128))))
    values = json.loads(scores_json(result))
    assert values["chance"] == pytest.approx({key: values[key] for key in values["chance"]}, rel=0.08)
    assert f"(by chance: {values['chance']['rank1']:.2%}, " in str(result)


def test_a_collapsed_model_gets_no_threshold():
    split = plain.case(0).split
    with pytest.raises(RunError, match=r"accept 0\.00% of the matching pairs"):
        calibrate(Features(split, np.ones((25, 8)), np.ones((60, 8))), 0.05)
