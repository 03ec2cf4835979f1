"""`mindreid.Gallery` keeps named individuals in one file, and tells who a query is."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mindreid.api import enrolment
from mindreid.api.arguments import Overrides, PathLike, as_output, as_path, is_path
from mindreid.api.embedding import Embeddings
from mindreid.api.gallery_queries import Matcher
from mindreid.api.identification import Identifications, identify_in
from mindreid.api.images import ImagesLike
from mindreid.api.limits import FALSE_ALARM_RATE
from mindreid.api.model import ModelLike, OpenModel, open_model
from mindreid.api.search import SearchResults, search_in
from mindreid.data.samples import Sample
from mindreid.errors import UserError
from mindreid.evaluation.held_out import EMBEDDING_KEYS
from mindreid.files import STANDARD_OUTPUT
from mindreid.names import canonical
from mindreid.retrieval.features import Origin, as_vectors
from mindreid.retrieval.labels import Labels
from mindreid.storage.features import read_gallery, read_origin
from mindreid.storage.gallery import Individual, reading, writing
from mindreid.storage.gallery_adding import Added
from mindreid.storage.gallery_database import claim_gallery, exists, is_gallery, require_gallery

_READING = ("folders", "pattern", "exclude", "unlabelled", "encoding", "burst_seconds", "near_duplicates")
_KEYS = (*(f"data.{key}" for key in _READING), *EMBEDDING_KEYS)


def _listed(values: Any) -> list[Any]:
    return [values] if is_path(values) or not isinstance(values, Iterable) else list(values)


def _names(names: Any) -> list[str]:
    return [canonical(str(name)) for name in _listed(names)]


def _samples(labels: Labels) -> list[Sample]:
    columns = labels.paths, labels.identities, labels.cameras, labels.sequences
    texts = [[""] * len(labels) if each is None else list(map(str, each.tolist())) for each in columns]
    boxes: list[Any] = [()] * len(labels) if labels.boxes is None else labels.boxes.tolist()
    return [
        Sample(path, identity, camera, sequence, box=tuple(box) if any(box) else None)
        for path, identity, camera, sequence, box in zip(*texts, boxes, strict=True)
    ]


class Gallery:
    """The file is made by the first `add`, and each change is saved at once. Processes may share it.

    Without a model, it can be listed and edited, and it takes features in place of images. `flip` makes a
    new gallery average each image with its mirror image.
    """

    def __init__(
        self,
        path: PathLike,
        model: ModelLike | None = None,
        *,
        flip: bool = False,
        overrides: Overrides = None,
        device_target: str | None = None,
        device_id: int | None = None,
    ) -> None:
        given = as_output(path) or Path()
        self.path = given if given == STANDARD_OUTPUT else given.absolute()
        self._flip, self._matcher = flip, Matcher(self.path)
        self._running: tuple[Any, ...] = (overrides, device_target, device_id, _KEYS)
        if model is None and overrides:
            raise UserError("Overrides need a model. Give --checkpoint, or leave them out.")
        self._model: OpenModel | None = None if model is None else open_model(model, *self._running)
        if is_gallery(self.path):
            self._origin()

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __len__(self) -> int:
        """This counts the images."""
        return sum(each.images for each in self.individuals()) if exists(self.path) else 0

    def _origin(self) -> Origin:
        if exists(self.path):
            return self._matcher.origin_for(self._model, self._flip, to_add=True)
        return self._model.origin(self._flip) if self._model else Origin()

    def add(self, images: ImagesLike, identity: str | None = None, *, modality: str | None = None) -> Added:
        """This adds identity folders, a manifest or a table, or else any images of one `identity`."""
        if self._model is None:
            raise UserError("Images need a model. Give --checkpoint, or open it as Gallery(path, model).")
        name = None if identity is None else enrolment.as_name(identity)
        claim_gallery(self.path)
        return enrolment.add_images(self.path, self._model, self._origin(), images, name, modality)

    def add_features(
        self, features: PathLike | Embeddings | np.ndarray, identity: str | Sequence[Any] | None = None
    ) -> Added:
        """This adds what `embed` returned or saved, or an array with one name, or a name for each row.

        An array is taken to come from the gallery's own model.
        """
        claim_gallery(self.path)
        own = self._origin()
        if isinstance(features, str | os.PathLike):
            features = Embeddings(*read_gallery(as_path(features)), read_origin(as_path(features)))
        elif not isinstance(features, Embeddings):
            vectors = as_vectors(features, "The features")
            features = Embeddings(vectors, Labels(np.full(len(vectors), "")), own)
        if self._model and replace(features.origin, flip=own.flip, step=own.step) != own:
            raise UserError("These features are from another model, or other resizing, than the one given.")
        samples, name = _samples(features.labels), None
        if isinstance(identity, Iterable) and not isinstance(identity, str):
            if len(names := ["" if each is None else str(each) for each in identity]) != len(samples):
                raise UserError(f"There are {len(samples):,} rows of features, but {len(names):,} names.")
            samples = [sample._replace(identity=each) for sample, each in zip(samples, names, strict=True)]
        elif identity is not None:
            name = enrolment.as_name(identity)
        card = self._model.card if self._model else None
        return enrolment.add_vectors(self.path, features.vectors, samples, features.origin, card, name)

    def individuals(self) -> list[Individual]:
        with reading(self.path) as gallery:
            return gallery.individuals()

    def images(self, names: str | Sequence[str] = ()) -> list[Sample]:
        """This gives the images of these individuals, or of all."""
        with reading(self.path) as gallery:
            return [
                entry.sample for entry in (gallery.entries_of(_names(names)) if names else gallery.entries())
            ]

    def rename(self, name: str, new_name: str) -> int:
        """This returns how many images it renamed. A name that is taken is refused: see `merge`."""
        old, new = canonical(str(name)), enrolment.as_name(new_name)
        with writing(self.path) as gallery:
            if new != old and gallery.find(new) is not None:
                raise UserError(f"{self.path} already has '{new}'. If the two are one, use `gallery merge`.")
            return gallery.merge([old], new)

    def merge(self, names: str | Sequence[str], into: str) -> int:
        """The images of `names` go to the individual `into`. This returns how many they were."""
        with writing(self.path) as gallery:
            gallery.require(_names(into))
            return gallery.merge(_names(names), canonical(str(into)))

    def remove(self, names: str | Sequence[str] = (), *, images: PathLike | Sequence[PathLike] = ()) -> int:
        """This erases individuals, or images by their file or folder, and returns the count of images."""
        people, paths = _names(names), [as_path(each) for each in _listed(images)]
        if bool(people) == bool(paths):
            raise UserError("Give either the names to remove, or --images.")
        with writing(self.path) as gallery:
            entries = gallery.entries_of(people) if people else gallery.entries_below(paths)
            gallery.remove(entries)
        self._matcher = Matcher(self.path)  # so that no copy stays in memory
        return len(entries)

    def embed_again(
        self, model: ModelLike, *, drop_missing: bool = False, overrides: Overrides = None
    ) -> int:
        """This moves the gallery to another model, and returns how many images it has."""
        require_gallery(self.path)
        claim_gallery(self.path)
        opened = open_model(model, overrides, *self._running[1:])
        count = enrolment.embed_again(self.path, opened, opened.origin(self._flip), drop_missing)
        self._model = opened
        return count

    def identify(
        self,
        query: ImagesLike,
        *,
        false_alarm_rate: float = FALSE_ALARM_RATE,
        strangers: ImagesLike = None,
        by_sequence: bool = False,
        modality: str | None = None,
        csv: PathLike | None = None,
        html: PathLike | None = None,
    ) -> Identifications:
        """This calls each query known, new or unsure. A query is an image, or a row of features.

        `false_alarm_rate` is the share of strangers that may be given a name. `strangers` are images of
        individuals outside the gallery, to measure that on. `by_sequence` makes each sequence one query.
        """
        return identify_in(
            self._matcher,
            self._model,
            query,
            false_alarm_rate=false_alarm_rate,
            strangers=strangers,
            by_sequence=by_sequence,
            modality=modality,
            csv=csv,
            html=html,
        )

    def search(self, query: ImagesLike, **options: Any) -> SearchResults:
        """This finds the nearest images. It takes the options of `mindreid.search`, such as `top`."""
        return search_in(self._matcher, self._model, query, **options)


def identify(
    model: ModelLike,
    query: ImagesLike,
    gallery: PathLike,
    *,
    overrides: Overrides = None,
    device_target: str | None = None,
    device_id: int | None = None,
    **options: Any,
) -> Identifications:
    """This opens the gallery and calls `Gallery.identify`, which takes the `options`."""
    opened = Gallery(gallery, model, overrides=overrides, device_target=device_target, device_id=device_id)
    return opened.identify(query, **options)
