"""`eval.py --features`, on files as other frameworks write them."""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from mindreid.cli import main
from tests.retrieval import plain
from tests.support import REPO, run_python, succeeded

CASE = plain.case(0)
ARRAYS = {
    f"{side}_{key}": values
    for side, labels in (("query", CASE.split.query), ("gallery", CASE.split.gallery))
    for key, values in (
        ("features", getattr(CASE, side)),
        ("ids", labels.identities),
        ("cameras", labels.cameras),
    )
}


def run(*words, **changes):
    np.savez("f.npz", **{key: values for key, values in (ARRAYS | changes).items() if values is not None})
    usual = {"--features": "f.npz", "--json": "s"}
    return main(["eval", *(f"{flag}={name}" for flag, name in usual.items() if flag not in words), *words])


def scores(*words, **changes):
    assert run(*words, **changes) == 0
    return json.loads(Path("s").read_text())


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_scores_as_a_plain_loop_does(metric):
    found = scores("--metric", metric)
    rows = plain.outcomes(
        plain.distances(CASE.query, CASE.gallery, metric), CASE.split.query, CASE.split.gallery
    )
    assert [found[key] for key in ("rank1", "rank5", "rank10", "mAP", "mINP")] == pytest.approx(
        plain.figures(rows)
    )
    assert (found["protocol"], found["metric"], found["reranked"]) == ("standard", metric, False)


def test_names_its_post_processing():
    found = scores("--rerank", "--rerank_lambda", "0", "--query_expansion", "--fpr", "0.05,1e-2")
    assert found["post_processing"] == [
        "query expansion (k 5, alpha 3)",
        "re-ranking (k1 20, k2 6, lambda 0)",
    ]
    assert (found["reranked"], list(found["tpr_at_fpr"])) == (True, ["0.05", "0.01"])


@pytest.mark.parametrize("spell", [lambda v: v.astype(str), lambda v: v.astype("S"), lambda v: v[None] * 1.0])
def test_takes_labels_as_text_or_as_matlab_saves_them(spell):
    changes = {key: spell(values) for key, values in ARRAYS.items() if "features" not in key}
    assert scores(**changes, query_features=CASE.query[..., None, None])["mAP"] == scores()["mAP"]


@pytest.mark.parametrize("pad", [np.char.ljust, np.char.rjust])
def test_names_padded_to_another_width_on_each_side_are_the_same_names(pad):
    changes = {
        key: pad(values.astype(str), 2 if key.startswith("query") else 5)
        for key, values in ARRAYS.items()
        if "features" not in key
    }
    assert scores(**changes)["mAP"] == scores()["mAP"]


def test_drops_junk_and_never_lets_an_image_find_itself():
    junk = {"features": CASE.query, "ids": np.full(25, -1), "cameras": np.zeros(25, int)}
    changes = {
        f"gallery_{key}": np.concatenate([ARRAYS[f"gallery_{key}"], more]) for key, more in junk.items()
    }
    assert scores(**changes)["mAP"] == scores()["mAP"]
    twice = {"query_features": CASE.gallery, "query_ids": ARRAYS["gallery_ids"]}
    found = scores(**twice, query_cameras=None, gallery_cameras=None)
    assert found["protocol"] == "no cameras, each image against all others"
    assert found["rank1"] < 1


def test_one_set_on_both_sides_is_known_despite_junk_or_a_column_on_one_side():
    ids = np.where(np.arange(60) < 3, -1, ARRAYS["gallery_ids"])
    twice = {"query_features": CASE.gallery, "query_ids": ids, "gallery_ids": ids}
    for more in ({}, {"gallery_paths": np.arange(60).astype(str)}):
        found = scores(**twice, **more, query_cameras=None, gallery_cameras=None)
        assert found["protocol"] == "no cameras, each image against all others"
        assert (found["rank1"] < 1, found["scored_queries"] + found["skipped_queries"]) == (True, 57)


def test_says_when_queries_find_their_own_copies():
    def is_flagged(**changes):
        return any("counts as a match: 9." in each for each in scores(**some | changes)["caveats"])

    some = {f"query_{key}": ARRAYS[f"gallery_{key}"][:9] for key in ("features", "ids", "cameras")}
    no_cameras = {"query_cameras": None, "gallery_cameras": None}
    assert not is_flagged()
    assert is_flagged(**no_cameras)
    assert is_flagged(query_cameras=np.zeros(9, int), gallery_cameras=np.ones(60, int))
    assert not is_flagged(**no_cameras, query_sequences=np.arange(9), gallery_sequences=np.arange(60))
    told = scores(**some | no_cameras, query_sequences=np.arange(9), gallery_sequences=np.arange(60))
    assert scores(**some | no_cameras)["mAP"] == told["mAP"]


