"""The public functions over moving windows: their signatures, overloads and documentation."""

from __future__ import annotations

from typing import NamedTuple, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastnorm import _core
from fastnorm._types import Array, Clip, Float


class Window(NamedTuple):
    """The arguments that describe a window, as the bindings take them."""

    length: int | None
    min_count: int | None
    center: bool = False
    decay: tuple[str, float] | None = None  # the argument's name, and its value


def exponential_window(
    halflife: float | None, span: float | None, alpha: float | None, min_count: int
) -> Window:
    decays = {"halflife": halflife, "span": span, "alpha": alpha}
    given = [(name, value) for name, value in decays.items() if value is not None]
    if len(given) != 1:
        names = " and ".join(name for name, _ in given) or "none"
        raise ValueError(f"exactly one of halflife, span and alpha must be given, got {names}")
    return Window(None, min_count, decay=given[0])


def rolling_mean_var(
    x: ArrayLike,
    window: int | None,
    axis: int = 0,
    *,
    min_count: int | None = None,
    center: bool = False,
    ddof: float = 0,
    dtype: DTypeLike | None = None,
) -> tuple[Array, Array]:
    """The mean and the variance of a window that moves along an axis.

    Parameters
    ----------
    x : array_like
        The data. NaN and masked elements are missing. An infinity spoils the windows that hold it.
    window : int or None
        The length of the window, which ends at its own element. None takes all that came before.
    axis : int
        The axis that the window moves along.
    min_count : int, optional
        A window with fewer values gives NaN. The default is `window`, or 1 if that is None.
    center : bool
        Put the element in the middle of its window. An even window has one more before than after.
    ddof : float
        The variance's divisor is ``n - ddof``. Where that is not positive, it is NaN.
    dtype : float type, optional
        Of the results. The default is float32 for float32 and half types, else float64.

    Returns
    -------
    mean, var : ndarray
        Of `x`'s shape. For a masked `x` they are masked where they are NaN.

    Examples
    --------
    >>> fastnorm.rolling_mean_var([1, 3, 7, 7], 2)
    (array([nan,  2.,  5.,  7.]), array([nan,  1.,  4.,  0.]))
    """
    return _core.moving_mean_var(x, Window(window, min_count, center), axis, ddof, dtype)


def ewm_mean_var(
    x: ArrayLike,
    axis: int = 0,
    *,
    halflife: float | None = None,
    span: float | None = None,
    alpha: float | None = None,
    min_count: int = 1,
    ddof: float = 0,
    dtype: DTypeLike | None = None,
) -> tuple[Array, Array]:
    """The exponentially weighted mean and variance of all values up to each one.

    Parameters
    ----------
    x : array_like
        The data. NaN and masked elements are missing. An infinity spoils the windows that hold it.
    axis : int
        The axis that the window moves along.
    halflife, span, alpha : float
        Give exactly one. Each step, missing or not, multiplies the earlier weights by
        ``1 - alpha``. That is ``0.5 ** (1 / halflife)``, or ``1 - 2 / (span + 1)``.
    min_count : int
        The result is NaN until there have been so many values.
    ddof : float
        0 gives the biased variance, and 1 the unbiased one that pandas gives by default.
    dtype : float type, optional
        Of the results. The default is float32 for float32 and half types, else float64.

    Returns
    -------
    mean, var : ndarray
        Of `x`'s shape. For a masked `x` they are masked where they are NaN.

    Examples
    --------
    >>> fastnorm.ewm_mean_var([0, 3], alpha=0.5)
    (array([0., 2.]), array([0., 2.]))
    """
    window = exponential_window(halflife, span, alpha, min_count)
    return _core.moving_mean_var(x, window, axis, ddof, dtype)


