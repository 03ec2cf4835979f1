"""`mindreid eval`. Scoring saved features imports nothing that reads recipes, images or models."""

import logging
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from mindreid.errors import UserError
from mindreid.outputs import SCORES_JSON
from mindreid.retrieval.choices import Expansion, Method, Reranking
from mindreid.retrieval.features import Features
from mindreid.retrieval.scoring import score
from mindreid.storage.features import read_features
from mindreid.storage.scores import scores_json

if TYPE_CHECKING:
    from mindreid.evaluation.held_out import EvalJob

log = logging.getLogger(__name__)


def _step(arguments: Namespace, switch: str, kind: type, **flags: str) -> Any:
    """The post-processing that `switch` turns on, with each setting from its flag."""
    given = {name: value for name, flag in flags.items() if (value := getattr(arguments, flag)) is not None}
    if given and not getattr(arguments, switch):
        raise UserError(f"--{flags[next(iter(given))]} needs --{switch}.")
    return kind(**given) if getattr(arguments, switch) else None


def _method(arguments: Namespace) -> Method:
    return Method(
        arguments.metric,
        _step(arguments, "query_expansion", Expansion, k="expansion_k", alpha="expansion_alpha"),
        _step(
            arguments, "rerank", Reranking, k1="rerank_k1", k2="rerank_k2", original_weight="rerank_lambda"
        ),
        arguments.protocol,
        arguments.fpr,
    )


def prepare(arguments: Namespace) -> "EvalJob":
    """All the checks for scoring a model, which a launcher makes once before its ranks start."""
    from mindreid.evaluation.held_out import find_held_out

    if arguments.features:
        raise UserError("--features is scored by one process. Run eval.py without ranks.")
    if not arguments.data_dir:
        raise UserError("--checkpoint needs --data_dir, the images to score it on.")
    if _method(arguments).metric != "cosine":
        raise UserError("A model's embeddings have unit length, so --metric is only for --features.")
    SCORES_JSON.claim(arguments.json)
    return find_held_out(arguments.checkpoint, arguments, arguments.protocol)


def _saved(arguments: Namespace) -> Features:
    unused = [f"--{flag}" for flag in ("data_dir", "flip") if getattr(arguments, flag)] + arguments.overrides
    if unused:
        raise UserError(f"{unused[0]} needs --checkpoint: saved features are already embedded and labelled.")
    SCORES_JSON.claim(arguments.json)
    return read_features(arguments.features)


def run(arguments: Namespace) -> None:
    method = _method(arguments)
    features = (
        _saved(arguments) if arguments.features else prepare(arguments).embed(arguments, arguments.flip)
    )
    if features is not None:
        result = score(features, method)
        log.info("%s", "\n".join(filter(None, (str(result), result.details()))))
        if arguments.json:
            SCORES_JSON.write_text(arguments.json, scores_json(result))
