"""Times workloads in the importable fastnorm and in another build of its module, turn by turn.

Usage: time_builds.py OTHER_CORE.so OPERATION[:SHAPE[:TYPE[:LAYOUT]]]...
"""

import importlib.util
import statistics
import sys
from functools import partial
from types import ModuleType

import ml_dtypes  # noqa: F401 (gives NumPy the name "bfloat16")

from fastnorm._bench.command import median_seconds
from fastnorm._bench.workloads import SHAPES, Workload

ROUNDS = 9


def load(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("other._core", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def workload(operation: str, shape: str = "", dtype: str = "", layout: str = "NCHW") -> Workload:
    nchw = tuple(map(int, shape.split("x"))) if shape else SHAPES[operation]
    return Workload(operation, nchw, layout, dtype or "float32")


def main() -> None:
    other = load(sys.argv[1])
    print(f"{'microseconds, with out=':52}{'kept':>10}{'now':>10}{'speed-up':>10}")
    for w in (workload(*text.split(":")) for text in sys.argv[2:]):
        now = w.call(w.inputs(), reuse_output=True)
        before = partial(getattr(other, w.function), *now.args, **now.keywords)
        rounds = [[median_seconds(call, 0.01) for call in (before, now)] for _ in range(ROUNDS)]
        old, new = (statistics.median(times) * 1e6 for times in zip(*rounds, strict=True))
        print(f"{w!s:52}{old:10.1f}{new:10.1f}{statistics.median(a / b for a, b in rounds):10.2f}")


if __name__ == "__main__":
    main()
