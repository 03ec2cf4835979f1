"""This module declares `eval`, `calibrate` and `report`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import mindreid
from mindreid.api.limits import EXPONENT, FALSE_MATCH_RATE, NEIGHBOURS, RATE, SHARE
from mindreid.cli.flags import (
    DATA,
    MODEL,
    Commands,
    add_device,
    add_flip,
    add_model,
    add_overrides,
    number,
    output_file,
    running,
    user_path,
)
from mindreid.errors import UserError
from mindreid.retrieval.choices import METRICS, PLAIN, PROTOCOLS, Expansion, Reranking

log = logging.getLogger(__name__)


def _step(arguments: Namespace, switch: str, kind: type, **flags: str) -> Any:
    """This is the post-processing that `switch` turns on, with each setting from its flag."""
    given = {name: value for name, flag in flags.items() if (value := getattr(arguments, flag)) is not None}
    if given and not getattr(arguments, switch):
        raise UserError(f"--{flags[next(iter(given))]} needs --{switch}.")
    return getattr(arguments, switch) and kind(**given)


def eval_options(arguments: Namespace) -> dict[str, Any]:
    """`eval` stands for two functions. This refuses a flag of the other one, and returns what both take."""
    if arguments.features:
        unused = [f"--{flag}" for flag in ("data_dir", "flip") if getattr(arguments, flag)]
        for word in unused + arguments.overrides:
            raise UserError(f"{word} needs --checkpoint: saved features are already embedded and labelled.")
    elif arguments.metric != PLAIN.metric:
        raise UserError("A model's embeddings have unit length, so --metric is only for --features.")
    return {
        "query_expansion": _step(
            arguments, "query_expansion", Expansion, k="expansion_k", alpha="expansion_alpha"
        ),
        "rerank": _step(
            arguments, "rerank", Reranking, k1="rerank_k1", k2="rerank_k2", original_weight="rerank_lambda"
        ),
        "protocol": arguments.protocol,
        "by_sequence": arguments.by_sequence,
        "fpr": arguments.fpr,
        "json": arguments.json,
    }


def _eval(arguments: Namespace) -> None:
    options = eval_options(arguments)
    if arguments.features:
        result = mindreid.evaluate_features(arguments.features, metric=arguments.metric, **options)
    else:
        options |= running(arguments)
        result = mindreid.evaluate(arguments.checkpoint, arguments.data_dir, flip=arguments.flip, **options)
    log.info("%s", "\n".join(filter(None, (str(result), result.details()))))


def _calibrate(arguments: Namespace) -> None:
    options = running(arguments) | {"false_match_rate": arguments.false_match_rate}
    log.info("%s", mindreid.calibrate(arguments.checkpoint, arguments.data_dir, **options))


def _report(arguments: Namespace) -> None:
    # A run's name may hold "=", so a word is an override only if there is nothing by that name.
    arguments.overrides = [word for word in arguments.runs if "=" in word and not Path(word).exists()]
    runs = [word for word in arguments.runs if word not in arguments.overrides]
    if not runs or (arguments.overrides and not arguments.data_dir):
        raise UserError(f"There is no run at {arguments.overrides[0]}. As a setting, it needs --data_dir.")
    page = mindreid.report(runs, arguments.output, data_dir=arguments.data_dir, **running(arguments))
    log.info("Wrote %s.", page)


def _rates(text: str) -> tuple[float, ...]:
    return tuple(map(number(RATE), text.split(",")))


def _add_eval_flags(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--checkpoint", type=user_path, help=MODEL)
    source.add_argument("--features", type=user_path, metavar="NPZ", help="features from any framework")
    parser.add_argument("--data_dir", type=user_path, help=f"{DATA}, for --checkpoint")
    parser.add_argument("--json", type=output_file, help="also write the scores to this file")
    summary = f"one of {', '.join(PROTOCOLS)}; default: the data's own"
    parser.add_argument("--protocol", type=str.lower, choices=PROTOCOLS, metavar="NAME", help=summary)
    summary = "for --features; euclidean does not normalise"
    parser.add_argument("--metric", type=str.lower, choices=METRICS, default=PLAIN.metric, help=summary)
    parser.add_argument("--fpr", type=_rates, help="give the TPR at these rates, such as 1e-3,1e-4")
    parser.add_argument("--by_sequence", action="store_true", help="score each sequence as one item")
    add_flip(parser)
    add_overrides(parser)
    add_device(parser)
    steps = parser.add_argument_group("post-processing").add_argument
    steps("--rerank", action="store_true", help="k-reciprocal re-ranking")
    steps("--rerank_k1", type=number(NEIGHBOURS), metavar="K", help=f"default: {Reranking.k1}")
    steps("--rerank_k2", type=number(NEIGHBOURS), metavar="K", help=f"default: {Reranking.k2}")
    steps("--rerank_lambda", type=number(SHARE), metavar="X", help=f"default: {Reranking.original_weight}")
    steps("--query_expansion", action="store_true", help="average each feature with its nearest")
    steps("--expansion_k", type=number(NEIGHBOURS), metavar="K", help=f"default: {Expansion.k}")
    steps("--expansion_alpha", type=number(EXPONENT), metavar="X", help=f"default: {Expansion.alpha}")


def declare(commands: Commands) -> None:
    summary = "Score a model or saved features: rank-1, 5 and 10, mAP and mINP."
    _add_eval_flags(commands.add("eval", summary, _eval))

    summary = "Find the similarity that means a match, and keep it in the model."
    calibrate = commands.add("calibrate", summary, _calibrate)
    add_model(calibrate)
    calibrate.add_argument("--data_dir", type=user_path, required=True, help=DATA)
    summary = "the share of pairs of different identities to accept; default: %(default)s"
    calibrate.add_argument(
        "--false_match_rate", type=number(RATE), default=FALSE_MATCH_RATE, metavar="RATE", help=summary
    )

    report = commands.add("report", "Write one HTML page about a run, or compare several.", _report)
    report.add_argument("runs", nargs="+", metavar="RUN", help="a run folder, a model file or eval's JSON")
    report.add_argument("--output", type=output_file, help="default: report.html, in the run if there is one")
    report.add_argument("--data_dir", type=user_path, help="score each model on this; key=value may follow")
    add_device(report)
