"""Reports of made-up runs, with hostile names."""

import json
import re
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from mindreid.cli import main
from mindreid.reporting.charts import BOTTOM, LEFT, RIGHT, TOP, Series, chart
from mindreid.retrieval.features import Origin
from mindreid.retrieval.scoring import score
from mindreid.storage.card import Threshold
from mindreid.storage.model import SavedModel
from mindreid.storage.scores import scores_json
from tests.retrieval import plain
from tests.support import tiny_config

HOSTILE = [
    "<script>",
    "<script>document.title='ran'</script>",
    '"><img src=x.png>',
    "牛 {{ 7 * 7 }}",
    "\udcff",
]


def make_run(name, pedestrians, *overrides):
    run, features = Path(name), plain.case(len(name), 12, 40, identities=3)
    run.mkdir()
    model = SavedModel(
        {"w": np.ones(1)}, tiny_config(*overrides), ["a"], 900, threshold=Threshold(0.5, 1e-3, 0.7)
    )
    model.save(run / "model.safetensors")
    paths = np.array(sorted(map(str, pedestrians.glob("*/*.jpg"))))
    query, gallery = (
        replace(side, identities=np.array(HOSTILE)[side.identities], paths=paths[: len(side)])
        for side in (features.split.query, features.split.gallery)
    )
    split = replace(features.split, query=query, gallery=gallery)
    result = score(replace(features, split=split, origin=Origin(model.card.fingerprint, 900)))
    (run / "scores.json").write_text(scores_json(result))
    lines = [
        {
            "step": step,
            "loss": None if step == 5 else 9 / step,
            "centre_loss": 1 / step,
            "flat_loss": 0.1,
            "lr": 1e-3 / step,
            "loss_scale": 1024 if step < 500 else 2048,
        }
        for step in range(1, 901)
    ]
    (run / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines) + '{"step": 9')
    return features, result


def page(*words):
    assert main(["report", *words, "--output", "page.html"]) == 0
    return Path("page.html").read_text()


def test_shows_the_scored_order_with_names_as_text(pedestrians):
    features, result = make_run("run", pedestrians)
    matrix = plain.distances(features.query, features.gallery)
    rows = plain.outcomes(matrix, features.split.query, features.split.gallery).values()
    precisions = [precision for _, precision, _ in rows]
    ends = [result.examples[kind][0]["AP"] for kind in ("best", "worst")]
    assert ends == pytest.approx([max(precisions), min(precisions)])
    shown = [example for group in result.examples.values() for example in group]
    for example in shown:
        marks = [match["identity"] == example["identity"] for match in example["matches"]]
        assert [match["right"] for match in example["matches"]] == marks
        assert [*marks, True].index(True) == min(example["first_rank"] - 1, 10)

    text = page("run")
    assert text.count("✓ right") == sum(match["right"] for each in shown for match in each["matches"])
    for expected in (
        "Centre loss",
        "Learning rate",
        "Loss scale",
        "CMC",
        "threshold is 0.5000",
        "&lt;script&gt;",
    ):
        assert expected in text
    assert not re.search("Flat loss|Validation|before training", text)
    assert not re.search(rf"<script|<img src=x|\bnan\b|{re.escape(str(pedestrians))}", text)


def test_compares_runs_and_reads_the_scores_of_earlier_versions(pedestrians):
    make_run("new", pedestrians)
    scores = make_run("older", pedestrians, "optimizer.lr=0.125")[1].scores
    early = asdict(scores) | {"split": "test", "protocol": "standard", "caveats": [], "step": 900}
    Path("older/scores.json").write_text(json.dumps(early))
    text = page("new", "older", "new/scores.json")
    assert (text.count("The threshold is"), text.count("<code>optimizer.lr</code>")) == (1, 1)
    assert f"{scores.mAP:.2%}" in text


