"""The commands that score and search."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mindreid.cli.arguments.common import AddCommand, add_device, output_file, user_path
from mindreid.retrieval.choices import METRICS, PLAIN, PROTOCOLS, Expansion, Reranking

_MODEL = "a run folder, a model file, a MindIR or an ONNX file"
_DATA = "a dataset's folder or manifest"


def _number(kind: type, low: float, high: float, ends: bool = True) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        with suppress(ValueError):
            if low < (value := kind(text)) < high or (ends and value in (low, high)):
                return value
        span = f"from {low:,} to {high:,}" if ends else f"above {low} and below {high}"
        raise ArgumentTypeError(f"'{text}' is not a {'whole ' * (kind is int)}number {span}")

    return parse


_rate, _neighbours = _number(float, 0, 1, ends=False), _number(int, 1, 200)


def _rates(text: str) -> tuple[float, ...]:
    return tuple(map(_rate, text.split(",")))


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument("--checkpoint", type=user_path, required=True, help=_MODEL)


def _add_flip(parser: ArgumentParser) -> None:
    parser.add_argument("--flip", action="store_true", help="average each image with its mirror image")


def _add_modality(parser: ArgumentParser, flag: str, whose: str) -> None:
    summary = f"of {whose}, for a model with a stem for each"
    parser.add_argument(flag, type=str.lower, choices=["visible", "infrared"], help=summary)


def _add_eval(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--checkpoint", type=user_path, help=_MODEL)
    source.add_argument("--features", type=user_path, metavar="NPZ", help="features from any framework")
    parser.add_argument("--data_dir", type=user_path, help=f"{_DATA}, for --checkpoint")
    parser.add_argument("--json", type=output_file, help="also write the scores to this file")
    summary = f"one of {', '.join(PROTOCOLS)}; default: the data's own"
    parser.add_argument("--protocol", type=str.lower, choices=PROTOCOLS, metavar="NAME", help=summary)
    summary = "for --features; euclidean does not normalise"
    parser.add_argument("--metric", type=str.lower, choices=METRICS, default=PLAIN.metric, help=summary)
    parser.add_argument("--fpr", type=_rates, help="give the TPR at these rates, such as 1e-3,1e-4")
    _add_flip(parser)
    steps = parser.add_argument_group("post-processing").add_argument
    steps("--rerank", action="store_true", help="k-reciprocal re-ranking")
    steps("--rerank_k1", type=_neighbours, metavar="K", help=f"default: {Reranking.k1}")
    steps("--rerank_k2", type=_neighbours, metavar="K", help=f"default: {Reranking.k2}")
    steps(
        "--rerank_lambda",
        type=_number(float, 0, 1),
        metavar="X",
        help=f"default: {Reranking.original_weight}",
    )
    steps("--query_expansion", action="store_true", help="average each feature with its nearest")
    steps("--expansion_k", type=_neighbours, metavar="K", help=f"default: {Expansion.k}")
    steps("--expansion_alpha", type=_number(float, 0, 100), metavar="X", help=f"default: {Expansion.alpha}")


def _add_embed(parser: ArgumentParser) -> None:
    _add_model(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data_dir", type=user_path, help=f"{_DATA}: its held-out images, with their labels")
    source.add_argument(
        "--images",
        type=user_path,
        nargs="+",
        action="extend",
        metavar="PATH",
        help="images or folders of them",
    )
    parser.add_argument("--output", type=output_file, required=True, metavar="NPZ", help="the features file")
    _add_flip(parser)
    _add_modality(parser, "--modality", "--images")


def _add_search(parser: ArgumentParser) -> None:
    _add_model(parser)
    summary = "images or folders of them"
    parser.add_argument("--query", type=user_path, nargs="+", action="extend", required=True, help=summary)
    parser.add_argument("--gallery", type=user_path, required=True, help="a folder, or saved features")
    parser.add_argument("--top", type=_number(int, 1, 10**6), default=10, help="images a query; default: 10")
    parser.add_argument("--threshold", type=_number(float, -1, 1), help="a cosine; default: the model's own")
    parser.add_argument("--json", type=output_file, help="also write the results to this file")
    parser.add_argument("--picture", type=output_file, help="also draw them in this PNG or JPEG")
    _add_flip(parser)
    _add_modality(parser, "--modality", "the queries")
    _add_modality(parser, "--gallery_modality", "the gallery's folder")


def _add_calibrate(parser: ArgumentParser) -> None:
    _add_model(parser)
    parser.add_argument("--data_dir", type=user_path, required=True, help=_DATA)
    summary = "the share of pairs of different identities to accept; default: 0.001"
    parser.add_argument("--false_match_rate", type=_rate, default=1e-3, metavar="RATE", help=summary)


def add_retrieval_commands(command: AddCommand) -> None:
    for name, add_flags, summary in (
        ("eval", _add_eval, "Score a model or saved features: rank-1, 5 and 10, mAP and mINP."),
        ("embed", _add_embed, "Save the features of a dataset or of any images."),
        ("search", _add_search, "Find the nearest gallery images to each query image."),
        ("calibrate", _add_calibrate, "Find the similarity that means a match, and keep it in the model."),
    ):
        parser = command(name, summary)
        add_flags(parser)
        parser.add_argument("overrides", nargs="*", metavar="key=value", help="such as data.workers=4")
        add_device(parser)

    report = command("report", "Write one HTML page about a run, or compare several.")
    report.add_argument("runs", nargs="+", metavar="RUN", help="a run folder, a model file or eval's JSON")
    report.add_argument("--output", type=output_file, help="default: report.html, in the run if there is one")
    report.add_argument("--data_dir", type=user_path, help="score each model on this; key=value may follow")
    add_device(report)
