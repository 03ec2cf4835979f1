"""Runs on each rank, on the stand-in: trains every shipped recipe, to pay for connecting only once."""

import sys
from pathlib import Path

from mindreid.config import Config, load_config
from mindreid.config.shipped import shipped_recipes
from mindreid.device.session import start_device
from mindreid.training.job import prepare_job
from mindreid.training.trainer import Trainer
from tests.models.test_recipes_learn import scaled_down
from tests.stand_in import mark

visible, both, *overrides = sys.argv[1:]
device = start_device(Config())
for name, path in shipped_recipes().items():
    frozen = ["finetune.freeze_epochs=1"] if load_config(path).finetune.freeze_epochs else []
    config = scaled_down(path, *frozen, *overrides)
    data = Path(both if config.model.modality_stems else visible)
    mark(name)
    Trainer(prepare_job(config, [data], Path(name), device.ranks.size), device).fit()
mark("end")
