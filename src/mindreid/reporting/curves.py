"""A report's charts are made from the runs' scores and logs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mindreid.reporting.charts import Chart, Series, chart
from mindreid.reporting.runs import Run
from mindreid.retrieval.result import Evaluation
from mindreid.storage.card import Threshold

_MOST_POINTS = 400
_RANKS = 50


class Result(NamedTuple):
    """A result is one run's score on one dataset."""

    name: str
    style: int
    run: Run
    stored: Evaluation

    @property
    def threshold(self) -> Threshold | None:
        return self.run.threshold_for(self.stored)


def _logged(run: Run, style: int, key: str) -> Series:
    """A long log is averaged in groups, but the loss scale keeps its lowest, which marks an overflow."""
    points = [(line["step"], line[key]) for line in run.log if isinstance(line.get(key), int | float)]
    groups = np.array_split(np.array(points, float), min(len(points), _MOST_POINTS)) if points else []
    reduce = np.min if key == "loss_scale" else np.mean
    return Series(
        run.name, style, [each[:, 0].mean() for each in groups], [reduce(each[:, 1]) for each in groups]
    )


def _validation(run: Run, style: int, score: str) -> Series:
    """The curve begins with the starting weights, where they were scored on the same split."""
    series = _logged(run, style, f"validation_{score}")
    if not (series.x and run.start_scores and all(each.split == "validation" for each in run.start_scores)):
        return series
    start = float(np.mean([getattr(each.scores, score) for each in run.start_scores]))
    return series._replace(x=[0, *series.x], y=[start, *series.y])


def training_charts(runs: Sequence[Run]) -> list[Chart]:
    def of(key: str) -> list[Series]:
        return [_logged(run, style, key) for style, run in enumerate(runs)]

    terms = dict.fromkeys(key for run in runs for line in run.log for key in line if key.endswith("_loss"))
    charts = [
        *(
            chart(title, "step", [_validation(run, at, key) for at, run in enumerate(runs)], (",.0f", "%"))
            for key, title in (("mAP", "Validation mAP"), ("rank1", "Validation rank-1"))
        ),
        *(
            chart(key.replace("_", " ").capitalize(), "step", of(key), y_reaches=[0])
            for key in ("loss", *terms)
        ),
        chart("Learning rate", "step", of("lr"), (",.0f", "e"), y_reaches=[0]),
        chart("Loss scale", "step", of("loss_scale"), bases=(None, 2)),
    ]
    return [each for each in charts if each]


def score_charts(results: Sequence[Result]) -> list[Chart]:
    cmc = [Series(name, style, range(1, _RANKS + 1), stored.cmc) for name, style, _, stored in results]
    roc = [
        Series(name, style, each.roc["fpr"], each.roc["tpr"]) for name, style, _, each in results if each.roc
    ]
    charts = [
        chart("CMC: queries matched by each rank", "rank", cmc, (",.0f", "%"), y_reaches=[0.9]),
        chart("ROC: matching pairs accepted", "false-match rate", roc, ("g", "%"), (10, None), [0, 1]),
        *(_histograms(result, named=len(results) > 1) for result in results),
    ]
    return [each for each in charts if each]


def _histograms(result: Result, named: bool) -> Chart | None:
    if not (found := result.stored.similarities):
        return None
    edges = np.repeat(found["edges"], 2).tolist()
    series = [
        Series(name, style, edges, [0, *np.repeat(shares, 2), 0])
        for name, style, shares in (
            ("different identities", "different", found["different"]),
            ("same identity", "same", found["same"]),
        )
    ]
    is_cosine = result.stored.metric == "cosine" and not result.stored.reranked
    title = "Similarity of pairs" + (f": {result.name}" if named else "")
    marker = result.threshold.similarity if result.threshold else None
    return chart(title, "cosine" if is_cosine else "similarity", series, ("g", "%"), marker=marker)
