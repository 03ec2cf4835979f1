"""A command is declared with `Commands.add`, and takes its common flags from here."""

from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mindreid.api.limits import DEVICE_TARGETS, FALSE_ALARM_RATE, MODALITIES, RATE, Range

MODEL = "a run folder, a model file, a MindIR, an ONNX file, or a backbone such as facebook/dinov2-small"
DATA = "a dataset's folder or manifest"
IMAGES = "images, folders of them, or manifests"

Handler = Callable[[Namespace], int | None]


class StoreOnce(Action):
    """argparse's own action keeps the last value of a repeated flag, and drops the others in silence."""

    def __call__(self, parser: ArgumentParser, found: Namespace, value: Any, flag: str | None = None) -> None:
        if flag and vars(found).setdefault("flags_given", {}).setdefault(self.dest, value) != value:
            raise ArgumentError(self, "is given twice, with different values, and takes only one")
        setattr(found, self.dest, value)


class Commands:
    """These are the commands of `parser`. `Commands(command)` gives a command commands of its own."""

    def __init__(self, parser: ArgumentParser) -> None:
        self._group = parser.add_subparsers(required=True, metavar="COMMAND")
        self.parsers: dict[str, ArgumentParser] = self._group.choices

    def add(self, name: str, summary: str, run: Handler | None = None) -> ArgumentParser:
        """`run` gets the parsed flags, calls the API and prints. It may return an exit code."""
        parser = self._group.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parser.set_defaults(command=name, parser=parser, run=run)
        parser.register("action", None, StoreOnce)
        parser.register("action", "store", StoreOnce)
        return parser


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def output_file(text: str) -> Path:
    """`-` is standard output, and `./-` a file."""
    path = user_path(text)
    return path.absolute() if str(path) == "-" != text else path


def output_folder(text: str) -> Path:
    return output_file(text)


def number(accepted: Range) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        with suppress(ValueError):
            if (value := accepted.kind(text)) in accepted:
                return value
        raise ArgumentTypeError(f"'{text}' is not {accepted}")

    return parse


def _target(text: str) -> str:
    return {name.lower(): name for name in DEVICE_TARGETS}.get(text.lower(), text)


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device_target", type=_target, choices=DEVICE_TARGETS, help="default: the best present"
    )
    parser.add_argument("--device_id", type=int, help="which card, for one process")


def add_overrides(parser: ArgumentParser, example: str = "data.workers=4") -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help=f"such as {example}")


def add_model(parser: ArgumentParser) -> None:
    """This adds --checkpoint, and the overrides and device that `running` passes on."""
    parser.add_argument("--checkpoint", type=user_path, required=True, help=MODEL)
    add_overrides(parser)
    add_device(parser)


def running(arguments: Namespace) -> dict[str, Any]:
    """Every function that runs a model takes these keywords."""
    return {name: getattr(arguments, name) for name in ("overrides", "device_target", "device_id")}


def add_flip(parser: ArgumentParser) -> None:
    parser.add_argument("--flip", action="store_true", help="average each image with its mirror image")


def add_naming(parser: ArgumentParser) -> None:
    summary = f"the share of strangers that may be given a gallery's name; default: {FALSE_ALARM_RATE}"
    parser.add_argument("--false_alarm_rate", type=number(RATE), metavar="RATE", help=summary)
    summary = "make one query of each folder, or of each sequence in a manifest"
    parser.add_argument("--by_sequence", action="store_true", help=summary)


def add_modality(parser: ArgumentParser, flag: str, whose: str) -> None:
    summary = f"of {whose}, for a model with a stem for each"
    parser.add_argument(flag, type=str.lower, choices=MODALITIES, help=summary)
