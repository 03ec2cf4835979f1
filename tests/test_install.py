"""Installs mindreid as a user would, far from the checkout. The git URL installs what is committed."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from mindreid import __version__
from tests.support import REPO, metrics, succeeded

pytestmark = pytest.mark.slow

TINY = "model.backbone=resnet10 model.pretrained=null data.image_size=[32,16] data.ids_per_batch=4"


def run(*words):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment.pop("ONEDNN_MAX_CPU_ISA")  # conftest's, which a user would not have
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, env=environment)


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")):
        if python and run(python, "--version").returncode == 0:  # a shim may have nothing behind it
            return python
    pytest.skip(f"Python {version} is neither on PATH nor in pyenv")


def files_in(package):
    paths = (path for path in package.rglob("*") if path.is_file())
    return {
        path.relative_to(package): (path.read_bytes(), os.access(path, os.X_OK))
        for path in paths
        if path.suffix != ".pyc"
    }


@pytest.fixture
def venv(tmp_path):
    yield tmp_path / "venv"
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)  # pytest would keep its gigabytes


@pytest.mark.parametrize(("version", "used"), [("3.10", "wheel"), ("3.12", "git")])
def test_an_installed_copy_runs_the_demo_and_trains(version, used, venv, pedestrians):
    """Both sources are installed on each Python. They give the same files, so one of them is run."""
    succeeded(run(find_python(version), "-m", "venv", venv))
    pip, mindreid = (venv / "bin/pip", "--quiet"), venv / "bin/mindreid"
    succeeded(run("git", "clone", "--quiet", REPO, "clone"))
    succeeded(run(*pip, "wheel", "--no-deps", "./clone"))
    shutil.rmtree("clone")
    sources = {"wheel": next(Path().glob("*.whl")), "git": f"git+{REPO.as_uri()}"}
    source, (other,) = sources.pop(used), sources.values()

    package = venv / f"lib/python{version}/site-packages/mindreid"
    succeeded(run(*pip, "install", "--no-deps", other))
    expected = files_in(package)
    succeeded(run(*pip, "uninstall", "--yes", "mindreid"))
    succeeded(run(*pip, "install", "--no-compile", source))
    assert files_in(package) == expected
    assert (package / "py.typed").exists()
    assert os.access(package / "launch/bin/python", os.X_OK)
    assert files_in(package / "recipes") == files_in(REPO / "configs")
    assert succeeded(run(mindreid, "--version")).stdout == f"mindreid {__version__}\n"

    succeeded(run(mindreid, "demo", "--output_dir", "demo"))
    assert json.loads(Path("demo/run/scores.json").read_text())["rank1"] > 0.9
    words = ["--config", "resnet18", "--data_dir", pedestrians, "--output_dir", "run", "train.max_steps=2"]
    succeeded(run(mindreid, "train", *words, *TINY.split(), "train.evaluate=false"))
    assert metrics(Path("run"))[-1]["step"] == 2

    refused = run(mindreid, "export", "--checkpoint", "run", "--file_name", "a.onnx")
    assert (refused.returncode, "mindreid[onnx]" in refused.stderr) == (2, True)
