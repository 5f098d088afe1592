"""The examples in docstrings and docs run, and the generated files are current."""

import doctest
import importlib
import inspect
import re
import runpy
from importlib.metadata import version

import numpy as np
import pytest
from processes import TESTS

import fastnorm

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "name", ["", ".nn", ".sklearn", ".dask", ".frames", ".xarray", ".torch", ".torch.functional"]
)
def test_public_names_have_examples_that_run(name):
    if "torch" in name:
        pytest.importorskip("torch")
    module = importlib.import_module(f"fastnorm{name}")
    for public in (getattr(module, key) for key in module.__all__):
        if not callable(public):
            continue
        assert "_SupportsArray" not in str(inspect.signature(public)), public
        assert not re.search(r"\b[Aa]s in `", public.__doc__), public
        names = {"np": np, "fastnorm": fastnorm}
        test = doctest.DocTestParser().get_doctest(public.__doc__, names, public.__name__, None, 0)
        outcome = doctest.DocTestRunner().run(test)
        assert outcome.attempted, public
        assert not outcome.failed, public


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    text = page.read_text()
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    for optional in re.findall(r"\bimport (torch|numba)\b", code):
        pytest.importorskip(optional)
    monkeypatch.chdir(tmp_path)
    exec(compile(code, page.name, "exec"), {"__name__": "page"})


@pytest.mark.parametrize("kind", ["pxd", "stub"])
def test_a_generated_file_is_current(kind):
    tool = runpy.run_path(str(ROOT / f"tools/write_{kind}.py"))
    assert tool[kind]() == tool[kind.upper()].read_text(), "run tools/develop.py --regenerate"


def test_one_version():
    assert fastnorm.__version__ == version("fastnorm-cpu")
