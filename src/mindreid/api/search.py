"""`mindreid.search` finds the nearest images in a gallery, a folder or saved features."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from json import dumps
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from mindreid.api.arguments import Overrides, PathLike, as_output, as_path, is_path
from mindreid.api.embedding import Embeddings
from mindreid.api.gallery_queries import Matcher, Queries, model_caveats
from mindreid.api.images import ImagesLike, gather_images, labels_of
from mindreid.api.limits import COSINE, DEFAULT_TOP, FALSE_ALARM_RATE, RATE, TOP
from mindreid.api.model import ModelLike, OpenModel, open_model
from mindreid.errors import UserError
from mindreid.evaluation.scoring import stored_threshold
from mindreid.outputs import SEARCH_JSON, require_distinct
from mindreid.reporting.sheet import SHEET, check_sheet, write_sheet
from mindreid.retrieval import neighbours
from mindreid.retrieval.features import Origin, Side
from mindreid.storage.features import (
    read_gallery,
    read_origin,
)
from mindreid.storage.gallery_database import is_gallery

_GIVEN = "A match is a similarity of at least {:g}."
_USE_A_GALLERY = "To tell matches from strangers, search a file from `mindreid gallery add`."


@dataclass(frozen=True)
class Neighbour:
    rank: int
    similarity: float
    match: bool | None  # None without a threshold
    path: str = ""
    identity: str = ""
    camera: str = ""
    box: list[int] | None = None


@dataclass(frozen=True)
class QueryResult:
    path: str
    matches: list[Neighbour]
    above_threshold: int | None  # how many matches there are in the whole gallery
    identity: str = ""
    camera: str = ""
    box: list[int] | None = None
    status: str | None = None  # in a `Gallery`, what `identify` calls the query


@dataclass(frozen=True)
class SearchResults:
    """It has a `QueryResult` for each query, and can be indexed and looped over."""

    queries: list[QueryResult]
    threshold: float | None
    explanation: str  # what a match means
    model: str | None  # its fingerprint

    def __len__(self) -> int:
        return len(self.queries)

    def __iter__(self) -> Iterator[QueryResult]:
        return iter(self.queries)

    def __getitem__(self, index: int) -> QueryResult:
        return self.queries[index]


def _require_same_model(name: object, saved: Origin, own: Origin) -> None:
    fix = "Embed the gallery again with `mindreid embed`"
    if saved.model is None:
        raise UserError(f"{name} does not say which model made it, so it may be another model's. {fix}.")
    if saved.model != own.model:
        raise UserError(
            f"{name} is from another model ({saved.model[:8]}, at step {saved.step}) than --checkpoint "
            f"({str(own.model)[:8]}, at step {own.step}), so their features cannot be compared. {fix}."
        )
    if saved.resizing != own.resizing:
        raise UserError(
            f"{name} is from images resized to {saved.resizing}, and the queries would be {own.resizing}. "
            f"{fix}, or set data.image_size and data.interpolation to match."
        )
    if own.flip and not saved.flip:
        raise UserError(f"{name} was embedded without --flip. Leave it out, or embed again with it.")


def _embedded_gallery(gallery: Any, own: Origin) -> Embeddings | None:
    """This returns None for a gallery of images, which have still to be embedded."""
    if isinstance(gallery, Embeddings):
        _require_same_model("The gallery", gallery.origin, own)
        return gallery
    if not is_path(gallery):
        return None
    path = as_path(gallery)
    if path.suffix != ".npz" and not (path.suffix.lower() != ".xlsx" and path.is_file() and is_zipfile(path)):
        return None
    _require_same_model(path, saved := read_origin(path), own)
    return Embeddings(*read_gallery(path), saved)


def _threshold(
    given: float | None, opened: OpenModel, flip: bool, images: int, false_alarm_rate: float
) -> tuple[float | None, str]:
    """This returns the threshold for images without named individuals, and a line that explains it."""
    if given is not None:
        return float(given), _GIVEN.format(given)
    if opened.card.threshold is None:
        return None, f"No image is marked as a match. {_USE_A_GALLERY}"
    if not (stored := stored_threshold(opened.card, opened.origin(flip))):
        return None, "The model's threshold does not hold with flipping or other resizing. Pass --threshold."
    # The stored rate is for one pair, and a stranger has that chance with every image.
    similarity, false_matches = stored.similarity, stored.false_match_rate * images
    expected = f"{float(f'{false_matches:.2g}'):g} false matches a query among these {images:,} images"
    if false_matches > false_alarm_rate:
        return None, (
            f"No image is marked as a match, since the model's threshold would give {expected}.\n"
            f"{_USE_A_GALLERY} To use that threshold anyway, pass --threshold {similarity!r}."
        )
    return similarity, f"A match is a similarity of at least {similarity:.4f}. Expect {expected}."


def _typed(rows: Sequence[dict[str, Any]]) -> list[QueryResult]:
    results = [QueryResult(**row) for row in rows]
    return [
        replace(result, matches=[Neighbour(**each) for each in row["matches"]])
        for result, row in zip(results, rows, strict=True)
    ]


def _claim(
    top: int, threshold: float | None, rate: float | None, json: PathLike | None, picture: PathLike | None
) -> tuple[Path | None, Path | None]:
    TOP.require("top", top)
    if threshold is not None:
        COSINE.require("threshold", threshold)
    if rate is not None:
        RATE.require("false_alarm_rate", rate)
        if threshold is not None:
            raise UserError("Give --threshold or --false_alarm_rate, not both.")
    json_path, picture_path = as_output(json), as_output(picture)
    require_distinct(json_path, picture_path)
    SEARCH_JSON.claim(json_path)
    SHEET.claim(picture_path)
    return json_path, picture_path


def _results(
    rows: list[dict[str, Any]],
    threshold: float | None,
    explanation: str,
    model: str | None,
    json: Path | None,
    picture: Path | None,
) -> SearchResults:
    if json:
        found = {"model": model, "threshold": threshold, "queries": rows}
        SEARCH_JSON.write_text(json, dumps(found, indent=2) + "\n")
    if picture:
        write_sheet(picture, rows)
    return SearchResults(_typed(rows), threshold, explanation, model)


def search_in(
    matcher: Matcher,
    model: OpenModel | None,
    query: ImagesLike,
    *,
    top: int = DEFAULT_TOP,
    threshold: float | None = None,
    false_alarm_rate: float | None = None,
    by_sequence: bool = False,
    flip: bool = False,
    modality: str | None = None,
    json: PathLike | None = None,
    picture: PathLike | None = None,
) -> SearchResults:
    """This is `search` for a gallery's file."""
    json_path, picture_path = _claim(top, threshold, false_alarm_rate, json, picture)
    origin, queries = matcher.origin_for(model, flip), Queries.of(query, model, modality, by_sequence)
    if picture_path:
        check_sheet(picture_path, len(queries.firsts), top)
    rows, rule = matcher.search(queries, origin, top, false_alarm_rate or FALSE_ALARM_RATE, threshold)
    explanation = _GIVEN.format(threshold or 0)
    if rule:
        meaning = f"A match is an image of the individual that `identify` names. {rule}"
        explanation = "\n".join([meaning, *rule.caveats, *model_caveats(model.card if model else None)])
    return _results(rows, threshold, explanation, origin.model, json_path, picture_path)


