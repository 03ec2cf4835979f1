"""`mindreid search`."""

import json
import logging
from argparse import Namespace
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from mindreid.cli.loose_images import crops_of, find_images, require_modality
from mindreid.config import parse_overrides
from mindreid.embedding import read_card
from mindreid.errors import UserError, printable
from mindreid.evaluation.held_out import RESIZING_KEYS, RUNNING_KEYS, running_config, start_embedder
from mindreid.evaluation.scoring import embed_images, origin_of
from mindreid.outputs import SEARCH_JSON
from mindreid.reporting.sheet import SHEET, check_sheet, write_sheet
from mindreid.retrieval.features import Origin, Side
from mindreid.retrieval.neighbours import search
from mindreid.storage.card import ModelCard
from mindreid.storage.features import read_gallery, read_origin

log = logging.getLogger(__name__)


def _require_same_model(path: Path, saved: Origin, own: Origin) -> None:
    mend = "Embed the gallery again with `mindreid embed`"
    if saved.model is None:
        raise UserError(f"{path} does not say which model made it, so it may be another model's. {mend}.")
    if saved.model != own.model:
        raise UserError(
            f"{path} is from another model ({saved.model[:8]}, at step {saved.step}) than --checkpoint "
            f"({str(own.model)[:8]}, at step {own.step}), so their features cannot be compared. {mend}."
        )
    if saved.resizing != own.resizing:
        raise UserError(
            f"{path} is from images resized to {saved.resizing}, and the queries would be {own.resizing}. "
            f"{mend}, or set data.image_size and data.interpolation to match."
        )


def _threshold(
    given: float | None, card: ModelCard, origin: Origin, gallery: int
) -> tuple[float | None, str]:
    """With a line that explains it."""
    if given is not None:
        return given, f"A match is a similarity of at least {given:g}."
    if card.threshold is None:
        return None, "The model has no threshold to mark matches by. `mindreid calibrate` finds one."
    if origin != origin_of(card, card.config.data):
        return None, "The model's threshold does not hold with flipping or other resizing. Pass --threshold."
    similarity, rate = card.threshold.similarity, card.threshold.false_match_rate
    return similarity, (
        f"A match is a similarity of at least {similarity:.4f}. At its false-match rate of {rate:g}, "
        f"expect {float(f'{rate * gallery:.2g}'):g} false matches a query among these {gallery:,} images."
    )


def _table(found: dict[str, Any]) -> str:
    def name(image: dict[str, Any]) -> str:
        path = Path(image["path"])
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        labels = "".join(f"  {key} {image[key]}" for key in ("identity", "camera", "box") if key in image)
        return printable(f"{shown}{labels}")

    count = "" if found["above_threshold"] is None else f"  matches: {found['above_threshold']:,}"
    verdicts = {True: "yes", False: "no", None: "-"}
    rows = [
        f"{each['rank']:>6}{each['similarity']:>12.4f}  {verdicts[each['match']]:<7}{name(each)}"
        for each in found["matches"]
    ]
    return "\n".join([name(found) + count, f"{'rank':>6}{'similarity':>12}  {'match':<7}image", *rows, ""])


def run(arguments: Namespace) -> None:
    SEARCH_JSON.claim(arguments.json)
    SHEET.claim(arguments.picture)
    card, source = read_card(arguments.checkpoint), arguments.gallery
    config = running_config(card, parse_overrides(arguments.overrides), RESIZING_KEYS + RUNNING_KEYS)
    require_modality(card, arguments.modality, "--modality")
    queries, vectors, flip = find_images(arguments.query, config.data.skip_unreadable), None, arguments.flip
    if source.suffix == ".npz" or (source.is_file() and is_zipfile(source)):
        saved = read_origin(source)
        _require_same_model(source, saved, origin_of(card, config.data))
        if flip and not saved.flip:
            raise UserError(f"{source} was embedded without --flip. Leave it out, or embed again with it.")
        (vectors, images), flip = read_gallery(source), saved.flip
    else:
        require_modality(card, arguments.gallery_modality, "--gallery_modality")
        images = find_images([source], config.data.skip_unreadable)
    if arguments.picture:
        check_sheet(arguments.picture, len(queries), min(arguments.top, len(images)))

    embedder = start_embedder(arguments.checkpoint, config, arguments)
    origin = origin_of(embedder.card, config.data, flip)
    if vectors is None:
        vectors = embed_images(embedder, crops_of(images), arguments.gallery_modality, flip)
    else:
        _require_same_model(source, saved, origin)  # a live run may have moved on since
    query = Side(embed_images(embedder, crops_of(queries), arguments.modality, flip), queries)
    threshold, meaning = _threshold(arguments.threshold, embedder.card, origin, len(images))
    results = search(query, Side(vectors, images), arguments.top, threshold)

    log.info("%s", "\n".join([*map(_table, results), meaning]))
    if arguments.json:
        found = {"model": origin.model, "threshold": threshold, "queries": results}
        SEARCH_JSON.write_text(arguments.json, json.dumps(found, indent=2) + "\n")
    if arguments.picture:
        write_sheet(arguments.picture, results)
