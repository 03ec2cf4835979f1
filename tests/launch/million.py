"""Runs on each rank: trains and saves a million classes on synthetic features, and notes its peak memory."""

import json
import resource
import sys
from pathlib import Path

import numpy as np
from mindspore import Tensor, nn

from mindreid.config import make_config
from mindreid.data.samples import Dataset
from mindreid.device.collectives import Exchange
from mindreid.device.session import start_device
from mindreid.storage.run_folder import RunFolder
from mindreid.training.checkpoints import save_checkpoint
from mindreid.training.job import Job
from mindreid.training.learner import Learner

CLASSES, WIDTH, BATCH, STEPS = 1_000_000, 256, 64, 3


class Projection(nn.Cell):
    def __init__(self):
        super().__init__()
        self.backbone, self.widths = nn.Identity(), {"before": WIDTH, "after": WIDTH}
        self.dense = nn.Dense(WIDTH, WIDTH, Tensor(np.eye(WIDTH, dtype=np.float32)), has_bias=False)

    def construct(self, x):
        features = self.dense(x)
        return features, features


config, run = make_config({"parallel.shard_classifier": True}), Path(sys.argv[1])
device = start_device(config)
learner = Learner(Projection(), config, CLASSES, np.full(STEPS, 1e-3, np.float32), device)
rng, share = np.random.default_rng(0), device.ranks.share(BATCH)
features = rng.standard_normal((BATCH, WIDTH), np.float32)
labels = rng.integers(CLASSES, size=BATCH // 4, dtype=np.int32).repeat(4)
losses = [float(learner.step(Tensor(features[share]), Tensor(labels[share]))[0][1]) for _ in range(STEPS)]
job = Job(config, [Dataset(run, [])], [str(name) for name in range(CLASSES)], RunFolder(run))
save_checkpoint(job, learner, Exchange(device.ranks), STEPS)
peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
(run / f"{device.ranks.rank}.json").write_text(json.dumps({"losses": losses, "peak_mb": peak_mb}))
