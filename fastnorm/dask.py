"""Statistics and feature scaling of dask arrays, a block at a time."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from fastnorm import _core, _scaling, _statistics
from fastnorm._dask_graphs import computed_again
from fastnorm._moments import Moments, fitted
from fastnorm._types import Array, Axis, NanPolicy

__all__ = ["mean_var", "minmax_scale", "zscore"]


def mean_var(
    x: da.Array,
    axis: Axis = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    dtype: DTypeLike | None = None,
) -> tuple[da.Array, da.Array]:
    """The lazy mean and variance. Compute them together, and the data is read once.

    Parameters
    ----------
    x : dask.array.Array
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    ddof : float
        The variance's divisor is ``n - ddof``. Where that is not positive, the result is NaN with a
        RuntimeWarning.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    nan_policy : {"propagate", "omit", "raise"}
        NaN spoils its slice, is left out, or is a ValueError.
    dtype : float type, optional
        Of the results only. The default is float32 for float32 and half types, else float64.

    Returns
    -------
    mean, var : dask.array.Array

    Examples
    --------
    >>> import dask, dask.array as da, fastnorm.dask
    >>> x = da.from_array(np.array([[1.0], [2.0], [6.0]]), chunks=2)
    >>> dask.compute(*fastnorm.dask.mean_var(x, axis=0, ddof=1))
    (array([3.]), array([7.]))
    """
    options: dict[str, Any] = {"ddof": ddof, "nan_policy": nan_policy, "dtype": dtype}
    result_type = _statistics.mean_var(_no_slices(x), 1, **options)[0].dtype
    axes = _core.reduced_axes(axis, x.ndim)
    boxes = _reduce(x, axis, nan_policy)
    index = tuple(0 if i in axes and not keepdims else slice(None) for i in range(x.ndim))
    mean, var = (
        _map(partial(_read, name, axes, ddof, result_type), result_type, boxes)[index]
        for name in ("mean", "var")
    )
    return mean, var


def zscore(
    x: da.Array,
    axis: Axis = 0,
    ddof: float = 0,
    *,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    dtype: DTypeLike | None = None,
) -> da.Array:
    """Standardize lazily. Blocks are computed twice, so that they need not be held in between.

    Parameters
    ----------
    x : dask.array.Array
    axis : int, tuple of int or None
        The axes that the statistics run over.
    ddof : float
        The variance's divisor is ``n - ddof``.
    moments : Moments, optional
        Scale by these statistics, over their axes, instead of `x`'s own. `x` may then be a single
        sample without those axes.
    nan_policy : {"propagate", "omit", "raise"}
        NaN spoils its slice, is left out of the statistics and kept in the result, or is a
        ValueError.
    dtype : float type, optional
        Of the result. The default is `out`'s, else `x`'s, and float64 for integers.

    Returns
    -------
    dask.array.Array
        With the chunks of `x`.

    Examples
    --------
    >>> import dask.array as da, fastnorm.dask
    >>> fastnorm.dask.zscore(da.from_array(np.array([1, 1, 5, 5]), chunks=3)).compute()
    array([-1., -1.,  1.,  1.])
    """
    function: Callable[..., Any] = partial(
        _scaling.zscore, ddof=ddof, nan_policy=nan_policy, dtype=dtype
    )
    return _scale(function, x, axis, moments, nan_policy)


def minmax_scale(
    x: da.Array,
    feature_range: tuple[float, float] = (0, 1),
    *,
    axis: Axis = 0,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    dtype: DTypeLike | None = None,
) -> da.Array:
    """Map each feature's extremes to the ends of a range, lazily and in two passes like `zscore`.

    Parameters
    ----------
    x : dask.array.Array
    feature_range : (float, float)
        Increasing. A constant feature gives the lower end.
    axis : int, tuple of int or None
        The axes that the statistics run over.
    moments : Moments, optional
        Scale by these statistics, over their axes, instead of `x`'s own. `x` may then be a single
        sample without those axes.
    nan_policy : {"propagate", "omit", "raise"}
        NaN spoils its slice, is left out of the statistics and kept in the result, or is a
        ValueError.
    dtype : float type, optional
        Of the result. The default is `out`'s, else `x`'s, and float64 for integers.

    Returns
    -------
    dask.array.Array
        With the chunks of `x`.

    Examples
    --------
    >>> import dask.array as da, fastnorm.dask
    >>> fastnorm.dask.minmax_scale(da.arange(5, chunks=2)).compute()
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """
    function = partial(
        _scaling.minmax_scale, feature_range=feature_range, nan_policy=nan_policy, dtype=dtype
    )
    return _scale(function, x, axis, moments, nan_policy)


def _no_slices(x: da.Array) -> Array:
    """A stand-in on which a NumPy function checks its arguments and shows its result's type."""
    if not isinstance(x, da.Array):
        raise TypeError(f"x must be a dask array, got {type(x).__name__}")
    _core.real_array(x._meta, "x")
    return np.empty((0, 1), x.dtype)


