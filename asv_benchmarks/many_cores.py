"""Simulates the speed-up that 8, 32 and 64 cores would allow each workload of 4 MB or more.

A call's tasks run one after another on this core. Its span is the time outside them, plus the
longest task of each parallel loop, and the speed-up is the time of all those pieces over the span.
It ignores memory bandwidth, traffic between caches, and the time to wake a team. The last column
shows what cutting the work up costs: the pieces for 32 cores, over the time on one thread.

simulated_team.c takes the place of GCC's OpenMP runtime, so fastnorm must be built with GCC. It is
imported only after that library is loaded, since its symbols are bound at import.

Usage: python -m asv_benchmarks.many_cores [PART_OF_A_NAME]
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy the name "bfloat16")
import numpy as np

CORES = (8, 32, 64)
LEAST_BYTES = 4_000_000
ROUNDS = 15
HERE = Path(__file__).resolve().parent


def load_team(folder: str) -> ctypes.CDLL:
    library = f"{folder}/team.so"
    flags = ["-O2", "-shared", "-fPIC", "-o", library]
    subprocess.run([os.environ.get("CC", "cc"), *flags, HERE / "simulated_team.c"], check=True)
    return ctypes.CDLL(library, ctypes.RTLD_GLOBAL)


def check_team(team: ctypes.CDLL) -> None:
    """On the real runtime, every speed-up would come out as 1."""
    import fastnorm

    fastnorm.set_num_threads(2)
    run_tasks(team, lambda: fastnorm.rms_norm(np.ones((1024, 1024), np.float32)), 2)
    if not ctypes.c_int.in_dll(team, "loops").value:
        sys.exit("fastnorm never called the simulated team; it must be built with GCC and OpenMP")


def run_tasks(team: ctypes.CDLL, call: Callable[[], object], most: int) -> tuple[float, np.ndarray]:
    """The seconds outside the tasks, and those of each task of each loop."""
    tasks = np.ctypeslib.as_array((ctypes.c_double * 64 * 16).in_dll(team, "seconds"))
    loops = ctypes.c_int.in_dll(team, "loops")
    tasks[:], ctypes.c_int.in_dll(team, "most_run").value = 0, most
    for _ in range(2):
        loops.value = 0
        start = time.perf_counter()
        call()
        whole = time.perf_counter() - start
    return whole - tasks.sum(), tasks.copy()


def time_pieces(
    team: ctypes.CDLL, call: Callable[[], object], cores: int
) -> tuple[float, np.ndarray]:
    """Each piece counts with its median, which leaves out interrupts."""
    import fastnorm

    fastnorm.set_num_threads(cores)
    # The calling thread would run one task of each loop. After all, its caches would be cold.
    serial = np.median([run_tasks(team, call, 1)[0] for _ in range(ROUNDS)])
    tasks = np.median([run_tasks(team, call, cores)[1] for _ in range(ROUNDS)], axis=0)
    return float(serial), tasks


def figures(team: ctypes.CDLL, call: Callable[[], object]) -> list[float]:
    pieces = {cores: time_pieces(team, call, cores) for cores in (1, *CORES)}
    work = {cores: serial + tasks.sum() for cores, (serial, tasks) in pieces.items()}
    span = {cores: serial + tasks.max(axis=1).sum() for cores, (serial, tasks) in pieces.items()}
    return [*(work[cores] / span[cores] for cores in CORES), work[32] / work[1]]


def main() -> None:
    wanted = sys.argv[1] if len(sys.argv) > 1 else ""
    print(
        f"{'simulated speed-up on':52}"
        + "".join(f"{f'{n} cores':>10}" for n in CORES)
        + f"{'work':>10}"
    )
    with tempfile.TemporaryDirectory() as folder:
        team = load_team(folder)
        check_team(team)
        from fastnorm._bench.catalogue import WORKLOADS

        for w in WORKLOADS:
            if wanted in str(w) and w.moved_bytes >= LEAST_BYTES:
                row = figures(team, w.call(w.inputs(), reuse_output=True))
                print(f"{w!s:52}" + "".join(f"{figure:10.1f}" for figure in row), flush=True)


if __name__ == "__main__":
    main()
