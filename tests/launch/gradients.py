"""Runs on each rank: one Adam step of a real network, whose first moments are a tenth of its gradients."""

import sys

import mindspore as ms
import numpy as np
from mindspore import Tensor, communication, nn

from mindreid.data.loader import Batch
from mindreid.device.collectives import connected_ranks
from mindreid.device.ranks import launched_size
from mindreid.device.session import Device, prefer_native_convolution
from mindreid.export.check import probe_images
from mindreid.training import LossScaleStep, buckets
from mindreid.training.learner import Learner, make_encoder
from tests.support import copied, tiny_config

buckets._BUCKET_VALUES = 2**20  # several for this small network
prefer_native_convolution()
ms.set_context(mode=ms.GRAPH_MODE)
if launched_size() > 1:
    communication.init()
    if sys.argv[1] == "mindspores_settings":  # under which its own reducer fails on this network
        fusion = {"allreduce": {"mode": "size", "config": 32}}
        ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.DATA_PARALLEL, comm_fusion=fusion)
device = Device("CPU", connected_ranks())
share = device.ranks.share(8)
batch = Batch(probe_images(8, 64, 32)[share], (np.arange(8, dtype=np.int32) // 2)[share])


def learner_for(*words):
    config = tiny_config(
        "data.image_size=[64,32]", "device.layers=native", "optimizer.weight_decay=0", *words
    )
    return Learner(make_encoder(config, device), config, 5, np.full(2, 1e-3, np.float32), device)


def recipes_step(*words):
    learner = learner_for(*words, f"device.flat_buffers={device.ranks.size > 1}")
    assert not learner.take_step(1, batch)[1]
    assert len(learner.step.buckets.buckets) > 3 if device.ranks.size > 1 else not learner.step.buckets
    return learner.state(sharded=False)


def public_step(*words):
    objective = learner_for(f"train.seed={device.ranks.rank}", *words).objective  # as unseeded layers differ
    optimizer = nn.Adam(objective.trainable_params())
    step = LossScaleStep(objective, optimizer, nn.DynamicLossScaleUpdateCell(64, 2, 10))
    assert not step(Tensor(batch.images), Tensor(batch.labels))[1]
    return copied(optimizer.moment1)


found = {}
for case in sys.argv[2:]:
    step, precision = case.split("_")
    state = {"recipe": recipes_step, "public": public_step}[step](
        f"train.precision={precision}", "train.loss_scale=64"
    )
    found |= {f"{case} {name}": array for name, array in state.items() if name.startswith("moment1.")}
np.savez(f"gradients-{device.ranks.rank}-of-{device.ranks.size}.npz", **found)
