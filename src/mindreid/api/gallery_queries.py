"""`search` and `identify` put their queries to a gallery file through a `Matcher`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mindreid.api.images import ImagesLike, gather_images
from mindreid.api.model import OpenModel
from mindreid.data.samples import Sample
from mindreid.errors import UserError
from mindreid.retrieval.features import Origin, as_vectors
from mindreid.retrieval.identification import Rule, calibrate_rule
from mindreid.retrieval.individuals import Candidates, Individuals
from mindreid.retrieval.neighbours import highest
from mindreid.retrieval.pooling import mean_of_groups, unit_rows
from mindreid.storage.card import UNRECORDED_IMAGES, ModelCard
from mindreid.storage.gallery import reading

SamplesAt = Callable[[np.ndarray], list[Sample]]

_UNRECORDED_CAVEAT = (
    "The model does not record whom it trained on. If it trained on this gallery's individuals, more "
    "strangers will be named, unless you give images of other individuals as --strangers."
)


@dataclass(frozen=True)
class Queries:
    """The queries are images that have been checked and not yet embedded, or else features."""

    samples: list[Sample]
    items: np.ndarray  # for each sample, the number of the query that it belongs to
    model: OpenModel | None = None
    modality: str | None = None
    features: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls, query: ImagesLike, model: OpenModel | None, modality: str | None, by_sequence: bool = False
    ) -> "Queries":
        if isinstance(query, np.ndarray) and query.dtype.kind == "f":
            if by_sequence:
                raise UserError("Features have no sequences. Give the mean of each sequence as one row.")
            features = unit_rows(as_vectors(np.atleast_2d(query), "The features"))
            return cls([Sample("", "")] * len(features), np.arange(len(features)), features=features)
        if model is None:
            raise UserError("Images need a model. Open the gallery as Gallery(path, model).")
        samples = gather_images(query, model.config.data)
        model.require_modality(samples, modality, "--modality")
        if not by_sequence:
            return cls(samples, np.arange(len(samples)), model, modality)
        if not any(sample.sequence or sample.box or sample.identity for sample in samples):
            samples = [each._replace(sequence=os.path.dirname(each.path)) for each in samples]  # noqa: PTH120
        if not any(sample.sequence for sample in samples):
            raise UserError(
                "--by_sequence needs a folder for each sequence, or a manifest's column 'sequence'."
            )
        numbers: dict[object, int] = {}
        keys = ((each.identity, each.camera, each.sequence) if each.sequence else each for each in samples)
        return cls(
            samples, np.array([numbers.setdefault(key, len(numbers)) for key in keys]), model, modality
        )

    @property
    def firsts(self) -> list[Sample]:
        """A sequence is shown by its first frame."""
        return [self.samples[row] for row in np.unique(self.items, return_index=True)[1]]

    def embed(self, flip: bool) -> np.ndarray:
        if self.model is None:
            assert self.features is not None
            return self.features
        vectors = self.model.embed(self.samples, self.modality, flip)
        return vectors if self.items.max() + 1 == len(vectors) else mean_of_groups(vectors, self.items)


def _described(sample: Sample) -> dict[str, Any]:
    """This is for JSON, and leaves out what is unknown."""
    labels = {"identity": sample.identity, "camera": sample.camera, "box": list(sample.box or ())}
    return {"path": sample.path} | {key: value for key, value in labels.items() if value}


class Answer(NamedTuple):
    found: Candidates
    best: list[Sample]  # the best individual's nearest images
    runner_up: list[Sample]


class Matcher:
    """It keeps a gallery's embeddings and rules in memory, for as long as the file is unchanged."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._loaded: tuple[str, np.ndarray, Individuals] | None = None
        self._rules: dict[float, Rule] = {}

    def origin_for(self, model: OpenModel | None, flip: bool = False, to_add: bool = False) -> Origin:
        """This refuses another model. A gallery that was embedded with flipping flips its queries too."""
        with reading(self.path) as gallery:
            if not to_add:
                gallery.require_images()
            saved = gallery.origin
            origin = model.origin(flip or bool(saved and saved.flip)) if model else saved or Origin()
            gallery.require_origin(origin)
        return origin

    @contextmanager
    def _opened(self, origin: Origin, *queries: np.ndarray | None) -> Iterator[tuple[Individuals, SamplesAt]]:
        """A writer waits until the block ends, so that no image goes before it has been named."""
        with reading(self.path) as gallery:
            for each in queries:
                gallery.require_origin(origin, None if each is None else each.shape[1])
            if not self._loaded or self._loaded[0] != gallery["revision"]:
                self._loaded, self._rules = None, {}
                contents = gallery.contents()
                self._loaded = gallery["revision"], contents.ids, Individuals(contents.enrolled)
            _, ids, individuals = self._loaded
            yield individuals, lambda rows: [gallery.sample(each) for each in ids[rows]]

    def _rule(self, individuals: Individuals, rate: float) -> Rule:
        if rate not in self._rules:
            self._rules[rate] = calibrate_rule(individuals, rate)
        return self._rules[rate]

    def identify(
        self, queries: Queries, origin: Origin, rate: float, strangers: Queries | None, shown: Sequence[int]
    ) -> tuple[list[Answer], Rule]:
        """`shown` counts the images to give of the best individual and of the runner-up."""
        vectors, outside = queries.embed(origin.flip), strangers.embed(origin.flip) if strangers else None
        with self._opened(origin, vectors, outside) as (individuals, samples_at):

            def rank(_: int, row: np.ndarray) -> tuple[Candidates, list[np.ndarray]]:
                found = Candidates.of(individuals.similarities(row))
                own = zip(map(individuals.images_of, (found.best, found.runner_up)), shown, strict=True)
                return found, [images[highest(row[images], count)] for images, count in own]

            ranked = individuals.map_queries(vectors, rank, "Identifying")
            answers = [Answer(found, *map(samples_at, rows)) for found, rows in ranked]
        return answers, calibrate_rule(individuals, rate, outside) if strangers else self._rule(
            individuals, rate
        )

    def search(
        self, queries: Queries, origin: Origin, top: int, rate: float, threshold: float | None
    ) -> tuple[list[dict[str, Any]], Rule | None]:
        """The rows are for JSON. Without a `threshold`, the named individual's images are the matches."""
        vectors = queries.embed(origin.flip)
        with self._opened(origin, vectors) as (individuals, samples_at):
            rule = self._rule(individuals, rate) if threshold is None else None

            def rank(_: int, row: np.ndarray) -> tuple[dict[str, Any], np.ndarray, np.ndarray, np.ndarray]:
                nearest, about = highest(row, top), dict[str, Any]()
                if rule:
                    about["status"] = rule.status(found := Candidates.of(individuals.similarities(row)))
                    matches = individuals.images_of(found.best if about["status"] == "known" else -1)
                else:
                    matches = np.flatnonzero(row >= np.float32(threshold))
                return (
                    about | {"above_threshold": len(matches)},
                    nearest,
                    row[nearest],
                    np.isin(nearest, matches),
                )

            rows, ranked = [], individuals.map_queries(vectors, rank, "Searching")
            for query, (about, nearest, cosines, marks) in zip(queries.firsts, ranked, strict=True):
                images = zip(
                    samples_at(nearest), np.minimum(cosines, 1).tolist(), marks.tolist(), strict=True
                )
                matches = [
                    _described(image) | {"rank": place, "similarity": cosine, "match": mark}
                    for place, (image, cosine, mark) in enumerate(images, 1)
                ]
                rows.append(_described(query) | about | {"matches": matches})
        return rows, rule


def model_caveats(card: ModelCard | None) -> list[str]:
    return (
        [_UNRECORDED_CAVEAT]
        if card and (not card.identities or UNRECORDED_IMAGES in card.image_hashes)
        else []
    )
