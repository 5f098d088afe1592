"""The Moments class, which accumulates statistics over chunks of data."""

from __future__ import annotations

import os
import threading
import warnings
from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastnorm import _core
from fastnorm._inputs import Input
from fastnorm._labels import Labels, joined
from fastnorm._types import Array, Axis, NanPolicy

# The rows of the state, as in fastnorm_moments. M2 is the sum of squared deviations, and each LOW
# row holds the rounding error of the row before it.
COUNT, MEAN, MEAN_LOW, M2, M2_LOW, MIN, MAX = range(ROWS := 7)

_PICKLE_VERSION = 3
TOO_FEW = "a slice had no more than ddof values, and gave NaN"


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

    __module__ = "fastnorm"  # so that pickles name the public module
    _std: tuple[Array, float, Array | None] | None = None  # see _kept_std

    def __init__(self, axis: Axis = 0, nan_policy: NanPolicy = "propagate") -> None:
        _core.check_nan_policy(nan_policy)
        _core.reduced_axes(axis, 64)  # refuses an axis that is invalid at every rank
        self._axis = axis
        self._nan_policy = nan_policy
        self._axes: tuple[int, ...] | None = None  # known from the first chunk on
        self._rows = np.zeros(ROWS)
        self._labels: Labels | None = None  # of the kept axes
        self._weighted = False
        self._locks: dict[int, threading.RLock] = {}

    def update(
        self, chunk: ArrayLike, *, where: ArrayLike | None = None, weights: ArrayLike | None = None
    ) -> Moments:
        """Add a chunk of data, and return this object. An error leaves it as it was.

        Parameters
        ----------
        chunk : array_like
            A masked array's masked values are left out. The unit is remembered, and so are the
            labels and dimension names of the other axes. Later data must agree with them.
        where : array_like of bool, optional
            Broadcasts to `chunk`. Elements outside it are left out, whatever they hold.
        weights : array_like, optional
            How often each element counts: finite and not negative. They have the shape of the
            reduced axes, or else broadcast to `chunk`.
        """
        return self._update(chunk, where, weights)

    def _update(
        self,
        chunk: ArrayLike,
        where: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        sample_weight: Array | None = None,
    ) -> Moments:
        given, array, labels = _read(chunk, "chunk")
        axes = _core.reduced_axes(self._axis, array.ndim)
        with self._lock():
            rows = self._rows_for(axes, _core.shape_without(array, axes), "chunk")
            labels = self._labels_with(labels and labels.without(axes), rows, "chunk")
            rows = _core.updated_moments(
                rows, given, self._axis, self._nan_policy, where, weights, sample_weight
            )
            self._keep(axes, rows, labels, weights is not None)
        return self

    def merge(self, other: Moments) -> Moments:
        """Add all that `other` has seen, and return this object."""
        if not isinstance(other, Moments):
            raise TypeError(f"other must be a Moments, got {type(other).__name__}")
        other = other._snapshot()
        if other._axes is None:
            return self
        shape = other._rows.shape[1:]
        axes = _core.reduced_axes(self._axis, len(other._axes) + len(shape))
        if (self._axis is not None and axes != other._axes) or (self._axis is None and shape):
            raise ValueError(f"other must reduce axis={self._axis}, got axis={other._axis}")
        with self._lock():
            rows = self._rows_for(axes, shape, "other")
            labels = self._labels_with(other._labels, rows, "other")
            self._keep(axes, _core.merged_moments(rows, other._rows), labels, other._weighted)
        return self

    @property
    def count(self) -> Any:
        """How many values each slice has had; once there were weights, their sum as a float."""
        now = self._snapshot()
        return now._rows[COUNT].astype(np.float64 if now._weighted else np.int64)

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
        return _spread_or_warning(self._rows, ddof, False)

    def std(self, ddof: float = 0) -> Any:
        """The square root of `var`, also where that is beyond the range of float64."""
        return _spread_or_warning(self._rows, ddof, True)

    def __repr__(self) -> str:
        return f"Moments(axis={self._axis!r}, nan_policy={self._nan_policy!r})"

    def __getstate__(self) -> dict[str, Any]:
        # Plain bytes, so that a pickle does not depend on NumPy's version.
        now = self._snapshot()
        return {
            "version": _PICKLE_VERSION,
            "axis": now._axis,
            "nan_policy": now._nan_policy,
            "axes": now._axes,
            "shape": now._rows.shape[1:],
            "rows": now._rows.astype("<f8", copy=False).tobytes(),
            "labels": now._labels and astuple(now._labels),
            "weighted": now._weighted,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(self, state["version"], _PICKLE_VERSION)
        self._axis = state["axis"]
        self._nan_policy = state["nan_policy"]
        self._axes = state["axes"]
        self._rows = np.frombuffer(state["rows"], "<f8").reshape(ROWS, *state["shape"]).copy()
        self._weighted = state.get("weighted", False)
        self._labels = Labels(*state["labels"]) if state.get("labels") else None
        if state.get("names"):  # format 2 knew only the labels of the last axis
            nothing = (None,) * len(state["shape"])
            self._labels = Labels(nothing, (*nothing[1:], state["names"]))
        self._locks = {}

    def _lock(self) -> threading.RLock:
        """The lock for updates. A forked child gets its own, since the parent's may be held."""
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.RLock())

    def _keep(
        self, axes: tuple[int, ...], rows: Array, labels: Labels | None, weighted: bool
    ) -> None:
        """Replaces the state in one step and changes no array, so that readers need no lock."""
        self.__dict__.update(
            _axes=axes, _rows=rows, _labels=labels, _weighted=self._weighted or weighted, _std=None
        )

    def _snapshot(self) -> Moments:
        now = object.__new__(Moments)
        now.__dict__ = vars(self).copy()
        return now

    def _labels_with(self, labels: Labels | None, rows: Array, name: str) -> Labels | None:
        return joined(self._labels, "moments", labels, name, rows.shape[1:])

    def _part(self, index: tuple[slice, ...]) -> Moments:
        """The statistics of some of the slices."""
        part = Moments(self._axis, self._nan_policy)
        part._axes = self._axes
        part._rows = self._rows[(slice(None), *index)].copy()
        return part

    def _kept_std(self, rows: Array | None, ddof: float, eps: float) -> Array | None:
        """The standard deviations of `rows`, which are kept until the state or `ddof` changes.

        None with an `eps`, and where a warning or an error is due. Those are left to the C core.
        """
        are_numbers = isinstance(ddof, int | float) and isinstance(eps, int | float)
        if rows is None or not are_numbers or eps or not 0 <= ddof < 2**53:
            return None
        kept = self._std
        if kept is None or kept[0] is not rows or kept[1] != ddof:
            is_defined = (rows[COUNT] > ddof).all()
            std = np.array(spread(rows, ddof, True), order="C") if is_defined else None
            kept = self._std = rows, ddof, std
        return kept[2]

    def _row(self, index: int) -> Any:
        rows = self._rows
        return np.where(rows[COUNT] > 0, rows[index], np.nan)[()]

    def _rows_for(self, axes: tuple[int, ...], shape: tuple[int, ...], name: str) -> Array:
        if self._axes is None:
            return np.zeros((ROWS, *shape))
        if shape != self._rows.shape[1:] or (self._axis is not None and axes != self._axes):
            raise ValueError(
                f"{name} must reduce axes {self._axes} to shape {self._rows.shape[1:]}, as before; "
                f"got axes {axes} and shape {shape}"
            )
        return self._rows


