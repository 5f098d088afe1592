"""The public functions for feature scaling: their signatures, overloads and documentation."""

from __future__ import annotations

from typing import Literal, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastnorm import _core
from fastnorm._moments import Moments, fitted
from fastnorm._results import Stats
from fastnorm._types import Array, Axis, Clip, Float, NanPolicy


@overload
def zscore(
    x: NDArray[Float],
    axis: Axis = 0,
    ddof: float = 0,
    *,
    eps: float = 0.0,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    clip: Clip | None = None,
    dtype: None = None,
    out: NDArray[Float] | None = None,
    return_stats: Literal[False] = False,
) -> NDArray[Float]: ...
@overload
def zscore(
    x: ArrayLike,
    axis: Axis = 0,
    ddof: float = 0,
    *,
    eps: float = 0.0,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    clip: Clip | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    return_stats: Literal[False] = False,
) -> Array: ...
@overload
def zscore(
    x: NDArray[Float],
    axis: Axis = 0,
    ddof: float = 0,
    *,
    eps: float = 0.0,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    clip: Clip | None = None,
    dtype: None = None,
    out: NDArray[Float] | None = None,
    return_stats: Literal[True],
) -> tuple[NDArray[Float], Stats]: ...
@overload
def zscore(
    x: ArrayLike,
    axis: Axis = 0,
    ddof: float = 0,
    *,
    eps: float = 0.0,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    clip: Clip | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    return_stats: Literal[True],
) -> tuple[Array, Stats]: ...
@overload
def zscore(
    x: ArrayLike,
    axis: Axis = 0,
    ddof: float = 0,
    *,
    eps: float = 0.0,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    clip: Clip | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    return_stats: bool,
) -> Array | tuple[Array, Stats]: ...
def zscore(
    x: ArrayLike,
    axis: Axis = 0,
    ddof: float = 0,
    *,
    eps: float = 0.0,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    clip: Clip | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    return_stats: bool = False,
) -> Array | tuple[Array, Stats]:
    """Standardize: ``(x - mean) / sqrt(var + eps)``. A constant feature gives 0.

    Parameters
    ----------
    x : array_like
        The data. Floats keep their type; integers and bools give float64.
    axis : int, tuple of int or None
        The axes that the statistics run over.
    ddof : float
        The variance's divisor is ``n - ddof``.
    eps : float
        Added to the variance.
    moments : Moments, optional
        Scale by these statistics, over their axes, instead of `x`'s own. `x` may then be a single
        sample without those axes. A spread of 0 counts as 1.
    nan_policy : {"propagate", "omit", "raise"}
        NaN spoils its slice, is left out of the statistics and kept in the result, or is a
        ValueError.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
    weights : array_like, optional
        How often each element counts: finite and not negative. They have the shape of the reduced
        axes, or else broadcast to `x`. The variance divides by their sum less `ddof`.
    clip : (float, float), optional
        Limits for the result, of which one may be None. NaN stays NaN.
    dtype : float type, optional
        Of the result. The default is `out`'s, else `x`'s, and float64 for integers.
    out : ndarray, optional
        Receives the result. It may be `x`.
    return_stats : bool
        Also return each slice's statistics.

    Returns
    -------
    y : ndarray
    stats : object
        With `return_stats`. Its float64 arrays ``mean``, ``var`` and ``rstd`` have the shape of
        the other axes.

    Examples
    --------
    >>> fastnorm.zscore(np.uint8([[0, 7], [200, 7]]), dtype=np.float32)
    array([[-1.,  0.],
           [ 1.,  0.]], dtype=float32)
    """
    if moments is not None and weights is not None:
        raise ValueError("weights must be None beside moments, whose statistics are already fitted")
    data, axis, rows = fitted(moments, x, axis)
    std = None if moments is None or return_stats else moments._kept_std(rows, ddof, eps)
    return _core.zscore(
        data, axis, rows, std, ddof, eps, nan_policy, where, weights, clip, dtype, out, return_stats
    )


