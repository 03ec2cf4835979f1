"""Runs each page's blocks, in order, in a folder like a reader's. CONTRIBUTING.md says what is in it."""

import os
import re
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import mindspore as ms
import pytest

from mindreid.config import dump_config
from mindreid.config.shipped import shipped_recipes
from mindreid.data.pedestrians import draw_pedestrians
from mindreid.export.writing import write_export
from mindreid.storage.model import load_model
from tests.manual.pages import PAGES, blocks_of, released_page
from tests.support import REPO, run_python, succeeded, tiny_config

pytestmark = pytest.mark.slow

RUNNABLE = [page for page in PAGES if any(block.is_run for block in blocks_of(page))]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    for name in ("train.py", "eval.py", "export.py", "scripts"):
        (folder / name).symlink_to(REPO / name)
    (folder / ".venv").symlink_to(sys.prefix)

    # A file comes before the shipped recipe of its name. The real ones have a test of their own.
    (folder / "configs").mkdir()
    for name in shipped_recipes():
        for path in (name, f"{name}.yaml", f"configs/{name}.yaml"):
            (folder / path).write_text(dump_config(tiny_config("train.epochs=120", "train.max_steps=2")))

    draw_pedestrians(market := folder / "Market-1501-v15.09.15", 70, 10)  # enough pairs to calibrate at 0.001
    for path in market.glob("*/*.jpg"):
        (cow := folder / "my_cows" / f"cow{int(path.name[:4])}").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, cow / path.name[5:])
    for path, name in zip(sorted(folder.glob("my_cows/cow1/*")), ("a.jpg", "b.jpg"), strict=False):
        shutil.copy(path, folder / name)

    words = ["--config", "resnet18", "--data_dir", "my_cows", "--output_dir", "runs/cows"]
    succeeded(run_python("train.py", *words, cwd=folder))
    ms.set_context(mode=ms.GRAPH_MODE)
    for kind in ("MINDIR", "ONNX"):
        write_export(load_model(folder / "runs/cows"), folder / f"cows.{kind.lower()}", kind)
    return folder


def _run(language, code):
    script = Path(f"block-{len(list(Path().glob('block-*')))}.{'py' if language == 'python' else 'sh'}")
    script.write_text(code)  # a graph is compiled from its source file
    program = [sys.executable] if language == "python" else ["bash", "-euxo", "pipefail"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run([*program, script], capture_output=True, text=True, env=environment)
    print(succeeded(result).stdout)


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_page_runs(page, stock):
    shutil.copytree(stock, ".", symlinks=True, dirs_exist_ok=True)
    blocks = [block for block in blocks_of(page) if block.is_run or block.language == "yaml"]
    if any(re.search(r"--output_dir runs/cows\s", block.code) for block in blocks):
        for path in Path().glob("cows.*"):
            path.unlink()
        shutil.rmtree("runs")
    for language, neighbours in groupby(blocks, lambda block: block.language):
        codes = [block.code for block in neighbours]
        if language != "yaml":
            _run(language, "\n".join(codes))
            continue
        for code in codes:
            if named := re.match(r"# (\w+\.yaml)", code):
                Path(named[1]).write_text(code)


@pytest.mark.parametrize("name", ["python.md", "evaluation.md"])
def test_the_page_of_release_0_2_still_runs(name, stock):
    test_the_page_runs(released_page(f"docs/{name}"), stock)
