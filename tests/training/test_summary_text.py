"""A recipe's text, as the viewers get it."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from mindreid.training.summaries.mindinsight import MindInsight
from mindreid.training.summaries.tensorboard import TensorBoard
from tests.support import tiny_config


@pytest.mark.parametrize("start", [lambda job: MindInsight(job, 0, 1), lambda job: TensorBoard(job, 0)])
def test_a_path_stays_readable(start):
    config = tiny_config("model.pretrained=/权重/a.safetensors")
    start(SimpleNamespace(config=config, datasets=[], run=SimpleNamespace(path=Path.cwd()))).close()
    assert any("/权重/a".encode() in path.read_bytes() for path in Path().glob("*events*"))
