"""Times workloads in the importable fastnorm and in another build of its module, turn by turn.

Usage: time_builds.py OTHER_CORE.so OPERATION[:SHAPE[:TYPE[:LAYOUT]]]...
"""

import importlib.util
import sys
from dataclasses import replace
from functools import partial
from types import ModuleType

import ml_dtypes  # noqa: F401 (gives NumPy the name "bfloat16")

from fastnorm._bench.catalogue import typical
from fastnorm._bench.timing import in_turns
from fastnorm._bench.workloads import Workload


def load(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("other._core", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def workload(operation: str, shape: str = "", dtype: str = "", layout: str = "") -> Workload:
    w = typical(operation)
    nchw = tuple(map(int, shape.split("x"))) if shape else w.nchw
    return replace(w, nchw=nchw, dtype=dtype or w.dtype, layout=layout or w.layout)


def main() -> None:
    other = load(sys.argv[1])
    print(f"{'microseconds, with out=':52}{'kept':>10}{'now':>10}{'speed-up':>10}")
    for w in (workload(*text.split(":")) for text in sys.argv[2:]):
        now = w.call(w.inputs(), reuse_output=True)
        before = partial(getattr(other, w.function), *now.args, **now.keywords)
        seconds, (speedup,) = in_turns([now, before], 0.01, rounds=9)
        print(f"{w!s:52}{seconds * speedup * 1e6:10.1f}{seconds * 1e6:10.1f}{speedup:10.2f}")


if __name__ == "__main__":
    main()
