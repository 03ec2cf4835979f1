"""`mindreid.evaluate` scores a model, and `mindreid.evaluate_features` scores saved features.

Scoring saved features imports nothing that reads recipes, images or models.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from mindreid.api.arguments import DataLike, Overrides, PathLike, as_output, as_path
from mindreid.api.limits import EXPONENT, NEIGHBOURS, RATE, SHARE, one_of
from mindreid.api.ranks import on_rank_0
from mindreid.errors import UserError
from mindreid.outputs import SCORES_JSON
from mindreid.retrieval.choices import METRICS, PLAIN, PROTOCOLS, Expansion, Method, Reranking
from mindreid.retrieval.features import NO_SEQUENCES, Features, pool_sequences
from mindreid.retrieval.result import Evaluation
from mindreid.retrieval.scoring import score
from mindreid.storage.features import read_features
from mindreid.storage.scores import scores_json

if TYPE_CHECKING:
    from mindreid.api.model import ModelLike, OpenModel
    from mindreid.evaluation.held_out import EvalJob


def _method(
    metric: str,
    rerank: bool | Reranking,
    query_expansion: bool | Expansion,
    protocol: str | None,
    fpr: float | Iterable[float] | None,
) -> Method:
    reranking = rerank if isinstance(rerank, Reranking) else Reranking() if rerank else None
    if reranking:
        NEIGHBOURS.require("k1", reranking.k1)
        NEIGHBOURS.require("k2", reranking.k2)
        SHARE.require("original_weight", reranking.original_weight)
    expansion = (
        query_expansion
        if isinstance(query_expansion, Expansion)
        else Expansion()
        if query_expansion
        else None
    )
    if expansion:
        NEIGHBOURS.require("k", expansion.k)
        EXPONENT.require("alpha", expansion.alpha)
    rates = None if fpr is None else tuple(fpr) if isinstance(fpr, Iterable) else (fpr,)
    for rate in rates or ():
        RATE.require("fpr", rate)
    metric = one_of("metric", metric, METRICS) or PLAIN.metric
    return Method(metric, expansion, reranking, one_of("protocol", protocol, PROTOCOLS), rates)


def _score(features: Features | None, method: Method, output: Path | None, by_sequence: bool) -> Evaluation:
    assert features is not None  # rank 0 has them
    result = score(pool_sequences(features) if by_sequence else features, method)
    if output:
        SCORES_JSON.write_text(output, scores_json(result))
    return result


def prepare_evaluation(
    model: "ModelLike",
    data_dir: DataLike,
    protocol: str | None = None,
    overrides: Overrides = None,
    json: PathLike | None = None,
    device_target: str | None = None,
    device_id: int | None = None,
) -> tuple["OpenModel", "EvalJob"]:
    """This makes all the checks of `evaluate`, the leak check among them, and starts no device."""
    from mindreid.api.model import open_model
    from mindreid.data.formats.records import as_source
    from mindreid.evaluation.held_out import ALL_KEYS, find_held_out

    if data_dir is None:
        raise UserError("--checkpoint needs --data_dir, the images to score it on.")
    SCORES_JSON.claim(as_output(json))
    opened = open_model(model, overrides, device_target, device_id, ALL_KEYS)
    return opened, find_held_out(opened.card, as_source(data_dir), opened.overrides, protocol)


def evaluate(
    model: "ModelLike",
    data_dir: DataLike,
    *,
    rerank: bool | Reranking = False,
    query_expansion: bool | Expansion = False,
    flip: bool = False,
    by_sequence: bool = False,
    protocol: str | None = None,
    fpr: float | Iterable[float] | None = None,
    overrides: Overrides = None,
    json: PathLike | None = None,
    device_target: str | None = None,
    device_id: int | None = None,
) -> Evaluation:
    """This scores a model on the held-out images of `data_dir`. It refuses images that the model trained on.

    `fpr` gives the false-positive rates at which to measure the true-positive rate. `json` names a file that
    also gets the scores. `by_sequence` scores each sequence as one item, the mean of its frames.
    """
    method = _method(PLAIN.metric, rerank, query_expansion, protocol, fpr)
    opened, job = prepare_evaluation(
        model, data_dir, method.protocol, overrides, json, device_target, device_id
    )
    part = job.eval_set.dataset
    if by_sequence and not any(sample.sequence for sample in part.query + part.gallery):
        raise UserError(NO_SEQUENCES)
    features = job.embed(opened.embedder, flip)
    return on_rank_0(opened.embedder.ranks, lambda: _score(features, method, as_output(json), by_sequence))


def evaluate_features(
    features: PathLike,
    *,
    metric: str = PLAIN.metric,
    rerank: bool | Reranking = False,
    query_expansion: bool | Expansion = False,
    by_sequence: bool = False,
    protocol: str | None = None,
    fpr: float | Iterable[float] | None = None,
    json: PathLike | None = None,
) -> Evaluation:
    """This scores an .npz file of features, from `embed` or from any other framework."""
    method, output = _method(metric, rerank, query_expansion, protocol, fpr), as_output(json)
    SCORES_JSON.claim(output)
    return _score(read_features(as_path(features)), method, output, by_sequence)
