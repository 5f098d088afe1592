"""Builds the functions that scale a dense matrix by a transformer's fitted attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnorm import _core, _moments
from fastnorm._types import Array

# Such a function takes a dense matrix and an optional `out`, and returns the scaled matrix.
DenseTransform = Callable[[Array, Array | None], Array]


def floats(values: Any) -> Array:
    """Copies as float64, so that later changes to an attribute do not reach a cached function."""
    return np.array(values, np.float64)


def by_moments(
    method: str, values: dict[int, Any] | None, inverse: bool, **options: Any
) -> DenseTransform:
    """Scales by `method`, with moments that have a count of 1 and `values` in the given rows."""
    rows = None
    if values is not None:
        rows = np.zeros((_moments.ROWS, *np.broadcast(*values.values()).shape))
        for row, value in (values | {_moments.COUNT: 1}).items():
            rows[row] = value
    return lambda x, out: _core.scale(
        x, method, 0, rows, "propagate", None, out, inverse=inverse, **options
    )


def by_centre_and_scale(centre: Any, scale: Any, inverse: bool) -> DenseTransform:
    """Computes ``(x - centre) / scale``, or its inverse."""
    centre = floats(centre)
    scale = floats(scale)
    function = _core.unstandardize if inverse else _core.standardize
    return lambda x, out: function(x, centre, scale, out=out)


def in_turn(first: DenseTransform, second: DenseTransform) -> DenseTransform:
    """Applies `first`, and then `second` in place on its result."""
    return lambda x, out: second(between := first(x, out), between)
