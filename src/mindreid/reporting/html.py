"""What every page shares: one HTML file that needs no script and no other file."""

import logging
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mindreid.errors import printable, some_of
from mindreid.outputs import OutputKind, head_of
from mindreid.reporting.pictures import data_url, tile

log = logging.getLogger(__name__)


class Page:
    """The page that one command writes from a template."""

    def __init__(self, command: str, template: str, missing_hint: str = "") -> None:
        self._generator, self._template, self._missing_hint = f"mindreid {command}", template, missing_hint
        self.kind = OutputKind(f"a page from `{self._generator}`", self._recognises)

    def _recognises(self, path: Path) -> bool:
        head, mark = head_of(path), f'<meta name="generator" content="{self._generator}">'
        return head.startswith(b"<!DOCTYPE html>") and mark.encode() in head

    def render(self, path: Path, shared: Mapping[str, Any], **values: Any) -> None:
        """The template's macros see `shared` too."""
        missing: set[str] = set()

        def source(file: str, box: Any) -> tuple[str, int, int] | None:
            if picture := tile(file, box):
                return data_url(picture), *picture.size
            missing.add(file)
            return None

        environment = Environment(
            loader=PackageLoader("mindreid.reporting"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        )
        environment.filters |= {"percent": "{:.2%}".format, "file_name": lambda path: PurePath(path).name}
        environment.globals |= {"source": source, "generator": self._generator, **shared}
        self.kind.write_text(path, environment.get_template(self._template).render(**values))
        if missing:
            names = printable(some_of(sorted(missing)))
            log.warning("WARNING: Images that have gone: %s.%s", names, self._missing_hint)
