"""Imports point down the list in CONTRIBUTING.md, form no cycle, and reach MindSpore only from the top."""

import ast
import graphlib
from pathlib import Path

import pytest

from tests.support import REPO, run_python, succeeded

# From the bottom up. A package may import those before it. `__init__` is `mindreid` itself.
WITHOUT_MINDSPORE = "errors extras files memory names outputs text registry config data retrieval storage"
WITH_MINDSPORE = (
    "device layers losses models embedding evaluation training "
    "reporting export importing launch doctor api __init__ cli __main__"
)
ORDER = f"{WITHOUT_MINDSPORE} {WITH_MINDSPORE}".split()

# These point down, but would tie together parts that are meant to change on their own.
FORBIDDEN = [
    ("models", "losses"),
    ("reporting", "training"),
    ("retrieval", "data"),
    *((f"storage.{name}", "data") for name in ("any_model", "card", "exported", "model", "state", "tensors")),
]


def _statements(node):
    """Those inside functions count too, but not those that only a type checker follows."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from _statements(child)


def import_graph(package):
    """Returns each module with those that it imports. Ours are named from the package down."""
    paths = {
        ".".join(path.relative_to(package).with_suffix("").parts): path for path in package.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}

    def imported(statement):
        for alias in statement.names:
            assert not getattr(statement, "level", 0), "imports are absolute"
            name = f"{statement.module}.{alias.name}" if isinstance(statement, ast.ImportFrom) else alias.name
            top, _, rest = name.partition(".")
            if top == "mindspore":
                yield top
            elif top == "mindreid" and rest != "__version__":
                yield rest if rest in paths else rest.rpartition(".")[0] or "__init__"

    return {
        name: {
            each for statement in _statements(ast.parse(path.read_bytes())) for each in imported(statement)
        }
        for name, path in paths.items()
    }


def wrong_imports(graph):
    def is_wrong(module, imported):
        own, other = (name.partition(".")[0] for name in (module, imported))
        if other == "mindspore":
            return own in WITHOUT_MINDSPORE.split()
        return (
            ORDER.index(other) > ORDER.index(own) or (own, other) in FORBIDDEN or (module, other) in FORBIDDEN
        )

    return sorted(
        f"{module} -> {each}" for module in graph for each in graph[module] if is_wrong(module, each)
    )


def cycle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


@pytest.fixture(scope="module")
def graph():
    return import_graph(REPO / "src/mindreid")


def test_every_package_has_a_place_in_the_order(graph):
    assert {name.partition(".")[0] for name in graph} <= set(ORDER)


def test_imports_point_down(graph):
    assert wrong_imports(graph) == []


def test_no_modules_import_each_other(graph):
    assert cycle_in(graph) == []


def test_the_lower_packages_load_no_mindspore(graph):
    lower = [f"mindreid.{name}" for name in graph if name.partition(".")[0] in WITHOUT_MINDSPORE.split()]
    succeeded(
        run_python("-c", f"import sys, mindreid, {', '.join(lower)}; assert 'mindspore' not in sys.modules")
    )


def test_these_checks_find_each_kind_of_fault():
    sources = {
        "data/__init__.py": "def read():\n    from mindreid.storage import card",
        "storage/card.py": "import mindreid.data\nfrom mindspore import nn",
        "config.py": "if TYPE_CHECKING:\n    from mindreid.data import read",
    }
    for name, text in sources.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    graph = import_graph(Path())
    assert wrong_imports(graph) == [
        "data -> storage.card",
        "storage.card -> data",
        "storage.card -> mindspore",
    ]
    assert set(cycle_in(graph)) == {"data", "storage.card"}
