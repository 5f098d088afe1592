"""Computes the statistics of each block of a dask array, and merges them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from fastnorm import _core
from fastnorm._moments import Moments
from fastnorm._types import Array, Axis, NanPolicy
from fastnorm.dask._graphs import MOMENTS


def no_slices(x: da.Array) -> Array:
    """An empty array of x's type, for checking arguments and finding the result's type eagerly."""
    if not isinstance(x, da.Array):
        raise TypeError(f"x must be a dask array, got {type(x).__name__}")
    _core.real_array(x._meta, "x")
    return np.empty((0, 1), x.dtype)


def map_blocks(function: Callable[..., Array], dtype: DTypeLike, *arrays: Any) -> da.Array:
    meta = np.empty((0,) * arrays[0].ndim, dtype)
    result: da.Array = arrays[0].map_blocks(function, *arrays[1:], dtype=dtype, meta=meta)
    return result


def _box(moments: Moments, rank: int) -> Array:
    """Wraps a Moments in an object array of one element, which dask can concatenate."""
    return np.full((1,) * rank, moments, object)


def measure(axis: Axis, nan_policy: NanPolicy, block: Array) -> Array:
    return _box(Moments(axis, nan_policy).update(block), block.ndim)


def measure_blocks(x: da.Array, axis: Axis, nan_policy: NanPolicy) -> da.Array:
    """Returns a dask array of objects that holds one Moments for each block of `x`."""
    return map_blocks(partial(measure, axis, nan_policy), object, x)


def _unchanged(box: Array, /, **_: object) -> Array:
    return box


def _merge(axis: Axis, boxes: Array, /, **_: object) -> Array:
    total = Moments(axis)  # a task must not change its inputs
    for moments in boxes.flat:
        total.merge(moments)
    return _box(total, boxes.ndim)


def merge_blocks(boxes: da.Array, axis: Axis) -> Any:
    """Merges the blocks' Moments along the reduced axes."""
    return da.reduction(  # type: ignore[no-untyped-call]
        boxes,
        _unchanged,
        partial(_merge, axis),
        axis=_core.reduced_axes(axis, boxes.ndim),
        keepdims=True,
        dtype=object,
        name=MOMENTS,
        meta=np.empty((0,) * boxes.ndim, object),
    )


def statistic(
    name: str, axes: tuple[int, ...], ddof: float, dtype: np.dtype[Any], box: Array
) -> Array:
    moments = box.item()
    values: Array = np.expand_dims(moments.mean if name == "mean" else moments.var(ddof), axes)
    with np.errstate(over="ignore"):
        return np.asarray(values, dtype)
