"""The `fastnorm` command, whose `bench` times each operation beside NumPy and checks its error."""

import argparse
from collections.abc import Sequence
from functools import partial

import fastnorm
from fastnorm._bench.catalogue import TYPICAL
from fastnorm._bench.formulas import relative_error, with_numpy
from fastnorm._bench.timing import median_seconds
from fastnorm._bench.workloads import Workload


def bench(workloads: Sequence[Workload]) -> None:
    about = fastnorm.info()
    print(f"fastnorm {about['version']}, {about['isa']}, threads: {about['threads']}, float32")
    print(f"{'':48}{'ms':>8}{'GB/s':>8}{'vs NumPy':>10}{'error':>10}")
    for workload in workloads:
        inputs = workload.inputs()
        call = workload.call(inputs)
        error = relative_error(workload, inputs, call())
        seconds = median_seconds(call)
        speedup = median_seconds(partial(with_numpy, workload, inputs)) / seconds
        rate = workload.moved_bytes / seconds / 1e9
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
    workloads = [workload for workload in TYPICAL if match in workload.operation]
    if not workloads:
        names = ", ".join(dict.fromkeys(workload.operation for workload in TYPICAL))
        command.error(f"no operation has {match!r} in its name; they are {names}")
    bench(workloads)
