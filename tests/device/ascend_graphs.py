"""Runs on each rank: lists the operators of the graphs that Ascend would get, without running them."""

import json
import os
from pathlib import Path

import numpy as np
from mindspore import Tensor

from mindreid.device import chips
from mindreid.device.session import Device, start_device
from mindreid.training.learner import Learner, make_encoder
from tests.device.graphs import compiled_nodes
from tests.support import NETWORKS, tiny_config

VARIANTS = [  # whether the chip has inf, whether it has AllFinite, and the recipe
    (False, False, "parallel.shard_classifier=true optimizer.clip_norm=1 loss.triplet_margin=null"),
    (True, True, "optimizer.name=sgd parallel.global_backbone_statistics=false loss.triplet_distance=cosine"),
    (True, False, "optimizer.name=adamw parallel.global_backbone_statistics=false"),
    *((True, True, f"parallel.global_backbone_statistics=false {words}") for words in NETWORKS.values()),
]

device = Device("Ascend", start_device(tiny_config()).ranks)
os.environ["MS_DEV_PRECOMPILE_ONLY"] = "1"
chips.current_target = lambda: "Ascend"
operators = set()
for has_infinity, has_all_finite, words in VARIANTS:
    chips.has_infinity, chips.has_all_finite = lambda: has_infinity, lambda: has_all_finite  # noqa: B023
    config = tiny_config(*words.split())
    step = Learner(make_encoder(config, device), config, 11, np.ones(3, np.float32), device).step
    batch = [np.zeros((4, 32, 16, 3), np.uint8), np.zeros(4, np.int32)]
    batch += [np.zeros((4, count), np.float32)] if (count := config.model.draws_per_image) else []
    step.compile(*map(Tensor, batch))
    operators |= {node.operator for node in compiled_nodes(step).values()}
Path(f"operators-{device.ranks.rank}.json").write_text(json.dumps(sorted(operators)))