def biased_std(rows: Array) -> Array:
    """The standard deviation for ddof=0.

    Where the sum of squares is beyond float64's range, M2 holds minus the deviation instead.
    """
    with np.errstate(all="ignore"):
        std: Array = np.sqrt(rows[M2] / rows[COUNT])
    return np.where(rows[M2] < 0, -rows[M2], std)


def _spread_or_warning(rows: Array, ddof: float, takes_root: bool) -> Any:
    if not (rows[COUNT] > max(ddof, 0)).all():
        warnings.warn(TOO_FEW, RuntimeWarning, 3)
    return spread(rows, ddof, takes_root)


def spread(rows: Array, ddof: float, takes_root: bool) -> Any:
    """The variance, or the standard deviation."""
    count, squares = rows[COUNT], rows[M2]
    enough = (count > ddof) & (count > 0)
    divisor = np.where(enough, count - ddof, np.nan)
    with np.errstate(all="ignore"):
        result = squares / divisor
        if takes_root:
            # Releases before 0.3 stored sums that had underflowed, whose roots would be wrong.
            result = np.where((squares > 0) & (result < 2.0**-1020), np.nan, np.sqrt(result))
        if (squares < 0).any():
            std = biased_std(rows) * np.sqrt(count / divisor)
            result = np.where(squares < 0, std if takes_root else std * std, result)
    return np.asarray(result)[()]


def check_format(owner: object, stored: int, known: int) -> None:
    if not 1 <= stored <= known:
        name = type(owner).__name__
        raise ValueError(f"this {name} was stored in format {stored}; upgrade fastnorm to load it")


def _read(x: ArrayLike, name: str) -> tuple[Array | Input, Array, Labels | None]:
    """Returns what to pass to the bindings in place of `x`, its array, and its labels."""
    if type(x) is np.ndarray:
        return x, x, None
    given = _core.read(x, name)
    return given, given.array, given.labels


def fitted(
    moments: Moments | None, x: ArrayLike, axis: Axis
) -> tuple[ArrayLike | Input, Axis, Array | None]:
    """Checks `x` against optional `moments`, and returns the data, axes and rows to scale with."""
    if moments is None:
        return x, axis, None
    if not isinstance(moments, Moments):
        raise TypeError(f"moments must be a fastnorm.Moments, got {type(moments).__name__}")
    if moments._axes is None:
        raise ValueError("moments must have seen data; call its update method first")
    given, array, labels = _read(x, "x")
    rows = moments._rows
    shape = rows.shape[1:]
    axes: tuple[int, ...] = ()  # for a single sample
    if array.shape != shape:
        axes = tuple(range(array.ndim)) if moments._axis is None else moments._axes
        if array.ndim != len(axes) + len(shape) or _core.shape_without(array, axes) != shape:
            raise ValueError(
                f"x must have shape {shape} beside axes {axes}, as moments was fitted; "
                f"got {array.shape}"
            )
        if axis != 0 and _core.reduced_axes(axis, array.ndim) != axes:
            raise ValueError(f"axis must be left out or be that of moments, {axes}; got {axis}")
    if labels is not None:
        moments._labels_with(labels.without(axes), rows, "x")
    return given, axes, rows
