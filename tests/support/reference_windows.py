"""Moving windows in extended precision, each summed afresh. No fastnorm in here."""

import ml_dtypes
import numpy as np
from reference import WIDE, wide

SERIES = ("walk", "offset", "spikes", "first_spike", "levels", "plateaus")


def series(kind, shape, dtype=np.float64, gaps=0.0, seed=0):
    """Series along axis 0 that a running sum gets wrong. `gaps` is the share of scattered NaN."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    large = float(ml_dtypes.finfo(dtype).eps) ** -0.8
    steps = rng.random(shape) < 3 / shape[0]
    if kind == "walk":
        x += x.cumsum(0) / 10
    elif kind == "offset":
        x += large
    elif kind == "spikes":
        x[steps] *= large
    elif kind == "first_spike":
        x[0] = large
    elif kind == "levels":
        x += large * (steps.cumsum(0) % 2)
    elif kind == "plateaus":
        x = np.where(steps.cumsum(0) % 2, x, 0.1)
    if gaps:
        x[(rng.random(shape) < gaps) | (np.roll(steps, 7, 0).cumsum(0) == 2)] = np.nan
    return x.astype(dtype)


def _weights(position, length, window=None, center=False, halflife=None, span=None, alpha=None):
    """The first row of a window, and the weight of each of its rows."""
    end = position + 1 + ((window - 1) // 2 if center else 0)
    start = 0 if window is None else max(end - window, 0)
    decay = WIDE(1)
    if halflife is not None:
        decay = WIDE(0.5) ** (1 / WIDE(halflife))
    elif span is not None or alpha is not None:
        decay -= WIDE(alpha) if span is None else 2 / (WIDE(span) + 1)
    return start, decay ** np.arange(min(end, length) - start)[::-1, None]


def exact_window(x, position, ddof=0, min_count=None, **window):
    """The mean, the variance and the element's deviation, for each column of a wide matrix."""
    start, weights = _weights(position, len(x), **window)
    values = x[start : start + len(weights)]
    present = ~np.isnan(values)
    count = present.sum(0)
    weights = weights * present
    total = weights.sum(0)
    values = np.where(present, values, 0)
    # The heaviest value comes off first, so neither an offset nor a decay costs digits.
    origin = np.take_along_axis(values, weights.argmax(0)[None], 0)
    offset = ((values - origin) * weights).sum(0) / total
    squares = ((values - origin - offset) ** 2 * weights).sum(0)
    pairs = 2 * (weights[1:] * weights.cumsum(0)[:-1]).sum(0) / total
    divisor = (1 - ddof) * total + ddof * pairs
    least = (window.get("window") or 1) if min_count is None else min_count
    offset[(count < least) | np.isinf(values).any(0)] = np.nan
    var = np.where(np.isnan(offset) | (count <= ddof) | (divisor <= 0), np.nan, squares / divisor)
    return origin[0] + offset, var, x[position] - origin[0] - offset


def positions_to_check(length, count=40):
    if length <= 2 * count:
        return range(length)
    ends = [0, 1, 2, length - 2, length - 1]
    return [*ends, *np.random.default_rng(length).integers(0, length, count)]


def assert_close(got, exact, size):
    """Within 1e-12 of `size` in float64, and within one unit in the narrower types."""
    info = ml_dtypes.finfo(got.dtype.type)
    allowed = max(1e-12, float(info.eps)) * size + WIDE(float(info.smallest_subnormal))
    exact = np.where(abs(exact) > float(info.max), exact * np.inf, exact)
    got = wide(got)
    is_close = (abs(got - exact) <= allowed) | (got == exact) | (np.isnan(got) & np.isnan(exact))
    assert is_close.all(), (got[~is_close][:3], exact[~is_close][:3])


@np.errstate(all="ignore")
def assert_windows(x, z, mean, var, eps=0.0, positions=None, **settings):
    """Checks the results of windows along axis 0."""
    x, z, mean, var = (np.reshape(a, (len(x), -1)) for a in (wide(x), z, mean, var))
    for i in positions or positions_to_check(len(x)):
        exact_mean, exact_var, deviation = exact_window(x, i, **settings)
        biased = exact_window(x, i, **settings | {"ddof": 0})[1]
        exact_z = deviation / np.sqrt(np.where(exact_var + eps == 0, 1, exact_var + eps))
        assert_close(z[i], exact_z, np.maximum(1, abs(exact_z)))
        assert_close(mean[i], exact_mean, abs(exact_mean) + np.sqrt(biased))
        assert_close(var[i], exact_var, exact_var)
