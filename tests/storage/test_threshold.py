"""Calibrating rewrites a model's file."""

from pathlib import Path

import numpy as np

from mindreid.embedding import store_threshold
from mindreid.storage.card import Threshold
from mindreid.storage.model import SavedModel
from tests.support import tiny_config


def test_a_private_model_stays_private():
    SavedModel({"w": np.ones(1)}, tiny_config(), ["a"], 1).save(path := Path("model"))
    path.chmod(0o600)
    store_threshold(path, Threshold(0.6, 1e-3, 0.5))
    assert path.stat().st_mode & 0o777 == 0o600
