"""The user's own photos, labelled by the folders that hold them."""

import logging
from collections import Counter
from pathlib import Path

from mindreid.data.formats.labels import MODALITY_WORDS, SPLITS, assemble
from mindreid.data.formats.tree import images_below, subfolders
from mindreid.data.samples import Dataset, Sample
from mindreid.errors import UserError, some_of

log = logging.getLogger(__name__)


def _labels(levels: list[str], folders: list[str]) -> dict[str, str]:
    """A level that is named twice joins its folders. A sequence belongs to any camera above it."""
    labels: dict[str, str] = {}
    for level, folder in zip(levels, folders, strict=True):
        above = labels.get(level) or (labels.get("camera") if level == "sequence" else None)
        labels[level] = f"{above}/{folder}" if above else folder
    labels.pop("ignore", None)
    return labels


def _reading(levels: list[str], folders: list[str]) -> str:
    return ", ".join(f"{level} '{name}'" for level, name in _labels(levels, folders).items())


def _choices(folders: list[str]) -> str:
    endings = [
        ["identity", "identity"],
        ["identity", "sequence"],
        ["identity", "camera"],
        ["camera", "identity"],
    ]
    options = [["ignore"] * (len(folders) - 2) + ending for ending in [*endings, ["ignore", "identity"]]]
    if len(folders) > 2:
        options.append(["identity", "camera"] + ["sequence"] * (len(folders) - 2))
    lines = [
        f"  data.folders={'/'.join(levels):<{9 * len(folders)}}  {_reading(levels, folders)}"
        for levels in options
    ]
    return "\n".join(lines)


def _levels(folders_of: dict[str, list[str]], option: str | None) -> list[str]:
    """For the depth at which most images lie."""
    depths = Counter(len(folders) for folders in folders_of.values() if folders)
    depth = max(depths, key=depths.__getitem__, default=1)
    if depth == 1:
        return ["identity"]
    if option and option.count("/") + 1 in depths:
        levels = option.split("/")
        path = next(path for path, folders in folders_of.items() if len(folders) == len(levels))
        log.info("By data.folders=%s, %s has %s.", option, path, _reading(levels, folders_of[path]))
        return levels
    path = next(path for path, folders in folders_of.items() if len(folders) == depth)
    problem = f"data.folders={option} does not fit" if option else "their meaning is ambiguous"
    raise UserError(
        f"Images such as {path} lie {depth} folders deep, and {problem}. Name each level, for example:\n"
        + _choices(folders_of[path])
    )


def _split_folders(root: Path) -> dict[str, str]:
    """Splits by folder. A lone 'test' or 'val' among other folders is an identity."""
    present = subfolders(root)
    if not (present.keys() & {"train", "query", "gallery"} or (present and present.keys() <= SPLITS.keys())):
        return {"": "train"}
    if unused := [name for lower, name in present.items() if lower not in SPLITS]:
        log.info("Not a split, so not used: %s.", some_of(unused))
    return {name: SPLITS[lower] for lower, name in present.items() if lower in SPLITS}


def read_folders(root: Path, option: str | None) -> Dataset:
    splits: dict[str, list[Sample]] = {}
    faults = []
    for top, split in _split_folders(root).items():
        folders_of = {path: path.split("/")[bool(top) : -1] for path in images_below(root, top)}
        if not any(folders_of.values()):
            raise UserError(
                f"There are no images in folders below {root / top}. Expected a benchmark, a folder of "
                "images for each identity, or, for images that lie together, a manifest file."
            )
        levels = _levels(folders_of, option)
        for path, folders in folders_of.items():
            if len(folders) != len(levels):
                faults.append(f"{path} is not at the depth of the others, which is {'/'.join(levels)}/IMAGE.")
                continue
            labels = _labels(levels, folders)
            modality = MODALITY_WORDS.get(labels.pop("modality", "").lower())
            if modality is None:
                faults.append(f"{path} is in a modality folder that is neither visible nor infrared.")
                continue
            sample = Sample(
                path, labels["identity"], labels.get("camera", ""), labels.get("sequence", ""), modality
            )
            splits.setdefault(split, []).append(sample)
    return assemble(root, splits, faults)
