import re
import runpy
import shutil

import pytest

from mindreid.checkpoint.model import SavedModel
from mindreid.device.session import Device
from mindreid.export.writing import export_model
from mindreid.models.weights import arrays_of
from mindreid.training.learner import make_encoder
from tests.support import REPO, tiny_config


@pytest.mark.usefixtures("graph_mode")
def test_the_python_snippets_run(pedestrians, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = tiny_config()
    model = SavedModel(arrays_of(make_encoder(config, Device("CPU")).get_parameters()), config, [], 0)
    (tmp_path / "run").mkdir()
    model.save(tmp_path / "run/model.safetensors")
    export_model(model, tmp_path / "model.mindir")
    for path, name in zip(pedestrians.glob("query/*"), ("a.jpg", "b.jpg"), strict=False):
        shutil.copy(path, name)
    results = {}
    for index, snippet in enumerate(
        re.findall(r"(?s)```python\n(.*?)```", (REPO / "docs/python.md").read_text())
    ):
        (tmp_path / f"snippet{index}.py").write_text(snippet)  # a graph is compiled from its source file
        results |= runpy.run_path(str(tmp_path / f"snippet{index}.py"))
    assert results["embeddings"][0] == pytest.approx(results["first"], abs=1e-5)
    assert len(results["history"]) == 20


def test_the_configuration_page_is_current():
    writer = runpy.run_path(str(REPO / "docs/write_configuration.py"))
    assert writer["PAGE"].read_text() == writer["page"]()
