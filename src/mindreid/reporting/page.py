"""One HTML file that needs no script and no other file."""

import logging
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mindreid.errors import printable, some_of
from mindreid.outputs import OutputKind, head_of
from mindreid.reporting import charts
from mindreid.reporting.curves import Result, score_charts, training_charts
from mindreid.reporting.pictures import Size, data_url, tile, tile_size
from mindreid.reporting.runs import Run, Shown
from mindreid.storage.card import without_free_text

log = logging.getLogger(__name__)

_MARK = b'<meta name="generator" content="mindreid report">'
_DEFAULT_SIZE = (256, 128)


def _is_page(path: Path) -> bool:
    head = head_of(path)
    return head.startswith(b"<!DOCTYPE html>") and _MARK in head


PAGE = OutputKind("a page from `mindreid report`", _is_page)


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
    """The recipe keys on which the models differ, without any that could hold a local path."""
    recipes = [without_free_text(run.card.config).flat() for run in runs if run.card]
    rows = {key: [recipe[key] for recipe in recipes] for key in (recipes[0] if recipes else ())}
    return {key: values for key, values in rows.items() if any(value != values[0] for value in values)}


def _size(run: Run) -> Size:
    return tile_size(run.card.config.data.image_size if run.card else _DEFAULT_SIZE)


def write_page(path: Path, runs: Sequence[Run]) -> None:
    missing: set[str] = set()

    def source(image: Shown, size: Size) -> str | None:
        if picture := tile(image.model_dump(), size):
            return data_url(picture)
        missing.add(image.path)
        return None

    environment = Environment(
        loader=PackageLoader("mindreid.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.filters |= {"percent": "{:.2%}".format, "file_name": lambda path: PurePath(path).name}
    environment.globals |= {"source": source, "size_of": _size, "plot": charts}
    results = _results(runs)
    page = environment.get_template("page.html").render(
        runs=runs,
        results=results,
        score_charts=score_charts(results),
        training_charts=training_charts(runs),
        differences=_differences(runs),
    )
    PAGE.write_text(path, page)
    if missing:
        names = printable(some_of(sorted(missing)))
        log.warning("WARNING: Images that have gone: %s. Pass their new place as --data_dir.", names)
