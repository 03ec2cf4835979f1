"""A source says how another framework's checkpoint becomes a recipe and weights."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mindreid.config import Config
from mindreid.errors import UserError
from mindreid.storage.tensors import Arrays


class Source(NamedTuple):
    settings: dict[str, Any]  # recipe keys
    convert: Callable[[Arrays, Config], Arrays]
    # Settings that only the weights reveal.
    inspect: Callable[[Arrays], dict[str, Any]] = lambda arrays: {}


def choose(backbone: str | None, known: Mapping[str, dict[str, Any]], source: str) -> dict[str, Any]:
    if backbone is None or backbone not in known:
        given = f"'{backbone}' is not one" if backbone else "The file does not say which it holds"
        raise UserError(f"--source {source} needs a --backbone among {', '.join(known)}. {given}.")
    return {f"model.{key}": value for key, value in known[backbone].items()}
