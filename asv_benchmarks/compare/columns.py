"""The quantiles and moving windows in polars and bottleneck, which have kernels for them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnorm._bench.workloads import ALPHA, DECILES, EPS, WINDOW, Workload

MOST_COLUMNS = 2000  # polars is not meant for more


def _window(w: Workload) -> int:
    return w.shape[0] if w.variant == "expanding" else min(WINDOW, w.shape[0])


def bottleneck_call(w: Workload, x: np.ndarray) -> Callable[[], Any] | None:
    import bottleneck

    def moments() -> tuple[np.ndarray, np.ndarray]:
        return bottleneck.move_mean(x, _window(w), 1, 0), bottleneck.move_var(x, _window(w), 1, 0)

    def zscore() -> np.ndarray:
        mean, var = moments()
        var += EPS
        return np.divide(np.subtract(x, mean, mean), np.sqrt(var, var), mean)

    return {
        "median": lambda: bottleneck.median(x, 0),
        "nanmedian": lambda: bottleneck.nanmedian(x, 0),
        "rolling_mean_var": moments,
        "rolling_zscore": zscore,
    }.get(w.function)


def polars_call(w: Workload, x: np.ndarray) -> Callable[[], Any] | None:
    """polars gets the data ready in its own columns."""
    import polars as pl

    each = pl.all()
    if w.function.startswith("ewm"):
        mean, var = each.ewm_mean(alpha=ALPHA), each.ewm_var(alpha=ALPHA, bias=True)
    else:
        mean = each.rolling_mean(_window(w), min_samples=1)
        var = each.rolling_var(_window(w), min_samples=1, ddof=0)
    low, lower, median, upper, high = (
        each.quantile(q, "linear") for q in (0.01, 0.25, 0.5, 0.75, 0.99)
    )
    results = {
        "median": [median],
        "quantile": [each.quantile(DECILES.tolist(), "linear").explode()],
        "percentile_scale": [(each - low) / (high - low)],
        "robust_scale": [(each - median) / (upper - lower)],
        "winsorize": [each.clip(low, high)],
        "moving_mean_var": [mean, var],
        "moving_zscore": [(each - mean) / (var + EPS).sqrt()],
    }.get(w.function.replace("rolling", "moving").replace("ewm", "moving"))
    if not results or x.shape[1] > MOST_COLUMNS:
        return None
    frame = pl.DataFrame(x, orient="row")
    return lambda: [frame.select(result) for result in results]
