"""Runs on each rank: trains several variants of the tiny recipe, to pay for connecting only once."""

import json
import sys
from pathlib import Path

from mindreid.device.ranks import launched_size
from mindreid.device.session import prefer_native_convolution, start_device
from mindreid.training.job import prepare_job
from mindreid.training.trainer import Trainer
from tests.support import tiny_config

prefer_native_convolution()
device = start_device(tiny_config())
for run, overrides in json.loads(sys.argv[2]).items():
    Trainer(
        prepare_job(tiny_config(*overrides), [Path(sys.argv[1])], Path(run), launched_size()), device
    ).fit()
