"""The backbones, losses and dataset layouts that a recipe can name. This does not import MindSpore.

A built-in one registers itself in its own file. An installed package does the same in a module that it names
in the entry-point group `mindreid.plugins`. A name is only ever looked up here, and is never imported.
"""

import importlib
import inspect
import logging
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np
from pydantic import ConfigDict, ValidationError, create_model

from mindreid.errors import UserError

if TYPE_CHECKING:
    from mindreid.config.model import ModelConfig
    from mindreid.config.schema import Config

log = logging.getLogger(__name__)

PLUGIN_GROUP = "mindreid.plugins"
NAME = r"[a-z0-9][a-z0-9_-]{0,63}"
IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)

Spec = TypeVar("Spec")
Registered = TypeVar("Registered")
Weights = dict[str, np.ndarray]


@cache
def load_plugins() -> list[str]:
    """Imports every installed plugin, once. Returns a line for each that failed."""
    failures = []
    for entry in sorted(entry_points(group=PLUGIN_GROUP), key=lambda entry: entry.name):
        try:
            entry.load()
        except Exception as error:  # one broken package must not stop work that does not need it
            failures.append(f"The plugin {entry.name} failed to load: {type(error).__name__}: {error}")
            log.warning("WARNING: %s", failures[-1])
    return failures


class Registry(Generic[Spec]):
    """Specs by name. The built-in ones are in the modules of `package`, which are imported on first use."""

    def __init__(self, kind: str, package: str) -> None:
        self.kind, self._package, self._is_loaded = kind, package, False
        self._built_in: dict[str, Spec] = {}
        self._added: dict[str, Spec] = {}

    def built_in(self) -> Mapping[str, Spec]:
        if not self._is_loaded:
            for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
                importlib.import_module(f"{self._package}.{module.name}")
            self._is_loaded = True
        return self._built_in

    def add_built_in(self, specs: Mapping[str, Spec]) -> None:
        self._built_in.update(specs)

    def add(self, name: str, spec: Spec) -> None:
        """A name may be added again, as when a notebook's cell runs twice. A built-in one may not."""
        if not (isinstance(name, str) and re.fullmatch(NAME, name)):
            raise UserError(f"A {self.kind} needs a name of small letters, digits, _ and -, not {name!r}.")
        if name in self.built_in():
            raise UserError(f"The {self.kind} {name} is built in. Choose another name.")
        self._added[name] = spec

    def all(self) -> dict[str, Spec]:
        load_plugins()
        return self._added | dict(self.built_in())

    def find(self, name: str) -> Spec | None:
        """Plugins are loaded only for a name that is not known yet."""
        return self.built_in().get(name) or self._added.get(name) or self.all().get(name)

    def __getitem__(self, name: str) -> Spec:
        if (spec := self.find(name)) is None:
            lines = [
                f"The {self.kind} '{name}' is not built in, and no installed plugin registers it. Check the "
                f"name, or install the package that adds it. Known: {', '.join(sorted(self.all()))}.",
                *load_plugins(),
            ]
            raise UserError("\n".join(lines))
        return spec


def with_options(
    function: Callable[..., Any], given: Mapping[str, Any], options: Mapping[str, Any], key: str
) -> dict[str, Any]:
    """The arguments for `function`: those of `given` that it names, and the recipe's options, checked.

    Its first parameter is left to the caller. Every other one is an option, under the recipe key `key`.
    """
    module = getattr(function, "func", function).__module__  # where annotations in quotes are looked up
    parameters = list(inspect.signature(function).parameters.values())[1:]
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    own = {each.name: each for each in named if each.name not in given}
    if unknown := sorted(options.keys() - own.keys()):
        raise UserError(f"Unknown recipe key '{key}.{unknown[0]}'. The options: {', '.join(own) or 'none'}.")
    fields: dict[str, Any] = {
        name: (
            Any if each.annotation is each.empty else each.annotation,
            ... if each.default is each.empty else each.default,
        )
        for name, each in own.items()
    }
    rules = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, protected_namespaces=())
    try:
        checked = create_model("Options", __config__=rules, __module__=module, **fields)(**options)
    except ValidationError as error:
        faults = (f"{key}.{fault['loc'][0]}: {fault['msg']}." for fault in error.errors())
        raise UserError("\n".join(faults)) from None
    return {each.name: given[each.name] for each in named if each.name in given} | dict(checked)


