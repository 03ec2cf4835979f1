"""Finds a spec by its name, among the built-in ones and those of plugins, and checks its options."""

import importlib
import inspect
import logging
import pkgutil
import re
from collections.abc import Callable, Container, Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, ValidationError, create_model

from mindreid.errors import UserError

log = logging.getLogger(__name__)

PLUGIN_GROUP = "mindreid.plugins"
NAME = r"[a-z0-9][a-z0-9_-]{0,63}"

Spec = TypeVar("Spec")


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

    def add(self, name: str, spec: Spec, built_in: Container[str]) -> None:
        """A name may be added again, as when a notebook's cell runs twice. A built-in one may not."""
        if not (isinstance(name, str) and re.fullmatch(NAME, name)):
            raise UserError(f"A {self.kind} needs a name of small letters, digits, _ and -, not {name!r}.")
        if name in built_in:
            raise UserError(f"The {self.kind} {name} is built in. Choose another name.")
        self._added[name] = spec

    def all(self) -> dict[str, Spec]:
        load_plugins()
        return {**self.built_in(), **self._added}

    def added(self, name: str) -> Spec:
        """Returns a spec that is not built in. Plugins are loaded only for a name that is not known yet."""
        if name not in self._added:
            load_plugins()
        if name not in self._added:
            known = ", ".join(sorted({*self._built_in, *self._added})) or "none"
            lines = [
                f"The {self.kind} '{name}' is not built in, and no installed plugin registers it. Check the "
                f"name, or install the package that adds it. These are known: {known}.",
                *load_plugins(),
            ]
            raise UserError("\n".join(lines))
        return self._added[name]

    def __getitem__(self, name: str) -> Spec:
        return self.built_in().get(name) or self.added(name)


def with_options(
    function: Callable[..., Any], given: Mapping[str, Any], options: Mapping[str, Any], key: str
) -> dict[str, Any]:
    """Returns the arguments for `function`: those of `given` that it names, and the checked options.

    Its first parameter is left to the caller. Every other one is an option, under the recipe key `key`.
    """
    module = getattr(function, "func", function).__module__  # where annotations in quotes are looked up
    parameters = list(inspect.signature(function).parameters.values())[1:]
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    own = {each.name: each for each in named if each.name not in given}
    spellings = {name.lower(): name for name in own}  # a recipe's keys are read in small letters
    options = {spellings.get(name.lower(), name): value for name, value in options.items()}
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
