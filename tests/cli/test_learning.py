"""Whole runs that must learn."""

import json
import re
import zipfile
from pathlib import Path

import pytest

from tests.support import REPO, real_data, run_python, succeeded

pytestmark = pytest.mark.slow


def test_the_demo_goes_from_poor_to_good():
    shown = succeeded(run_python("-m", "mindreid", "demo")).stdout
    before, after = map(float, re.findall(r"(?:Before|After) training.*rank-1 ([\d.]+)%", shown))
    assert before < 30
    assert after >= 80
    assert len(list(Path().glob("demo/*/model.mindir"))) == 1
    assert "The threshold is" in next(Path().glob("demo/*/report.html")).read_text()


def test_omniglot_as_it_unpacks_gains_20_points_on_unseen_characters():
    with zipfile.ZipFile(real_data("omniglot/images_background_small1.zip")) as archive:
        archive.extractall()
    words = ["--config", REPO / "configs/resnet18.yaml", "--data_dir", "images_background_small1"]
    words += [
        "data.folders=identity/identity",
        "data.image_size=[32,32]",
        "augment={flip: 0, pad: 2, erase: 0}",
    ]
    words += ["model.backbone=resnet10", "model.last_stride=2", "model.pretrained=null", "train.epochs=8"]
    untrained = """
import sys
from pathlib import Path
from mindreid import Embedder, evaluate
from mindreid.storage.model import SavedModel
from mindreid.config import load_config
from mindreid.device.session import Device
from mindreid.models.weights import arrays_of
from mindreid.training.job import prepare_job
from mindreid.training.start import first_encoder
job = prepare_job(load_config(Path("run/config.yaml")), [Path(sys.argv[1])], Path("run"))
weights = arrays_of(first_encoder(job, Device("CPU")).get_parameters())
model = SavedModel(weights, job.config, job.identities, 0)
print(evaluate(Embedder(model), sys.argv[1]).scores.mAP)
"""
    succeeded(run_python(REPO / "train.py", *words, "--output_dir", "run"))
    before = float(succeeded(run_python("-c", untrained, "images_background_small1")).stdout)
    after = json.loads(Path("run/scores.json").read_text())
    print(before, after)
    assert after["scored_queries"] == 34 * 20
    assert after["mAP"] >= before + 0.2
