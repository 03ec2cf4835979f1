"""The features file: a NumPy .npz that any framework can write."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, is_zipfile

import numpy as np

from mindreid.errors import UserError
from mindreid.files import replacing
from mindreid.retrieval.features import Features, Origin
from mindreid.retrieval.foreign import foreign_features
from mindreid.retrieval.labels import Split
from mindreid.retrieval.sides import KEYS, Side, check_alike, read_side

FILE_MARK = b"mindreid.npy"

_ABOUT = "mindreid"


def _write(path: Path, about: dict[str, Any], sides: Mapping[str, Side]) -> None:
    arrays = {_ABOUT: np.array(json.dumps(about))}  # first, where it marks the file as ours
    for side, (vectors, labels) in sides.items():
        arrays[f"{side}_features"] = vectors
        for name, column in vars(labels).items():
            if column is not None:
                arrays[f"{side}_{KEYS[name]}"] = column.astype(str) if column.dtype == object else column
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def write_gallery(path: Path, gallery: Side, origin: Origin) -> None:
    """Images without labels, which can be searched but not scored."""
    _write(path, {"origin": asdict(origin)}, {"gallery": gallery})


def write_features(path: Path, features: Features) -> None:
    split, sides = features.split, {"query": Side(features.query, features.split.query)}
    if features.gallery is not None and split.gallery is not None:
        sides["gallery"] = Side(features.gallery, split.gallery)
    described = {key: value for key, value in vars(split).items() if key not in ("query", "gallery")}
    _write(path, {"origin": asdict(features.origin), "split": described}, sides)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Mapping[str, np.ndarray], dict[str, Any]]]:
    if not path.is_file():
        raise UserError(f"There is no features file at {path}.")
    if not is_zipfile(path):
        raise UserError(f"{path} is not a whole .npz file. Write it with numpy.savez or `mindreid embed`.")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            if any(name.endswith("data.pkl") for name in arrays.files):
                raise UserError(f"{path} is from torch.save. Write it with numpy.savez instead.")
            yield arrays, json.loads(str(arrays[_ABOUT])) if _ABOUT in arrays.files else {}
    except (BadZipFile, EOFError, TypeError, ValueError, zlib.error) as error:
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
        known = {f"{side}_{key}" for side in ("query", "gallery") for key in ("features", *KEYS.values())}
        unused = [key for key in arrays if key not in known]
    if gallery:
        check_alike(query.labels, gallery.labels)
        if not about:
            return foreign_features(query, gallery, unused)
    split = replace(Split(query.labels, gallery.labels if gallery else None), **about["split"])
    return Features(split, query.vectors, gallery.vectors if gallery else None, Origin(**about["origin"]))


def read_origin(path: Path) -> Origin:
    with _opened(path) as (_, about):
        return Origin(**about.get("origin", {}))


def read_gallery(path: Path) -> Side:
    """A split without a gallery is its own."""
    with _opened(path) as (arrays, _):
        return read_side(arrays, "gallery" if "gallery_features" in list(arrays) else "query", path)
