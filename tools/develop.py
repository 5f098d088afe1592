"""Rebuilds what changed for one instruction set, then tests it, and times it beside a kept build.

    python tools/develop.py --keep layer_norm    # before a change
    python tools/develop.py layer_norm           # after it
    python tools/develop.py --regenerate         # after a change to a C header or to a binding

It needs the `test` extra, setuptools, Cython and ninja. Everything goes into build/develop/ISA,
from where Python can import the package; the assembly of each hot loop is in the objects there.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import setuptools  # noqa: F401 (provides distutils)

from distutils.core import run_setup  # isort: skip

ROOT = Path(__file__).resolve().parent.parent
MODULE = f"fastnorm/_core{sysconfig.get_config_var('EXT_SUFFIX')}"
TARGETS = ROOT / "fastnorm/csrc/targets"
ISAS = [path.stem.removesuffix("_f64") for path in sorted(TARGETS.glob("*_f64.c"))]


def ninja_file(isa: str) -> str:
    """The extension of setup.py, with assertions, and an object for each header of kernels."""
    (core,) = run_setup("setup.py", stop_after="init").ext_modules
    flags = [
        *core.extra_compile_args,
        *(f"-I{ROOT / folder}" for folder in [*core.include_dirs, sysconfig.get_path("include")]),
        *(f"-D{name}={value or 1}" for name, value in core.define_macros),
        *("-fPIC", "-DNDEBUG", "-DFASTNORM_DEBUG", f"-DFN_TARGETS=FN_{isa.upper()}"),
    ]
    headers = re.findall(r'#include (".*")', (TARGETS / "all.h").read_text())
    objects = {}
    for source in (ROOT / name for name in core.sources):
        name = f"{source.parent.name}_{source.stem}"
        if source.parent != TARGETS or not name.endswith(("_f32", "_f64")):
            objects[f"{name}.o"] = source, "-Wall -Wextra" * ("csrc" in source.parts)
        elif source.stem.startswith(f"{isa}_"):
            for header in headers:
                own = f"-Wall -Wextra -Wno-unused-function '-DFN_ONE_HEADER={header}'"
                stem = header[1:-3].removeprefix("../").replace("/", "_")
                objects[f"{source.stem}_{stem}.o"] = source, own
    compiler = os.environ.get("CC", "cc")
    return "\n".join(
        [
            "rule compile\n  depfile = $out.d\n  deps = gcc\n  description = $out",
            f"  command = {compiler} {shlex.join(flags)} $own -MMD -MF $out.d -c $in -o $out",
            "rule link\n  description = $out",
            f"  command = {compiler} -shared $in {shlex.join(core.extra_link_args)} -lm -o $out",
            *(f"build {o}: compile {c}\n  own = {own}" for o, (c, own) in objects.items()),
            f"build {MODULE}: link {' '.join(objects)}\n",
        ]
    )


def build(isa: str, folder: Path) -> None:
    sources = shutil.ignore_patterns("csrc", "_bindings", "*.so", "__pycache__")
    shutil.copytree(ROOT / "fastnorm", folder / "fastnorm", ignore=sources, dirs_exist_ok=True)
    (folder / "build.ninja").write_text(ninja_file(isa))
    run(folder, "ninja", "--quiet")


def run(folder: Path, *command: object) -> None:
    environment = os.environ | {"PYTHONPATH": str(folder), "FASTNORM_ISA": ""}
    if status := subprocess.run(list(map(str, command)), cwd=folder, env=environment).returncode:
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "workloads", nargs="*", help="such as rms_norm, or layer_norm_backward:128x768:bfloat16"
    )
    parser.add_argument("--isa", choices=ISAS, default="avx2")
    parser.add_argument(
        "--tests",
        default="paths/test_rows.py",
        help="pytest's arguments, within tests/; '' for none",
    )
    parser.add_argument("--keep", action="store_true", help="compare later builds with this one")
    parser.add_argument(
        "--regenerate", action="store_true", help="rewrite fastnorm/_capi.pxd and _core.pyi"
    )
    options = parser.parse_args()
    os.chdir(ROOT)
    folder = ROOT / "build/develop" / options.isa
    kept = folder / "kept" / Path(MODULE).name
    if options.regenerate:
        run(ROOT, sys.executable, "tools/write_pxd.py")
    build(options.isa, folder)
    if options.regenerate:  # the stub is read from the module, so it needs the new build
        run(folder, sys.executable, ROOT / "tools/write_stub.py")
    if options.tests:
        first, *rest = shlex.split(options.tests)
        run(folder, sys.executable, "-m", "pytest", "-qx", ROOT / "tests" / first, *rest)
    if options.keep or not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        shutil.copy(folder / MODULE, kept)
    if options.workloads:
        run(folder, sys.executable, ROOT / "tools/time_builds.py", kept, *options.workloads)


if __name__ == "__main__":
    main()
