"""A model and a dataset in, scores out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from mindreid.config.data import DataConfig
from mindreid.data.images import Crop
from mindreid.data.samples import Dataset
from mindreid.data.splits import scored_part
from mindreid.device.ranks import ALONE, Ranks
from mindreid.embedding.embedder import Embedder, Modality
from mindreid.errors import RunError
from mindreid.evaluation.eval_set import EvalSet
from mindreid.retrieval.choices import PLAIN, Method
from mindreid.retrieval.features import Features, Origin, pool_tracklets
from mindreid.retrieval.result import Evaluation
from mindreid.retrieval.scoring import score
from mindreid.storage.card import ModelCard

__all__ = ["Evaluation", "embed_images", "embed_split", "evaluate", "origin_of"]


def origin_of(card: ModelCard, data: DataConfig, flip: bool = False) -> Origin:
    height, width = data.image_size
    return Origin(card.fingerprint, card.step, f"{height}x{width} {data.interpolation}", flip)


def embed_images(embedder: Embedder, crops: Sequence[Crop], modality: Modality, flip: bool) -> np.ndarray:
    """With a progress bar, and into one array rather than a list that joining would double."""
    vectors, done = np.empty((len(crops), embedder.dimensions), np.float32), 0
    with tqdm(desc="Embedding", total=len(crops), unit="image", leave=False, disable=None) as bar:
        for batch in embedder.batches(crops, modality, flip):
            if not np.isfinite(batch).all():
                raise RunError(
                    "The embeddings are not finite, so the model has diverged. Lower optimizer.lr."
                )
            vectors[done : done + len(batch)] = batch
            done += len(batch)
            bar.update(len(batch))
    return vectors


def embed_split(
    embedder: Embedder, dataset: Dataset, eval_set: EvalSet, ranks: Ranks = ALONE, flip: bool = False
) -> Features | None:
    """Each rank embeds its share of the held-out images. Rank 0 returns them all."""
    name, part = scored_part(dataset, embedder.config.data)[0], eval_set.dataset
    samples, queries = part.query + part.gallery, len(part.query)
    own = samples[ranks.share(len(samples))]
    crops, modalities = part.crops(own), [sample.modality for sample in own]
    if ranks.size == 1:
        vectors = embed_images(embedder, crops, modalities, flip)
    else:
        from mindreid.device.collectives import Exchange  # an ONNX file on its own needs no MindSpore

        with Exchange(ranks).failing_together():
            vectors = embed_images(embedder, crops, modalities, flip)
        vectors = Exchange(ranks).shares(vectors, len(samples))
    if not ranks.leads:
        return None
    origin = origin_of(embedder.card, embedder.config.data, flip)
    gallery = vectors[queries:] if part.gallery else None
    features = Features(replace(eval_set.split, name=name), vectors[:queries], gallery, origin)
    return pool_tracklets(features, [each.sequence for each in samples]) if dataset.by_tracklet else features


def evaluate(
    embedder: Embedder,
    dataset: Dataset,
    eval_set: EvalSet,
    ranks: Ranks = ALONE,
    method: Method = PLAIN,
    flip: bool = False,
) -> Evaluation | None:
    """Rank 0 returns the result."""
    features = embed_split(embedder, dataset, eval_set, ranks, flip)
    return None if features is None else score(features, method)
