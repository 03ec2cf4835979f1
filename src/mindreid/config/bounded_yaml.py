"""YAML within limits, since a few hundred bytes of aliases can stand for gigabytes."""

from typing import Any

import yaml

from mindreid.errors import UserError

MOST_BYTES = 2**20
MOST_BASES = 32  # files that each build on the next

_MOST_DEPTH = 32
_MOST_VALUES = 10_000


class BoundedLoader(yaml.SafeLoader):
    """It counts an alias as all that it stands for, before anything is built."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._values = self._letters = self._depth = self._deepest = 0
        self._sizes: dict[yaml.Node, tuple[int, int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        mark = event.start_mark
        before, outer_deepest = (self._values, self._letters), self._deepest
        size = (1, len(getattr(event, "value", "")), 1)
        if isinstance(event, yaml.AliasEvent) and event.anchor in self.anchors:
            if self.anchors[event.anchor] not in self._sizes:
                raise yaml.MarkedYAMLError(problem="a value refers to itself", problem_mark=mark)
            size = self._sizes[self.anchors[event.anchor]]
        self._values, self._letters = self._values + size[0], self._letters + size[1]
        self._deepest = self._depth + size[2]
        for is_over, problem in (
            (self._deepest > _MOST_DEPTH, f"it is nested more than {_MOST_DEPTH} deep"),
            (self._values > _MOST_VALUES, f"it has more than {_MOST_VALUES:,} keys and values, with aliases"),
            (self._letters > MOST_BYTES, "its aliases stand for more than 1 MB"),
        ):
            if is_over:
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        self._sizes[node] = (self._values - before[0], self._letters - before[1], self._deepest - self._depth)
        self._deepest = max(self._deepest, outer_deepest)
        return node


def parse_yaml(text: str, loader: type[BoundedLoader], source: object) -> Any:
    try:
        return yaml.load(text, loader)
    # PyYAML lets Python's own errors through for a value that does not fit its tag.
    except (yaml.YAMLError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        mend = "\nPut quotes around text that starts with * or {." if "alias" in str(error)[:40] else ""
        raise UserError(f"{source} is not valid YAML: {str(error)[:1000]}{mend}") from None
