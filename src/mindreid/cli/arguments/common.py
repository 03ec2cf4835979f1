"""Flags that several commands share."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

AddCommand = Callable[[str, str], ArgumentParser]

_TARGETS = {name.lower(): name for name in ("Ascend", "GPU", "CPU")}


class StoreOnce(Action):
    """argparse's own action keeps the last value of a repeated flag, and drops the others in silence."""

    def __call__(self, parser: ArgumentParser, found: Namespace, value: Any, flag: str | None = None) -> None:
        if flag and vars(found).setdefault("flags_given", {}).setdefault(self.dest, value) != value:
            raise ArgumentError(self, "is given twice, with different values, and takes only one")
        setattr(found, self.dest, value)


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def output_file(text: str) -> Path:
    """`-` is standard output, and `./-` a file."""
    path = user_path(text)
    return path.absolute() if str(path) == "-" != text else path


def output_folder(text: str) -> Path:
    return output_file(text)


def _target(text: str) -> str:
    return _TARGETS.get(text.lower(), text)


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device_target", type=_target, choices=_TARGETS.values(), help="default: the best present"
    )
    parser.add_argument("--device_id", type=int, help="which card, for one process")


def add_checkpoint(parser: ArgumentParser) -> None:
    parser.add_argument("--checkpoint", type=user_path, required=True, help="a run's folder or a model file")


def add_data(parser: ArgumentParser, several: bool = False) -> None:
    summary = "a dataset's folder or manifest" + ("; repeat it to train on several" if several else "")
    parser.add_argument(
        "--data_dir", type=user_path, required=True, action="append" if several else "store", help=summary
    )
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="such as data.folders=identity/sequence"
    )
