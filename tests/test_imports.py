"""The package's shape. `lint-imports` checks the order of its layers; this checks within them."""

import ast
import graphlib
from pathlib import Path

import seqeval_cli

ROOT = Path(seqeval_cli.__file__).parent
PATHS = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")}
TREES = {name.removesuffix(".__init__"): ast.parse(path.read_bytes()) for name, path in PATHS.items()}


def imported_by(tree):
    """At any depth: inside functions, and under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in names)


def test_no_modules_import_each_other():
    graph = {name: set(imported_by(tree)) & TREES.keys() for name, tree in TREES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == TREES.keys()
