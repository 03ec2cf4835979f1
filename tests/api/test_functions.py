"""The public functions, called one after another in one process, as a notebook calls them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mindreid
from mindreid import UserError
from mindreid.cli import main
from tests.support import REPO, TINY, run_python, succeeded

# It starts with MindSpore already running, and trains in a thread, which can catch no signal.
NOTEBOOK = """
import json, logging, os, signal, sys
from concurrent.futures import ThreadPoolExecutor

os.environ.pop("ONEDNN_MAX_CPU_ISA", None)
import mindspore as ms
import mindreid

(ms.Tensor([1.0]) + 1).asnumpy()
recipe, data_dir = sys.argv[1:]

def state():
    loggers = map(logging.getLogger, ("", "mindreid"))
    settings = [(each.handlers[:], each.level, each.propagate) for each in loggers]
    return settings, signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

class Steps(mindreid.Callback):
    seen = []
    def on_log(self, trainer, record):
        self.seen.append(record["step"])

before = state()
overrides = {"train.epochs": 5, "train.max_steps": 3}
run = ThreadPoolExecutor().submit(
    mindreid.train, recipe, data_dir, "run", overrides=overrides, callbacks=[Steps()]
).result()
scores = mindreid.evaluate(run, data_dir, rerank=True)
exported = mindreid.export_model(run, "model.onnx")
again = mindreid.train(recipe, data_dir, "run", overrides=overrides)
assert again.scores[0].mAP == run.scores[0].mAP and os.fspath(exported) == "model.onnx"
assert Steps.seen == [1, 2, 3] and scores.reranked and scores.mAP != run.scores[0].mAP
assert state() == before and "ONEDNN_MAX_CPU_ISA" not in os.environ
"""


@pytest.fixture(scope="module")
def made(pedestrians, tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    succeeded(run_python("-c", NOTEBOOK, TINY, pedestrians, cwd=folder))
    return folder


@pytest.fixture
def model(made, scratch_folder):
    return shutil.copy(made / "model.onnx", "model.onnx")


def rows_of(pedestrians, **splits):
    return [
        {"path": path, "identity": int(path.name[:4]), "camera": path.name[6], "split": split}
        for split, folder in splits.items()
        for path in sorted((pedestrians / folder).glob("*.jpg"))
    ]


def test_a_model_and_its_data_may_come_in_any_form(made, model, pedestrians):
    expected = json.loads((made / "run/scores.json").read_text())
    rows = rows_of(pedestrians, query="query", gallery="bounding_box_test")
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for given, data in (
        (model, str(pedestrians)),
        (Path(model), rows),
        (mindreid.Embedder.load(model), columns),
    ):
        scores = mindreid.evaluate(given, data)
        assert (scores.rank1, scores.mAP) == pytest.approx((expected["rank1"], expected["mAP"]), abs=5e-3)


def test_evaluate_refuses_images_that_the_model_trained_on(model, pedestrians):
    rows = rows_of(pedestrians, query="query", gallery="bounding_box_test")
    shutil.copy(min((pedestrians / "bounding_box_train").iterdir()), "renamed.jpg")
    rows.append(rows[-1] | {"path": "renamed.jpg"})
    for given in (model, mindreid.Embedder.load(model)):
        with pytest.raises(UserError, match=r"trained on 1 of the images to be scored: renamed\.jpg"):
            mindreid.evaluate(given, rows)


def test_calibrate_reaches_the_embedder_and_its_file(model, pedestrians):
    embedder = mindreid.Embedder.load(model)
    found = mindreid.calibrate(embedder, pedestrians, false_match_rate=0.3)
    assert found.threshold == embedder.card.threshold == mindreid.Embedder.load(model).card.threshold
    image = min((pedestrians / "query").iterdir())
    assert (
        mindreid.search(embedder, image, image, false_alarm_rate=0.5).threshold == found.threshold.similarity
    )


def test_a_validation_split_picks_the_threshold_and_the_test_split_has_no_say(model, pedestrians):
    rows = rows_of(pedestrians, test="bounding_box_test")
    names = sorted({row["identity"] for row in rows})
    rows = [row | {"split": "validation"} if row["identity"] in names[:4] else row for row in rows]
    fewer = [row for row in rows if row["identity"] != names[-1]]
    first, second = (mindreid.calibrate(model, each, false_match_rate=0.3) for each in (rows, fewer))
    assert first.split == "validation" and first.threshold == second.threshold


def test_search_takes_a_gallery_in_any_form(model, pedestrians):
    rows = rows_of(pedestrians, gallery="bounding_box_test")
    rows = [{"path": row["path"], "identity": row["identity"]} for row in rows]
    paths, query = [row["path"] for row in rows], min((pedestrians / "query").iterdir())
    embedder = mindreid.Embedder.load(model)
    best = np.argsort(-embedder(paths) @ embedder(query)[0])[:3]
    Path("gallery.csv").write_text(
        "path,identity\n" + "".join("{path},{identity}\n".format(**r) for r in rows)
    )
    embedded = mindreid.embed(model, rows, "gallery.npz")
    for gallery in (rows, "gallery.csv", embedded, "gallery.npz", paths, {"path": paths}):
        (found,) = mindreid.search(embedder, query, gallery, top=3)
        assert [each.path for each in found.matches] == [str(paths[at]) for at in best]
        is_named = gallery is not paths and not isinstance(gallery, dict)
        assert found.matches[0].identity == (str(rows[best[0]]["identity"]) if is_named else "")


def test_saved_features_and_a_report_agree_with_evaluate(made, model, pedestrians):
    mindreid.embed(model, data_dir=pedestrians, output="f.npz")
    scores = mindreid.evaluate(model, pedestrians, json="scores.json")
    assert mindreid.evaluate_features("f.npz").scores == scores.scores
    page = mindreid.report([made / "run", mindreid.Embedder.load(model), "scores.json"], "page.html")
    assert f"{scores.mAP:.2%}" in page.read_text()


def test_check_data_returns_the_faults_that_the_command_refuses(pedestrians, capsys):
    report = mindreid.check_data(pedestrians)
    assert (report.counts["train"].images, report.counts["train"].identities, report.faults) == (88, 11, [])
    assert main(["data", "--data_dir", str(pedestrians)]) == 0
    assert str(report) in capsys.readouterr().out
    rows = rows_of(pedestrians, train="bounding_box_train")
    (fault,) = mindreid.check_data([*rows, rows[0] | {"path": "gone.jpg"}]).faults
    assert "gone.jpg" in fault


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mindreid.evaluate(7, "."), "a path, a Run or an Embedder, not int"),
        (lambda: mindreid.evaluate("m", ".", protocol="market"), "protocol must be one of"),
        (lambda: mindreid.evaluate("m", ".", rerank=mindreid.Reranking(k1=0)), "k1 must be a whole number"),
        (lambda: mindreid.evaluate_features("f.npz", fpr=[0.1, 2]), "fpr must be a number above 0"),
        (lambda: mindreid.calibrate("m", ".", false_match_rate=0), "false_match_rate must be"),
        (lambda: mindreid.search("m", "a", "b", top=0), "top must be"),
        (lambda: mindreid.search("m", "a", "b", json="x.png", picture="x.png"), "Two outputs"),
        (lambda: mindreid.embed("m"), "either images or data_dir"),
        (lambda: mindreid.export_model("m", "x", input_format="rgb"), "input_format must be"),
        (lambda: mindreid.import_model("a.pth", "run", source="torch"), "source must be one of"),
        (lambda: mindreid.train(TINY, ".", "run", overrides={"train.epoch": 1}), "train.epochs"),
        (lambda: mindreid.train(TINY, ".", "run", device_target="NPU"), "device_target must be"),
        (lambda: mindreid.train(TINY, [], "run"), "no rows"),
        (lambda: mindreid.report([]), "at least one run"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, message):
    with pytest.raises(UserError, match=message):
        call()
    assert not list(Path().iterdir())


def test_the_package_and_every_help_load_nothing_heavy():
    code = """
