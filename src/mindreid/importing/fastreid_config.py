"""fast-reid's YAML is translated to our recipe keys. Only what decides an embedding is read."""

import ast
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mindreid.config.bounded_yaml import MOST_BASES, MOST_BYTES, BoundedLoader, parse_yaml
from mindreid.errors import UserError
from mindreid.models.backbones import osnet
from mindreid.text import read_text

log = logging.getLogger(__name__)

_MOST_LITERAL = 200  # letters, so that text cannot nest deeply either
_POOLS = {
    **dict.fromkeys(["GlobalAvgPool", "FastGlobalAvgPool", "avgpool", "fastavgpool"], "average"),
    **dict.fromkeys(["GlobalMaxPool", "maxpool"], "max"),
    **dict.fromkeys(["AdaptiveAvgMaxPool", "avgmaxpool"], "average_max"),
    **dict.fromkeys(["GeneralizedMeanPooling", "GeneralizedMeanPoolingP", "gempool", "gempoolP"], "gem"),
}
_RESNETS = {depth: f"resnet{number}" for number in (18, 34, 50, 101) for depth in (f"{number}x", number)}
_BATCH_NORMS = dict.fromkeys(["BN", "syncBN", "GhostBN"])  # alike at inference
_SWITCH, _OFF = {False: False, True: True}, {False: False}


class _Loader(BoundedLoader):
    def construct_tuple(self, node: Any) -> list[Any]:
        return self.construct_sequence(node)


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_tuple)


def _flat(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in section.items():
        with suppress(SyntaxError, TypeError, ValueError):  # fast-reid reads "(256, 128)" as Python
            value = (
                ast.literal_eval(value) if isinstance(value, str) and len(value) < _MOST_LITERAL else value
            )
        values |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return values


def _read(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    if not path.is_file() or path.resolve() in children:
        raise UserError(f"There is no fast-reid config at {path}. Use the config.yaml beside the checkpoint.")
    if len(children) > MOST_BASES:
        raise UserError(f"{children[0]} has more than {MOST_BASES} bases, one below the other.")
    sections = parse_yaml(read_text(path, MOST_BYTES), _Loader, path)
    if not isinstance(sections, dict) or not {"MODEL", "_BASE_"} & sections.keys():
        raise UserError(f"{path} is not a fast-reid config: it has neither MODEL nor _BASE_.")
    values = _flat(sections)
    if base := values.pop("_BASE_", None):
        return _read(path.parent / str(base), (*children, path.resolve())) | values
    return values


class FastReidConfig:
    def __init__(self, path: Path) -> None:
        self._path, self._values = path, _read(path)
        self.learns_power = str(self._values.get("MODEL.HEADS.POOL_LAYER")).endswith("P")

    def _choice(self, key: str, default: Any, choices: Mapping[Any, Any]) -> Any:
        """`default` is fast-reid's own."""
        value = self._values.get(key, default)
        if value not in list(choices):
            raise UserError(
                f"{self._path} has {key}: {value}, which mindreid cannot reproduce. "
                f"It can: {', '.join(map(str, choices))}."
            )
        return choices[value]

    def _backbone(self, is_branched: bool) -> dict[str, Any]:
        builders = {"build_resnet_backbone": True} | ({} if is_branched else {"build_osnet_backbone": False})
        self._choice("MODEL.BACKBONE.WITH_SE", False, _OFF)
        if not self._choice("MODEL.BACKBONE.NAME", "build_resnet_backbone", builders):
            self._choice("MODEL.BACKBONE.WITH_IBN", False, _OFF)
            widths = {name.removeprefix("osnet_"): name for name in osnet.SIZES}
            return {"backbone": self._choice("MODEL.BACKBONE.DEPTH", "50x", widths)}
        backbone = self._choice("MODEL.BACKBONE.DEPTH", "50x", _RESNETS)
        can_be_non_local = backbone in ("resnet50", "resnet101") and not is_branched  # else it builds none
        return {
            "backbone": backbone,
            "stem": "fastreid",
            "last_stride": self._choice("MODEL.BACKBONE.LAST_STRIDE", 1, {1: 1, 2: 2}),
            "ibn": self._choice("MODEL.BACKBONE.WITH_IBN", False, _SWITCH),
            "non_local": self._choice("MODEL.BACKBONE.WITH_NL", False, _SWITCH) and can_be_non_local,
        }

    def settings(self) -> dict[str, Any]:
        values = self._values
        for key in ("MODEL.BACKBONE.NORM", "MODEL.HEADS.NORM"):
            self._choice(key, "BN", _BATCH_NORMS)
        self._choice("INPUT.CROP.ENABLED", False, _OFF)
        parts = self._choice("MODEL.META_ARCHITECTURE", "Baseline", {"Baseline": "none", "MGN": "mgn"})
        heads = {
            "EmbeddingHead": values.get("MODEL.HEADS.WITH_BNNECK"),
            "BNneckHead": True,
            "LinearHead": False,
        }
        model = self._backbone(parts == "mgn") | {
            "parts": parts,
            "pool": self._choice("MODEL.HEADS.POOL_LAYER", "GlobalAvgPool", _POOLS),
            "embedding_size": values.get("MODEL.HEADS.EMBEDDING_DIM") or None,
            "neck": "centred" if self._choice("MODEL.HEADS.NAME", "EmbeddingHead", heads) else "none",
        }
        model |= {
            key: values[f"MODEL.{key.upper()}"]
            for key in ("pixel_mean", "pixel_std")
            if f"MODEL.{key.upper()}" in values
        }
        size = values.get("INPUT.SIZE_TEST", (256, 128))
        if not (isinstance(size, list | tuple) and len(size) == 2):
            raise UserError(f"{self._path} has INPUT.SIZE_TEST: {size}. mindreid needs a height and a width.")
        if values.get("TEST.FLIP.ENABLED"):
            log.info("fast-reid scored this model with mirrored images too. Pass --flip to do the same.")
        data = {"data.image_size": size, "data.interpolation": "bicubic"}
        return data | {f"model.{key}": value for key, value in model.items()}
