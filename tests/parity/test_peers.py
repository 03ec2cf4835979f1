"""Files that the peers saved, imported here, against the peers' own embeddings of the same JPEGs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from safetensors.numpy import load_file

from mindreid import Embedder
from mindreid.config import load_config
from mindreid.data.images import load_image
from mindreid.device.session import Device
from mindreid.layers import LoweredLayers, NativeLayers
from mindreid.models.encoder import Encoder, embedding_cell, load_weights
from mindreid.models.weight_names import backbone_weights
from mindreid.models.weights import arrays_of
from mindreid.storage.model import SavedModel, load_model
from mindreid.training.job import prepare_job
from mindreid.training.start import first_encoder
from tests.support import REPO, run_python, run_torch, succeeded

pytestmark = pytest.mark.parity

WITH_TORCH = (
    "import site, sys; site.addsitedir(sys.argv.pop(1)); from mindreid.cli import main; sys.exit(main())"
)
SMALL = ["MODEL.BACKBONE.DEPTH", "18x", "MODEL.BACKBONE.FEAT_DIM", 512, "INPUT.SIZE_TEST", [130, 70]]
IMPORTS = {
    "fast-reid baseline": {"source": "fastreid", "recipe": "bagtricks_R50.yml"},
    "fast-reid SBS-IBN": {"source": "fastreid", "recipe": "sbs_R50-ibn.yml", "gradients": True},
    "fast-reid MGN-IBN": {
        "source": "fastreid",
        "recipe": "mgn_R50-ibn.yml",
        "options": ["INPUT.SIZE_TEST", [256, 128]],
    },
    "fast-reid max pool, smaller embedding": {
        "source": "fastreid",
        "recipe": "bagtricks_R50-ibn.yml",
        "options": [*SMALL, "MODEL.HEADS.POOL_LAYER", "GlobalMaxPool", "MODEL.HEADS.EMBEDDING_DIM", 64],
    },
    "fast-reid fixed GeM, stride 2": {
        "source": "fastreid",
        "recipe": "bagtricks_R50.yml",
        "options": [
            *SMALL,
            "MODEL.HEADS.POOL_LAYER",
            "GeneralizedMeanPooling",
            "MODEL.BACKBONE.LAST_STRIDE",
            2,
        ],
    },
    **{
        f"torchreid {name}": {"source": "torchreid", "backbone": name, "gradients": name == "osnet_x0_25"}
        for name in (
            "osnet_x0_25",
            "osnet_x0_5",
            "osnet_x0_75",
            "osnet_x1_0",
            "resnet50_fc512",
            "resnet50_ibn_a",
            "pcb_p6",
        )
    },
    "strong baseline": {"source": "bot"},
}


def peers_embeddings(case, folder, pedestrians):
    package = {"fastreid": "fastreid", "torchreid": "torchreid"}.get(case["source"])
    found = f"import importlib.util as u; assert u.find_spec('{package}')"
    if package and subprocess.run([os.environ["TORCH_PYTHON"], "-c", found], capture_output=True).returncode:
        pytest.skip(f"TORCH_PYTHON cannot import {package}: put its checkout on PYTHONPATH")
    run_torch("-m", "tests.parity.peer_side", folder, json.dumps(case), pedestrians / "query")
    return np.load(folder / "embeddings.npy")


def mindreid_import(*words):
    packages = run_torch("-c", "import site; print(site.getsitepackages()[0])").strip()
    return run_python("-c", WITH_TORCH, packages, "import", *words)


def assert_both_forms_match(model, pedestrians, expected):
    """Without a graph, which would take longer to compile than to run."""
    ms.set_context(mode=ms.PYNATIVE_MODE)
    paths = sorted((pedestrians / "query").glob("*.jpg"))[: len(expected)]
    pixels = ms.Tensor(np.stack([load_image(path, model.config.data) for path in paths]))
    assert np.linalg.norm(expected[1:] - expected[0], axis=1).min() > 0.05, "the images must tell apart"
    for layers in (LoweredLayers(), NativeLayers()):
        found = embedding_cell(model.weights, model.config, layers)(pixels).asnumpy()
        print(type(layers).__name__, f"{(error := np.linalg.norm(found - expected, axis=1).max()):.1e}")
        assert error < 1e-4
    return paths


def assert_gradients_match(model, theirs):
    """Rounding tips a few ReLUs over, which a deep network of random weights magnifies."""
    layers, pixels = LoweredLayers(), ms.Tensor(theirs.pop("pixels"))
    encoder, expected = Encoder(model.config, layers), backbone_weights(theirs, model.config.model)
    load_weights(encoder, model.weights, "")
    weights = encoder.backbone.set_train().trainable_params()

    def probe():
        found = layers.space().mean(encoder.backbone(pixels)[0])
        return (found * ms.ops.sin(ms.ops.arange(found.size, dtype=ms.float32)).reshape(found.shape)).sum()

    pairs = [
        (mine.asnumpy(), expected[each.name])
        for each, mine in zip(weights, ms.grad(probe, None, weights)(), strict=True)
    ]
    typical = np.median([np.linalg.norm(wanted) for _, wanted in pairs])
    errors = [np.linalg.norm(mine - wanted) / max(np.linalg.norm(wanted), typical) for mine, wanted in pairs]
    print(f"gradients {max(errors):.1e}")
    assert max(errors) < 5e-2


@pytest.mark.parametrize("name", IMPORTS)
def test_an_imported_model_gives_the_peers_embeddings(name, pedestrians, tmp_path):
    case, run = IMPORTS[name], tmp_path / "run"
    expected = peers_embeddings(case, tmp_path, pedestrians)
    words = ["--source", case["source"], "--output_dir", run]
    words += ["--backbone", case["backbone"]] if "backbone" in case else []
    words += ["--source_config", tmp_path / "config.yaml"] if "recipe" in case else []
    if case["source"] == "bot":
        refused = mindreid_import(tmp_path / "whole.pth", *words)
        assert (refused.returncode, run.exists()) == (2, False)
        command = refused.stderr.splitlines()[-1].replace("python", os.environ["TORCH_PYTHON"], 1)
        subprocess.run(command, shell=True, check=True)
        Path("whole_weights.pth").replace(tmp_path / "model.pth")
    succeeded(mindreid_import(tmp_path / "model.pth", *words))
    paths = assert_both_forms_match(load_model(run), pedestrians, expected)
    if case.get("gradients"):
        assert_gradients_match(load_model(run), dict(np.load(tmp_path / "gradients.npz")))
    if "SBS" in name:
        ms.set_context(mode=ms.GRAPH_MODE)
        assert np.linalg.norm(Embedder.load(run)(paths) - expected, axis=1).max() < 1e-4
        assert "torch" not in sys.modules


@pytest.mark.parametrize(("recipe", "stride"), [("vit", None), ("vit", 12), ("animals", None)])
def test_a_transformer_gives_the_hubs_class_token(recipe, stride, pedestrians, tmp_path):
    words = ["data.image_size=[256,128]", "data.ids_per_batch=4", "model.embedding=before"]
    config = load_config(REPO / f"configs/{recipe}.yaml", [*words, f"model.patch_stride={stride or 'null'}"])
    mean, std = (
        np.divide(values, 255).tolist() for values in (config.model.pixel_mean, config.model.pixel_std)
    )
    case = {"source": "transformers", "name": config.model.pretrained, "size": [256, 128], "stride": stride}
    expected = peers_embeddings(case | {"mean": mean, "std": std}, tmp_path, pedestrians)
    encoder = first_encoder(prepare_job(config, [pedestrians], tmp_path / "run"), Device("CPU"))
    assert_both_forms_match(
        SavedModel(arrays_of(encoder.get_parameters()), config, [], 0), pedestrians, expected
    )


@pytest.mark.parametrize(("recipe", "backbone"), [("osnet", "osnet_x1_0"), ("mgn", "resnet50_ibn_a")])
def test_imagenet_files_convert_and_start_their_recipes(recipe, backbone, pedestrians, tmp_path):
    peers_embeddings({"source": "torchreid", "backbone": backbone}, tmp_path, pedestrians)
    config = load_config(REPO / f"configs/{recipe}.yaml", ["data.ids_per_batch=4"])
    succeeded(
        mindreid_import(
            tmp_path / "model.pth", "--source", "imagenet", "--output_dir", config.model.pretrained
        )
    )
    job = prepare_job(config, [pedestrians], tmp_path / "run")
    theirs, ours = load_file(job.parent.file), arrays_of(first_encoder(job, Device("CPU")).get_parameters())
    pairs = {"osnet": ("fc.0", "reduce"), "mgn": ("layer4.2.conv3", "backbone.branches.2.layer4.2.conv3")}[
        recipe
    ]
    np.testing.assert_array_equal(ours[f"{pairs[1]}.weight"].ravel(), theirs[f"{pairs[0]}.weight"].ravel())
