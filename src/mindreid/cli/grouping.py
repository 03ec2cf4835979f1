"""The commands `cluster`, `audit` and `link`."""

import logging
from argparse import ArgumentParser, Namespace
from typing import Any

import mindreid
from mindreid.cli.flags import (
    DATA,
    IMAGES,
    Commands,
    add_flip,
    add_modality,
    add_model,
    output_file,
    output_folder,
    running,
    user_path,
)

log = logging.getLogger(__name__)


def _options(arguments: Namespace, *flags: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("html", "modality", *flags)} | running(arguments)


def _show(result: object, *outputs: object) -> None:
    log.info("%s", "\n".join([str(result), *(f"Wrote {path}." for path in outputs if path)]))


def _cluster(arguments: Namespace) -> None:
    options = _options(arguments, "csv", "flip", "by_sequence")
    _show(mindreid.cluster(arguments.checkpoint, arguments.images, **options), arguments.csv, arguments.html)


def _audit(arguments: Namespace) -> None:
    options = _options(arguments, "csv", "flip")
    _show(mindreid.audit(arguments.checkpoint, arguments.data_dir, **options), arguments.csv, arguments.html)


def _link(arguments: Namespace) -> None:
    options = _options(arguments, "output_dir", "frames")
    _show(
        mindreid.link(arguments.checkpoint, arguments.tracks, **options), arguments.output_dir, arguments.html
    )


def _add_shared(parser: ArgumentParser, table: str | None) -> None:
    if table:
        parser.add_argument("--csv", type=output_file, help=f"write {table}; .xlsx gives a workbook")
        add_flip(parser)
    parser.add_argument("--html", type=output_file, help="write a page of pictures, the most doubtful first")
    add_modality(parser, "--modality", "the images")


def declare(commands: Commands) -> None:
    many: dict[str, Any] = {"type": user_path, "nargs": "+", "action": "extend", "metavar": "PATH"}

    cluster = commands.add("cluster", "Group unlabelled images into individuals.", _cluster)
    add_model(cluster)
    cluster.add_argument("--images", required=True, help=IMAGES, **many)
    cluster.add_argument("--by_sequence", action="store_true", help="make each sequence one item")
    _add_shared(cluster, "the groups as a manifest")

    audit = commands.add("audit", "Find wrong labels, split identities, outliers and duplicates.", _audit)
    add_model(audit)
    audit.add_argument("--data_dir", type=user_path, required=True, help=DATA)
    _add_shared(audit, "the findings, the most suspect first")

    link = commands.add("link", "Give one identity to all of an individual's tracks.", _link)
    add_model(link)
    link.add_argument("--tracks", required=True, help="a tracker's MOT file for each camera", **many)
    link.add_argument("--frames", help="the folder of each file's frames; default: img1 beside it", **many)
    link.add_argument("--output_dir", type=output_folder, help="a new or empty folder, for the linked files")
    _add_shared(link, None)
