"""A model and a dataset in, scores out."""

import json
from dataclasses import asdict, dataclass

import numpy as np
from tqdm import tqdm

from mindreid.data.matching import Matching
from mindreid.data.samples import Dataset
from mindreid.data.splits import scored_part
from mindreid.device.collectives import Exchange
from mindreid.device.ranks import ALONE, Ranks
from mindreid.embedding import Embedder
from mindreid.retrieval.metrics import Features, Scores, score


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    split: str
    protocol: str
    caveats: list[str]
    step: int

    def as_json(self) -> str:
        labels = asdict(self)
        return json.dumps(labels.pop("scores") | labels | {"reranked": False}, indent=2) + "\n"

    def __str__(self) -> str:
        scores = self.scores
        lines = [
            f"rank-1 {scores.rank1:.2%}  rank-5 {scores.rank5:.2%}  rank-10 {scores.rank10:.2%}  "
            f"mAP {scores.mAP:.2%}  mINP {scores.mINP:.2%}",
            f"The {self.split} split at step {self.step}; protocol: {self.protocol}; "
            f"{scores.scored_queries:,} queries scored, {scores.skipped_queries:,} without a match skipped.",
        ]
        return "\n".join(lines + self.caveats)


def evaluate(
    embedder: Embedder, dataset: Dataset, matching: Matching, ranks: Ranks = ALONE
) -> Evaluation | None:
    """Each rank embeds its share of the images. Rank 0 returns the result."""
    split, part = scored_part(dataset, embedder.config.data)
    crops = part.crops(part.query + part.gallery)
    own = crops[ranks.share(len(crops))]
    vectors = [embedder([])]
    with tqdm(desc="Embedding", total=len(own), unit="image", leave=False, disable=None) as bar:
        for batch in embedder.batches(own):
            vectors.append(batch)
            bar.update(len(batch))
    joined = Exchange(ranks).shares(np.concatenate(vectors), len(crops))
    if not ranks.leads:
        return None
    query = Features(joined[: len(part.query)], *matching.query)
    gallery = Features(joined[len(part.query) :], *matching.gallery) if part.gallery else query
    return Evaluation(score(query, gallery), split, matching.protocol, matching.caveats, embedder.step)
