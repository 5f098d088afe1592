"""Each workload in NumPy expressions: a baseline for speed, and in float64 a reference.

Throughout, `w` is the workload and `a` is the dict of its input arrays.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastnorm._bench.workloads import (
    ALPHA,
    DECILES,
    EPS,
    GROUPS,
    LOGITS,
    LRN,
    WINDOW,
    Inputs,
    Workload,
)
from fastnorm._types import Array


def with_numpy(w: Workload, a: Inputs) -> Any:
    """The workload's y, dx or q, or its pair of statistics."""
    if w.base == "local_response_norm":
        return _response(w, a)
    if w.base in ("weight_norm", "lp_normalize", "fold_batch_norm"):
        y = _by_rows(w, a)
        return y.astype(np.float16) if w.variant == "to_half" and y.dtype == w.dtype else y
    if w.base in ("standardize", "unstandardize", "normalize_images"):
        return _by_known(w.base, a["x"], a["mean"], a["weight"])
    if w.base in _BY_QUANTILES:
        return _BY_QUANTILES[w.base](a["x"])
    if w.base.startswith(("rolling", "ewm")):
        return _moving(w, a["x"])
    if w.base.endswith("_int8"):
        y = _norm(replace(w, operation=w.base.removesuffix("_int8")), a)
        return np.rint(y / (np.abs(y).max(-1, keepdims=True) / 127)).astype(np.int8)
    if w.base.endswith("softmax"):
        return _softmax(w, a)
    if w.base == "rms_norm_add":
        return a["other"] + _norm(replace(w, operation="rms_norm"), a)
    if w.base == "gated_rms_norm":
        return _gated(w, a)
    if w.variant == "padded":
        return _padded(a)
    if w.variant == "weighted":
        mean = (a["x"] * a["weights"]).sum(0) / (total := a["weights"].sum())
        return mean, ((a["x"] - mean) ** 2 * a["weights"]).sum(0) / total
    return _norm(w, a) if w.base.endswith("_norm") else _scaled(w.base, a["x"])


def relative_error(w: Workload, a: Inputs, result: Any) -> float:
    """The largest difference from float64, over the largest value."""
    exact = with_numpy(w, {name: array.astype(np.float64) for name, array in a.items()})
    first = result[0] if isinstance(result, tuple) and not isinstance(exact, tuple) else result
    got = np.asarray(first).astype(np.float64)
    return float(np.abs(got - exact).max() / np.abs(exact).max())


def _norm(w: Workload, a: Inputs) -> Any:
    x = a["x"] + a["other"] if w.base.startswith("add_") else a["x"]
    c = w.channel_axis
    kind = w.base.removeprefix("add_").removesuffix("_norm")
    split = (GROUPS, -1) if kind == "group" else (-1,)
    x = x.reshape(*x.shape[:c], *split, *x.shape[c + 1 :])
    var: Any
    weight, bias, mean, var = (
        a[name].reshape(*split, *[1] * (len(w.shape) - c - 1))
        for name in ("weight", "bias", "mean", "var")
    )
    inside = tuple(axis for axis in range(1, x.ndim) if axis != c)
    # These are the axes of each statistic. Only switchable norm mixes more than one.
    sources: Any = {
        "layer": [(c,)],
        "rms": [(c,)],
        "batch": [(0, *inside)],
        "switchable": [inside, (c, *inside), (0, *inside)],
    }.get(kind, [inside])
    means: list[Any]
    shares = (np.exp(LOGITS) / np.exp(LOGITS).sum()).tolist() if kind == "switchable" else [1]
    if kind == "rms":
        means = [0]
        var = (x * x).mean(c, keepdims=True)
        bias = bias * 0
        centred = x
    elif w.training:
        means = [x.mean(axes, keepdims=True) for axes in sources]
        var = sum(s * x.var(axes, keepdims=True) for s, axes in zip(shares, sources, strict=True))
        centred = x - sum(s * m for s, m in zip(shares, means, strict=True))
    else:
        centred = x - mean
    rstd = 1 / np.sqrt(var + EPS)
    if not w.backward:
        y = (centred * rstd * weight + bias).reshape(w.shape)
        if w.activation == "relu":
            return np.maximum(y, 0)
        return y / (1 + np.exp(-y)) if w.activation == "silu" else y
    # dx is the direct term, less the terms that come through each mean and each variance.
    dx = direct = a["other"].reshape(x.shape) * weight * rstd
    through_var = direct * centred * (rstd * rstd)
    for share, axes, own_mean in zip(shares, sources, means, strict=True):
        through_mean = 0 if kind == "rms" else direct.mean(axes, keepdims=True)
        slope = share * through_var.mean(axes, keepdims=True)
        dx = dx - share * through_mean - slope * (x - own_mean)
    return dx.reshape(w.shape)


def _gated(w: Workload, a: Inputs) -> Any:
    plain = replace(w, operation=w.operation.removeprefix("gated_"))
    factor = a["gate"] / (1 + np.exp(-a["gate"]))
    if w.backward:
        return _norm(plain, a | {"other": a["other"] * factor})
    return _norm(plain, a) * factor


