"""YAML recipes and `key=value` overrides in, one validated `Config` out."""

import difflib
import json
import re
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from mindreid.config.bounded_yaml import MOST_BASES, MOST_BYTES, BoundedLoader, parse_yaml
from mindreid.config.schema import Config
from mindreid.config.shipped import find_recipe
from mindreid.errors import UserError
from mindreid.registry import BACKBONES, find_weights
from mindreid.text import read_text

_MOST_UNKNOWN_SHOWN = 10
_PASTED_SPACES = re.compile(r"(?:^|(?<=[:,]))[ \xa0\u3000]+", re.MULTILINE)  # as web pages and chats give
_OPEN_KEYS = ("model.options", "data.options", "loss.extra")  # plugins choose the keys below these
_WEIGHTS_KEYS = ("model.pretrained", "model.pixel_mean", "model.pixel_std")
_PATTERN_KEYS = ("data.pattern", "data.exclude")  # whose * and { mean something else to YAML


class _RecipeLoader(BoundedLoader):
    """Unlike PyYAML alone, it reads `3e-4` as a number and `060` as sixty, and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value).lower()) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is repeated", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


_RecipeLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def _integer(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> int:
    return int(node.value)


_RecipeLoader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?\d+$"), list("-+0123456789"))
_RecipeLoader.add_constructor("tag:yaml.org,2002:int", _integer)


def _short(value: Any) -> str:
    return repr(value) if len(repr(value)) <= 200 else reprlib.repr(value)


def _holds_keys(name: str) -> bool:
    """Whether this is a section, or a group of a plugin's options."""
    return name in (*Config.model_fields, *_OPEN_KEYS) or name.rpartition(".")[0] == "loss.extra"


def _flatten(name: str, value: Any) -> dict[str, Any]:
    name = name.strip().lower()
    if isinstance(value, dict) and ("." not in name or (value and _holds_keys(name))):
        return dict(pair for key, item in value.items() for pair in _flatten(f"{name}.{key}", item).items())
    return {} if value is None and name in (*Config.model_fields, *_OPEN_KEYS) else {name: value}


def _with_options_grouped(values: Mapping[str, Any]) -> dict[str, Any]:
    """Moves each key such as `model.options.width` into the dict at `model.options`."""
    grouped = dict(values)
    for group in _OPEN_KEYS:
        if not isinstance(whole := grouped.get(group, {}), dict):
            continue
        given = whole | {
            key.removeprefix(f"{group}."): grouped.pop(key) for key in values if key.startswith(f"{group}.")
        }
        if given:
            grouped[group] = _by_loss(given) if group == "loss.extra" else given
    return grouped


