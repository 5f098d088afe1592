"""Times the moving z-scores beside pandas, polars and bottleneck, and frames beside their arrays.

Usage: python -m asv_benchmarks.windows_beside_peers [--quick]
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import bottleneck
import numpy as np
import pandas as pd
import polars as pl

import fastnorm
from fastnorm import frames
from fastnorm._bench.timing import in_turns

SHRINK, SECONDS = (100, 0.001) if "--quick" in sys.argv else (1, 0.2)
# The shape, the type, and a window's length or else an exponential one's half-life.
WORKLOADS: list[tuple[tuple[int, int], str, int | float | None]] = [
    ((5000, 1000), "float64", 20),
    ((5000, 1000), "float64", None),
    ((5000, 1000), "float64", 30.0),
    ((60_000, 80), "float32", 300),
    ((4_000_000, 1), "float64", 100),
    ((4_000_000, 1), "float64", 1_000_000),
]


def calls_for(x: np.ndarray, window: int | float | None) -> dict[str, Callable[[], Any]]:
    """Each library gets the data ready in its own kind of frame."""
    table, columns, each = pd.DataFrame(x), pl.DataFrame(x, orient="row"), pl.all()
    if isinstance(window, float):
        ewm = table.ewm(halflife=window)
        score = (each - each.ewm_mean(half_life=window)) / each.ewm_std(half_life=window)
        return {
            "fastnorm": partial(fastnorm.ewm_zscore, x, halflife=window, ddof=1),
            "pandas": lambda: (table - ewm.mean()) / ewm.std(),
            "polars": partial(columns.select, score),
        }
    size = min(window or len(x), len(x))
    rolling = table.rolling(size, 2)
    mean, std = each.rolling_mean(size, min_samples=2), each.rolling_std(size, min_samples=2)
    return {
        "fastnorm": partial(fastnorm.rolling_zscore, x, window, min_count=2, ddof=1),
        "pandas": lambda: (table - rolling.mean()) / rolling.std(),
        "polars": partial(columns.select, (each - mean) / std),
        "bottleneck": lambda: (
            (x - bottleneck.move_mean(x, size, 2, 0)) / bottleneck.move_std(x, size, 2, 0, 1)
        ),
    }


def compare_windows(rng: np.random.Generator) -> None:
    print("| shape | window | fastnorm | beside pandas | polars | bottleneck |")
    for (rows, series), dtype, window in WORKLOADS:
        x = rng.standard_normal((rows // SHRINK, series)).astype(dtype)
        calls = list(calls_for(x, window).values())
        for peer in calls[1:]:
            np.testing.assert_allclose(np.asarray(peer())[20:], calls[0]()[20:], atol=0.01)
        seconds, ratios = in_turns(calls, SECONDS, rounds=3)
        cells = " | ".join(f"{ratio:.1f}x" for ratio in ratios)
        print(f"| {rows}x{series} {dtype} | {window} | {seconds * 1e3:.1f} ms | {cells} |")


def compare_frames(rng: np.random.Generator) -> None:
    x = np.asfortranarray(rng.standard_normal((5000 // SHRINK, 2000)))
    apart = {f"c{i}": column.copy() for i, column in enumerate(x.T)}
    given = {
        "pandas, one array": pd.DataFrame(x, columns=list(apart)),
        "polars, one array": pl.DataFrame(x, list(apart)),
        "pandas, separate columns": pd.DataFrame(apart, copy=False),
        "polars, separate columns": pl.DataFrame(apart),
    }
    print("\n| frames.zscore of 5000x2000 | the array's time | over it |")
    for name, frame in given.items():
        calls = [partial(fastnorm.zscore, x), partial(frames.zscore, frame)]
        seconds, (ratio,) = in_turns(calls, SECONDS, rounds=5)
        print(f"| {name} | {seconds * 1e3:.1f} ms | {ratio:.2f} |")


if __name__ == "__main__":
    compare_windows(np.random.default_rng(0))
    compare_frames(np.random.default_rng(0))
