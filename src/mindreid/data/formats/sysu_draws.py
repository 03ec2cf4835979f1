"""SYSU-MM01's ten official gallery draws, which ship with its evaluation code rather than its images."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from mindreid.data.samples import Sample
from mindreid.errors import UserError

_FILE = "rand_perm_cam.mat"


def official_draws(root: Path, visible: list[Sample]) -> dict[str, list[int]]:
    """By path, each image's place in each draw's order of its identity and camera. Empty without the file."""
    path = next(filter(Path.is_file, (root / folder / _FILE for folder in ("exp", "data_split", ""))), None)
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
