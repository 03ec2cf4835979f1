"""MindSpore Lite converts an exported ONNX file, and runs it on CPU."""

import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mindreid import Embedder
from mindreid.device.session import Device
from mindreid.export.check import probe_images
from mindreid.export.writing import write_export
from mindreid.models.weights import arrays_of
from mindreid.storage.model import SavedModel
from mindreid.training.learner import make_encoder
from tests.support import succeeded, tiny_config

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba, to install Python 3.7"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="needs MindSpore Lite's wheel for x86-64"),
]


def run(*words):
    succeeded(subprocess.run(list(map(str, words)), capture_output=True, text=True))


def test_lite_gives_the_checkpoints_embeddings(graph_mode, tmp_path):
    python = tmp_path / "lite/bin/python"  # PyPI has Lite for Python 3.7 only
    run("micromamba", "create", "-y", "-p", tmp_path / "lite", "-c", "conda-forge", "python=3.7", "pip")
    run(python, "-I", "-m", "pip", "install", "mindspore-lite==2.0.0", "numpy")

    config, images = tiny_config(), probe_images(8, 32, 16)
    model = SavedModel(arrays_of(make_encoder(config, Device("CPU")).get_parameters()), config, [], 0)
    write_export(model, Path("fixed.onnx"), "ONNX", 8, "float32_nchw")
    np.save("images.npy", images.transpose(0, 3, 1, 2).astype(np.float32))
    run(python, "-I", Path(__file__).with_name("lite.py"), "fixed.onnx", "images.npy", "embeddings.npy")

    expected = Embedder(model)(images)
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
    np.testing.assert_allclose(np.load("embeddings.npy"), expected, rtol=0, atol=1e-5)
