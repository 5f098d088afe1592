"""The public functions for exact quantiles, which can replace NumPy's."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from fastnorm import _core
from fastnorm._types import Array, Axis, QuantileMethod


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The quantiles `q`, like ``numpy.quantile``.

    Parameters
    ----------
    a : array_like
        The data. NaN spoils its slice. A masked array gives a masked result.
    q : float or array_like
        From 0 to 1, in any order.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    out : ndarray, optional
        Receives the result, in its own float type.
    overwrite_input : bool
        Has no effect, since `a` is never changed.
    method : {"linear", "lower", "higher", "nearest", "midpoint"}
        What to give where a result falls between two values.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction
        The axes of `q` come first. It is float32 for float32 and half types, else float64.

    Examples
    --------
    >>> fastnorm.quantile([40, 10, 20], [0.25, 1])
    array([15., 40.])
    """
    return _core.quantile(
        a, q, axis, out, method, keepdims, where, "propagate", needs_elements=True
    )


def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The percentiles `q`, like ``numpy.percentile``.

    Parameters
    ----------
    a : array_like
        The data. NaN spoils its slice. A masked array gives a masked result.
    q : float or array_like
        From 0 to 100, in any order.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    out : ndarray, optional
        Receives the result, in its own float type.
    overwrite_input : bool
        Has no effect, since `a` is never changed.
    method : {"linear", "lower", "higher", "nearest", "midpoint"}
        What to give where a result falls between two values.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction
        The axes of `q` come first. It is float32 for float32 and half types, else float64.

    Examples
    --------
    >>> fastnorm.percentile([[40, 1], [10, 2], [20, 3]], 25, axis=0, method="lower")
    array([10.,  1.])
    """
    return _core.quantile(
        a, q, axis, out, method, keepdims, where, "propagate", in_percent=True, needs_elements=True
    )


def median(
    a: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The median, like ``numpy.median``.

    Parameters
    ----------
    a : array_like
        The data. NaN spoils its slice. A masked array gives a masked result.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    out : ndarray, optional
        Receives the result, in its own float type.
    overwrite_input : bool
        Has no effect, since `a` is never changed.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction
        It is float32 for float32 and half types, else float64.

    Examples
    --------
    >>> fastnorm.median([[1, 10], [3, 30], [99, 20]], axis=0)
    array([ 3., 20.])
    """
    return _core.quantile(a, 0.5, axis, out, "midpoint", keepdims, where, "propagate")


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The quantiles `q` of the values that are not NaN, like ``numpy.nanquantile``.

    Parameters
    ----------
    a : array_like
        The data. A masked array gives a masked result.
    q : float or array_like
        From 0 to 1, in any order.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    out : ndarray, optional
        Receives the result, in its own float type.
    overwrite_input : bool
        Has no effect, since `a` is never changed.
    method : {"linear", "lower", "higher", "nearest", "midpoint"}
        What to give where a result falls between two values.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction
        The axes of `q` come first. It is float32 for float32 and half types, else float64.

    Examples
    --------
    >>> fastnorm.nanquantile([40, np.nan, 10, 20], [0.25, 1])
    array([15., 40.])
    """
    return _core.quantile(a, q, axis, out, method, keepdims, where, "omit")


def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The percentiles `q` of the values that are not NaN, like ``numpy.nanpercentile``.

    Parameters
    ----------
    a : array_like
        The data. A masked array gives a masked result.
    q : float or array_like
        From 0 to 100, in any order.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    out : ndarray, optional
        Receives the result, in its own float type.
    overwrite_input : bool
        Has no effect, since `a` is never changed.
    method : {"linear", "lower", "higher", "nearest", "midpoint"}
        What to give where a result falls between two values.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction
        The axes of `q` come first. It is float32 for float32 and half types, else float64.

    Examples
    --------
    >>> fastnorm.nanpercentile([40, np.nan, 10, 20], [25, 100])
    array([15., 40.])
    """
    return _core.quantile(a, q, axis, out, method, keepdims, where, "omit", in_percent=True)


def nanmedian(
    a: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Any:
    """The median of the values that are not NaN, like ``numpy.nanmedian``.

    Parameters
    ----------
    a : array_like
        The data. A masked array gives a masked result.
    axis : int, tuple of int or None
        The axes to reduce; None for all.
    out : ndarray, optional
        Receives the result, in its own float type.
    overwrite_input : bool
        Has no effect, since `a` is never changed.
    keepdims : bool
        Leave the reduced axes in the result, with length 1.
    where : array_like of bool, optional
        Broadcasts to `a`. Only the elements within it count. A slice with none gives NaN, with a
        RuntimeWarning.

    Returns
    -------
    ndarray, or NumPy scalar from a full reduction
        It is float32 for float32 and half types, else float64.

    Examples
    --------
    >>> fastnorm.nanmedian([[1, np.nan], [3, 30], [99, 20]], axis=0)
    array([ 3., 25.])
    """
    return _core.quantile(a, 0.5, axis, out, "midpoint", keepdims, where, "omit")
