"""This module scores features under a protocol, and gives an `Evaluation`."""

from typing import NamedTuple

import numpy as np

from mindreid.errors import UserError
from mindreid.retrieval.choices import PLAIN, REGDB, SYSU, Method
from mindreid.retrieval.examples import examples
from mindreid.retrieval.features import Features
from mindreid.retrieval.metrics import Outcomes, Scores, by_camera, chance_scores, cmc, intervals
from mindreid.retrieval.open_set import open_set_scores
from mindreid.retrieval.pairs import Pairs
from mindreid.retrieval.protocols import ONE_IDENTITY, Matches, Protocol, Trial
from mindreid.retrieval.ranking import rank_queries
from mindreid.retrieval.result import Evaluation, Example
from mindreid.retrieval.similarity import Similarities, Similarity


class Ranking(NamedTuple):
    scores: Scores
    outcomes: Outcomes
    pairs: Pairs
    examples: dict[str, list[Example]] | None
    best: np.ndarray  # [scored queries, 2]: the similarities of the best positive and the best negative


def _similarities(features: Features, trial: Trial, method: Method) -> Similarities:
    query, gallery = features[trial.query], features[trial.gallery]
    if not (method.expansion or method.reranking):
        return Similarity(query, gallery, method.metric)

    from mindreid.retrieval.reranking import Reranked, expand  # SciPy is slow to import

    pool = query if trial.query is trial.gallery else np.concatenate([query, gallery])
    if method.expansion:
        pool = expand(pool, method.metric, method.expansion)
    if method.reranking:
        return Reranked(pool, len(query), len(gallery), method.metric, method.reranking)
    return Similarity(pool[: len(query)], pool[-len(gallery) :], method.metric)


def require_matches(protocol: Protocol) -> None:
    matches = Matches(protocol, protocol.trials[0])
    if not any(len(matches(query)[0]) for query in range(len(matches))):
        mend = "Check that both sides name their identities alike"
        if matches.most_positives and protocol.name.startswith("standard"):
            mend = "To count matches from the query's own camera, pass --protocol no-cameras"
        raise UserError(f"No query has a match in the gallery ({protocol.name}). {mend}.")
    if protocol.has_one_identity:
        raise UserError(f"{ONE_IDENTITY} Add images of other identities.")


def rank(features: Features, protocol: Protocol, method: Method = PLAIN) -> Ranking:
    """Ranks over all the protocol's trials. The examples come from the first."""
    require_matches(protocol)
    trials = [(trial, Matches(protocol, trial)) for trial in protocol.trials]
    pairs = Pairs(
        sum(matches.most_positives for _, matches in trials),
        sum(len(matches) * len(matches.identities) for _, matches in trials),
    )
    rows, shown = [], None
    for trial, matches in trials:
        similarities = _similarities(features, trial, method)
        rows.append(rank_queries(similarities, matches, pairs, protocol.ranks_identities))
        if shown is None and protocol.labels.paths is not None:
            shown = examples(
                similarities, matches, rows[0][:, :3], *(protocol.labels[side] for side in trial)
            )
    ranked = np.concatenate(rows)
    is_scored = ~np.isnan(ranked[:, 0])
    queries = np.concatenate([np.arange(len(protocol.labels))[trial.query] for trial, _ in trials])[is_scored]
    first, ap, inp = ranked[is_scored, :3].T
    chance = chance_scores(ranked[is_scored, 3:6].astype(int).tolist())
    outcomes = Outcomes(first, ap, inp, protocol.identities[queries], protocol.cameras[queries])
    return Ranking(
        Scores.of(outcomes, len(ranked), len(trials), chance), outcomes, pairs, shown, ranked[is_scored, 6:]
    )


def score(features: Features, method: Method = PLAIN) -> Evaluation:
    protocol = Protocol(features.split, method.protocol)
    ranking = rank(features, protocol, method)
    settings = next((each for each in (SYSU, REGDB) if protocol.choice in each and not method.protocol), ())
    others = [Protocol(features.split, choice) for choice in settings if choice != protocol.choice]
    steps = ("flip" if features.origin.flip else None, method.expansion, method.reranking)
    pairs = ranking.pairs.summary(method.rates)
    too_low = [f"{rate:g}" for rate in method.rates or () if f"{rate:g}" not in pairs["tpr_at_fpr"]]
    caveats = [f"There are too few pairs for an FPR of {', '.join(too_low)}."] if too_low else []
    return Evaluation(
        scores=ranking.scores,
        split=features.split.name,
        protocol=protocol.name,
        caveats=protocol.caveats + caveats,
        step=features.origin.step,
        model=features.origin.model,
        resizing=features.origin.resizing,
        metric=method.metric,
        post_processing=[str(step) for step in steps if step],
        reranked=method.reranking is not None,
        intervals=intervals(ranking.outcomes),
        cameras=by_camera(ranking.outcomes, len(protocol.trials)),
        cmc=cmc(ranking.outcomes),
        open_set=open_set_scores(ranking.outcomes, ranking.best, len(protocol.trials)),
        examples=ranking.examples,
        other_protocols={other.name: rank(features, other, method).scores for other in others},
        **pairs,
    )
