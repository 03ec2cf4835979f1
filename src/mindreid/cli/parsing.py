"""The command line is put together from the modules that declare commands."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from mindreid import __version__
from mindreid.cli import converting, gallery, grouping, machine, scoring, search, training
from mindreid.cli.flags import Commands, output_file

# Each module has `declare(commands)`. It imports nothing heavy, so that every --help is quick.
_MODULES = (
    training,
    scoring,
    search,
    gallery,
    grouping,
    converting,
    machine,
)


def parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    root = ArgumentParser(prog="mindreid", description="Re-identification with MindSpore.")
    root.add_argument("--version", action="version", version=f"mindreid {__version__}")
    commands = Commands(root)
    for module in _MODULES:
        module.declare(commands)
    commands.parsers["launch"].set_defaults(parse=parse_arguments)  # its words are another command
    return root, commands.parsers


def outputs_of(arguments: Namespace) -> list[Path]:
    """These are the files that the command was told to write."""
    flags = [flag for flag in arguments.parser._actions if flag.type is output_file]
    return [path for flag in flags if (path := getattr(arguments, flag.dest))]


def _subcommands(parser: ArgumentParser) -> dict[str, ArgumentParser]:
    return next((each.choices for each in parser._actions if isinstance(each.choices, dict)), {})


def parse_arguments(argv: Sequence[str]) -> Namespace:
    parser, words = parsers()[0], list(argv)
    while words and words[0] in _subcommands(parser):
        parser = _subcommands(parser)[words.pop(0)]
    if _subcommands(parser) or parser.get_default("command") == "launch":
        return parser.parse_args(words)
    return parser.parse_intermixed_args(words)  # key=value may stand between flags
