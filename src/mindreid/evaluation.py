"""A model and a dataset in, scores out."""

import json
from dataclasses import asdict, dataclass

import numpy as np
from tqdm import tqdm

from mindreid.checkpoint.model import SavedModel
from mindreid.config import Config
from mindreid.data.samples import Dataset, Sample
from mindreid.device.collectives import Exchange
from mindreid.device.session import Device
from mindreid.embedding import Embedder
from mindreid.retrieval.metrics import Features, Scores, score


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    protocol: str
    step: int

    def as_json(self) -> str:
        labels = {"protocol": self.protocol, "reranked": False, "step": self.step}
        return json.dumps(asdict(self.scores) | labels, indent=2) + "\n"

    def __str__(self) -> str:
        scores = self.scores
        return (
            f"rank-1 {scores.rank1:.2%}  rank-5 {scores.rank5:.2%}  rank-10 {scores.rank10:.2%}  "
            f"mAP {scores.mAP:.2%}  mINP {scores.mINP:.2%}\n"
            f"Step {self.step}; protocol: {self.protocol}; {scores.scored_queries:,} queries scored, "
            f"{scores.skipped_queries:,} without a match skipped."
        )


def _protocol(dataset: Dataset) -> str:
    if dataset.query[0].camera:
        return "standard"
    return "no cameras" if dataset.gallery else "no cameras, each image against all others"


def _features(vectors: np.ndarray, samples: list[Sample]) -> Features:
    identities = np.array([sample.identity for sample in samples])
    return Features(vectors, identities, np.array([sample.camera or sample.path for sample in samples]))


def evaluate(model: SavedModel, dataset: Dataset, config: Config, device: Device) -> Evaluation | None:
    """Each rank embeds its share of the images. Rank 0 returns the result."""
    embedder = Embedder(model, config)
    paths = dataset.paths(dataset.query + dataset.gallery)
    own = paths[device.ranks.share(len(paths))]
    vectors = [embedder([])]
    with tqdm(desc="Embedding", total=len(own), unit="image", leave=False, disable=None) as bar:
        for batch in embedder.batches(own):
            vectors.append(batch)
            bar.update(len(batch))
    joined = Exchange(device.ranks).shares(np.concatenate(vectors), len(paths))
    if not device.ranks.leads:
        return None
    query = _features(joined[: len(dataset.query)], dataset.query)
    gallery = _features(joined[len(dataset.query) :], dataset.gallery) if dataset.gallery else query
    return Evaluation(score(query, gallery), _protocol(dataset), model.step)
