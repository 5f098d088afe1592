"""Writes fastnorm/_capi.pxd, Cython's copy of the declarations in the C headers.

`tools/develop.py --regenerate` runs it before the build. A test checks that the file is current.
"""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PXD = ROOT / "fastnorm/_capi.pxd"
# Each header as the compiler includes it, and the include folder that holds it.
HEADERS = {"fastnorm.h": "include", "csrc/private.h": "fastnorm"}

PREAMBLE = """\
# The C declarations for Cython. tools/write_pxd.py writes this file from the headers, which also
# hold the documentation. A type such as fastnorm_array is called Array here.

from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t
"""
# Most arguments have this type, so the bindings have a short name for it.
ARRAY_POINTER = """
cdef extern from *:
    ctypedef const Array *ArrayPtr "const fastnorm_array *"
"""


def cython_name(c_type: str) -> str:
    """NewEntries for fn_new_entries."""
    return c_type.partition("_")[2].title().replace("_", "")


def declarations(header: str, types: dict[str, str]) -> Iterator[str]:
    """The lines of a header's extern block. `types` gains the Cython name of each typedef."""
    code = re.sub(r"/\*.*?\*/|//[^\n]*", "", header, flags=re.DOTALL)
    constants = re.findall(r"#define (\w+) \d+$", code, re.MULTILINE)
    for body in re.findall(r"enum \{(.*?)\}", code, re.DOTALL):
        constants += re.findall(r"(\w+) =", body)
    yield from ("enum:", *(f"    {name}" for name in constants))

    code = re.sub(r'^(#.*|extern "C" \{|\})$|enum \{[^}]*\};', "", code, flags=re.MULTILINE)
    code = " ".join(code.split()).replace("( ", "(").replace("(void)", "()")
    typedefs = re.findall(r"typedef (?:struct [^}]*\} |\w+ (?:\(\*)?)(\w+)", code)
    types |= {name: cython_name(name) for name in typedefs}

    def translated(text: str) -> str:
        text = text.replace("struct ", "")
        return re.sub(r"\w+", lambda word: types.get(word[0], word[0]), text).strip()

    # A statement ends at a semicolon outside braces.
    for statement in re.findall(r" *((?:\{.*?\}|[^;])+);", code):
        if struct := re.fullmatch(r"typedef struct.*\{(.*); \} (\w+)", statement):
            yield f'ctypedef struct {types[struct[2]]} "{struct[2]}":'
            for field in struct[1].split(";"):
                # Cython warns of several pointers in one declaration.
                first, *more = translated(field).split(", *")
                yield f"    {first}"
                yield from (f"    {first.partition('*')[0]}*{name}" for name in more)
        elif statement.startswith("typedef"):
            name = next(word for word in typedefs if re.search(rf"\b{word}(\)\(|$)", statement))
            yield "c" + translated(statement).replace(types[name], f'{types[name]} "{name}"', 1)
        else:
            yield translated(statement)


def wrapped(line: str) -> str:
    """Indents a line, and breaks a long one between its parameters."""
    if len(line) <= 96:
        return f"    {line}"
    start, _, parameters = line.rpartition("(")
    unbreakable = re.sub("(?<!,) ", "\0", parameters)
    lines = textwrap.indent(textwrap.fill(unbreakable, 92), " " * 8)
    return f"    {start}(\n{lines}".replace("\0", " ")


def pxd() -> str:
    text, types = PREAMBLE, {"bool": "bint"}
    for name, folder in HEADERS.items():
        text += f'\n\ncdef extern from "{name}" nogil:\n'
        for line in declarations((ROOT / folder / name).read_text(), types):
            text += f"{wrapped(line)}\n"
    return f"{text}\n{ARRAY_POINTER}"


if __name__ == "__main__":
    PXD.write_text(pxd())
