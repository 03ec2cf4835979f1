"""What the readers of benchmarks share: their lists of images, and the choice among their variants."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mindreid.config.data import DataConfig
from mindreid.data.samples import Sample
from mindreid.errors import UserError
from mindreid.text import read_text

_MOST_BYTES = 2**29


def read_list(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{path} is missing. Unpack the dataset again.")
    return read_text(path, _MOST_BYTES)


def variant(data: DataConfig, choices: Sequence[object], meaning: str, default: object = None) -> str:
    names, chosen = [str(choice) for choice in choices], data.variant or default
    if str(chosen).lower() not in names:
        raise UserError(f"Choose {meaning} with data.variant, one of: {', '.join(names)}.")
    return str(chosen).lower()


def listed(path: Path, parse: Callable[..., Sample]) -> list[Sample]:
    """A sample from the words of each line."""
    samples = []
    for number, line in enumerate(read_list(path).splitlines(), 1):
        try:
            samples += [parse(*line.split())] if line.strip() else []
        except (IndexError, TypeError, ValueError):
            raise UserError(
                f"{path}, line {number}, is not as the benchmark ships it: '{line[:80]}'."
            ) from None
    return samples
