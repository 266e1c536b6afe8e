"""Imports point down the layers, and only the backends know what they run on."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import sparseclust

PACKAGE = Path(sparseclust.__file__).parent
LAYERS = [
    {"extras", "methods", "notices", "parameters", "progress"},
    {"backends"},
    {"features", "graph", "linalg", "validation"},
    {"agchk", "base", "diffusion", "egae", "metrics", "relaxed_kmeans"},
    {"__main__", "analysis", "cli", "columns", "datasets", "io", "persistence", "plot", "report"},
]
LEVELS = {part: level for level, layer in enumerate(LAYERS) for part in layer}
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


def test_imports_point_down():
    for module, path in FILES.items():
        part = module.split(".")[1]
        for name in imports(ast.walk(ast.parse(path.read_text("utf-8")))):
            if name in FILES:
                assert LEVELS[name.split(".")[1]] <= LEVELS[part], f"{module} imports {name}"
            if name.split(".")[0] in ("numba", "llvmlite", "cupy", "dask", "distributed"):
                assert part == "backends", f"{module} imports {name}"


def test_modules_load_in_some_order():
    needs = {
        module: set(imports(ast.parse(path.read_text("utf-8")).body))
        for module, path in FILES.items()
    }
    assert set(TopologicalSorter(needs).static_order()) >= set(FILES)
