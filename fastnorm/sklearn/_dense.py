"""Builds the functions that scale a dense matrix by a transformer's fitted attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnorm import _core, _moments
from fastnorm._types import Array

# Takes a dense matrix and `out`.
DenseTransform = Callable[[Array, Array | None], Array]


def floats(values: Any) -> Array:
    """A copy, since a recipe must not follow later changes."""
    return np.array(values, np.float64)


def by_moments(
    method: str, values: dict[int, Any] | None, inverse: bool, **options: Any
) -> DenseTransform:
    """Scales as if each feature had one value, with the given rows."""
    rows = None
    if values is not None:
        rows = np.zeros((_moments.ROWS, *np.broadcast(*values.values()).shape))
        for row, value in (values | {_moments.COUNT: 1}).items():
            rows[row] = value
    return lambda x, out: _core.scale(
        x, method, 0, rows, "propagate", None, out, inverse=inverse, **options
    )


def by_centre_and_scale(centre: Any, scale: Any, inverse: bool) -> DenseTransform:
    centre = floats(centre)
    scale = floats(scale)
    function = _core.unstandardize if inverse else _core.standardize
    return lambda x, out: function(x, centre, scale, out=out)


def in_turn(first: DenseTransform, second: DenseTransform) -> DenseTransform:
    return lambda x, out: second(between := first(x, out), between)