def _by_loss(given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A plain number after a loss's name is its weight."""
    losses: dict[str, dict[str, Any]] = {}
    for key, value in given.items():
        name, _, option = str(key).partition(".")
        is_whole = isinstance(value, dict) and not option
        losses.setdefault(name, {}).update(value if is_whole else {option or "weight": value})
    return losses


def overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Options do not pass to another backbone, nor a built-in backbone's weights to a plugin's."""
    before, after = (str(each.get("model.backbone", "")).lower() for each in (base, changes))
    if after and after != before:
        base = {key: value for key, value in base.items() if not key.startswith("model.options")}
        if after not in BACKBONES.built_in() and find_weights(str(base.get("model.pretrained"))):
            base = {key: value for key, value in base.items() if key not in _WEIGHTS_KEYS}
    return {**base, **changes}


def _read_recipe(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path.resolve() in children:
        raise UserError(f"The recipe {path} is its own base.")
    if len(children) > MOST_BASES:
        raise UserError(f"The recipe {children[0]} has more than {MOST_BASES} bases, one below the other.")
    text = read_text(path, MOST_BYTES).expandtabs()
    sections = parse_yaml(_PASTED_SPACES.sub(lambda match: " " * len(match[0]), text), _RecipeLoader, path)
    if not isinstance(sections, dict):
        raise UserError(f"{path} is not a recipe: it should hold sections such as 'data:' and 'model:'.")
    values: dict[str, Any] = {}
    for name, value in sections.items():
        given = _flatten(str(name), value)
        if repeated := given.keys() & values.keys():
            raise UserError(f"{path}: '{min(repeated)}' is repeated.")
        values |= given
    if base := values.pop("base", None):
        if not (isinstance(base, str) and base.isprintable() and len(base) < 250):
            raise UserError(f"{path}: base must name one recipe, and cannot be {_short(base)}.")
        found = find_recipe(Path(base.replace("\\", "/")), path.parent)
        return overridden(_read_recipe(found, (*children, path.resolve())), values)
    return values


def parse_overrides(overrides: Iterable[str] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return {key: item for name, value in overrides.items() for key, item in _flatten(name, value).items()}
    values: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not (key and equals and text):
            raise UserError(f"Expected key=value, such as optimizer.lr=3e-4, but got '{override}'.")
        is_pattern = key.strip().lower() in _PATTERN_KEYS and text[0] not in "['\"" and text != "null"
        values |= _flatten(
            key, text if is_pattern else parse_yaml(text, _RecipeLoader, f"The value of {key}")
        )
    return values


def _unknown_key(key: str, known: Iterable[str]) -> str:
    def likeness(other: str) -> float:
        pairs = ((key, other), (key.split(".")[-1], other.split(".")[-1]))
        return sum(difflib.SequenceMatcher(None, mine, theirs).ratio() for mine, theirs in pairs)

    return f"Unknown recipe key '{key}'. The nearest known one is '{max(known, key=likeness)}'."


def _describe(fault: Mapping[str, Any], values: Mapping[str, Any]) -> str:
    if not fault["loc"]:
        return str(fault.get("ctx", {}).get("error", fault["msg"]))
    key = ".".join(fault["loc"][:2])
    problem = (
        "it has too few items" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ")
    )
    return f"{key} cannot be {_short(values[key])}: {problem[0].lower()}{problem[1:]}."


def _with_default_weights(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """A recipe that names a backbone and no weights takes that backbone's own, if it has any."""
    if "model.backbone" not in values or "model.pretrained" in values:
        return values
    name = str(values["model.backbone"]).lower()
    spec = BACKBONES.built_in().get(name) or BACKBONES.all().get(name)
    if spec is None or not spec.weights:
        return {"model.pretrained": None, **values}
    weights = spec.weights[0]
    pixels = {"model.pixel_mean": weights.pixel_mean, "model.pixel_std": weights.pixel_std}
    return {"model.pretrained": weights.name, **pixels, **values}


def make_config(values: Mapping[str, Any]) -> Config:
    """Validates values given by dotted key. The rest take their defaults."""
    defaults, values = Config(), _with_default_weights(_with_options_grouped(values))
    known = defaults.flat()
    if unknown := [key for key in values if key not in known]:
        lines = [_unknown_key(key[:100], known) for key in unknown[:_MOST_UNKNOWN_SHOWN]]
        rest = [f"Unknown keys in all: {len(unknown):,}."] if len(unknown) > len(lines) else []
        raise UserError("\n".join(lines + rest))
    sections: dict[str, dict[str, Any]] = {}
    for dotted, value in values.items():
        section, key = dotted.split(".")
        sections.setdefault(section, {})[key] = getattr(defaults, section).spelling(key, value)
    try:
        # Through JSON, where strict validation takes a list for a tuple.
        return Config.model_validate_json(json.dumps(sections, default=str, skipkeys=True))
    except ValidationError as error:
        faults = dict.fromkeys(_describe(fault, values) for fault in error.errors())
        raise UserError("\n".join(faults)) from None


def read_stored_recipe(path: Path) -> Config:
    """Reads a run's own recipe. It needs none of the plugins that the recipe names."""
    return make_config(_read_recipe(path))


def load_config(path: Path, overrides: Iterable[str] | Mapping[str, Any] = ()) -> Config:
    """Reads a recipe, by its path or a shipped one's name, then applies `key=value` overrides."""
    config = make_config(overridden(_read_recipe(find_recipe(path)), parse_overrides(overrides)))
    config.check_plugins()
    return config


def dump_config(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