def search(
    model: ModelLike,
    query: ImagesLike,
    gallery: ImagesLike | Embeddings,
    *,
    top: int = DEFAULT_TOP,
    threshold: float | None = None,
    false_alarm_rate: float | None = None,
    by_sequence: bool = False,
    flip: bool = False,
    modality: str | None = None,
    gallery_modality: str | None = None,
    overrides: Overrides = None,
    json: PathLike | None = None,
    picture: PathLike | None = None,
    device_target: str | None = None,
    device_id: int | None = None,
) -> SearchResults:
    """This finds the `top` nearest gallery images to each query image.

    `gallery` is a `Gallery` or its file, any images, or what `embed` returned or saved. In a `Gallery`, a
    match follows the rule of `identify`, and elsewhere the model's threshold, if that keeps
    `false_alarm_rate` for so many images. `threshold` replaces both.
    `by_sequence` makes each sequence one query. `json` and `picture` name files that also get the results.
    """
    json_path, picture_path = _claim(top, threshold, false_alarm_rate, json, picture)
    opened = open_model(model, overrides, device_target, device_id)
    if isinstance(gallery, str | os.PathLike) and is_gallery(as_path(gallery)):
        options: dict[str, Any] = {"top": top, "threshold": threshold, "false_alarm_rate": false_alarm_rate}
        options |= {"by_sequence": by_sequence, "flip": flip, "modality": modality}
        return search_in(Matcher(as_path(gallery)), opened, query, json=json, picture=picture, **options)
    queries = Queries.of(query, opened, modality, by_sequence)
    if embedded := _embedded_gallery(gallery, opened.origin(flip)):
        labels, flip = embedded.labels, embedded.origin.flip
    else:
        samples = gather_images(gallery, opened.config.data)
        opened.require_modality(samples, gallery_modality, "--gallery_modality")
        labels = labels_of(samples)
    if picture_path:
        check_sheet(picture_path, len(queries.firsts), min(top, len(labels)))

    vectors = embedded.vectors if embedded else opened.embed(samples, gallery_modality, flip)
    asked = Side(queries.embed(flip), labels_of(queries.firsts))
    threshold, explanation = _threshold(
        threshold, opened, flip, len(labels), false_alarm_rate or FALSE_ALARM_RATE
    )
    rows = neighbours.search(asked, Side(vectors, labels), top, threshold)
    return _results(rows, threshold, explanation, opened.card.fingerprint, json_path, picture_path)
