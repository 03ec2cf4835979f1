"""The report is one page about one or more runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mindreid.reporting import charts
from mindreid.reporting.curves import Result, score_charts, training_charts
from mindreid.reporting.html import Page
from mindreid.reporting.runs import Run
from mindreid.storage.card import without_private_keys

_REPORT = Page("report", "page.html", " Pass their new place as --data_dir.")
PAGE = _REPORT.kind


def _results(runs: Sequence[Run]) -> list[Result]:
    """A run keeps its line's style in every chart, and its further datasets take spare ones."""
    spare = iter(range(len(runs), len(runs) + sum(len(run.scores) for run in runs)))
    return [
        Result(
            run.name + f", dataset {at + 1}" * (len(run.scores) > 1), next(spare) if at else style, run, each
        )
        for style, run in enumerate(runs)
        for at, each in enumerate(run.scores)
    ]


def _differences(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """This returns the recipe keys on which the models differ, except any that could hold a path."""
    recipes = [without_private_keys(run.card.config).flat() for run in runs if run.card]
    rows = {key: [recipe[key] for recipe in recipes] for key in (recipes[0] if recipes else ())}
    return {key: values for key, values in rows.items() if any(value != values[0] for value in values)}


def write_page(path: Path, runs: Sequence[Run]) -> None:
    results = _results(runs)
    _REPORT.render(
        path,
        {"plot": charts},
        runs=runs,
        results=results,
        score_charts=score_charts(results),
        training_charts=training_charts(runs),
        differences=_differences(runs),
    )
