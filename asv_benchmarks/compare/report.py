"""Times fastnorm beside its peers and a copy. Prints Markdown tables, and draws a chart."""

import argparse
import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy the name "bfloat16")

from fastnorm._bench.catalogue import FAMILIES, WORKLOADS
from fastnorm._bench.formulas import relative_error
from fastnorm._bench.timing import median_seconds
from fastnorm._bench.workloads import Workload

from .engines import COMPOSING, ENGINES, PEERS

Results = dict[Workload, dict[str, tuple[float, float]]]  # seconds and error, by engine


def measure(
    engine: str, workloads: list[Workload], threads: int, check: bool, quick: bool
) -> Results:
    results: Results = {}
    for listed in workloads:
        workload = listed.shrunk() if quick else listed
        inputs = workload.inputs()
        if prepared := ENGINES[engine](workload, inputs, threads):
            call, read = prepared
            result = call()
            error = relative_error(workload, inputs, read(result)) if read and check else 0
            if error > 0.03:
                raise SystemExit(f"{engine} is off by {error:.2g} on {workload}")
            results[listed] = {engine: (median_seconds(call, 0 if quick else 0.1), error)}
    return results


def measure_all(
    engines: list[str], workloads: list[Workload], threads: int, rounds: int, quick: bool
) -> Results:
    """Each engine has a process of its own, so that no idle threads spin beside another's."""
    results: Results = {workload: {} for workload in workloads}
    os.environ["OMP_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = str(threads)
    libraries = os.environ.get("LD_LIBRARY_PATH", "")
    onednn_libraries = f"{os.environ.get('ONEDNN_PREFIX', '/usr')}/lib"
    for turn in range(rounds):
        for engine in engines:
            # The peers get a malloc that keeps its pages, so that they pay no page faults.
            keep = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000"
            os.environ["GLIBC_TUNABLES"] = keep if engine in PEERS else ""
            # oneDNN may need a newer C++ library than the one that NumPy would load first.
            os.environ["LD_LIBRARY_PATH"] = onednn_libraries if engine == "oneDNN" else libraries
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                found = process.submit(
                    measure, engine, workloads, threads, turn == 0, quick
                ).result()
            for workload, by_engine in found.items():
                seconds, error = results[workload].get(engine, by_engine[engine])
                results[workload][engine] = min(seconds, by_engine[engine][0]), error
    return results


def best_peer(row: dict[str, tuple[float, float]]) -> str:
    return min((peer for peer in PEERS if peer in row), key=row.__getitem__)


def speedups(results: Results, engine: str) -> list[float]:
    return [row[best_peer(row)][0] / row[engine][0] for row in results.values()]


def by_family(results: Results) -> dict[str, Results]:
    """Only the workloads for which some peer has a kernel or a compiler."""
    strong = {peer for peer in PEERS if peer not in COMPOSING}
    counted = {w for w, row in results.items() if strong & row.keys()}
    parts = {name: {w: results[w] for w in ws if w in counted} for name, ws in FAMILIES.items()}
    return {name: part for name, part in parts.items() if part}


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def print_families(results: Results) -> None:
    print_row("family", "workloads", "speed-up", "worst", "with `out=`", "worst")
    print_row("---", *["---:"] * 5)
    for name, part in by_family(results).items():
        ratios = (speedups(part, engine) for engine in ("fastnorm", "out="))
        figures = (f"{f(each):.1f}" for each in ratios for f in (statistics.geometric_mean, min))
        print_row(name, len(part), *figures)
    print()


def print_table(results: Results) -> None:
    print_row("workload", *ENGINES, "speed-up", "error", "best peer's error")
    print_row("---", *["---:"] * (len(ENGINES) + 3))
    for (workload, row), ratio in zip(results.items(), speedups(results, "fastnorm"), strict=True):
        times = [
            f"{row[e][0] * 1e6:.{int(row[e][0] < 1e-4)}f}" if e in row else "" for e in ENGINES
        ]
        errors = [f"{row[engine][1]:.0e}" for engine in ("fastnorm", best_peer(row))]
        print_row(workload, *times, f"{ratio:.1f}", *errors)


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    families = {name: speedups(part, "fastnorm") for name, part in by_family(results).items()}
    figure = Figure((9, 1 + 0.35 * len(families)), layout="constrained")
    axes = figure.subplots()
    means = [statistics.geometric_mean(ratios) - 1 for ratios in families.values()]
    axes.barh(list(families), means, left=1, color="lightsteelblue", label="geometric mean")
    places = [(ratio, name) for name, ratios in families.items() for ratio in ratios]
    axes.plot(*zip(*places, strict=True), "k.", label="one workload")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("speed-up over the fastest other library")
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("match", nargs="?", default="", help="only workloads with this in the name")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="tiny shapes, to check the engines")
    parser.add_argument("--without", action="append", default=[], choices=PEERS, metavar="PEER")
    parser.add_argument("--chart", type=Path, help="a PNG file to write")
    arguments = parser.parse_args()
    workloads = [workload for workload in WORKLOADS if arguments.match in str(workload)]
    engines = [engine for engine in ENGINES if engine not in arguments.without]
    results = measure_all(engines, workloads, arguments.threads, arguments.rounds, arguments.quick)
    print_families(results)
    print_table(results)
    if arguments.chart:
        draw(results, arguments.chart)
