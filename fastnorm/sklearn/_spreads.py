"""Tells a feature's real spread, its range or deviation, from rounding noise and from overflow."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastnorm._types import Array

EPS = 2.0**-52


def is_constant(least: Any, most: Any, samples: int = 1) -> Any:
    """Whether values between `least` and `most` differ by rounding alone.

    Differences of large numbers, such as the steps of a grid, carry the rounding error of numbers
    up to `samples` times their size. That allowance is capped at 1e-9, or it would also cover real
    data with a large offset and many rows.
    """
    with np.errstate(all="ignore"):
        rounding = 8 * EPS * np.maximum(abs(least), abs(most))
        return most - least <= np.maximum(rounding, np.minimum(samples * rounding, 1e-9))


def check_spread(spread: Array) -> None:
    """Refuses an infinite spread, since dividing by it would turn a whole feature into zeros."""
    if (infinite := np.isinf(spread)).any():
        raise ValueError(f"feature {infinite.argmax()} of X has a spread too large for float64")


def same(a: Array, b: Array) -> Any:
    return (a == b) | (np.isnan(a) & np.isnan(b))
