"""Builds the one extension module. Everything else is in pyproject.toml."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from typing import Any

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Apple's compiler has no OpenMP. FASTNORM_OPENMP=0 or 1 overrides the default.
WANTS_OPENMP = os.environ.get("FASTNORM_OPENMP", "0" if sys.platform == "darwin" else "1") != "0"
OPENMP = ["-fopenmp"] * WANTS_OPENMP
# Compensated sums need each operation rounded as it is written.
FLAGS = ["-std=c11", "-O2", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]


class BuildInParallel(build_ext):
    """setuptools compiles an extension's files one by one, and the kernels take a while."""

    def build_extensions(self) -> None:
        compile_serially = self.compiler.compile

        def compile_each(sources: list[str], **options: Any) -> list[str]:
            with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
                objects = pool.map(lambda source: compile_serially([source], **options), sources)
                return [path for (path,) in objects]

        self.compiler.compile = compile_each
        super().build_extensions()


# In reverse order, the kernels in targets/ start first. They take by far the longest.
SOURCES = sorted(glob("fastnorm/csrc/**/*.c", recursive=True), reverse=True)

core = Extension(
    "fastnorm._core",
    ["fastnorm/_core.pyx", *SOURCES],
    depends=glob("include/*.h") + glob("fastnorm/**/*.h", recursive=True),
    include_dirs=["include", "fastnorm", numpy.get_include()],
    define_macros=[
        ("NPY_NO_DEPRECATED_API", "NPY_1_22_API_VERSION"),
        ("NPY_TARGET_VERSION", "NPY_1_22_API_VERSION"),
        ("FASTNORM_HIDDEN", None),
    ],
    extra_compile_args=FLAGS + OPENMP,
    extra_link_args=OPENMP,
    libraries=["m"],
)

setup(ext_modules=cythonize([core], build_dir="build"), cmdclass={"build_ext": BuildInParallel})
