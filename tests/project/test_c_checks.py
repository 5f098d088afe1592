"""The two checks that .ci/lint runs on the C find what they are for."""

import subprocess
import sys

import pytest
from processes import TESTS

TOOLS = TESTS.parent / "tools"


def complaint(tool, target):
    done = subprocess.run([sys.executable, TOOLS / tool, target], capture_output=True, text=True)
    assert bool(done.returncode) == bool(done.stdout + done.stderr)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"api/a.c": '#include "../dispatch.h"', "dispatch.h": '#include "paths/b/b.h"'}, None),
        ({"paths/a/kernel.h": '#include "../../kernels/table.h"'}, None),
        ({"core/a.h": '#include "../staging/b.h"'}, "core/a.h must not include staging/b.h"),
        ({"paths/a/a.c": '#include "../b/b.h"'}, "must not include paths/b/b.h"),
        ({"api/a.c": '#include "../paths/b/b.h"'}, "must not include paths/b/b.h"),
        ({"dispatch.h": '#include "paths/b/worker.h"'}, "must not include paths/b/worker.h"),
        ({"paths/a/kernel.h": '#include "a.h"'}, "must not include paths/a/a.h"),
        (
            {"core/a.c": "void fn_a(void) { fn_b(); }", "core/b.c": "void fn_b(void) { fn_a(); }"},
            "a circle of calls",
        ),
    ],
)
def test_the_layers(tmp_path, files, expected):
    for name, code in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"/* What it is for. */\n{code}\n")
    found = complaint("c_structure.py", tmp_path)
    assert expected in found if expected else not found


def test_a_file_must_say_what_it_is_for(tmp_path):
    (tmp_path / "dispatch.c").write_text("int a;\n")
    assert "does not open with" in complaint("c_structure.py", tmp_path)


@pytest.mark.parametrize(
    ("body", "is_joined"),
    [
        ("a = 1, b = 2;", True),
        ("if (a) g(a), g(b);", True),
        ("int c = 1, d = 2;", True),
        ("int c, d;", False),
        ("for (a = 0, b = 0; a < 2; a++, b++) g(a, b);", False),
        ("int c[] = {1, 2};", False),
    ],
)
def test_one_statement_a_line(tmp_path, body, is_joined):
    (tmp_path / "a.c").write_text(f"void f(int a, int b) {{\n    {body}\n}}\n")
    assert ("a.c:2:" in complaint("c_statements.py", tmp_path / "a.c")) == is_joined


def test_a_macro_of_list_items_does_not_join_the_next_statement(tmp_path):
    code = "#define ITEM(a) \\\n    {#a, a},\n\nitem all[] = {ITEM(1)};\nint c = 1, d = 2;\n"
    (tmp_path / "a.c").write_text(code)
    found = complaint("c_statements.py", tmp_path / "a.c")
    assert found.count("a.c:") == 1
    assert "a.c:5:" in found
