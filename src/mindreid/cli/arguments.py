"""The command line."""

from argparse import REMAINDER, ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

_TARGETS = {name.lower(): name for name in ("Ascend", "GPU", "CPU")}


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _target(text: str) -> str:
    return _TARGETS.get(text.lower(), text)


def _add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device_target", type=_target, choices=_TARGETS.values(), help="default: the best present"
    )
    parser.add_argument("--device_id", type=int, help="which card, for one process")


def _add_checkpoint(parser: ArgumentParser) -> None:
    parser.add_argument("--checkpoint", type=_path, required=True, help="a run folder or a model file")


def _add_data(parser: ArgumentParser, several: bool = False) -> None:
    summary = "a dataset's folder or manifest" + ("; repeat it to train on several" if several else "")
    parser.add_argument(
        "--data_dir", type=_path, required=True, action="append" if several else "store", help=summary
    )
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="such as data.folders=identity/sequence"
    )


def _parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    root = ArgumentParser(prog="mindreid", description="Re-identification with MindSpore.")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parser.set_defaults(command=name)
        return parser

    train = command("train", "Train a model, or continue its run, and score it.")
    train.add_argument("--config", type=_path, required=True, help="a recipe, such as configs/resnet50.yaml")
    _add_data(train, several=True)
    train.add_argument("--output_dir", type=_path, required=True, help="the run's folder")

    evaluate = command("eval", "Score a model: rank-1, 5 and 10, mAP and mINP.")
    _add_checkpoint(evaluate)
    _add_data(evaluate)
    evaluate.add_argument("--json", type=_path, help="also write the scores to this file")

    export = command("export", "Export a model, and check the file against it.")
    _add_checkpoint(export)
    export.add_argument("--file_name", type=_path, required=True, help="with or without .mindir")
    export.add_argument("--file_format", type=str.upper, choices=["MINDIR"], default="MINDIR")

    data = command("data", "Count a dataset's images, and find all that is wrong with it.")
    _add_data(data)
    data.add_argument("--config", type=_path, help="take the data settings from this recipe")
    data.add_argument("--json", type=_path, help="also write the counts and faults to this file")

    demo = command("demo", "Train, score and export a model on generated pedestrians.")
    demo.add_argument("--output_dir", type=_path, help="default: a new folder under ./demo")

    doctor = command("doctor", "Check this machine by really training and exporting on it.")

    for parser in (train, evaluate, export, demo, doctor):
        _add_device(parser)

    launch = command("launch", "Run a command on N ranks with a log for each, as the scripts do.")
    launch.add_argument("--rank_table", type=_path, help="start the ranks from this Ascend rank table")
    launch.add_argument("--ranks", type=int, metavar="N", help="ranks on this node; default: one, alone")
    launch.add_argument("words", nargs=REMAINDER, metavar="COMMAND ...")
    return root, commands.choices


def parse_arguments(words: Sequence[str]) -> Namespace:
    root, commands = _parsers()
    if words and words[0] in commands and words[0] != "launch":
        return commands[words[0]].parse_intermixed_args(words[1:])  # key=value may stand between flags
    return root.parse_args(words)
