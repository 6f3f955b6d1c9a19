"""The rules in docs/architecture.md that a test can enforce."""

import ast
import inspect
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import mstyle_core as ms

CORE = Path(__file__).parents[1] / "mstyle_core"
LAYERS = ["errors", "settings", "ops", "io", "models", "scene", "style", "job", "stages"]


def build_import_graph():
    """Return each module's imports of library modules, including those inside functions, as tuples of names."""
    graph = {}
    for path in CORE.rglob("*.py"):
        parts = path.relative_to(CORE.parent).with_suffix("").parts
        nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if getattr(node, "level", 0)]
        names = [
            resolve_name("." * node.level + (node.module or node.names[0].name), ".".join(parts[:-1])) for node in nodes
        ]
        graph[tuple(part for part in parts[1:] if part != "__init__")] = {tuple(name.split(".")[1:]) for name in names}
    return graph


def test_layers_import_only_lower_layers_and_stages_are_independent():
    edges = [
        (module, dependency)
        for module, dependencies in build_import_graph().items()
        for dependency in dependencies
        if module[0] in LAYERS
    ]
    assert len(edges) > 100
    for module, dependency in edges:
        if module[0] == dependency[0] == "stages":
            assert dependency[1] == module[1], (module, dependency)
        else:
            assert dependency[0] in LAYERS[: LAYERS.index(module[0]) + 1], (module, dependency)


def test_import_graph_has_no_cycle():
    assert ("pipeline",) in TopologicalSorter(build_import_graph()).static_order()


def test_public_names_are_callable_and_have_docstrings():
    for name in ms.__all__:
        assert callable(getattr(ms, name)), name
        # `accept_settings` gives every wrapper a docstring, so check the wrapped function.
        assert inspect.unwrap(getattr(ms, name)).__doc__, name


def test_cli_import_does_not_import_torch():
    code = "import sys, mstyle_core.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
