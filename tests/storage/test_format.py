import os
import resource
import signal

import numpy as np
import pytest

from mindreid.device.ranks import Ranks
from mindreid.errors import UserError
from mindreid.storage import tensors
from mindreid.storage.migrations import Format
from mindreid.storage.model import MODEL_FILE, SavedModel, checkpoint_folder, checkpoint_steps, load_model
from mindreid.storage.state import Draft, newest_intact_step, read_checkpoint
from mindreid.storage.tensors import DamagedFile
from tests.support import tiny_config

CLASSES = np.arange(22, dtype=np.float32).reshape(11, 2)


def model_at(step, size=6):
    return SavedModel(
        {"w": np.full(size, step, np.float32)}, tiny_config(), ["007", "小白"], step, np.array([5])
    )


def save(run, step, shards=0, keep=2):
    draft = Draft(run, step)
    for rank in range(shards):
        draft.write_shard(rank, {"classes": CLASSES[Ranks(rank, shards).share(11)]})
    draft.write_shared(model_at(step), {"count": np.array(step)}, shards)
    draft.commit(keep)


def flip_last_bit(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_a_model_file_describes_itself_and_follows_the_umask(tmp_path):
    path = tmp_path / "模型 1"
    before = os.umask(0o027)
    model_at(3).save(path)
    os.umask(before)
    model = load_model(path)
    assert (model.config, model.identities, model.step) == (tiny_config(), ["007", "小白"], 3)
    assert ({name: x.tolist() for name, x in model.weights.items()}, model.image_hashes) == (
        {"w": [3] * 6},
        [5],
    )
    assert path.stat().st_mode & 0o777 == 0o640


def test_no_flipped_bit_or_cut_changes_what_loads(tmp_path):
    path = tmp_path / "a"
    tensors.write_tensors(path, {"w": CLASSES[:2]}, {"step": 5})
    content = path.read_bytes()
    for index in range(len(content)):
        flipped = content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]
        for damaged in (flipped, content[:index]):
            path.write_bytes(damaged)
            with pytest.raises(DamagedFile):
                tensors.read_tensors(path)


def test_refuses_a_newer_format(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Format, "stamp", {"format_version": 99})
        model_at(1).save(tmp_path / "a")
    with pytest.raises(UserError, match="newer mindreid"):
        load_model(tmp_path / "a")


def test_prunes_and_falls_back_loudly(tmp_path, caplog):
    for step in (1, 2, 3):
        save(tmp_path, step)
    assert checkpoint_steps(tmp_path) == [3, 2]
    flip_last_bit(checkpoint_folder(tmp_path, 3) / MODEL_FILE)
    assert load_model(tmp_path).step == newest_intact_step(tmp_path) == 2
    assert caplog.text.count("is damaged") == 2
    save(tmp_path, 3)
    assert checkpoint_steps(tmp_path) == [3, 2]


def test_does_not_start_over_when_all_are_damaged(tmp_path):
    save(tmp_path, 1, shards=2)
    (checkpoint_folder(tmp_path, 1) / "shard-1.safetensors").unlink()
    with pytest.raises(UserError, match="Every checkpoint"):
        newest_intact_step(tmp_path)


@pytest.mark.parametrize(("final", "expected"), [(1, 2), (2, 2), (5, 5)])
def test_a_run_gives_its_newest_model(tmp_path, final, expected):
    save(tmp_path, 2)
    model_at(final).save(tmp_path / MODEL_FILE)
    assert load_model(tmp_path).step == expected


@pytest.mark.parametrize(("written", "reading"), [(1, 3), (2, 1), (3, 4), (4, 2)])
def test_shards_open_on_any_number_of_ranks(tmp_path, written, reading):
    save(tmp_path, 1, shards=written)
    for rank in range(reading):
        share = Ranks(rank, reading).share(11)
        assert np.array_equal(read_checkpoint(tmp_path, 1, share)[1]["classes"], CLASSES[share])


def test_a_failed_write_keeps_the_old_file(tmp_path):
    model_at(1).save(tmp_path / "a")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            model_at(2, size=2**20).save(tmp_path / "a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert load_model(tmp_path / "a").step == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
