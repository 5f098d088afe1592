"""Checks the sizes that a layer is given, and makes its initial weight and bias."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from fastnorm import _core
from fastnorm._types import Array


def checked_length(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < 1:
        raise ValueError(f"{name} must be positive, got {value}")
    return int(value)


def checked_shape(value: int | Sequence[int]) -> tuple[int, ...]:
    lengths = np.atleast_1d(np.array(value, object))
    if not lengths.size:
        raise ValueError(f"normalized_shape must have at least one axis, got {value}")
    return tuple(checked_length(length, "normalized_shape") for length in lengths)


def affine_parameters(
    shape: int | tuple[int, ...], dtype: DTypeLike, weight: bool, bias: bool = True
) -> dict[str, Array]:
    dtype = _core.float_type(dtype)
    params: dict[str, Array] = {}
    if weight:
        params["weight"] = np.ones(shape, dtype)
    if weight and bias:
        params["bias"] = np.zeros(shape, dtype)
    return params
