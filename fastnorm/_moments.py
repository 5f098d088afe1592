"""Streaming statistics."""

from __future__ import annotations

import threading
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastnorm import _core
from fastnorm._inputs import Names, check_names, column_names
from fastnorm._types import Array, Axis, NanPolicy

# The rows of fastnorm_moments.
COUNT, MEAN, MEAN_LOW, M2, M2_LOW, MIN, MAX = range(ROWS := 7)

_PICKLE_VERSION = 2


class Moments:
    """Count, mean, variance, minimum and maximum of data that comes in chunks, in float64.

    Threads may share one: each update counts whole, and a reader sees none half done.

    Parameters
    ----------
    axis : int, tuple of int or None
        The axes of each chunk to reduce. Chunks must agree in the other axes.
    nan_policy : {"propagate", "omit", "raise"}
        NaN spoils its slice, is left out, or is a ValueError.

    Examples
    --------
    >>> m = fastnorm.Moments().update([[1.0], [2.0]]).update([[6.0]])
    >>> m.count, m.mean, m.var(ddof=1)
    (array([3]), array([3.]), array([7.]))
    """

    __module__ = "fastnorm"  # the name in pickles

    def __init__(self, axis: Axis = 0, nan_policy: NanPolicy = "propagate") -> None:
        _core.check_nan_policy(nan_policy)
        _core.reduced_axes(axis, 64)  # refuses what no rank would take
        self._axis = axis
        self._nan_policy = nan_policy
        self._axes: tuple[int, ...] | None = None  # known from the first chunk on
        self._rows = np.zeros(ROWS)
        self._names: Names | None = None
        self._weighted = False
        self._lock, self._is_lent = threading.RLock(), False

    def update(
        self, chunk: ArrayLike, *, where: ArrayLike | None = None, weights: ArrayLike | None = None
    ) -> Moments:
        """Add a chunk of data, and return this object. An error leaves it as it was.

        Parameters
        ----------
        chunk : array_like
            A masked array's masked values are left out. A frame's column names are remembered:
            later, the same names in another order are a ValueError, and others a UserWarning.
        where : array_like of bool, optional
            Broadcasts to `chunk`. Elements outside it are left out, whatever they hold.
        weights : array_like, optional
            How often each element counts: finite, not negative, and broadcasting to `chunk`.
        """
        return self._update(chunk, where, weights)

    def _update(
        self,
        chunk: ArrayLike,
        where: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        sample_weight: Array | None = None,
    ) -> Moments:
        array = _core.maskable_array(chunk, "chunk")
        axes = _core.reduced_axes(self._axis, array.ndim)
        names = None if array.ndim - 1 in axes else column_names(chunk)
        with self._lock:
            rows = self._rows_for(axes, _kept_shape(array, axes), "chunk")
            check_names(names, self._names, "chunk", 3)
            _core.update_moments(
                rows, array, self._axis, self._nan_policy, where, weights, sample_weight
            )
            self._keep(axes, rows, names, weights is not None)
        return self

    def merge(self, other: Moments) -> Moments:
        """Add all that `other` has seen, and return this object."""
        if not isinstance(other, Moments):
            raise TypeError(f"other must be a Moments, got {type(other).__name__}")
        if other._axes is None:
            return self
        added = other._lend()
        shape = added.shape[1:]
        axes = _core.reduced_axes(self._axis, len(other._axes) + len(shape))
        if (self._axis is not None and axes != other._axes) or (self._axis is None and shape):
            raise ValueError(f"other must reduce axis={self._axis}, got axis={other._axis}")
        with self._lock:
            rows = self._rows_for(axes, shape, "other")
            check_names(other._names, self._names, "other", 2)
            _core.merge_moments(rows, added)
            self._keep(axes, rows, other._names, other._weighted)
        return self

    @property
    def count(self) -> Any:
        """How many values each slice has had; once there were weights, their sum as a float."""
        return self._lend()[COUNT].astype(np.float64 if self._weighted else np.int64)

    @property
    def mean(self) -> Any:
        """The mean of each slice; NaN for one without values."""
        return self._row(MEAN)

    @property
    def min(self) -> Any:
        """The minimum of each slice; NaN for one without values."""
        return self._row(MIN)

    @property
    def max(self) -> Any:
        """The maximum of each slice; NaN for one without values."""
        return self._row(MAX)

    def var(self, ddof: float = 0) -> Any:
        """The variance with divisor ``count - ddof``; NaN and a warning where that is too few."""
        return _variance(self._lend(), ddof)[()]

    def std(self, ddof: float = 0) -> Any:
        """The square root of `var`."""
        rows = self._lend()
        variance = _variance(rows, ddof)
        underflowed = (rows[M2] > 0) & (variance < 2.0**-1020)
        return np.where(underflowed, np.nan, np.sqrt(variance))[()]

    def __repr__(self) -> str:
        return f"Moments(axis={self._axis!r}, nan_policy={self._nan_policy!r})"

    def __getstate__(self) -> dict[str, Any]:
        # Plain bytes, so that a pickle does not depend on NumPy's version.
        with self._lock:
            return {
                "version": _PICKLE_VERSION,
                "axis": self._axis,
                "nan_policy": self._nan_policy,
                "axes": self._axes,
                "shape": self._rows.shape[1:],
                "rows": self._rows.astype("<f8", copy=False).tobytes(),
                "names": self._names,
                "weighted": self._weighted,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(self, state["version"], _PICKLE_VERSION)
        self._axis, self._nan_policy, self._axes = state["axis"], state["nan_policy"], state["axes"]
        self._rows = np.frombuffer(state["rows"], "<f8").reshape(ROWS, *state["shape"]).copy()
        self._names, self._weighted = state.get("names"), state.get("weighted", False)
        self._lock, self._is_lent = threading.RLock(), False

    def _lend(self) -> Array:
        """The rows, which then stay as they are: the next update works on a copy."""
        with self._lock:
            self._is_lent = True
            return self._rows

    def _keep(
        self, axes: tuple[int, ...], rows: Array, names: Names | None, weighted: bool
    ) -> None:
        self._axes, self._rows, self._is_lent = axes, rows, False
        self._names, self._weighted = self._names or names, self._weighted or weighted

    def _part(self, index: tuple[slice, ...]) -> Moments:
        """The statistics of some of the slices."""
        part = Moments(self._axis, self._nan_policy)
        part._axes, part._rows = self._axes, self._rows[(slice(None), *index)].copy()
        return part

    def _row(self, index: int) -> Any:
        rows = self._lend()
        return np.where(rows[COUNT] > 0, rows[index], np.nan)[()]

    def _rows_for(self, axes: tuple[int, ...], shape: tuple[int, ...], name: str) -> Array:
        if self._axes is None:
            return np.zeros((ROWS, *shape))
        if shape != self._rows.shape[1:] or (self._axis is not None and axes != self._axes):
            raise ValueError(
                f"{name} must reduce axes {self._axes} to shape {self._rows.shape[1:]}, as before; "
                f"got axes {axes} and shape {shape}"
            )
        return self._rows.copy() if self._is_lent else self._rows


def _variance(rows: Array, ddof: float) -> Array:
    count = rows[COUNT]
    enough = (count > ddof) & (count > 0)
    if not enough.all():
        warnings.warn("a slice had no more than ddof values, and gave NaN", RuntimeWarning, 3)
    with np.errstate(under="ignore"):
        return np.asarray(rows[M2] / np.where(enough, count - ddof, np.nan))


def check_format(owner: object, stored: int, known: int) -> None:
    if not 1 <= stored <= known:
        name = type(owner).__name__
        raise ValueError(f"this {name} was stored in format {stored}; upgrade fastnorm to load it")


def _kept_shape(x: Array, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for axis, length in enumerate(x.shape) if axis not in axes)


def fitted(
    moments: Moments | None, x: ArrayLike, axis: Axis
) -> tuple[ArrayLike, Axis, Array | None]:
    """The data, axes and rows to scale with: those of `moments`, if there are any."""
    if moments is None:
        return x, axis, None
    if not isinstance(moments, Moments):
        raise TypeError(f"moments must be a fastnorm.Moments, got {type(moments).__name__}")
    if moments._axes is None:
        raise ValueError("moments must have seen data; call its update method first")
    given, x = x, _core.maskable_array(x, "x")
    rows = moments._lend()
    shape = rows.shape[1:]
    if moments._names is not None:
        check_names(column_names(given), moments._names, "x", 3)
    if x.shape == shape:  # a single sample
        return x, (), rows
    axes = tuple(range(x.ndim)) if moments._axis is None else moments._axes
    if x.ndim != len(axes) + len(shape) or _kept_shape(x, axes) != shape:
        raise ValueError(
            f"x must have shape {shape} beside axes {axes}, as moments was fitted; got {x.shape}"
        )
    if axis != 0 and _core.reduced_axes(axis, x.ndim) != axes:
        raise ValueError(f"axis must be left out or be that of moments, {axes}; got {axis}")
    return x, axes, rows
