"""The package's modules import each other in no circle, and public names have public homes."""

import ast
import graphlib
import importlib
import inspect
import re
import sys
from pathlib import Path

import pytest
from processes import TESTS, run_script

SOURCE = TESTS.parent / "fastnorm"


def module_of(path, package):
    """All of the Cython files are compiled into one module."""
    if path.suffix != ".py":
        return f"{package.name}._core"
    parts = path.relative_to(package.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def import_statements(path):
    """Those inside functions too. Cython is not Python, so its imports are cut out as text."""
    text = path.read_text()
    if path.suffix != ".py":
        pattern = r"^ *((?:from \S+ import (?:\([^)]*\)|.*))|import [\w.]+.*)"
        text = "\n".join(re.findall(pattern, text, re.MULTILINE))
    nodes = ast.walk(ast.parse(text))
    return [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]


def import_graph(package):
    """For each module, those that it needs. `from a import b` needs `a.b` if that is a module."""
    paths = [path for path in package.rglob("*") if path.suffix in (".py", ".pyx", ".pxi")]
    graph = {module_of(path, package): set() for path in paths}
    for path in paths:
        for node in import_statements(path):
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                assert not node.level, (
                    f"{path} has a relative import, which this test cannot follow"
                )
                inner = (f"{node.module}.{name}" for name in names)
                names = [name if name in graph else node.module for name in inner]
            graph[module_of(path, package)].update(graph.keys() & names)
    return graph


def test_no_circle_of_imports():
    graph = import_graph(SOURCE)
    assert "fastnorm._inputs" in graph["fastnorm._core"]
    assert "fastnorm.sklearn._onnx" in graph["fastnorm.sklearn"]
    graphlib.TopologicalSorter(graph).prepare()  # raises a CycleError that lists the circle


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.py", "def f():\n    from toy import a"),
        ("b.py", "from toy import function"),
        ("part.pxi", "cdef int i\nfrom toy.a import (\n    f,\n)"),
    ],
)
def test_a_circle_is_found(name, text, tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    files = {"__init__.py": "import toy.a", "a.py": "from toy import _core, b", name: text}
    for file, code in ({"b.py": "", "_core.pyx": ""} | files).items():
        (package / file).write_text(code)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(package)).prepare()


@pytest.mark.parametrize("name", ["fastnorm.nn", "fastnorm.sklearn"])
def test_pickle_and_inspect_find_public_names_in_their_public_module(name):
    module = importlib.import_module(name)
    for key in module.__all__:
        assert getattr(module, key).__module__ == name
        assert re.match(rf"(class|def) {key}\(", inspect.getsource(getattr(module, key)))


def test_no_folder_of_tests_can_pass_for_a_package():
    """With tests/ on the path, `import torch` would succeed where PyTorch is not installed."""
    in_subprocess = run_script("import sys; print(*map(os.path.abspath, sys.path), sep='\\n')")
    assert TESTS not in {Path(path).resolve() for path in (*sys.path, *in_subprocess.splitlines())}
