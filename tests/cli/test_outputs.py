"""Every output flag of every command follows one rule. A new flag fails here until it has a case."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mindreid.cli import main
from mindreid.cli.flags import output_file, output_folder
from mindreid.cli.parsing import parse_arguments, parsers
from mindreid.device import session
from mindreid.embedding import Embedder, read_card, store_threshold
from mindreid.export import writing
from mindreid.models.weights import arrays_of
from mindreid.storage.card import Threshold
from mindreid.storage.model import SavedModel
from mindreid.training.learner import make_encoder
from tests.support import TINY, run_python, succeeded, tiny_config

SEARCH = "search --checkpoint model.onnx --query a.jpg --gallery f.npz"
IDENTIFY = "identify --checkpoint model.onnx --query a.jpg --gallery g.db"
CLUSTER = "cluster --checkpoint model.onnx --images data/query"
AUDIT = "audit --checkpoint model.onnx --data_dir data/query"
LINK = "link --checkpoint model.onnx --tracks video/tracks.txt"
# For each flag: the rest of a command, a name for the output, and how the output starts.
FILES = {
    ("data", "--json"): ("data --data_dir data", "out.json", b"{"),
    ("eval", "--json"): ("eval --features f.npz", "out.json", b"{"),
    ("search", "--json"): (SEARCH, "out.json", b"{"),
    ("search", "--picture"): (SEARCH, "out.png", b"\x89PNG"),
    ("identify", "--csv"): (IDENTIFY, "out.csv", b"\xef\xbb\xbfpath,identity,status"),
    ("identify", "--html"): (IDENTIFY, "out.html", b"<!DOCTYPE"),
    ("cluster", "--csv"): (CLUSTER, "out.csv", b"\xef\xbb\xbfpath,identity,similarity"),
    ("cluster", "--html"): (CLUSTER, "out.html", b"<!DOCTYPE"),
    ("audit", "--csv"): (AUDIT, "out.csv", b"\xef\xbb\xbfpath,identity,finding"),
    ("audit", "--html"): (AUDIT, "out.html", b"<!DOCTYPE"),
    ("link", "--html"): (LINK, "out.html", b"<!DOCTYPE"),
    ("embed", "--output"): ("embed --checkpoint model.onnx --images a.jpg", "out.npz", b"PK"),
    ("report", "--output"): ("report model.onnx", "out.html", b"<!DOCTYPE"),
    ("export", "--file_name"): ("export --checkpoint model --file_format onnx", "out.onnx", b":"),
}
FOLDERS = {
    ("train", "--output_dir"): f"train --config {TINY} --data_dir data",
    ("import", "--output_dir"): "import a.jpg --source imagenet",
    ("link", "--output_dir"): LINK,
    ("demo", "--output_dir"): "demo",
}
# The flags that take free text or a path, and write nothing there. `calibrate` adds to its checkpoint.
INPUTS = "config data_dir checkpoint features images query gallery file backbone source_config rank_table"
INPUTS += " overrides runs argv strangers identity name names new_name into tracks frames"
# A gallery is added to, and never replaced or sent down a pipe.
GALLERY = ("gallery add", "path")

each_file = pytest.mark.parametrize("flag", FILES, ids=" ".join)


def flags():
    return [(name, action) for name, parser in commands().items() for action in parser._actions]


def commands():
    found = dict(parsers()[1])
    for name, parser in list(found.items()):
        for inner in (action.choices for action in parser._actions if isinstance(action.choices, dict)):
            found |= {f"{name} {word}": each for word, each in inner.items()}
    return found


def takes_free_text(action):
    try:
        return action.nargs != 0 and not action.choices and bool((action.type or str)("some/name"))
    except Exception:
        return False


def test_every_flag_that_takes_a_path_is_a_known_input_or_has_a_case():
    found = {
        (name, [*action.option_strings, action.dest][0]): action.type
        for name, action in flags()
        if takes_free_text(action) and action.dest not in INPUTS.split()
    }
    assert found == dict.fromkeys([*FILES, GALLERY], output_file) | dict.fromkeys(FOLDERS, output_folder)


def test_a_repeated_flag_is_used_or_refused(capsys):
    valued = [(name, action) for name, action in flags() if action.option_strings and action.nargs != 0]
    for name, action in valued:
        values = list(action.choices or (("0.1", "0.2") if action.dest.endswith(("rate", "fpr")) else "10"))
        values = ["1", "2"] if action.dest in ("top", "rerank_k1", "rerank_k2", "expansion_k") else values
        parser = commands()[name]
        for each in (*parser._actions, *parser._mutually_exclusive_groups):
            each.required = False
        words = [word for value in values[:2] for word in (action.option_strings[0], value)]
        try:
            assert len(getattr(parser.parse_args(words), action.dest)) == 2, words
        except SystemExit:
            assert "is given twice" in capsys.readouterr().err, words
    assert len(valued) > 50
    assert parse_arguments(["eval", "--features", "a", "--features", "a"]).features == Path("a")


@pytest.fixture(scope="module")
def made(pedestrians, tmp_path_factory):
    """An untrained model, its export and its features."""
    folder, config = tmp_path_factory.mktemp("made"), tiny_config()
    weights = arrays_of(make_encoder(config, session.Device("CPU")).get_parameters())
    SavedModel(weights, config, [], 0).save(folder / "model")
    (folder / "data").symlink_to(pedestrians)
    shutil.copy(min((pedestrians / "query").iterdir()), folder / "a.jpg")
    succeeded(
        run_python(
            "-m", "mindreid", "export", "--checkpoint", "model", "--file_name", "model.onnx", cwd=folder
        )
    )
    embed = [
        "embed",
        "--checkpoint",
        folder / "model.onnx",
        "--data_dir",
        pedestrians,
        "--output",
        folder / "f.npz",
    ]
    assert main(list(map(str, embed))) == 0
    assert main(["gallery", "add", str(folder / "g.db"), "--features", str(folder / "f.npz")]) == 0
    return folder


@pytest.fixture(autouse=True)
def here(made, scratch_folder, monkeypatch):
    """Exports reuse one graph, since compiling is slow and other tests check it."""
    for name in ("model", "model.onnx", "f.npz", "g.db", "data", "a.jpg"):
        Path(name).symlink_to(made / name)
    Path("video/img1").mkdir(parents=True)
    shutil.copy("a.jpg", "video/img1/1.jpg")
    Path("video/tracks.txt").write_text("1,1,1,1,9,9\n")
    monkeypatch.setattr(session, "start_device", lambda *arguments: session.Device("CPU"))
    monkeypatch.setattr(writing, "deployed_cell", lambda *arguments: (None, 512))
    monkeypatch.setattr(writing, "compile_to_mindir", lambda *arguments: (made / "model.onnx").read_bytes())
    monkeypatch.setattr("mindreid.export.onnx.translate", lambda serialized, *names: serialized)
    monkeypatch.setattr(writing, "check_export", lambda *arguments: 0.0)


def write(flag, path):
    return main([*FILES[flag][0].split(), flag[1], str(path)])


@pytest.fixture(scope="module")
def written():
    """Filled by the first test that needs it: what each flag writes."""
    return {}


def users_files():
    np.savez("theirs.npz", query_features=np.ones((2, 2)), query_ids=[1, 2])
    with np.load("f.npz") as ours:
        np.savez("annotated.npz", **ours, my_notes=[1])
    Image.new("RGB", (4, 4)).save("photo.png")
    texts = [
        "path,identity\na.jpg,1\n",
        '{\n  "protocol": 1,\n  "model": 2\n}',
        "<!DOCTYPE html>mindreid report",
    ]
    names = ("theirs.npz", "annotated.npz", "photo.png", "a.jpg", "model", "g.db")
    return [*(text.encode() for text in texts), *(Path(name).read_bytes() for name in names)]


@each_file
def test_a_users_file_or_another_kind_of_output_is_refused_before_the_work(
    flag, written, capsys, monkeypatch
):
    for other in FILES.keys() - written.keys():
        path = Path(other[0], FILES[other][1])
        assert write(other, path) == 0
        written[other] = path.read_bytes()
    capsys.readouterr()
    monkeypatch.setattr(Embedder, "__init__", None)
    monkeypatch.setattr(session, "start_device", None)
    path = Path(FILES[flag][1])
    for content in users_files() + [content for other, content in written.items() if other != flag]:
        path.write_bytes(content)
        assert write(flag, path) == 2
        out, error = capsys.readouterr()
        assert (out, "did not write it" in error, path.read_bytes() == content) == ("", True, True)


def test_a_gallery_takes_the_place_of_nothing(capsys):
    def add(path):
        return main(["gallery", "add", str(path), "--features", "f.npz"])

    with closing(sqlite3.connect("theirs.db")) as theirs:
        theirs.execute("CREATE TABLE images (path)")
    for content in [*users_files()[:-1], Path("theirs.db").read_bytes()]:
        Path("out.db").write_bytes(content)
        assert (add("out.db"), Path("out.db").read_bytes() == content) == (2, True)
        assert "did not write it" in capsys.readouterr().err
    assert [add(path) for path in ("data", "a.jpg/below", "-", os.devnull)] == [2] * 4
    (link := Path("link.db")).symlink_to(target := Path("elsewhere/file").absolute())
    assert add(link) == 0
    target.chmod(0o444)
    assert (add(link), link.is_symlink(), list(target.parent.iterdir())) == (2, True, [target])
    assert "read-only" in capsys.readouterr().err


@each_file
def test_its_own_file_is_replaced_through_a_link_and_stays_private(flag, capsys):
    link, target = Path(FILES[flag][1]), Path("elsewhere/file").absolute()
    link.symlink_to(target)
    assert write(flag, link) == 0
    target.chmod(0o600)
    before = target.stat().st_ino
    assert write(flag, link) == 0
    assert (link.readlink(), target.stat().st_mode & 0o777) == (target, 0o600)
    assert target.stat().st_ino != before
    assert list(target.parent.iterdir()) == [target]
    target.chmod(0o444)
    assert write(flag, link) == 2
    assert "read-only" in capsys.readouterr().err


@each_file
def test_a_folder_or_a_place_below_a_file_is_refused(flag, capsys):
    Path(name := FILES[flag][1]).mkdir()
    assert write(flag, name) == write(flag, f"a.jpg/{name}") == 2
    assert capsys.readouterr().err.count("Cannot write a file at") == 2


@each_file
def test_pipes_and_standard_output_are_written_to(flag, capsysbinary):
    assert write(flag, "-") == 0
    printed = capsysbinary.readouterr().out
    assert printed.startswith(FILES[flag][2])
    os.mkfifo(pipe := Path("pipe"))
    with ThreadPoolExecutor() as pool:
        with os.fdopen(os.open(pipe, os.O_RDWR), "wb"):  # so that the reader ends even if nothing is written
            reader = pipe.open("rb")
            received = pool.submit(reader.read)
            assert write(flag, pipe) == 0
        with reader:
            assert len(received.result()) == len(printed), "no message is mixed in"
    assert pipe.is_fifo()
    assert write(flag, os.devnull) == 0
    assert Path(os.devnull).is_char_device()
    assert not [*Path().glob("-*"), *Path().glob("pipe.*"), *Path("/dev").glob("null.*")]


@pytest.mark.parametrize("flag", FOLDERS, ids=" ".join)
def test_an_output_folder_replaces_nothing(flag):
    Path("theirs").mkdir()
    for name in ("config.yaml", "model.safetensors"):
        (path := Path("theirs", name)).write_text("mine")
        for folder in ("theirs", path, path / "below", "-"):
            assert main([*FOLDERS[flag].split(), flag[1], str(folder)]) == 2
        assert [each.read_text() for each in Path("theirs").iterdir()] == ["mine"]
        path.unlink()


@pytest.mark.parametrize("name", ["origin.json", "split-2.csv", "scores.json", "metrics.jsonl"])
def test_training_does_not_take_a_users_file_for_its_own(name, capsys):
    Path(name).write_text("mine")
    assert main([*FOLDERS["train", "--output_dir"].split(), "--output_dir", "."]) == 2
    assert f"already holds {name}" in capsys.readouterr().err


def test_two_outputs_cannot_share_a_name():
    for name in ("a.png", "-"):
        assert main([*SEARCH.split(), "--json", name, "--picture", name]) == 2
    assert not Path("a.png").exists()


def test_replacing_features_refuses_to_lose_most_images_and_names_any_others(capsys):
    first, second, third = map(str, sorted(Path("data/query").iterdir())[:3])
    embed = ["embed", "--checkpoint", "model.onnx", "--output", "g.npz", "--images"]
    assert main([*embed, first, "--images", second, third]) == 0
    assert main([*embed, first]) == 2
    assert "holds the features of 3 images" in capsys.readouterr().err
    assert main([*embed, first, second]) == 0
    assert f"no longer holds 1 of its earlier images: {Path(third).absolute()}" in capsys.readouterr().out


def test_a_calibrated_export_keeps_its_threshold_or_says_that_it_is_lost(capsys):
    flag, threshold = ("export", "--file_name"), Threshold(0.625, 1e-3, 0.9)
    store_threshold(shutil.copy("model.onnx", "out.onnx"), threshold)
    assert write(flag, "out") == 0
    assert read_card("out.onnx").threshold == threshold
    model = SavedModel.read(Path("model"))
    Path("model").unlink()
    replace(model, weights={name: 2 * each for name, each in model.weights.items()}).save(Path("model"))
    capsys.readouterr()
    assert write(flag, "out") == 0
    assert read_card("out.onnx").threshold is None
    assert "threshold of 0.6250" in capsys.readouterr().out


def into_closed_pipe(line, errors_too=False):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        command = [sys.executable, "-m", "mindreid", *line.split()]
        result = subprocess.run(command, stdout=pipe, stderr=pipe if errors_too else subprocess.PIPE)
    return result.returncode, result.stderr


def test_a_closed_pipe_ends_the_messages_and_not_the_work():
    assert into_closed_pipe("eval --features f.npz --json s") == (0, b"")
    assert json.loads(Path("s").read_text())["scored_queries"]
    assert into_closed_pipe("train --help") == (0, b"")
    assert into_closed_pipe("eval --features absent", errors_too=True) == (2, None)
    code, errors = into_closed_pipe("eval --features f.npz --json -")
    assert (code, b"Broken" in errors) == (141, False)


def test_standard_output_by_its_name_is_appended_to():
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        words = ["eval", "--features", "f.npz", "--json", "log"]
        subprocess.run([sys.executable, "-m", "mindreid", *words], stdout=log, check=True)
    assert "mAP" in json.loads(Path("log").read_text().removeprefix("earlier\n"))


def test_no_library_reports_its_use():
    script = """
import os, sys
class Spy:
    def find_spec(self, name, *others):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.meta_path.insert(0, Spy())
from mindreid import Embedder
Embedder.load("model.onnx")
from huggingface_hub import constants
print(int(constants.HF_HUB_DISABLE_TELEMETRY))
"""
    plain = {
        key: value for key, value in os.environ.items() if "TELEMETRY" not in key and key != "DO_NOT_TRACK"
    }
    assert set(succeeded(run_python("-c", script, env=plain)).stdout.split()) == {"1"}


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("data", "train query gallery protocol notes faults"),
        ("eval", "rank1 rank5 rank10 mAP mINP scored_queries skipped_queries split protocol caveats"),
        ("search", "model threshold queries"),
    ],
)
def test_json_with_the_keys_of_release_0_2_is_replaced(command, keys):
    Path("old.json").write_text(json.dumps(dict.fromkeys(keys.split()), indent=2))
    assert write((command, "--json"), "old.json") == 0
