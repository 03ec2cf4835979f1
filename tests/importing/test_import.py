"""`mindreid import` from the table of weights on. tests/parity reads real files from the peers."""

import re
from pathlib import Path

import numpy as np
import pytest

from mindreid.api import importing
from mindreid.cli.parsing import parse_arguments
from mindreid.config import load_config
from mindreid.errors import UserError
from mindreid.storage.model import load_model

BASE = "MODEL:\n  BACKBONE:\n    DEPTH: 18x\n  HEADS:\n    NAME: BNneckHead\n    POOL_LAYER: gempool\n"


def torchvision_resnet18(prefix):
    rng, arrays = np.random.default_rng(0), {}

    def unit(conv, norm, *shape):
        arrays[f"{prefix}{conv}.weight"] = rng.standard_normal(shape, np.float32)
        arrays.update(batch_norm(prefix + norm, shape[0]))

    unit("conv1", "bn1", 64, 3, 7, 7)
    for stage, width in enumerate((64, 128, 256, 512), 1):
        for block, inputs in enumerate((max(width // 2, 64), width)):
            name = f"layer{stage}.{block}"
            unit(f"{name}.conv1", f"{name}.bn1", width, inputs, 3, 3)
            unit(f"{name}.conv2", f"{name}.bn2", width, width, 3, 3)
            if inputs != width:
                unit(f"{name}.downsample.0", f"{name}.downsample.1", width, inputs, 1, 1)
    return arrays


def batch_norm(name, width):
    kinds = ("weight", "bias", "running_mean", "running_var")
    return {f"{name}.{kind}": np.full(width, value, np.float32) for value, kind in enumerate(kinds, 1)}


@pytest.fixture
def older_fastreid(monkeypatch):
    """The weights that reading model.pth will give."""
    arrays = torchvision_resnet18("backbone.") | batch_norm("heads.bnneck", 512)
    arrays |= {
        "heads.classifier.weight": np.ones((3, 512), "f"),
        "pixel_mean": np.float32([[[[1]], [[2]], [[3]]]]),
    }
    monkeypatch.setattr(importing, "read_pth", lambda path: dict(arrays))
    Path("model.pth").touch()
    Path("base.yml").write_text(BASE)
    return arrays


def run_import(config="", *words):
    Path("config.yaml").write_text(f"_BASE_: base.yml\n{config}")
    words = words or ("--source", "fastreid", "--source_config", "config.yaml")
    arguments = parse_arguments(["import", "model.pth", "--output_dir", "run", *words])
    arguments.run(arguments)


@pytest.mark.parametrize("size", ["[96, 48]", "(96, 48)", "!!python/tuple [96, 48]"])
def test_an_older_fastreid_file_keeps_its_preprocessing_and_quirks(older_fastreid, size):
    run_import(f"INPUT:\n  SIZE_TEST: {size}")
    model = load_model(Path("run"))
    assert model.config == load_config(Path("run/config.yaml"))
    assert (model.config.data.image_size, model.config.data.interpolation) == ((96, 48), "bicubic")
    assert (model.config.model.stem, model.config.model.pixel_mean) == ("fastreid", (1, 2, 3))
    assert [model.weights[name][0] for name in ("neck.gamma", "neck.moving_variance", "pool.power")] == [
        1,
        4,
        3,
    ]
    with pytest.raises(UserError, match="already holds"):
        run_import()


@pytest.mark.parametrize(
    "setting",
    [
        "MODEL: {BACKBONE: {WITH_SE: true}}",
        "MODEL: {BACKBONE: {NAME: build_resnest_backbone}}",
        "MODEL: {BACKBONE: {NORM: GN}}",
        "MODEL: {HEADS: {POOL_LAYER: ClipGlobalAvgPool}}",
        "MODEL: {META_ARCHITECTURE: Distiller}",
        "INPUT: {CROP: {ENABLED: true}}",
        "INPUT: {SIZE_TEST: [256]}",
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(older_fastreid, setting):
    with pytest.raises(UserError, match=".".join(re.findall(r"(\w+):", setting))):
        run_import(setting)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: arrays.update({"heads.extra": np.ones(1, "f")}), "Left over: extra"),
        (lambda arrays: arrays.update({"teacher.weight": np.ones(1, "f")}), "Left over: teacher.weight"),
        (
            lambda arrays: arrays.pop("backbone.layer2.0.bn1.bias"),
            "Missing: backbone.layer2.0.conv1.norm.beta",
        ),
        (lambda arrays: arrays["heads.bnneck.bias"].fill(np.nan), "not finite, in heads.bnneck.bias"),
    ],
)
def test_an_unexplained_or_broken_weight_is_an_error(older_fastreid, change, message):
    change(older_fastreid)
    with pytest.raises(UserError, match=message):
        run_import()
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--source fastreid", "--source_config"),
        ("--source torchreid", "needs a --backbone among osnet_x0_25"),
        ("--source bot --source_config config.yaml", "is for --source fastreid"),
    ],
)
def test_arguments_that_do_not_describe_the_file_are_refused(older_fastreid, words, message):
    with pytest.raises(UserError, match=message):
        run_import("", *words.split())
