"""`mindreid.embed` makes the features of any images, or of a dataset's held-out split."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mindreid.api.arguments import DataLike, Overrides, PathLike, as_output
from mindreid.api.evaluation import prepare_evaluation
from mindreid.api.images import ImagesLike, gather_images, labels_of
from mindreid.api.model import ModelLike, OpenModel, open_model
from mindreid.api.ranks import on_rank_0
from mindreid.errors import UserError
from mindreid.retrieval.features import Origin, Side
from mindreid.retrieval.labels import Labels
from mindreid.storage.features import (
    FEATURES,
    claim_features,
    write_features,
    write_gallery,
)


@dataclass(frozen=True)
class Embeddings:
    """`vectors` has a row for each of `labels`. For a held-out split, the queries come first."""

    vectors: np.ndarray = field(repr=False)
    labels: Labels = field(repr=False)
    origin: Origin
    split: str | None = None  # its name, if they are a dataset's held-out images


def _embed_images(
    opened: OpenModel, images: ImagesLike, output: Path | None, modality: str | None, flip: bool
) -> Embeddings:
    samples = gather_images(images, opened.config.data)
    opened.require_modality(samples, modality, "--modality")
    if output:
        claim_features(output, len(samples))
    result = Embeddings(opened.embed(samples, modality, flip), labels_of(samples), opened.origin(flip))
    if output:
        side = Side(result.vectors, result.labels)
        on_rank_0(opened.embedder.ranks, lambda: write_gallery(output, side, result.origin))
    return result


def embed(
    model: ModelLike,
    images: ImagesLike = None,
    output: PathLike | None = None,
    *,
    data_dir: DataLike = None,
    flip: bool = False,
    modality: str | None = None,
    overrides: Overrides = None,
    device_target: str | None = None,
    device_id: int | None = None,
) -> Embeddings:
    """This embeds any `images` for `search`, or the held-out split of `data_dir` for `evaluate_features`.

    `output` names an .npz file that also gets the features.
    """
    if (images is None) == (data_dir is None):
        raise UserError("Give either images or data_dir.")
    FEATURES.claim(path := as_output(output))
    if images is not None:
        opened = open_model(model, overrides, device_target, device_id)
        return _embed_images(opened, images, path, modality, flip)
    if modality:
        raise UserError("--modality is for --images. A dataset gives each image's own.")
    opened, job = prepare_evaluation(model, data_dir, None, overrides, None, device_target, device_id)
    if path:
        claim_features(path, len(job.eval_set.query) + len(job.eval_set.split.gallery or ()))
    features = job.embed(opened.embedder, flip, everywhere=True)
    assert features is not None
    if path:
        on_rank_0(opened.embedder.ranks, lambda: write_features(path, features))
    split = features.split
    labels = split.query if split.gallery is None else split.query + split.gallery
    vectors = features.query if features.gallery is None else np.vstack([features.query, features.gallery])
    return Embeddings(vectors, labels, features.origin, split.name)
