"""The public functions for means and variances, most of which can replace NumPy's."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from fastnorm._core import summarize
from fastnorm._types import Array, Axis, NanPolicy


def mean_var(
    x: ArrayLike,
    axis: Axis = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    nan_policy: NanPolicy = "propagate",
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[Any, Any]:
    """The mean and the variance, from one pass that sums in float64.

    Parameters
    ----------
    x : array_like
        The data. A masked array gives a masked result.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    ddof : float
        The variance's divisor is ``n - ddof``. Where that is not positive, the result is NaN with a
        RuntimeWarning.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    nan_policy : {"propagate", "omit", "raise"}
        NaN spoils its slice, is left out, or is a ValueError.
    where : array_like of bool, optional
        Broadcasts to `x`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.
    weights : array_like, optional
        How often each element counts: finite and not negative. They have the shape of the reduced
        axes, or else broadcast to `x`. The variance divides by their sum less `ddof`.
    dtype : float type, optional
        Of the results only. The default is float32 for float32 and half types, else float64.

    Returns
    -------
    mean, var : ndarray, or NumPy scalar from a full reduction

    Examples
    --------
    >>> fastnorm.mean_var([[1, 10], [3, 30]], axis=0)
    (array([ 2., 20.]), array([  1., 100.]))
    """
    mean, var = summarize(
        x, "x", ("mean", "var"), axis, ddof, keepdims, nan_policy, dtype, None, where, weights
    )
    return mean, var


def mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The mean, like ``numpy.mean``.

    Parameters
    ----------
    a : array_like
        The data. A masked array gives a masked result.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    dtype : float type, optional
        Of the results only. The default is float32 for float32 and half types, else float64.
    out : ndarray, optional
        Receives the result, and sets the default `dtype`.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction

    Examples
    --------
    >>> fastnorm.mean([[1, 10], [3, 30]], axis=0)
    array([ 2., 20.])
    """
    return summarize(a, "a", ("mean",), axis, 0, keepdims, "propagate", dtype, out, where)[0]


def var(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The variance, like ``numpy.var``.

    Parameters
    ----------
    a : array_like
        The data. A masked array gives a masked result.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    dtype : float type, optional
        Of the results only. The default is float32 for float32 and half types, else float64.
    out : ndarray, optional
        Receives the result, and sets the default `dtype`.
    ddof : float
        The variance's divisor is ``n - ddof``. Where that is not positive, the result is NaN with a
        RuntimeWarning.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction

    Examples
    --------
    >>> fastnorm.var([[1, 10], [3, 30]], axis=0)
    array([  1., 100.])
    """
    return summarize(a, "a", ("var",), axis, ddof, keepdims, "propagate", dtype, out, where)[0]


def std(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The standard deviation, like ``numpy.std``.

    Parameters
    ----------
    a : array_like
        The data. A masked array gives a masked result.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    dtype : float type, optional
        Of the results only. The default is float32 for float32 and half types, else float64.
    out : ndarray, optional
        Receives the result, and sets the default `dtype`.
    ddof : float
        The variance's divisor is ``n - ddof``. Where that is not positive, the result is NaN with a
        RuntimeWarning.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction

    Examples
    --------
    >>> fastnorm.std([[1, 10], [3, 30]], axis=0)
    array([ 1., 10.])
    """
    return summarize(a, "a", ("std",), axis, ddof, keepdims, "propagate", dtype, out, where)[0]


def nanmean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The mean of the values that are not NaN, like ``numpy.nanmean``.

    Parameters
    ----------
    a : array_like
        The data. A masked array gives a masked result.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    dtype : float type, optional
        Of the results only. The default is float32 for float32 and half types, else float64.
    out : ndarray, optional
        Receives the result, and sets the default `dtype`.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction

    Examples
    --------
    >>> fastnorm.nanmean([[1, np.nan], [3, 30]], axis=0)
    array([ 2., 30.])
    """
    return summarize(a, "a", ("mean",), axis, 0, keepdims, "omit", dtype, out, where)[0]


def nanvar(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The variance of the values that are not NaN, like ``numpy.nanvar``.

    Parameters
    ----------
    a : array_like
        The data. A masked array gives a masked result.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    dtype : float type, optional
        Of the results only. The default is float32 for float32 and half types, else float64.
    out : ndarray, optional
        Receives the result, and sets the default `dtype`.
    ddof : float
        The variance's divisor is ``n - ddof``. Where that is not positive, the result is NaN with a
        RuntimeWarning.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction

    Examples
    --------
    >>> fastnorm.nanvar([[1, np.nan], [5, 30]], axis=0)
    array([4., 0.])
    """
    return summarize(a, "a", ("var",), axis, ddof, keepdims, "omit", dtype, out, where)[0]


def nanstd(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The standard deviation of the values that are not NaN, like ``numpy.nanstd``.

    Parameters
    ----------
    a : array_like
        The data. A masked array gives a masked result.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    dtype : float type, optional
        Of the results only. The default is float32 for float32 and half types, else float64.
    out : ndarray, optional
        Receives the result, and sets the default `dtype`.
    ddof : float
        The variance's divisor is ``n - ddof``. Where that is not positive, the result is NaN with a
        RuntimeWarning.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction

    Examples
    --------
    >>> fastnorm.nanstd([[1, np.nan], [5, 30]], axis=0)
    array([2., 0.])
    """
    return summarize(a, "a", ("std",), axis, ddof, keepdims, "omit", dtype, out, where)[0]
