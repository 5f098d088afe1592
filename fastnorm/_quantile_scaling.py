"""The public functions that scale by quantiles, and so withstand outliers."""

from __future__ import annotations

from typing import Literal, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastnorm import _core
from fastnorm._types import Array, Axis, Clip, Float, NanPolicy


@overload
def percentile_scale(
    x: NDArray[Float],
    percentiles: tuple[float, float] = (1, 99),
    feature_range: tuple[float, float] = (0, 1),
    *,
    axis: Axis = 0,
    clip: Clip | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: None = None,
    out: NDArray[Float] | None = None,
) -> NDArray[Float]: ...
@overload
def percentile_scale(
    x: ArrayLike,
    percentiles: tuple[float, float] = (1, 99),
    feature_range: tuple[float, float] = (0, 1),
    *,
    axis: Axis = 0,
    clip: Clip | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array: ...
def percentile_scale(
    x: ArrayLike,
    percentiles: tuple[float, float] = (1, 99),
    feature_range: tuple[float, float] = (0, 1),
    *,
    axis: Axis = 0,
    clip: Clip | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Map two percentiles of each feature to the ends of a range.

    Values beyond the percentiles fall outside the range, unless `clip` or an integer type limits
    them.

    Parameters
    ----------
    x : array_like
        The data. Floats keep their type; integers and bools give float64.
    percentiles : (float, float)
        Increasing, and from 0 to 100.
    feature_range : (float, float)
        Increasing. Equal percentiles map to the lower end, and their distance counts as 1.
    axis : int, tuple of int or None
        The axes that the statistics run over.
    clip : (float, float), optional
        Limits for the result, of which one may be None. NaN stays NaN.
    nan_policy : {"propagate", "omit", "raise"}
        NaN spoils its slice, is left out of the statistics and kept in the result, or is a
        ValueError.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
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
    >>> fastnorm.percentile_scale([0, 10, 15, 30, 9999], (25, 75), (0, 255), dtype=np.uint8)
    array([  0,   0,  64, 255, 255], dtype=uint8)
    """
    return _core.percentile_scale(
        x, percentiles, feature_range, axis, clip, nan_policy, where, dtype, out
    )


@overload
def robust_scale(
    x: NDArray[Float],
    *,
    axis: Axis = 0,
    spread: Literal["iqr", "mad"] = "iqr",
    unit_variance: bool = False,
    clip: Clip | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: None = None,
    out: NDArray[Float] | None = None,
) -> NDArray[Float]: ...
@overload
def robust_scale(
    x: ArrayLike,
    *,
    axis: Axis = 0,
    spread: Literal["iqr", "mad"] = "iqr",
    unit_variance: bool = False,
    clip: Clip | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array: ...
def robust_scale(
    x: ArrayLike,
    *,
    axis: Axis = 0,
    spread: Literal["iqr", "mad"] = "iqr",
    unit_variance: bool = False,
    clip: Clip | None = None,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Standardize by quantiles: ``(x - median) / spread``. A spread of 0 counts as 1.

    Parameters
    ----------
    x : array_like
        The data. Floats keep their type; integers and bools give float64.
    axis : int, tuple of int or None
        The axes that the statistics run over.
    spread : {"iqr", "mad"}
        The interquartile range, or the median absolute deviation from the median.
    unit_variance : bool
        Divide the spread by its value for a standard normal distribution, so that normal data gets
        a variance of 1.
    clip : (float, float), optional
        Limits for the result, of which one may be None. NaN stays NaN.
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
    >>> fastnorm.robust_scale([1, 2, 3, 4, 103], clip=(-5, 5))
    array([-1. , -0.5,  0. ,  0.5,  5. ])
    """
    return _core.robust_scale(x, axis, spread, unit_variance, clip, nan_policy, where, dtype, out)


@overload
def winsorize(
    x: NDArray[Float],
    percentiles: tuple[float, float] = (1, 99),
    *,
    axis: Axis = 0,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: None = None,
    out: NDArray[Float] | None = None,
) -> NDArray[Float]: ...
@overload
def winsorize(
    x: ArrayLike,
    percentiles: tuple[float, float] = (1, 99),
    *,
    axis: Axis = 0,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array: ...
def winsorize(
    x: ArrayLike,
    percentiles: tuple[float, float] = (1, 99),
    *,
    axis: Axis = 0,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Clip each feature to two of its own percentiles.

    Parameters
    ----------
    x : array_like
        The data. Floats keep their type; integers and bools give float64.
    percentiles : (float, float)
        Increasing, and from 0 to 100.
    axis : int, tuple of int or None
        The axes that the statistics run over.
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
    >>> fastnorm.winsorize([-50, 2, 3, 4, 103], (25, 75))
    array([2., 2., 3., 4., 4.])
    """
    return _core.winsorize(x, percentiles, axis, nan_policy, where, dtype, out)
