"""This module declares `embed` and `search`."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import mindreid
from mindreid.api.limits import COSINE, DEFAULT_TOP, TOP
from mindreid.cli.flags import (
    DATA,
    IMAGES,
    Commands,
    add_flip,
    add_modality,
    add_model,
    add_naming,
    number,
    output_file,
    running,
    user_path,
)
from mindreid.errors import printable

if TYPE_CHECKING:
    from mindreid.api.search import Neighbour, QueryResult

log = logging.getLogger(__name__)

_VERDICTS = {True: "yes", False: "no", None: "-"}


def _embed(arguments: Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("data_dir", "flip", "modality")}
    found = mindreid.embed(
        arguments.checkpoint, arguments.images, arguments.output, **options, **running(arguments)
    )
    if found.split:
        log.info("Wrote %s: the %s split, for `mindreid eval`.", arguments.output, found.split)
    else:
        log.info("Wrote %s: %s images, for `mindreid search`.", arguments.output, f"{len(found.vectors):,}")


def _name(image: "Neighbour | QueryResult") -> str:
    path = Path(image.path)
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else image.path or "(no file)"
    labels = {"identity": image.identity, "camera": image.camera, "box": image.box}
    return printable(f"{shown}" + "".join(f"  {key} {value}" for key, value in labels.items() if value))


def _table(query: "QueryResult") -> str:
    count = "" if query.above_threshold is None else f"  matches: {query.above_threshold:,}"
    rows = [
        f"{each.rank:>6}{each.similarity:>12.4f}  {_VERDICTS[each.match]:<7}{_name(each)}"
        for each in query.matches
    ]
    return "\n".join([_name(query) + count, f"{'rank':>6}{'similarity':>12}  {'match':<7}image", *rows, ""])


def _search(arguments: Namespace) -> None:
    flags = ("top", "threshold", "flip", "modality", "gallery_modality", "json", "picture")
    naming = ("false_alarm_rate", "by_sequence")
    options = {name: getattr(arguments, name) for name in flags + naming} | running(arguments)
    results = mindreid.search(arguments.checkpoint, arguments.query, arguments.gallery, **options)
    log.info("%s", "\n".join([*map(_table, results), results.explanation]))


def declare(commands: Commands) -> None:
    embed = commands.add("embed", "Save the features of a dataset or of any images.", _embed)
    add_model(embed)
    source = embed.add_mutually_exclusive_group(required=True)
    source.add_argument("--data_dir", type=user_path, help=f"{DATA}: its held-out images, with their labels")
    source.add_argument("--images", type=user_path, nargs="+", action="extend", metavar="PATH", help=IMAGES)
    embed.add_argument("--output", type=output_file, required=True, metavar="NPZ", help="the features file")
    add_flip(embed)
    add_modality(embed, "--modality", "--images")

    search = commands.add("search", "Find the nearest gallery images to each query image.", _search)
    add_model(search)
    search.add_argument("--query", type=user_path, nargs="+", action="extend", required=True, help=IMAGES)
    summary = "a file from `gallery add`, a folder, a manifest, or saved features"
    search.add_argument("--gallery", type=user_path, required=True, help=summary)
    summary = "images for each query; default: %(default)s"
    search.add_argument("--top", type=number(TOP), default=DEFAULT_TOP, help=summary)
    search.add_argument("--threshold", type=number(COSINE), help="a cosine; default: the model's own")
    search.add_argument("--json", type=output_file, help="also write the results to this file")
    search.add_argument("--picture", type=output_file, help="also draw them in this PNG or JPEG")
    add_naming(search)
    add_flip(search)
    add_modality(search, "--modality", "the queries")
    add_modality(search, "--gallery_modality", "the gallery's folder")