@overload
def minmax_scale(
    x: NDArray[Float],
    feature_range: tuple[float, float] = (0, 1),
    *,
    axis: Axis = 0,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    clip: Clip | None = None,
    dtype: None = None,
    out: NDArray[Float] | None = None,
) -> NDArray[Float]: ...
@overload
def minmax_scale(
    x: ArrayLike,
    feature_range: tuple[float, float] = (0, 1),
    *,
    axis: Axis = 0,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    clip: Clip | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array: ...
def minmax_scale(
    x: ArrayLike,
    feature_range: tuple[float, float] = (0, 1),
    *,
    axis: Axis = 0,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    clip: Clip | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Map each feature's minimum and maximum exactly to the ends of a range.

    Parameters
    ----------
    x : array_like
        The data. Floats keep their type; integers and bools give float64.
    feature_range : (float, float)
        Increasing. A constant feature gives the lower end.
    axis : int, tuple of int or None
        The axes that the statistics run over.
    moments : Moments, optional
        Scale by these statistics, over their axes, instead of `x`'s own. `x` may then be a single
        sample without those axes. A spread of 0 counts as 1.
    nan_policy : {"propagate", "omit", "raise"}
        NaN spoils its slice, is left out of the statistics and kept in the result, or is a
        ValueError.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
    clip : (float, float), optional
        Limits for the result, of which one may be None. NaN stays NaN.
    dtype : float type, uint8 or uint16, optional
        Of the result. The default is `out`'s, else `x`'s, and float64 for integers. An integer
        result is rounded to even and saturates, and NaN gives 0. Give it a `feature_range` to fill.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fastnorm.minmax_scale([10, 15, 30], (-1, 1))
    array([-1. , -0.5,  1. ])
    """
    data, axis, rows = fitted(moments, x, axis)
    return _core.scale(
        data,
        "minmax",
        axis,
        rows,
        nan_policy,
        dtype,
        out,
        where=where,
        feature_range=feature_range,
        clip=clip,
    )


@overload
def log_scale(
    x: NDArray[Float],
    axis: Axis = 0,
    *,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: None = None,
    out: NDArray[Float] | None = None,
) -> NDArray[Float]: ...
@overload
def log_scale(
    x: ArrayLike,
    axis: Axis = 0,
    *,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array: ...
def log_scale(
    x: ArrayLike,
    axis: Axis = 0,
    *,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Compress into [-1, 1]: ``sign(x) * log1p(abs(x)) / log1p(max(abs(x)))``.

    Parameters
    ----------
    x : array_like
        The data. Floats keep their type; integers and bools give float64.
    axis : int, tuple of int or None
        The axes that the statistics run over.
    moments : Moments, optional
        Scale by these statistics, over their axes, instead of `x`'s own. `x` may then be a single
        sample without those axes. A spread of 0 counts as 1.
    nan_policy : {"propagate", "omit", "raise"}
        NaN spoils its slice, is left out of the statistics and kept in the result, or is a
        ValueError.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
    dtype : float type, optional
        Of the result. The default is `out`'s, else `x`'s, and float64 for integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    ndarray
        0 for a feature that is all zeros.

    Examples
    --------
    >>> fastnorm.log_scale([0, -9, 99])
    array([ 0. , -0.5,  1. ])
    """
    data, axis, rows = fitted(moments, x, axis)
    return _core.scale(data, "log", axis, rows, nan_policy, dtype, out, where=where)


@overload
def logistic_scale(
    x: NDArray[Float],
    axis: Axis = 0,
    *,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: None = None,
    out: NDArray[Float] | None = None,
) -> NDArray[Float]: ...
@overload
def logistic_scale(
    x: ArrayLike,
    axis: Axis = 0,
    *,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array: ...
def logistic_scale(
    x: ArrayLike,
    axis: Axis = 0,
    *,
    moments: Moments | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Squash into [0, 1]: ``1 / (1 + exp(-zscore(x)))``.

    Parameters
    ----------
    x : array_like
        The data. Floats keep their type; integers and bools give float64.
    axis : int, tuple of int or None
        The axes that the statistics run over.
    moments : Moments, optional
        Scale by these statistics, over their axes, instead of `x`'s own. `x` may then be a single
        sample without those axes. A spread of 0 counts as 1.
    nan_policy : {"propagate", "omit", "raise"}
        NaN spoils its slice, is left out of the statistics and kept in the result, or is a
        ValueError.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
    dtype : float type, optional
        Of the result. The default is `out`'s, else `x`'s, and float64 for integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fastnorm.logistic_scale([1, 2, 3]).round(3)
    array([0.227, 0.5  , 0.773])
    """
    data, axis, rows = fitted(moments, x, axis)
    return _core.scale(data, "logistic", axis, rows, nan_policy, dtype, out, where=where)


@overload
def arctan_scale(
    x: NDArray[Float], scale: float = 1.0, *, dtype: None = None, out: NDArray[Float] | None = None
) -> NDArray[Float]: ...
@overload
def arctan_scale(
    x: ArrayLike, scale: float = 1.0, *, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array: ...
def arctan_scale(
    x: ArrayLike, scale: float = 1.0, *, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """Squash each value into [-1, 1], with no statistics: ``2 / pi * arctan(x / scale)``.

    Parameters
    ----------
    x : array_like
        The data. Floats keep their type; integers and bools give float64.
    scale : float
        Positive: the value that maps to 0.5.
    dtype : float type, optional
        Of the result. The default is `out`'s, else `x`'s, and float64 for integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fastnorm.arctan_scale([0, 10, -np.inf], scale=10)
    array([ 0. ,  0.5, -1. ])
    """
    return _core.scale(x, "arctan", None, None, "propagate", dtype, out, width=scale)
