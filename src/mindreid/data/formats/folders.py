"""This module reads the user's own photos, labelled by the folders that hold them."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from mindreid.config.data import DataConfig
from mindreid.data.formats.benchmarks import as_benchmark, with_distractor
from mindreid.data.formats.file_names import Fields, add_usual_names, benchmark_fields, by_pattern
from mindreid.data.formats.labels import MODALITY_WORDS, SPLITS, Splits, assemble, respell
from mindreid.data.formats.tree import exclusion, images_below, subfolders
from mindreid.data.samples import Dataset, Sample
from mindreid.errors import UserError, some_of

log = logging.getLogger(__name__)

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json")
_MASK = re.compile(r"(?<![a-z])masks?(?![a-z])", re.IGNORECASE)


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
    """Returns the meaning of each level, for the depth at which most images lie."""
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


def _split_folders(root: Path, is_excluded: Callable[[str], bool]) -> dict[str, str]:
    """Finds the split folders. A lone 'test' or 'val' among other folders is an identity."""
    present = {lower: name for lower, name in subfolders(root).items() if not is_excluded(name)}
    known = SPLITS if "train" in present else SPLITS | {"train_all": "train"}
    kinds = {known.get(lower) for lower in present}
    if not (kinds & {"train", "query", "gallery"} or (present and None not in kinds)):
        return {"": "train"}
    if unused := [name for lower, name in present.items() if lower not in known]:
        log.info("Not a split, so not used: %s.", some_of(unused))
    return {name: known[lower] for lower, name in present.items() if lower in known}


def _from_folders(
    root: Path, top: str, paths: list[str], data: DataConfig
) -> Iterator[tuple[str, Fields | str]]:
    """Gives each image its labels, or its fault."""
    folders_of = {path: path.split("/")[bool(top) : -1] for path in paths}
    if paths and "{identity}" in (data.pattern or "").lower() and not data.folders:
        yield from ((path, {}) for path in paths)
    elif any(folders_of.values()):
        levels = _levels(folders_of, data.folders)
        fault = f"is not at the depth of the others, which is {'/'.join(levels)}/IMAGE"
        for path, folders in folders_of.items():
            yield path, _labels(levels, folders) if len(folders) == len(levels) else fault
    elif paths and not data.pattern and all(map(benchmark_fields, paths)):
        yield from ((path, benchmark_fields(path)) for path in paths)
    else:
        tables = sorted(path.name for path in root.iterdir() if path.suffix.lower() in _MANIFEST_SUFFIXES)
        raise UserError(
            f"There are no images in folders below {root / top}. Expected a benchmark, a folder of images "
            "for each identity, or, for images that lie together, a manifest file or a pattern for their "
            "names, such as data.pattern='{identity}_*'."
            + (f" To read a manifest, give it as --data_dir: {some_of(tables)}." if tables else "")
        )


def _add_pattern(
    labelled: list[tuple[str, Fields | str]], pattern: str
) -> Iterator[tuple[str, Fields | str]]:
    shown = False
    for path, labels in labelled:
        found = by_pattern(pattern, path)
        if isinstance(labels, str) or found is None:
            yield path, labels if isinstance(labels, str) else f"does not fit data.pattern={pattern}"
            continue
        levels, names = [level for level, _ in found], [name for _, name in found]
        if found and not shown:
            log.info("By data.pattern=%s, %s has %s.", pattern, path, _reading(levels, names))
            shown = True
        yield path, labels | _labels(levels, names)


def _join_validation(splits: Splits) -> None:
    """A classifier's val/ holds one image of each training identity. That has no match, and is no test."""
    held, trained = (
        Counter(each.identity for each in splits.get(name, ())) for name in ("validation", "train")
    )
    if held and max(held.values()) == 1 and 2 * len(held.keys() & trained.keys()) > len(held):
        log.info("The validation folder has one image of each training identity, so it is trained on too.")
        splits["train"] = sorted(
            splits["train"] + splits.pop("validation"), key=lambda s: s.path.split("/")[1:]
        )


def read_folders(root: Path, data: DataConfig) -> Dataset:
    splits: Splits = {}
    faults, is_excluded, excluded = [], exclusion(data), 0
    for top, split in _split_folders(root, is_excluded).items():
        found = images_below(root, top)
        paths = [path for path in found if not is_excluded(path)]
        excluded += len(found) - len(paths)
        labelled = list(_from_folders(root, top, paths, data))
        for path, labels in _add_pattern(labelled, data.pattern) if data.pattern else labelled:
            if isinstance(labels, str):
                faults.append(f"{path} {labels}.")
            elif (modality := MODALITY_WORDS.get(labels.get("modality", "").lower())) is None:
                faults.append(f"{path} has a modality that is neither visible nor infrared.")
            else:
                names = labels["identity"], labels.get("camera", ""), labels.get("sequence", "")
                splits.setdefault(split, []).append(Sample(path, *names, modality))
    if data.exclude:
        log.info("Left out by data.exclude: %d.", excluded)
    if masks := [each.path for samples in splits.values() for each in samples if _MASK.search(each.path)]:
        log.info("If these are masks, leave them out with data.exclude: %s.", some_of(masks))
    are_numbered = not data.pattern and add_usual_names(splits)
    respelt = respell(splits, data)
    if are_numbered:
        _join_validation(splits)
    dataset = assemble(root, splits, faults, respelt)
    return as_benchmark(with_distractor(dataset)) if are_numbered else dataset
