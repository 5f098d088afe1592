"""Times a call while a process on each other core loops on it too, and then as those stop.

Times are means, since a median would hide the few calls that wait for a time slice.

Usage: python -m asv_benchmarks.crowded [SECONDS]
"""

import multiprocessing
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.synchronize import Barrier

import fastnorm
from fastnorm._bench.catalogue import typical
from fastnorm._bench.timing import Call, call_times
from fastnorm._bench.workloads import Workload

CORES = fastnorm.get_num_threads()
WORKLOADS = [
    *(replace(typical("layer_norm"), nchw=(rows, 768)) for rows in (128, 512, 16384)),
    typical("group_norm", "NHWC"),
]


def loop(workload: Workload, threads: int | None, ready: Barrier) -> None:
    fastnorm.set_num_threads(threads)
    call = workload.call(workload.inputs())
    ready.wait()
    while True:
        call()


@contextmanager
def crowd(workload: Workload, threads: int | None) -> Iterator[None]:
    fastnorm.set_num_threads(threads)
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(CORES)
    others = [
        context.Process(target=loop, args=(workload, threads, ready)) for _ in range(CORES - 1)
    ]
    try:
        for process in others:
            process.start()
        ready.wait(60)
        yield
    finally:
        for process in others:
            process.kill()
            process.join()


def mean_seconds(call: Call, budget: float) -> float:
    return statistics.fmean(call_times(call, budget))


def main() -> None:
    budget = float(sys.argv[1]) if len(sys.argv) > 1 else 4
    print("| workload | crowded, one thread | all threads | default | default, 1 s later |")
    print("| --- |" + " ---: |" * 4)
    for workload in WORKLOADS:
        call, crowded = workload.call(workload.inputs()), []
        for threads in (1, CORES, None):
            with crowd(workload, threads):
                crowded.append(mean_seconds(call, budget))
        call_times(call, min(budget, 1))
        recovered = mean_seconds(call, budget / 8)
        fastnorm.set_num_threads(CORES)
        quiet = mean_seconds(call, budget / 8)
        one, every, default = crowded
        ratios = " | ".join(f"{r:.2f}" for r in (every / one, default / one, recovered / quiet))
        print(f"| {workload} | {one * 1e6:.0f} µs | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