@overload
def rolling_zscore(
    x: NDArray[Float],
    window: int | None,
    axis: int = 0,
    *,
    min_count: int | None = None,
    center: bool = False,
    ddof: float = 0,
    eps: float = 0.0,
    with_std: bool = True,
    clip: Clip | None = None,
    dtype: None = None,
    out: NDArray[Float] | None = None,
) -> NDArray[Float]: ...
@overload
def rolling_zscore(
    x: ArrayLike,
    window: int | None,
    axis: int = 0,
    *,
    min_count: int | None = None,
    center: bool = False,
    ddof: float = 0,
    eps: float = 0.0,
    with_std: bool = True,
    clip: Clip | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array: ...
def rolling_zscore(
    x: ArrayLike,
    window: int | None,
    axis: int = 0,
    *,
    min_count: int | None = None,
    center: bool = False,
    ddof: float = 0,
    eps: float = 0.0,
    with_std: bool = True,
    clip: Clip | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Standardize each element by the mean and the variance of its own window.

    Parameters
    ----------
    x : array_like
        The data. NaN and masked elements are missing. An infinity spoils the windows that hold it.
    window : int or None
        The length of the window, which ends at its own element. None takes all that came before.
    axis : int
        The axis that the window moves along.
    min_count : int, optional
        A window with fewer values gives NaN. The default is `window`, or 1 if that is None.
    center : bool
        Put the element in the middle of its window. An even window has one more before than after.
    ddof : float
        The variance's divisor is ``n - ddof``. Where that is not positive, it is NaN.
    eps : float
        Added to the variance.
    with_std : bool
        If false, only the mean is subtracted.
    clip : (float, float), optional
        Limits for the result, of which one may be None. NaN stays NaN.
    dtype : float type, optional
        Of the result. The default is `out`'s, else `x`'s, and float64 for integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    ndarray
        NaN for a missing element, and 0 in a constant window.

    Examples
    --------
    >>> fastnorm.rolling_zscore([1, 3, 7, 7, 2], 2)
    array([nan,  1.,  1.,  0., -1.])
    """
    moving = Window(window, min_count, center)
    return _core.moving_zscore(x, moving, axis, ddof, eps, with_std, clip, dtype, out)


@overload
def ewm_zscore(
    x: NDArray[Float],
    axis: int = 0,
    *,
    halflife: float | None = None,
    span: float | None = None,
    alpha: float | None = None,
    min_count: int = 1,
    ddof: float = 0,
    eps: float = 0.0,
    with_std: bool = True,
    clip: Clip | None = None,
    dtype: None = None,
    out: NDArray[Float] | None = None,
) -> NDArray[Float]: ...
@overload
def ewm_zscore(
    x: ArrayLike,
    axis: int = 0,
    *,
    halflife: float | None = None,
    span: float | None = None,
    alpha: float | None = None,
    min_count: int = 1,
    ddof: float = 0,
    eps: float = 0.0,
    with_std: bool = True,
    clip: Clip | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array: ...
def ewm_zscore(
    x: ArrayLike,
    axis: int = 0,
    *,
    halflife: float | None = None,
    span: float | None = None,
    alpha: float | None = None,
    min_count: int = 1,
    ddof: float = 0,
    eps: float = 0.0,
    with_std: bool = True,
    clip: Clip | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Standardize each element by the exponentially weighted mean and variance up to it.

    Parameters
    ----------
    x : array_like
        The data. NaN and masked elements are missing. An infinity spoils the windows that hold it.
    axis : int
        The axis that the window moves along.
    halflife, span, alpha : float
        Give exactly one. Each step, missing or not, multiplies the earlier weights by
        ``1 - alpha``. That is ``0.5 ** (1 / halflife)``, or ``1 - 2 / (span + 1)``.
    min_count : int
        The result is NaN until there have been so many values.
    ddof : float
        0 gives the biased variance, and 1 the unbiased one that pandas gives by default.
    eps : float
        Added to the variance.
    with_std : bool
        If false, only the mean is subtracted.
    clip : (float, float), optional
        Limits for the result, of which one may be None. NaN stays NaN.
    dtype : float type, optional
        Of the result. The default is `out`'s, else `x`'s, and float64 for integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    ndarray
        NaN for a missing element, and 0 in a constant window.

    Examples
    --------
    >>> fastnorm.ewm_zscore([0, 3], alpha=0.5, with_std=False)
    array([0., 1.])
    """
    window = exponential_window(halflife, span, alpha, min_count)
    return _core.moving_zscore(x, window, axis, ddof, eps, with_std, clip, dtype, out)
