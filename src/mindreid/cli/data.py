"""`mindreid data`: a dataset as training would see it, and all that is wrong with it."""

import json
import logging
from argparse import Namespace

from mindreid.config import load_config, make_config, parse_overrides
from mindreid.data.faults import refuse_faults
from mindreid.data.formats import read_dataset
from mindreid.data.samples import Dataset, cameras_of, identities_of
from mindreid.data.splits import split_dataset
from mindreid.evaluation.data_check import check_dataset
from mindreid.outputs import DATA_JSON

log = logging.getLogger(__name__)


def _counts(dataset: Dataset) -> dict[str, dict[str, int]]:
    gallery = (
        dataset.train if dataset.train_is_gallery and dataset.query else dataset.gallery or dataset.query
    )
    splits = dict(dataset.splits()) | {"gallery": gallery, "unlabelled": dataset.unlabelled}
    return {
        name: {
            "images": len(samples),
            "identities": len(identities_of(samples)),
            "cameras": len(cameras_of(samples)),
        }
        for name, samples in splits.items()
        if samples or name not in ("validation", "unlabelled")
    }


def run(arguments: Namespace) -> None:
    overrides = arguments.overrides
    data = (
        load_config(arguments.config, overrides)
        if arguments.config
        else make_config(parse_overrides(overrides))
    ).data
    DATA_JSON.claim(arguments.json)
    dataset = split_dataset(read_dataset(arguments.data_dir, data), data)
    counts = _counts(dataset)
    log.info("%-12s%12s%12s%12s", "split", "images", "identities", "cameras")
    for name, row in counts.items():
        log.info("%-12s%12s%12s%12s", name, *(f"{count:,}" for count in row.values()))

    scored = bool(dataset.query or dataset.validation)
    check = check_dataset(dataset, data, scored, survey=True)
    notes = check.notes + (check.eval_set.caveats if scored else [])
    protocol = check.eval_set.protocol if scored else None
    log.info("Protocol: %s.", protocol or "none, as nothing is held out")
    for note in notes:
        log.info("Note: %s", note)
    if arguments.json:
        report = counts | {
            "protocol": protocol,
            "grouped": check.grouped,
            "notes": notes,
            "faults": check.faults,
        }
        DATA_JSON.write_text(arguments.json, json.dumps(report, indent=2, ensure_ascii=False) + "\n")
    refuse_faults(check.faults)
    log.info("No faults.")
