"""The command line."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

import fastnorm
from fastnorm._bench.formulas import relative_error, with_numpy
from fastnorm._bench.workloads import SHAPES, in_each_layout


def median_seconds(call: Callable[[], object], budget: float = 0.05) -> float:
    """Of at least three calls, and as many more as the budget allows."""
    times: list[float] = []
    end = time.perf_counter() + budget
    while (start := time.perf_counter()) < end or len(times) < 3:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def bench(operations: Sequence[str]) -> None:
    about = fastnorm.info()
    print(f"fastnorm {about['version']}, {about['isa']}, threads: {about['threads']}, float32")
    print(f"{'':48}{'ms':>8}{'GB/s':>8}{'vs NumPy':>10}{'error':>10}")
    for operation in operations:
        for workload in in_each_layout(operation, SHAPES[operation]):
            inputs = workload.inputs()
            call = workload.call(inputs)
            error = relative_error(workload, inputs, call())
            seconds = median_seconds(call)
            speedup = median_seconds(partial(with_numpy, workload, inputs)) / seconds
            rate = sum(workload.passes) * inputs["x"].nbytes / seconds / 1e9
            print(f"{workload!s:48}{seconds * 1e3:8.3f}{rate:8.1f}{speedup:9.1f}x{error:10.1e}")
    print("error: the largest difference from float64, over the largest value")


def main() -> None:
    parser = argparse.ArgumentParser(prog="fastnorm", description=fastnorm.__doc__)
    parser.add_argument("--version", action="version", version=fastnorm.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("bench", help="time each norm beside NumPy, and check its error")
    command.add_argument(
        "match", nargs="?", default="", help="only operations with this in the name"
    )
    match = parser.parse_args().match
    operations = [operation for operation in SHAPES if match in operation]
    if not operations:
        command.error(f"no operation has {match!r} in its name; they are {', '.join(SHAPES)}")
    bench(operations)
