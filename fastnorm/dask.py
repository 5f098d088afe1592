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
from fastnorm._moments import COUNT, M2, MAX, MEAN, MIN, Moments, biased_std, fitted
from fastnorm._types import Array, Axis, NanPolicy

__all__ = ["mean_var", "minmax_scale", "zscore"]

# A digest waits in memory for the second pass, so its size must not grow with its block's.
_DIGEST_COLUMNS = 256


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
    boxes = _reduce(_measure_blocks(x, axis, nan_policy), axis)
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
        Of the result. The default is `x`'s, and float64 for integers.

    Returns
    -------
    dask.array.Array
        With the chunks of `x`. Computing it is a ValueError if a block of `x` differs between the
        two passes by more than rounding.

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
        Of the result. The default is `x`'s, and float64 for integers.

    Returns
    -------
    dask.array.Array
        With the chunks of `x`. Computing it is a ValueError if a block of `x` differs between the
        two passes by more than rounding.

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


def _map(function: Callable[..., Array], dtype: DTypeLike, *arrays: Any) -> da.Array:
    meta = np.empty((0,) * arrays[0].ndim, dtype)
    result: da.Array = arrays[0].map_blocks(function, *arrays[1:], dtype=dtype, meta=meta)
    return result


def _box(moments: Moments, rank: int) -> Array:
    """A block of one object, which dask can concatenate."""
    return np.full((1,) * rank, moments, object)


def _measure(axis: Axis, nan_policy: NanPolicy, block: Array) -> Array:
    return _box(Moments(axis, nan_policy).update(block), block.ndim)


def _measure_blocks(x: da.Array, axis: Axis, nan_policy: NanPolicy) -> da.Array:
    """One boxed Moments for each block."""
    return _map(partial(_measure, axis, nan_policy), object, x)


def _unchanged(box: Array, /, **_: object) -> Array:
    return box


def _merge(axis: Axis, boxes: Array, /, **_: object) -> Array:
    total = Moments(axis)  # a task must not change its inputs
    for moments in boxes.flat:
        total.merge(moments)
    return _box(total, boxes.ndim)


def _reduce(boxes: da.Array, axis: Axis) -> Any:
    """One boxed Moments for each block of the kept axes."""
    return da.reduction(  # type: ignore[no-untyped-call]
        boxes,
        _unchanged,
        partial(_merge, axis),
        axis=_core.reduced_axes(axis, boxes.ndim),
        keepdims=True,
        dtype=object,
        name="moments",
        meta=np.empty((0,) * boxes.ndim, object),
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
    boxes = _measure_blocks(x, axis, nan_policy)
    totals, digests = _reduce(boxes, axis), _map(_digest, np.float64, boxes)
    scale = partial(_scale_if_unchanged, function, axis, nan_policy)
    # The digests count as first pass, or dask would put them off and hold each block's Moments.
    return _map(scale, dtype, computed_again(x, totals, digests), totals, digests)


def _scale_if_unchanged(
    function: Callable[..., Array],
    axis: Axis,
    nan_policy: NanPolicy,
    block: Array,
    total: Array,
    first: Array,
) -> Array:
    second = _digest(_measure(axis, nan_policy, block))
    if not _agree(first, second, total.item(), block.dtype):
        raise ValueError(
            "x gave other values when it was computed a second time, so its statistics do not fit "
            "them; pass x.persist(), or store x first"
        )
    return function(block, moments=total.item())


def _group_starts(features: int) -> Array:
    """Where each run of features begins that shares a column of a digest."""
    return np.arange(0, features, max(1, math.ceil(features / _DIGEST_COLUMNS)))


def _feature_rows(moments: Moments) -> Array:
    """The state, with a column for each feature. Unlike `var`, it does not warn of an empty one."""
    rows = moments._rows
    return rows.reshape(len(rows), -1)


def _digest(box: Array) -> Array:
    """Weighted sums of a block's statistics, which rounding changes little, unlike a hash.

    The rows are the count, how many statistics are not finite, and the mean, std, min and max.
    """
    rows = _feature_rows(box.item())
    weights, starts = _weights(rows.shape[1]), _group_starts(rows.shape[1])
    gaps, sums = np.zeros(rows.shape[1], np.int8), []

    def summed(row: Array) -> Array:
        return np.add.reduceat(row * weights, starts)

    with np.errstate(all="ignore"):
        for row in (rows[MEAN], biased_std(rows), rows[MIN], rows[MAX]):
            is_finite = np.isfinite(row)
            gaps += ~is_finite
            sums.append(summed(np.where(is_finite, row, 0)))
    return np.array([summed(rows[COUNT]), summed(gaps), *sums])


def _weights(features: int) -> Array:
    """Of magnitude 1/2 to 1 and in no pattern, so that changes neither cancel nor pile up."""
    # Unlike a Generator, RandomState gives the same numbers in each worker's version of NumPy.
    weights = np.random.RandomState(0).uniform(-0.5, 0.5, features)
    return weights + np.copysign(0.5, weights)


def _agree(first: Array, second: Array, total: Moments, dtype: np.dtype[Any]) -> bool:
    """Whether two digests of a block differ by no more than rounding in its type explains."""
    if first.shape != second.shape:
        return False
    eps = float(np.spacing(np.ones((), np.float64 if dtype.kind in "biu" else dtype)))
    rows = _feature_rows(total)
    starts = _group_starts(rows.shape[1])
    with np.errstate(all="ignore"):
        std = np.where(rows[M2] == 0, 1, biased_std(rows))
        # Half the digits of the result may change, and the last bits of the input.
        allowed = math.sqrt(eps) * std + 4 * eps * np.maximum(-rows[MIN], rows[MAX])
        # The finest feature of a group sets its limit, so that a coarse one hides nothing.
        sizes = np.diff(starts, append=rows.shape[1])
        limit = np.fmin.reduceat(allowed, starts) * np.sqrt(sizes)
        change = abs(second - first)
    return not (change[:2].any() or (change[2:] > limit).any())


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
