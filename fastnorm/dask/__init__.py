"""Statistics and feature scaling of dask arrays, a block at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
from numpy.typing import DTypeLike

from fastnorm import _core, _scaling, _statistics
from fastnorm._moments import Moments
from fastnorm._types import Axis, NanPolicy
from fastnorm.dask._blocks import map_blocks, measure_blocks, merge_blocks, no_slices, statistic
from fastnorm.dask._passes import scale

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
    result_type = _statistics.mean_var(no_slices(x), 1, **options)[0].dtype
    axes = _core.reduced_axes(axis, x.ndim)
    boxes = merge_blocks(measure_blocks(x, axis, nan_policy), axis)
    index = tuple(0 if i in axes and not keepdims else slice(None) for i in range(x.ndim))
    mean, var = (
        map_blocks(partial(statistic, name, axes, ddof, result_type), result_type, boxes)[index]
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
    return scale(function, x, axis, moments, nan_policy)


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
    return scale(function, x, axis, moments, nan_policy)
