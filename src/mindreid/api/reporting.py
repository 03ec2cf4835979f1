"""`mindreid.report` writes one HTML page about a run, or compares several."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mindreid.api.arguments import DataLike, Overrides, PathLike, as_output, as_overrides, as_path
from mindreid.api.model import ModelLike, open_model
from mindreid.data.formats.records import as_source
from mindreid.embedding import Embedder
from mindreid.embedding.sources import find_backbone, untrained_model
from mindreid.errors import UserError
from mindreid.evaluation.held_out import ALL_KEYS, find_held_out
from mindreid.reporting.page import PAGE, write_page
from mindreid.reporting.runs import read_runs
from mindreid.retrieval.scoring import score

log = logging.getLogger(__name__)


def _path_of(run: ModelLike) -> Path:
    if not isinstance(run, Embedder):
        return as_path(run)
    if run.path:
        return run.path
    backbone = find_backbone(Path(run.card.config.model.pretrained or ""))
    if not backbone or untrained_model(*backbone).card.fingerprint != run.card.fingerprint:
        raise UserError("A report needs a model's file, and this Embedder was not loaded from one.")
    return Path(backbone[1].name)


def report(
    runs: ModelLike | Iterable[ModelLike],
    output: PathLike | None = None,
    *,
    data_dir: DataLike = None,
    overrides: Overrides = None,
    device_target: str | None = None,
    device_id: int | None = None,
) -> Path:
    """This writes the page and returns its path. Each of `runs` is a run, a model or a JSON file of scores.

    With `data_dir`, each model is scored on that data. Without `output`, the page is report.html, in the
    run's folder if there is one run.
    """
    several = runs if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
    paths, values = list(map(_path_of, several)), as_overrides(overrides)
    if not paths:
        raise UserError("Give at least one run to report on.")
    if values and data_dir is None:
        raise UserError(f"{next(iter(values))} is a setting for scoring, so it needs --data_dir.")
    found = read_runs(paths)
    page = (
        as_output(output) or (paths[0] if len(paths) == 1 and paths[0].is_dir() else Path()) / "report.html"
    )
    PAGE.claim(page)
    leads = True
    if data_dir is not None:
        source = as_source(data_dir)
        # Every model's data is checked before the first is scored.
        jobs = {at: find_held_out(run.card, source, values) for at, run in enumerate(found) if run.card}
        for at, job in jobs.items():
            embedder = open_model(found[at].path, values, device_target, device_id, ALL_KEYS).embedder
            leads = embedder.ranks.leads
            if features := job.embed(embedder):
                found[at] = replace(found[at], scores=[score(features)])
    if leads:
        for run in found:
            if not (run.scores and run.scores[0].examples):
                log.info("%s has no ranked galleries. With a model and --data_dir, it would.", run.path)
        write_page(page, found)
    return page