def test_features_that_a_whole_identity_shares_are_not_taken_for_copies():
    centres = np.random.default_rng(0).normal(size=(100, 8))
    alike = {f"{side}_features": centres[ARRAYS[f"{side}_ids"]] for side in ("query", "gallery")}
    assert scores(**alike, query_cameras=None, gallery_cameras=None)["mAP"] == 1


def test_knows_a_file_from_torch_save(capsys):
    with ZipFile("f.pt", "w") as file:
        file.writestr("f/data.pkl", "")
    assert main(["eval", "--features", "f.pt"]) == 2
    assert "from torch.save" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "changes", "message"),
    [
        ("", {"query_ids": None}, "has no query_ids"),
        ("", {"query_cameras": None}, "both, or neither"),
        ("", {"query_ids": np.arange(3)}, "25 rows, but query_ids has 3"),
        ("", {"query_ids": np.arange(25).astype(str)}, "is text, and one numbers"),
        ("", {"query_ids": np.arange(25) + 0.5}, "whole numbers"),
        ("", {"query_ids": np.arange(25).astype(object)}, "Python objects"),
        ("", {"query_ids": np.arange(25) + 100}, "No query has a match"),
        ("", {"query_features": CASE.query[:, :3]}, "from one model"),
        ("", {"query_features": CASE.query[:0]}, "a row for each image"),
        ("", {"query_features": CASE.query * np.nan}, "not finite"),
        ("", {"gallery_ids": np.full(60, -1)}, "Every gallery image has identity -1"),
        ("", {"query_boxes": np.ones((25, 5), int)}, "x, y, width and height"),
        ("", {"query_ids": None, "\x1b[2J": 0}, "\\x1b[2J"),
        ("--flip", {}, "--flip needs --checkpoint"),
        ("--rerank_k1 3", {}, "--rerank_k1 needs --rerank"),
        ("--json f.npz", {}, "did not write it"),
        ("--features absent", {}, "no features file"),
        (f"--features {__file__}", {}, "not a whole .npz"),
    ],
)
def test_refuses(words, changes, message, capsys):
    assert run(*words.split(maxsplit=1), **changes) == 2
    assert message in capsys.readouterr().err
    assert not Path("s").exists()


def test_imports_nothing_slow():
    np.savez("f.npz", **ARRAYS)
    imported = succeeded(run_python("-X", "importtime", REPO / "eval.py", "--features", "f.npz")).stderr
    assert not {"mindspore", "pydantic", "scipy"} & set(imported.split())
    assert "numpy" in imported.split()
    assert "numpy" not in succeeded(run_python("-X", "importtime", REPO / "eval.py", "--help")).stderr.split()


@pytest.mark.parametrize(
    ("key", "kind", "shape"),
    [
        ("query_features", "<f4", (10**9, 10**4)),
        ("gallery_features", "<f4", (10**30, 2)),
        ("gallery_features", "<f4", (-1, -(10**12))),
        ("query_ids", "<U0", (10**12,)),
        ("query_ids", "<i8", (10**12, 0)),
        ("query_cameras", "<U500000000", (9,)),
    ],
)
def test_an_array_that_claims_more_than_it_holds_is_refused(key, kind, shape, capsys):
    np.savez("f.npz", **{name: values for name, values in ARRAYS.items() if name != key})
    with ZipFile("f.npz", "a") as archive, archive.open(f"{key}.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": kind, "fortran_order": False, "shape": shape})
    assert main(["eval", "--features", "f.npz"]) == 2
    assert "claims the shape" in capsys.readouterr().err


def test_a_file_that_unpacks_to_more_than_the_memory_is_refused(monkeypatch, capsys):
    monkeypatch.setattr("mindreid.storage.features.memory_limit", lambda: 2**20)
    np.savez_compressed("f.npz", **ARRAYS | {"query_features": np.zeros((2**10, 2**10), np.float32)})
    assert main(["eval", "--features", "f.npz"]) == 2
    assert "unpacks to" in capsys.readouterr().err


@pytest.mark.parametrize(
    "about",
    ["[1]", "{}", '{"origin": 1, "split": {}}', '{"origin": {}, "split": {"a": 1}}', "[" * 10**5],
    ids=range(5),
)
def test_a_damaged_description_is_refused(about):
    assert run(mindreid=np.array(about)) == 2
