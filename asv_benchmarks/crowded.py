"""Times a call while other work wants the cores: a process on each other core that loops on it
too, a matrix product before each call, or other threads that make the same call at once.

Times are means, since a median would hide the few calls that wait for a time slice.

Usage: python -m asv_benchmarks.crowded [SECONDS]
"""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.synchronize import Barrier

import numpy as np

import fastnorm
from fastnorm._bench.catalogue import typical
from fastnorm._bench.timing import Call, call_times
from fastnorm._bench.workloads import Workload

CORES = fastnorm.get_num_threads()
WORKLOADS = [
    *(replace(typical("layer_norm"), nchw=(rows, 768)) for rows in (128, 512, 16384)),
    typical("group_norm", "NHWC"),
]
CALLERS = 2 * CORES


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


def beside_processes(workload: Workload, threads: int | None, budget: float) -> float:
    with crowd(workload, threads):
        return mean_seconds(workload.call(workload.inputs()), budget)


def after_products(workload: Workload, threads: int | None, budget: float) -> float:
    """Of the norm alone. The BLAS threads keep spinning for a while after each product."""
    fastnorm.set_num_threads(threads)
    call, times = workload.call(workload.inputs()), []
    x, weight = np.ones((128, 384), np.float32), np.ones((384, 384), np.float32)
    end = time.perf_counter() + budget
    while not times or time.perf_counter() < end:
        x @ weight
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.fmean(times)


def from_threads(workload: Workload, threads: int | None, budget: float) -> float:
    """The time between two calls that end, while each thread loops on arrays of its own."""
    fastnorm.set_num_threads(threads)
    calls = [workload.call(workload.inputs()) for _ in range(CALLERS)]
    with ThreadPoolExecutor(CALLERS) as pool:
        means = pool.map(lambda call: mean_seconds(call, budget), calls)
        return 1 / sum(1 / mean for mean in means)


def report(
    name: str,
    measure: Callable[[Workload, int | None, float], float],
    workload: Workload,
    budget: float,
) -> None:
    one, every, default = (measure(workload, threads, budget) for threads in (1, CORES, None))
    call = workload.call(workload.inputs())
    call_times(call, min(budget, 1))
    recovered = mean_seconds(call, budget / 8)
    call_times(call, budget / 2)
    quiet = mean_seconds(call, budget / 8)
    ratios = " | ".join(f"{r:.2f}" for r in (every / one, default / one, recovered / quiet))
    print(f"| {name} | {workload} | {one * 1e6:.0f} µs | {ratios} |", flush=True)


def main() -> None:
    budget = float(sys.argv[1]) if len(sys.argv) > 1 else 4
    print("| beside | workload | one thread | all threads | default | default, 1 s later |")
    print("| --- | --- |" + " ---: |" * 4)
    for workload in WORKLOADS:
        report("another process", beside_processes, workload, budget)
    report("a matrix product", after_products, replace(WORKLOADS[0], nchw=(128, 384)), budget)
    for workload in WORKLOADS[:2]:
        report(f"{CALLERS - 1} other threads", from_threads, workload, budget)


if __name__ == "__main__":
    main()