def _map(function: Callable[..., Array], dtype: np.dtype[Any], *arrays: Any) -> da.Array:
    meta = np.empty((0,) * arrays[0].ndim, dtype)
    result: da.Array = arrays[0].map_blocks(function, *arrays[1:], dtype=dtype, meta=meta)
    return result


def _box(moments: Moments, rank: int) -> Array:
    """A block of one object, which dask can concatenate."""
    return np.full((1,) * rank, moments, object)


def _measure(axis: Axis, nan_policy: NanPolicy, block: Array, /, **_: object) -> Array:
    return _box(Moments(axis, nan_policy).update(block), block.ndim)


def _merge(axis: Axis, boxes: Array, /, **_: object) -> Array:
    total = Moments(axis)  # a task must not change its inputs
    for moments in boxes.flat:
        total.merge(moments)
    return _box(total, boxes.ndim)


def _reduce(x: da.Array, axis: Axis, nan_policy: NanPolicy) -> Any:
    """One boxed Moments for each block of the kept axes."""
    return da.reduction(  # type: ignore[no-untyped-call]
        x,
        partial(_measure, axis, nan_policy),
        partial(_merge, axis),
        axis=_core.reduced_axes(axis, x.ndim),
        keepdims=True,
        dtype=object,
        name="moments",
        meta=np.empty((0,) * x.ndim, object),
    )


def _read(name: str, axes: tuple[int, ...], ddof: float, dtype: np.dtype[Any], box: Array) -> Array:
    moments = box.item()
    values: Array = np.expand_dims(moments.mean if name == "mean" else moments.var(ddof), axes)
    with np.errstate(over="ignore"):
        return np.asarray(values, dtype)


def _scale(
    function: Callable[..., Array],
    x: da.Array,
    axis: Axis,
    moments: Moments | None,
    nan_policy: NanPolicy,
) -> da.Array:
    dtype = function(_no_slices(x), axis=1).dtype
    if moments is not None:
        parts = _parts(x, axis, moments)
        moments = copy.deepcopy(moments)  # it may be updated before the result is computed
        return _map(partial(_scale_by_part, function, moments, parts), dtype, x)
    if all(x.numblocks[i] == 1 for i in _core.reduced_axes(axis, x.ndim)):
        return _map(partial(function, axis=axis), dtype, x)
    boxes = _reduce(x, axis, nan_policy)
    return _map(partial(_scale_by_box, function), dtype, computed_again(x, boxes), boxes)


def _scale_by_box(function: Callable[..., Array], block: Array, box: Array) -> Array:
    return function(block, moments=box.item())


def _parts(x: da.Array, axis: Axis, moments: Moments) -> dict[int, list[slice]]:
    """For each kept axis, where its blocks lie in `moments`, which is checked against `x`."""
    axes, features = getattr(moments, "_axes", None) or (), np.shape(getattr(moments, "mean", 0))
    kept = [i for i in range(x.ndim) if i not in axes or x.ndim == len(features)]
    expected = dict(zip(kept, features, strict=False))
    shape = [expected.get(i, 1) if math.isnan(n) else int(n) for i, n in enumerate(x.shape)]
    fitted(moments, np.broadcast_to(0, shape), axis)
    parts = {}
    for i in expected:
        if x.numblocks[i] == 1:
            parts[i] = [slice(None)]
        elif math.isnan(x.shape[i]):
            raise ValueError(
                f"x must have known chunks on axis {i} to use moments; call x.compute_chunk_sizes()"
            )
        else:
            parts[i] = [slice(*ends) for ends in pairwise(accumulate(x.chunks[i], initial=0))]
    return parts


def _scale_by_part(
    function: Callable[..., Array],
    moments: Moments,
    parts: dict[int, list[slice]],
    block: Array,
    block_id: tuple[int, ...] = (),
) -> Array:
    index = tuple(slices[block_id[i]] for i, slices in parts.items())
    return function(block, moments=moments._part(index))
