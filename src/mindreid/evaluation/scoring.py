"""A model embeds images or a held-out split, and the features say where they came from."""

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
from mindreid.retrieval.features import Features, Origin, pool_tracklets
from mindreid.storage.card import ModelCard, Threshold


def origin_of(card: ModelCard, data: DataConfig, flip: bool = False) -> Origin:
    height, width = data.image_size
    return Origin(card.fingerprint, card.step, f"{height}x{width} {data.interpolation}", flip)


def stored_threshold(card: ModelCard, origin: Origin, is_plain_cosine: bool = True) -> Threshold | None:
    """A threshold holds only for plain cosines from the calibrated model, at its own resizing, unflipped."""
    own = origin_of(card, card.config.data)
    is_own = origin.model == own.model and origin.resizing in (None, own.resizing) and not origin.flip
    return card.threshold if is_own and is_plain_cosine else None


def embed_images(embedder: Embedder, crops: Sequence[Crop], modality: Modality, flip: bool) -> np.ndarray:
    """This shows a progress bar. It fills one array, since joining a list would double the memory."""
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
    embedder: Embedder,
    dataset: Dataset,
    eval_set: EvalSet,
    ranks: Ranks = ALONE,
    flip: bool = False,
    data: DataConfig | None = None,
    everywhere: bool = False,
) -> Features | None:
    """Each rank embeds its share of the held-out images. Rank 0 returns them all.

    `data` chose the split, and is the embedder's own unless given. With `everywhere`, all ranks return.
    """
    name, part = scored_part(dataset, data or embedder.config.data)[0], eval_set.dataset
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
    if not (ranks.leads or everywhere):
        return None
    origin = origin_of(embedder.card, embedder.config.data, flip)
    gallery = vectors[queries:] if part.gallery else None
    features = Features(replace(eval_set.split, name=name), vectors[:queries], gallery, origin)
    return pool_tracklets(features, [each.sequence for each in samples]) if dataset.by_tracklet else features