def test_draws_validation_from_the_start_and_compares_only_like_with_like(pedestrians):
    result = replace(make_run("run", pedestrians)[1], split="validation")
    start = replace(result, step=0, scores=replace(result.scores, mAP=0.1234))
    Path("run/scores.json").write_text(scores_json(result))
    Path("run/start-scores.json").write_text(scores_json(start))
    lines = [{"step": 10 * at, "validation_mAP": value} for at, value in enumerate([0.3, 0.5, 0.5, 0.4], 1)]
    Path("run/metrics.jsonl").write_text("\n".join(map(json.dumps, lines)))
    text = page("run")
    assert re.search(r"before training</th>[^\n]*(\n[^\n]*){0,3}12\.34%", text)
    assert "best validation mAP was 50.00%, at step 20." in text
    points = re.search(r'Validation mAP.*?points="(.*?)"', text, re.DOTALL)[1]
    heights = [float(point.split(",")[1]) for point in points.split()]
    assert np.corrcoef(heights, [0.1234, 0.3, 0.5, 0.5, 0.4])[0, 1] == pytest.approx(-1, abs=1e-5)

    for other in (replace(result, split="test"), replace(result, post_processing=["flip"])):
        Path("run/scores.json").write_text(scores_json(other))
        assert "before training" not in page("run")


def test_leaves_the_threshold_out_under_other_resizing(pedestrians):
    features, result = make_run("run", pedestrians)
    for resizing, is_shown in (("32x16 bicubic", True), ("64x32 bicubic", False)):
        other = score(replace(features, origin=Origin(result.model, 900, resizing)))
        Path("run/scores.json").write_text(scores_json(other))
        text = page("run")
        assert (f"resized to {resizing}" in text, "The threshold is" in text) == (True, is_shown)


def test_copes_with_images_that_have_gone_but_not_with_damaged_scores(pedestrians, capsys):
    shutil.copytree(pedestrians, "data")
    make_run("run", Path("data"))
    shutil.rmtree("data")
    assert ">missing<" in page("run")
    Path("run/scores.json").write_text('{"rank1": "<b>"}')
    assert main(["report", "run"]) == 2
    assert "is damaged" in capsys.readouterr().err


def test_points_lie_where_the_axes_say():
    drawn = chart("", "", [Series("", 0, [1e-4, 1e-2, 1, 0], [0, 0.25, 1, 1])], ("g", "%"), (10, None))
    middle = (LEFT + RIGHT) / 2
    assert drawn.lines[0][1] == f"{LEFT}.0,{BOTTOM}.0 {middle},{0.75 * BOTTOM + 0.25 * TOP} {RIGHT}.0,{TOP}.0"
    assert (drawn.x.ticks[2], drawn.y.ticks[-1]) == ((middle, "0.01"), (TOP, "100%"))


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 360])
def test_renders_in_a_browser_with_no_request_and_no_script(pedestrians, width):
    from playwright.sync_api import sync_playwright

    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    make_run("<script>", pedestrians)
    make_run("second", pedestrians, "optimizer.lr=0.125")
    page("<script>", "second")
    url, requests, complaints = Path("page.html").absolute().as_uri(), [], []
    with sync_playwright() as playwright:
        # Without the page's own policy, which would hide a request or a script by blocking it.
        options = {"viewport": {"width": width, "height": 800}, "bypass_csp": True, "offline": True}
        tab = playwright.chromium.launch(executable_path=browser).new_page(**options)
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(url)
        assert ([each for each in requests if not each.startswith("data:")], complaints) == ([url], [])
        assert (tab.title(), tab.locator("script").count()) == ("2 runs compared · mindreid", 0)
        assert "<script>" in tab.locator(".tile bdi").all_inner_texts()
        assert tab.evaluate("document.images.length > 50 && [...document.images].every(i => i.naturalWidth)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        widths = tab.locator(".chart > svg > .line:not(.threshold)").evaluate_all(
            "all => all.map(each => each.getBBox().width)"
        )
        assert len(widths) == 16
        assert min(widths) > 100
        assert (
            tab.locator(".wrong img").first.evaluate("image => getComputedStyle(image).borderStyle")
            == "dashed"
        )
