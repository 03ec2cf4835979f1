"""A pretrained backbone's name is a model."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import mindreid
from mindreid.api.model import open_model
from mindreid.cli import main
from mindreid.models import pretrained

NAME = "timm/resnet18.tv_in1k"


@pytest.fixture
def hub(monkeypatch):
    save_file({"conv1.weight": np.ones((64, 3, 7, 7), np.float32), "fc.bias": np.ones(9)}, "weights")
    asked = []
    monkeypatch.setattr(pretrained, "_download", lambda name: asked.append(name) or Path("weights"))
    return asked


def test_a_name_gives_the_published_network_without_its_classifier(hub):
    first, second = open_model(NAME), open_model("ResNet18.tv_in1k", {"data.image_size": [256, 128]})
    assert hub == [NAME, NAME] and first.card.fingerprint == second.card.fingerprint
    assert (first.config.data.image_size, first.config.model.last_stride) == ((224, 224), 2)
    assert len(first.stored.weights) == 1 and first.path is None
    assert main(["report", NAME]) == 0
    assert "resnet18" in Path("report.html").read_text()


def test_a_folder_of_that_name_comes_first_and_no_other_name_is_fetched(hub):
    with pytest.raises(mindreid.UserError, match="facebook/dinov2-small"):
        open_model("facebook/dinov2-smal")
    Path(NAME).mkdir(parents=True)
    for name in (NAME, "resnet18"):
        with pytest.raises(mindreid.UserError, match="no usable checkpoint"):
            open_model(name)
    assert not hub
