"""Times fastnorm beside its peers and a copy. Prints a Markdown table, and draws a chart."""

import argparse
import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy the name "bfloat16")

from fastnorm._bench.command import median_seconds
from fastnorm._bench.formulas import relative_error
from fastnorm._bench.workloads import Workload, in_each_layout

from .engines import ENGINES, PEERS

WORKLOADS = [
    *(
        Workload("layer_norm", shape)
        for shape in [(1, 768), (128, 768), (1576, 768), (4096, 4096), (25088, 96)]
    ),
    Workload("layer_norm", (1576, 768), dtype="bfloat16"),
    Workload("rms_norm", (1, 4096)),
    Workload("rms_norm", (512, 4096)),
    Workload("add_rms_norm", (512, 4096)),
    *in_each_layout("batch_norm/inference", (1, 64, 112, 112)),
    *in_each_layout("batch_norm", (32, 64, 56, 56)),
    *in_each_layout("batch_norm", (32, 512, 7, 7)),
    *in_each_layout("instance_norm", (1, 64, 256, 256)),
    *in_each_layout("group_norm", (2, 320, 64, 64)),
    *in_each_layout("group_norm+silu", (2, 320, 64, 64)),
    *in_each_layout("local_response_norm", (8, 96, 55, 55)),
    Workload("weight_norm", (512, 4608)),
    Workload("layer_norm_backward", (1576, 768)),
    *in_each_layout("batch_norm_backward", (32, 64, 56, 56)),
    *in_each_layout("group_norm_backward", (2, 320, 64, 64)),
    Workload("mean_var", (500_000, 32)),
    Workload("zscore", (2_000_000, 3)),
    Workload("minmax_scale", (500_000, 32)),
]

Results = dict[Workload, dict[str, tuple[float, float]]]  # seconds and error, by engine


def measure(engine: str, workloads: list[Workload], threads: int, check: bool) -> Results:
    results: Results = {}
    for workload in workloads:
        inputs = workload.inputs()
        if prepared := ENGINES[engine](workload, inputs, threads):
            call, read = prepared
            result = call()
            error = relative_error(workload, inputs, read(result)) if read and check else 0
            if error > 0.03:
                raise SystemExit(f"{engine} is off by {error:.2g} on {workload}")
            results[workload] = {engine: (median_seconds(call, 0.1), error)}
    return results


def measure_all(workloads: list[Workload], threads: int, rounds: int) -> Results:
    """Each engine has a process of its own, so that no idle threads spin beside another's."""
    results: Results = {workload: {} for workload in workloads}
    os.environ["OMP_NUM_THREADS"] = str(threads)
    libraries = os.environ.get("LD_LIBRARY_PATH", "")
    onednn_libraries = f"{os.environ.get('ONEDNN_PREFIX', '/usr')}/lib"
    for turn in range(rounds):
        for engine in ENGINES:
            # The peers get a malloc that keeps its pages, so that they pay no page faults.
            keep = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000"
            os.environ["GLIBC_TUNABLES"] = keep if engine in PEERS else ""
            # oneDNN may need a newer C++ library than the one that NumPy would load first.
            os.environ["LD_LIBRARY_PATH"] = onednn_libraries if engine == "oneDNN" else libraries
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                found = process.submit(measure, engine, workloads, threads, turn == 0).result()
            for workload, by_engine in found.items():
                seconds, error = results[workload].get(engine, by_engine[engine])
                results[workload][engine] = min(seconds, by_engine[engine][0]), error
    return results


def best_peer(row: dict[str, tuple[float, float]]) -> str:
    return min((peer for peer in PEERS if peer in row), key=row.__getitem__)


def speedups(results: Results, engine: str) -> list[float]:
    return [row[best_peer(row)][0] / row[engine][0] for row in results.values()]


def print_table(results: Results) -> None:
    print(f"| workload | {' | '.join(ENGINES)} | speed-up | error | best peer's error |")
    print("| --- |" + " ---: |" * (len(ENGINES) + 3))
    for (workload, row), speedup in zip(
        results.items(), speedups(results, "fastnorm"), strict=True
    ):
        times = [
            f"{row[e][0] * 1e6:.{int(row[e][0] < 1e-4)}f}" if e in row else "" for e in ENGINES
        ]
        errors = [f"{row[engine][1]:.0e}" for engine in ("fastnorm", best_peer(row))]
        print(f"| {' | '.join([str(workload), *times, f'{speedup:.1f}', *errors])} |")
    for engine in ("fastnorm", "out=", "copy"):
        ratios = speedups(results, engine)
        mean = statistics.geometric_mean(ratios)
        print(f"\n{engine}: geometric mean {mean:.2f}, worst {min(ratios):.2f}")


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 1.2 + 0.22 * len(results)), layout="constrained")
    axes, names = figure.subplots(), [str(workload) for workload in results]
    ratios = speedups(results, "fastnorm")
    axes.barh(
        names,
        [ratio - 1 for ratio in ratios],
        left=1,
        color=["C0" if r >= 1 else "C3" for r in ratios],
        label="fastnorm",
    )
    axes.plot(speedups(results, "copy"), names, "k|", label="a copy of the same bytes")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(
        xlabel=f"speed-up over the fastest of {', '.join(PEERS)}", ylim=(len(names) - 0.4, -0.6)
    )
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("match", nargs="?", default="", help="only workloads with this in the name")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="a PNG file to write")
    arguments = parser.parse_args()
    workloads = [workload for workload in WORKLOADS if arguments.match in str(workload)]
    results = measure_all(workloads, arguments.threads, arguments.rounds)
    print_table(results)
    if arguments.chart:
        draw(results, arguments.chart)
