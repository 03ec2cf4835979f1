"""The command line."""

from argparse import REMAINDER, ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from mindreid import __version__
from mindreid.cli.arguments.common import (
    StoreOnce,
    add_checkpoint,
    add_data,
    add_device,
    output_file,
    output_folder,
    user_path,
)
from mindreid.cli.arguments.importing import add_import_command
from mindreid.cli.arguments.retrieval import add_retrieval_commands


def parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    root = ArgumentParser(prog="mindreid", description="Re-identification with MindSpore.")
    root.add_argument("--version", action="version", version=f"mindreid {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parser.set_defaults(command=name, parser=parser)
        parser.register("action", None, StoreOnce)
        parser.register("action", "store", StoreOnce)
        return parser

    train = command("train", "Train a model, or continue its run, and score it.")
    train.add_argument(
        "--config",
        type=user_path,
        required=True,
        help="a recipe's file, or a shipped one's name, such as resnet50",
    )
    add_data(train, several=True)
    train.add_argument("--output_dir", type=output_folder, required=True, help="the run's folder")

    add_retrieval_commands(command)
    add_import_command(command)

    export = command("export", "Export a model, and check the file against it.")
    add_checkpoint(export)
    export.add_argument("--file_name", type=output_file, required=True, help="with or without its suffix")
    export.add_argument(
        "--file_format",
        type=str.upper,
        choices=["MINDIR", "ONNX"],
        help="default: by the suffix, or else MINDIR",
    )
    export.add_argument(
        "--batch_size", type=int, help="fix the batch, as Ascend's converters want; default: any"
    )
    export.add_argument(
        "--input_format",
        type=str.lower,
        choices=["uint8_nhwc", "float32_nchw"],
        default="uint8_nhwc",
        help="both are RGB from 0 to 255; default: %(default)s",
    )

    data = command("data", "Count a dataset's images, and find all that is wrong with it.")
    add_data(data)
    data.add_argument("--config", type=user_path, help="take the data settings from this recipe")
    data.add_argument("--json", type=output_file, help="also write the counts and faults to this file")

    demo = command("demo", "Train, score and export a model on generated pedestrians.")
    demo.add_argument("--output_dir", type=output_folder, help="default: a new folder under ./demo")

    doctor = command("doctor", "Check this machine by really training and exporting on it.")

    for parser in (train, export, demo, doctor):
        add_device(parser)

    launch = command("launch", "Run a command on N ranks with a log for each, as the scripts do.")
    launch.add_argument("--rank_table", type=user_path, help="start the ranks from this Ascend rank table")
    launch.add_argument("--ranks", type=int, metavar="N", help="ranks on this node; default: one, alone")
    launch.add_argument("argv", nargs=REMAINDER, metavar="COMMAND ...")
    return root, commands.choices


def outputs_of(arguments: Namespace) -> list[Path]:
    """The files that the command was told to write."""
    flags = [flag for flag in arguments.parser._actions if flag.type is output_file]
    return [path for flag in flags if (path := getattr(arguments, flag.dest))]


def parse_arguments(argv: Sequence[str]) -> Namespace:
    root, commands = parsers()
    if argv and argv[0] in commands and argv[0] != "launch":
        return commands[argv[0]].parse_intermixed_args(argv[1:])  # key=value may stand between flags
    return root.parse_args(argv)