import sys, mindreid
from mindreid.cli.parsing import parsers
for parser in parsers()[1].values():
    parser.format_help()
assert not {"numpy", "pydantic", "PIL", "mindspore"} & sys.modules.keys()
for name in mindreid.__all__:
    getattr(mindreid, name)
assert "mindspore" not in sys.modules
"""
    succeeded(run_python("-c", code))


def test_type_checkers_see_every_public_name():
    source = (REPO / "src/mindreid/__init__.py").read_text()
    for name, module in mindreid._MODULES.items():
        assert f"from mindreid.{module} import {name} as {name}\n" in source
    assert source.count("    from mindreid.") == len(mindreid.__all__)


@pytest.mark.slow
def test_one_script_suits_every_rank(pedestrians):
    """Each rank trains on a table, and gets the same results from every function."""
    rows = rows_of(pedestrians, train="bounding_box_train", query="query", gallery="bounding_box_test")
    Path("rows.json").write_text(json.dumps(rows, default=str))
    Path("script.py").write_text(f"""
import json, os, pathlib, mindreid
rows = json.loads(pathlib.Path("rows.json").read_text())
run = mindreid.train({str(TINY)!r}, rows, "run", overrides={{"train.max_steps": 2}}, device_target="CPU")
scores = mindreid.evaluate(run, rows)
threshold = mindreid.calibrate(run, rows, false_match_rate=0.3).threshold.similarity
pathlib.Path(f"found-{{os.getpid()}}").write_text(json.dumps([run.scores[0].mAP, scores.mAP, threshold]))
""")
    code = """
import sys, pathlib
from mindreid.launch.supervisor import Supervisor
from mindreid.launch.topology import read_cluster
sys.exit(Supervisor(read_cluster(2), pathlib.Path("logs"), "").run(["script.py"], on_cpu=True))
"""
    succeeded(run_python("-c", code))
    first, second = (json.loads(path.read_text()) for path in Path().glob("found-*"))
    assert first == second and first[0] == pytest.approx(first[1])
    assert first[2] == mindreid.embedding.read_card("run").threshold.similarity