def _softmax(w: Workload, a: Inputs) -> Any:
    c = w.channel_axis
    shifted = a["x"] - a["x"].max(c, keepdims=True)
    exponentials = np.exp(shifted)
    total = exponentials.sum(c, keepdims=True)
    if w.function == "log_softmax":
        return shifted - np.log(total)
    y = exponentials / total
    if w.function == "log_softmax_backward":
        return a["other"] - y * a["other"].sum(c, keepdims=True)
    return y * (a["other"] - (a["other"] * y).sum(c, keepdims=True)) if w.backward else y


def _padded(a: Inputs) -> Any:
    x, valid = a["x"], a["where"]
    count = valid.sum(-1, keepdims=True, dtype=x.dtype)
    centred = (x - (x * valid).sum(-1, keepdims=True) / count) * valid
    std = np.sqrt((centred * centred).sum(-1, keepdims=True) / count + EPS)
    return centred * (a["weight"][:, None] / std) + a["bias"][:, None] * valid


def _by_known(name: str, x: Array, mean: Array, std: Array) -> Any:
    if name == "normalize_images":
        planes = np.moveaxis(x, -1, 1).astype(mean.dtype, order="C")
        planes -= 255 * mean[:, None, None]
        planes /= 255 * std[:, None, None]
        return planes
    return (x - mean) / std if name == "standardize" else x * std + mean


def _response(w: Workload, a: Inputs) -> Any:
    x = a["x"]
    scale = LRN["alpha"] / LRN["size"]
    beta = LRN["beta"]
    size = int(LRN["size"])
    c = w.channel_axis

    def windows(values: Array) -> Any:
        padded = np.pad(values, [(size // 2 * (axis == c),) * 2 for axis in range(x.ndim)])
        return sum(padded[(*[slice(None)] * c, slice(i, i + x.shape[c]))] for i in range(size))

    base = LRN["k"] + scale * windows(x * x)
    if not w.backward:
        return x / base**beta
    direct = a["other"] / base**beta
    return direct - 2 * scale * beta * x * windows(direct * x / base)


def _by_rows(w: Workload, a: Inputs) -> Any:
    x = a["x"]
    if w.base == "fold_batch_norm":
        return x * (a["weight"] / np.sqrt(a["var"] + EPS))[:, None]
    squares = (x * x).sum(1, keepdims=True)
    scale = (a["weight"][:, None] if w.base == "weight_norm" else 1) / np.sqrt(squares)
    if not w.backward:
        return x * scale
    return (a["other"] - x * ((a["other"] * x).sum(1, keepdims=True) / squares)) * scale


def _scaled(name: str, x: Array) -> Any:
    if name == "mean_var":
        return x.mean(0), x.var(0)
    if name == "arctan_scale":
        return np.arctan(x) * (2 / np.pi)
    if name == "log_scale":
        return np.sign(x) * np.log1p(np.abs(x)) / np.log1p(np.abs(x).max(0))
    if name == "minmax_scale":
        low = x.min(0)
        return (x - low) / (x.max(0) - low)
    z = (x - x.mean(0)) / x.std(0)
    return z if name == "zscore" else 1 / (1 + np.exp(-z))


def _moving(w: Workload, x: Array) -> Any:
    """By running sums, which need float64 to be of any use."""

    def sums(values: Array) -> Any:
        if w.base.startswith("ewm"):
            for i in range(1, len(values)):
                values[i] += (1 - ALPHA) * values[i - 1]
            return values
        totals = values.cumsum(0)
        if w.variant != "expanding":
            totals[WINDOW:] -= totals[:-WINDOW]
        return totals

    weight = sums(np.ones((len(x), 1)))
    mean = sums(x.astype(np.float64)) / weight
    var = sums(np.square(x, dtype=np.float64)) / weight - mean * mean
    if w.base.endswith("mean_var"):
        return mean.astype(x.dtype), var.astype(x.dtype)
    return ((x - mean) / np.sqrt(var + EPS)).astype(x.dtype)


def _percentiles(x: Array, *percentiles: int) -> Any:
    return np.percentile(x, percentiles, 0).astype(np.result_type(x, np.float32))


def _percentile_scale(x: Array) -> Any:
    low, high = _percentiles(x, 1, 99)
    return (x - low) / (high - low)


def _robust_scale(x: Array) -> Any:
    low, median, high = _percentiles(x, 25, 50, 75)
    return (x - median) / (high - low)


_BY_QUANTILES: dict[str, Callable[[Array], Any]] = {
    "median": lambda x: np.median(x, 0),
    "nanmedian": lambda x: np.nanmedian(x, 0),
    "quantile": lambda x: np.quantile(x, DECILES, 0),
    "percentile_scale": _percentile_scale,
    "robust_scale": _robust_scale,
    "winsorize": lambda x: np.clip(x, *_percentiles(x, 1, 99)),
}
