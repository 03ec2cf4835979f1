"""This module reads the lists that come with benchmarks, and chooses among a benchmark's variants."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from mindreid.config.data import DataConfig
from mindreid.data.samples import Sample
from mindreid.errors import UserError
from mindreid.text import read_text

_MOST_BYTES = 2**29
_DRAWS_FILE = "rand_perm_cam.mat"  # SYSU-MM01's gallery draws, which ship with its evaluation code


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
    """Parses each line's fields into a sample."""
    samples = []
    for number, line in enumerate(read_list(path).splitlines(), 1):
        try:
            samples += [parse(*line.split())] if line.strip() else []
        except (IndexError, TypeError, ValueError):
            raise UserError(
                f"{path}, line {number}, is not as the benchmark ships it: '{line[:80]}'."
            ) from None
    return samples


def official_draws(root: Path, visible: list[Sample]) -> dict[str, list[int]]:
    """Returns each SYSU-MM01 image's place in each official draw, by path. It needs their file."""
    path = next(
        filter(Path.is_file, (root / folder / _DRAWS_FILE for folder in ("exp", "data_split", ""))), None
    )
    if path is None:
        return {}

    from scipy.io.matlab import MatReadError, loadmat

    groups = defaultdict(list)
    for sample in visible:
        groups[int(sample.camera), int(sample.identity)].append(sample.path)
    places: dict[str, list[int]] = {}
    try:
        orders = loadmat(path)["rand_perm_cam"]
        for (camera, identity), paths in groups.items():
            order = orders[camera - 1, 0][identity - 1, 0]  # [draws, images], counted from 1
            if order.shape[1] != len(paths):
                raise ValueError(f"cam{camera}/{identity:04d} has {len(paths)} images, not {order.shape[1]}")
            places |= dict(zip(sorted(paths), np.argsort(order).T.tolist(), strict=True))
    except (IndexError, KeyError, MatReadError, OSError, ValueError) as error:
        raise UserError(f"{path} does not fit this dataset: {error}. Restore both, or remove it.") from None
    return places
