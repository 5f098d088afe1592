"""Fails where the C breaks the structure that docs/design.md describes.

Each file opens with a comment, includes go down the layers, no path includes another, and no
sources call each other in a circle.

Usage: python tools/c_structure.py [FOLDER]
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

CSRC = Path(__file__).resolve().parent.parent / "fastnorm/csrc"
# From the top down. private.h only declares, as the public header does.
LAYERS = [
    *("api", "dispatch", "paths", "staging", "core"),
    *("targets", "kernels", "simd", "runtime", "private"),
]


def layer_of(file: Path) -> str:
    """A kernel belongs to the layer of kernels, though it lies beside its driver."""
    return "kernels" if file.name.startswith("kernel") else Path(file.parts[0]).stem


def may_include(file: Path, header: Path) -> bool:
    if header.parts[0] == "paths" and header.parent != file.parent:
        is_main_header = header.stem == header.parent.name
        return layer_of(file) == ("dispatch" if is_main_header else "targets")
    return LAYERS.index(layer_of(header)) >= LAYERS.index(layer_of(file))


def faults_of_file(root: Path, file: Path, text: str) -> Iterator[str]:
    if not text.startswith("/*"):
        yield f"{file} does not open with what it is for"
    for name in re.findall(r'^#include "(?!fastnorm\.h)(.*)"', text, re.MULTILINE):
        header = (root / file.parent / name).resolve().relative_to(root)
        if not may_include(file, header):
            yield f"{file} must not include {header}"


def circles(sources: dict[Path, str]) -> Iterator[str]:
    """A source depends on each other one that defines a function which it names."""
    code = {file: re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL) for file, text in sources.items()}
    definition = re.compile(
        r"^(?!static)\w[^;{(=]*?\b((?:fn|fastnorm)_\w+)\([^;{]*\{", re.MULTILINE
    )
    homes = {name: file for file, text in code.items() for name in definition.findall(text)}
    callees = {
        file: {homes[word] for word in re.findall(r"\w+", text) if word in homes} - {file}
        for file, text in code.items()
    }
    try:
        graphlib.TopologicalSorter(callees).prepare()
    except graphlib.CycleError as error:
        yield "a circle of calls: " + ", ".join(map(str, error.args[1]))


def faults(root: Path) -> Iterator[str]:
    files = {path.relative_to(root): path.read_text() for path in sorted(root.rglob("*.[ch]"))}
    for file, text in files.items():
        yield from faults_of_file(root, file, text)
    yield from circles({file: text for file, text in files.items() if file.suffix == ".c"})


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]).resolve() if sys.argv[1:] else CSRC)) or 0)
