"""`mindreid report`."""

import logging
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from mindreid.errors import UserError
from mindreid.evaluation.held_out import find_held_out
from mindreid.reporting.page import PAGE, write_page
from mindreid.reporting.runs import read_runs
from mindreid.retrieval.scoring import score

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    # A run's name may hold "=", so a word is an override only if there is nothing by that name.
    arguments.overrides = [word for word in arguments.runs if "=" in word and not Path(word).exists()]
    paths = [Path(word).expanduser() for word in arguments.runs if word not in arguments.overrides]
    if not paths or (arguments.overrides and not arguments.data_dir):
        raise UserError(f"There is no run at {arguments.overrides[0]}. As a setting, it needs --data_dir.")
    runs = read_runs(paths)
    output = (
        arguments.output or (paths[0] if len(paths) == 1 and paths[0].is_dir() else Path()) / "report.html"
    )
    PAGE.claim(output)
    if arguments.data_dir:
        splits = {at: find_held_out(each.path, arguments) for at, each in enumerate(runs) if each.card}
        for at, held_out in splits.items():
            if features := held_out.embed(arguments):
                runs[at] = replace(runs[at], scores=[score(features)])
    for each in runs:
        if not (each.scores and each.scores[0].examples):
            log.info("%s has no ranked galleries. With a model and --data_dir, it would.", each.path)
    write_page(output, runs)
    log.info("Wrote %s.", output)
