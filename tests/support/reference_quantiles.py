"""Quantiles by sorting, with their interpolation in extended precision. No fastnorm in here."""

import math

import numpy as np
from reference import WIDE, wide

METHODS = ("linear", "lower", "higher", "nearest", "midpoint")
PATTERNS = (
    *("noise", "ascending", "descending", "organ_pipe", "periodic"),
    *("few_values", "mostly_zero", "constant", "long_tails"),
)


def patterned(pattern, shape, dtype, seed=0):
    """Data in the orders, and with the ties, that trouble a selection."""
    rng = np.random.default_rng(seed)
    size = math.prod(shape)
    x = rng.standard_normal(size) * 20 + 60
    x = {
        "noise": lambda: x,
        "ascending": lambda: np.sort(x),
        "descending": lambda: -np.sort(-x),
        "organ_pipe": lambda: abs(np.linspace(-100, 100, size)),
        "periodic": lambda: np.resize(x[:64], size),
        "few_values": lambda: x // 30,
        "mostly_zero": lambda: x * (rng.random(size) < 0.03),
        "constant": lambda: np.full(size, 7.0),
        "long_tails": lambda: np.clip(rng.standard_cauchy(size), -6e4, 6e4),
    }[pattern]()
    if np.dtype(dtype).kind in "iub":
        x = x.astype(np.int64)
    return x.astype(dtype).reshape(shape)


def neighbours(x, q, axis, method="linear", where=True, omit_nan=False):
    """The two values around each quantile, and the upper one's weight. The axes are kept."""
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis) % x.ndim
    kept = [i for i in range(x.ndim) if i not in axes]
    shape = [1 if i in axes else x.shape[i] for i in range(x.ndim)]
    values, selected = (
        np.broadcast_to(a, x.shape).transpose(*kept, *axes).reshape(math.prod(shape), -1)
        for a in (x.astype(np.float64), where)
    )
    count = (selected & ~np.isnan(values)).sum(1)
    undefined = (count == 0) | ((count < selected.sum(1)) & (not omit_nan))
    rows = np.sort(np.where(selected, values, np.nan), 1)
    position = np.reshape(q, (-1, 1)) * np.maximum(count - 1, 0)
    rounding = {"lower": np.floor, "higher": np.ceil, "nearest": np.round}
    position = rounding.get(method, np.positive)(position)
    low, high = (rows[np.arange(len(rows)), f(position).astype(int)] for f in (np.floor, np.ceil))
    weight = np.full_like(position, 0.5) if method == "midpoint" else position % 1
    parts = np.where(undefined, np.nan, low), high, weight
    return [wide(a).reshape(*np.shape(q), *shape) for a in parts]


def quantile(x, q, axis, **options):
    """The quantiles, and the size to which their error is relative."""
    low, high, weight = neighbours(x, q, axis, **options)
    with np.errstate(invalid="ignore"):
        between = low * (1 - weight) + high * weight
    size = np.maximum(abs(low), abs(high))
    return np.where(low == high, low, between), np.where(low == high, 0, size)


def assert_quantiles(got, x, q, axis, **options):
    """A value of the data must come out exactly, and one between two within 2 units of float64."""
    exact, size = (a.reshape(np.shape(got)) for a in quantile(x, q, axis, **options))
    assert np.array_equal(np.isnan(got), np.isnan(exact))
    margin = np.where(np.isfinite(size), size, 0) * WIDE(2.0**-51)
    least, most = ((exact + sign * margin).astype(np.float64).astype(got.dtype) for sign in (-1, 1))
    assert np.all(np.isnan(exact) | ((least <= got) & (got <= most)))