@dataclass(frozen=True)
class Pretrained:
    """Published weights of a backbone, and the images that they were trained on."""

    name: str  # on Hugging Face, or the folder that the user brings them to
    image_size: tuple[int, int] = (224, 224)
    pixel_mean: tuple[float, float, float] = IMAGENET_MEAN
    pixel_std: tuple[float, float, float] = IMAGENET_STD
    to_bring: str | None = None  # the file and its home, if they are not on Hugging Face


@dataclass(frozen=True, kw_only=True)
class BackboneSpec:
    """All that mindreid knows about one backbone. Only `build` may import MindSpore."""

    weights: tuple[Pretrained, ...] = ()  # the first is the default of model.pretrained
    keys: tuple[str, ...] = ("pool", "parts")  # those of config.model.OPTIONAL_KEYS that it takes
    has_branches: bool = False  # whether model.parts may be mgn
    is_large: bool = False  # a process that trains it takes about 2 GB before any image
    is_plain: bool = False  # it is made of MindSpore's own cells, and not of `layers`

    def build(self, config: "Config", layers: Any) -> Any:
        """Returns a Cell made of `layers`. Any further parameter of this method is a key of model.options.

        The Cell has `channels`, and `stages()`, which lists the cells of each stage. It takes normalised
        images, then its draws if it has any. It returns a feature map, or a tuple with one for each branch.
        If `keys` lacks "pool", it returns float32 features [N, channels] instead.
        """
        raise NotImplementedError

    def check(self, config: "Config") -> None:
        """Raises ValueError for a recipe that this backbone cannot follow."""

    def stage_count(self) -> int | None:
        """The length of `stages()`, if it is known before the Cell is built."""
        return None

    def draws(self, model: "ModelConfig") -> int:
        """How many uniform random numbers it needs for each image in training."""
        return 0

    def image_bytes(self, config: "Config") -> float:
        """An estimate of the activations of one image in training, in the lowered layers. 0 is unknown."""
        return 0

    def convert(self, weights: Weights, model: "ModelConfig") -> Weights:
        """Gives another library's weights the names and shapes of this Cell's parameters."""
        return weights

    def resize(self, weights: Weights, shapes: Mapping[str, tuple[int, ...]]) -> Weights:
        """Fits weights from another image size to `shapes`. Here the names start with `backbone.`."""
        return weights

    def arguments(self, model: "ModelConfig") -> dict[str, Any]:
        return with_options(partial(self.build, cast(Any, None)), {}, model.options, "model.options")


@dataclass(frozen=True, kw_only=True)
class PlainBackbone(BackboneSpec):
    """A function that returns an ordinary Cell."""

    make: Callable[..., Any]
    rename: Callable[[Weights], Weights] | None = None
    is_plain: bool = True

    def build(self, config: "Config", layers: Any, **options: Any) -> Any:
        return self.make(config, **options)

    def convert(self, weights: Weights, model: "ModelConfig") -> Weights:
        return self.rename(weights) if self.rename else weights

    def arguments(self, model: "ModelConfig") -> dict[str, Any]:
        return with_options(self.make, {}, model.options, "model.options")


BACKBONES: Registry[BackboneSpec] = Registry("backbone", "mindreid.models.backbones")


def register_backbone(
    name: str, *, weights: tuple[Pretrained, ...] = (), rename: Callable[[Weights], Weights] | None = None
) -> Callable[[Registered], Registered]:
    """Makes `model.backbone=NAME` call the decorated function, which takes the recipe and returns a Cell.

    The Cell takes normalised NCHW images and returns an NCHW feature map. Further parameters of the function
    are the keys of `model.options`. `weights` lists pretrained weights, and `rename` gives a file's arrays
    the names of the Cell's parameters. A `BackboneSpec` may stand in place of the function.
    """

    def register(make: Any) -> Any:
        is_spec = isinstance(make, BackboneSpec)
        BACKBONES.add(name, make if is_spec else PlainBackbone(make=make, weights=weights, rename=rename))
        return make

    return register


def find_weights(name: str) -> tuple[str, Pretrained] | None:
    """The built-in backbone that published weights belong to, and their description."""
    listed = ((backbone, each) for backbone, spec in BACKBONES.built_in().items() for each in spec.weights)
    return next((pair for pair in listed if pair[1].name.lower() == name.lower()), None)
