"""Writes `release_0_2/stored.tar.xz` with the commands of mindreid 0.2, which must be on `PYTHONPATH`.

The network is a whole ResNet-10 in which only a few channels of each layer are alive. The other channels get
no gradient, so their weights and Adam's moments stay zero, and the archive stays small.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

ARCHIVE = Path(__file__).resolve().with_name("release_0_2") / "stored.tar.xz"
TRAIN = (
    "train --config resnet18 --data_dir data --output_dir run model.backbone=resnet10 "
    "model.pretrained=start.safetensors data.image_size=[32,16] data.ids_per_batch=4 data.images_per_id=2 "
    "augment.pad=1 schedule.warmup_epochs=0.25 train.epochs=1 train.max_steps=4 train.checkpoint_every=2 "
    "train.log_every=1"
)
_COMMANDS = (
    TRAIN,
    "calibrate --checkpoint run --data_dir data --false_match_rate 0.1",
    "export --checkpoint run --file_name model.mindir",
    "export --checkpoint run --file_name model.onnx",
    "embed --checkpoint model.onnx --data_dir data --output features.npz",
    "embed --checkpoint model.onnx --images data/query --output gallery.npz",
)
_ALIVE = 8


def _starting_weights():
    """Under torchvision's names."""
    random, weights = np.random.default_rng(0), {}

    def add(conv, norm, inputs, outputs, size):
        kernel = np.zeros((outputs, inputs, size, size), np.float32)
        alive = kernel[:_ALIVE, :_ALIVE]
        alive[:] = random.normal(0, (2 / alive[0].size) ** 0.5, alive.shape)
        weights[f"{conv}.weight"] = kernel
        weights[f"{norm}.weight"] = (np.arange(outputs) < _ALIVE).astype(np.float32)
        for name, value in (("bias", 0), ("running_mean", 0), ("running_var", 1)):
            weights[f"{norm}.{name}"] = np.full(outputs, value, np.float32)

    add("conv1", "bn1", 3, 64, 7)
    for stage, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        block = f"layer{stage}.0"
        add(f"{block}.conv1", f"{block}.bn1", inputs, outputs, 3)
        add(f"{block}.conv2", f"{block}.bn2", outputs, outputs, 3)
        if inputs != outputs:
            add(f"{block}.downsample.0", f"{block}.downsample.1", inputs, outputs, 1)
    return weights


def _draw_images():
    """As small PNG files, which every version of Pillow decodes alike."""
    from mindreid.data.pedestrians import draw_pedestrians

    draw_pedestrians(Path("data"), train_identities=6, test_identities=6)
    for path in list(Path("data").rglob("*.jpg")):
        Image.open(path).resize((16, 32)).save(path.with_suffix(".png"))
        path.unlink()


def _without_owner(member):
    member.uname = member.gname = ""
    return member


def _write_archive():
    _draw_images()
    save_file(_starting_weights(), "start.safetensors")
    for command in _COMMANDS:
        subprocess.run([sys.executable, "-m", "mindreid", *command.split()], check=True)
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in ("data", "run", "model.mindir", "model.onnx", "features.npz", "gallery.npz"):
            archive.add(name, filter=_without_owner)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        _write_archive()
