"""A features file is a NumPy .npz that any framework can write."""

import json
import logging
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np

from mindreid.errors import UserError, printable, some_of
from mindreid.files import replacing
from mindreid.memory import gibibytes, memory_limit
from mindreid.outputs import OutputKind, head_of
from mindreid.retrieval.features import Features, Origin, Side
from mindreid.retrieval.labels import SplitLabels
from mindreid.storage.feature_arrays import KEYS, check_alike, read_side
from mindreid.storage.migrations import FEATURES_FORMAT
from mindreid.storage.third_party_features import third_party_features

log = logging.getLogger(__name__)

_ABOUT = "mindreid"
_SIDES = ("query", "gallery")
_ARRAYS = {f"{side}_{key}" for side in _SIDES for key in ("features", *KEYS.values())}


def _is_from_embed(path: Path) -> bool:
    """A file to which someone has added arrays is theirs."""
    try:
        with _opened(path) as (arrays, about):
            return "origin" in about and set(arrays) <= _ARRAYS | {_ABOUT}
    except UserError:
        return False


FEATURES = OutputKind("features from `mindreid embed`", _is_from_embed)


def claim_features(path: Path, images: int) -> list[str]:
    """Returns the images of the file that would be replaced. Losing most of them is taken for a mistake."""
    if not FEATURES.claim(path):
        return []
    with _opened(path) as (arrays, _):
        keys = [key for side in _SIDES if (key := f"{side}_paths") in list(arrays)]
        held = [name for key in keys for name in arrays[key].tolist()]
    if len(held) > 2 * images:
        raise UserError(
            f"{path} holds the features of {len(held):,} images, and this would replace them with "
            f"{images:,}: `mindreid embed` does not add to a file. Remove it, or name another."
        )
    return held


def _write(path: Path, about: dict[str, Any], sides: Mapping[str, Side]) -> None:
    arrays = {_ABOUT: np.array(json.dumps(FEATURES_FORMAT.stamp | about))}
    for side, (vectors, labels) in sides.items():
        arrays[f"{side}_features"] = vectors
        for name, column in vars(labels).items():
            if column is not None:
                arrays[f"{side}_{KEYS[name]}"] = column.astype(str) if column.dtype == object else column
    lost = set(claim_features(path, sum(len(side.vectors) for side in sides.values())))
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)
    lost.difference_update(*(labels.paths for _, labels in sides.values() if labels.paths is not None))
    if lost:
        names = printable(some_of(sorted(lost)))
        log.warning("WARNING: %s no longer holds %s of its earlier images: %s.", path, len(lost), names)


def write_gallery(path: Path, gallery: Side, origin: Origin) -> None:
    """Writes images without labels, which can be searched but not scored."""
    _write(path, {"origin": asdict(origin)}, {"gallery": gallery})


def write_features(path: Path, features: Features) -> None:
    split, sides = features.split, {"query": Side(features.query, features.split.query)}
    if features.gallery is not None and split.gallery is not None:
        sides["gallery"] = Side(features.gallery, split.gallery)
    described = {key: value for key, value in vars(split).items() if key not in ("query", "gallery")}
    _write(path, {"origin": asdict(features.origin), "split": described}, sides)


def _check_sizes(archive: ZipFile, path: Path) -> None:
    """NumPy sets aside the memory that an array's header claims, before it reads any data."""
    for member in archive.infolist():
        with archive.open(member) as file:
            if not file.peek(8).startswith(np.lib.format.MAGIC_PREFIX):  # type: ignore[attr-defined]
                continue
            is_first_version = np.lib.format.read_magic(file) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0
                if is_first_version
                else np.lib.format.read_array_header_2_0
            )
            shape, _, dtype = read(file)
        # Rows of no bytes cost nothing to store, but each costs memory once it is used.
        claimed = max(math.prod(shape) * max(dtype.itemsize, 1), *shape[:1], 0)
        if claimed > member.file_size and not dtype.hasobject:
            raise ValueError(
                f"{member.filename} claims the shape {shape}, but has {member.file_size:,} bytes"
            )
    if (size := sum(member.file_size for member in archive.infolist())) > (limit := memory_limit()):
        raise UserError(f"{path} unpacks to {gibibytes(size)}, and there is {gibibytes(limit)} of memory.")


def _about(arrays: Mapping[str, np.ndarray], path: Path) -> dict[str, Any]:
    if _ABOUT not in list(arrays):
        return {}
    about = json.loads(str(arrays[_ABOUT]))
    if isinstance(about, dict):
        FEATURES_FORMAT.refuse_newer(path, about)
    if not (isinstance(about, dict) and "origin" in about):
        raise ValueError(f"its array '{_ABOUT}' is not the one that `mindreid embed` writes")
    return about


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Mapping[str, np.ndarray], dict[str, Any]]]:
    if not path.is_file():
        raise UserError(f"There is no features file at {path}.")
    if not (is_zipfile(path) and head_of(path).startswith(b"PK")):
        raise UserError(f"{path} is not a whole .npz file. Write it with numpy.savez or `mindreid embed`.")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            if any(name.endswith("data.pkl") for name in arrays.files):
                raise UserError(f"{path} is from torch.save. Write it with numpy.savez instead.")
            _check_sizes(arrays.zip, path)
            yield arrays, _about(arrays, path)
    except (BadZipFile, EOFError, RuntimeError, TypeError, ValueError, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise UserError(
                f"{path} holds Python objects, which are not loaded, as they could run code. "
                "Save names with .astype(str), and leave out an array rather than saving None."
            ) from None
        raise UserError(f"{path} is damaged: {error}.") from None


def read_features(path: Path) -> Features:
    with _opened(path) as (arrays, about):
        if about and "split" not in about:
            raise UserError(f"{path} holds images without labels. To score, embed with --data_dir.")
        query = read_side(arrays, "query", path)
        gallery = (
            read_side(arrays, "gallery", path) if not about or "gallery_features" in list(arrays) else None
        )
        if gallery:
            check_alike(query.labels, gallery.labels)
            if not about:
                return third_party_features(query, gallery, [key for key in arrays if key not in _ARRAYS])
        split = replace(SplitLabels(query.labels, gallery.labels if gallery else None), **about["split"])
        return Features(split, query.vectors, gallery.vectors if gallery else None, Origin(**about["origin"]))


def read_origin(path: Path) -> Origin:
    with _opened(path) as (_, about):
        return Origin(**about.get("origin", {}))


def read_gallery(path: Path) -> Side:
    """A split without a gallery is its own."""
    with _opened(path) as (arrays, _):
        return read_side(arrays, "gallery" if "gallery_features" in list(arrays) else "query", path)
