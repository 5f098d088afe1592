"""Feature scalers for scikit-learn 1.6 and newer.

All take dense tables with NaN for a missing value, and have ``partial_fit`` and
``inverse_transform``.
"""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from fastnorm import _core, _moments
from fastnorm._moments import Moments
from fastnorm._scaling import arctan_scale, minmax_scale
from fastnorm._types import Array

__all__ = ["ArctanScaler", "LogScaler", "LogisticScaler", "MinMaxScaler", "StandardScaler"]

_Self = TypeVar("_Self", bound="_Scaler")

_PICKLE_VERSION = 1
# Validation converts other types to the first; the kernels read these as they are.
_TYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]


def _rows(values: dict[int, Any]) -> Array:
    """The moments of one value for each feature, with the given rows."""
    rows = np.zeros((_moments.ROWS, *np.broadcast(*values.values()).shape))
    rows[_moments.COUNT] = 1
    for row, value in values.items():
        rows[row] = value
    return rows


def _weights(sample_weight: ArrayLike, samples: int) -> Array:
    if np.isscalar(sample_weight):
        sample_weight = np.full(samples, sample_weight)
    weights: Array = check_array(
        sample_weight, dtype=_TYPES, ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (samples,):
        raise ValueError(f"sample_weight must have shape {(samples,)}, got {weights.shape}")
    if not weights.any():
        raise ValueError("sample_weight must not be all zero")
    return weights


class _Scaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fitting gathers `Moments` and publishes attributes; scaling follows the attributes."""

    _moments: Moments
    _samples: int

    def fit(self: _Self, X: ArrayLike, y: object = None) -> _Self:
        """Learn from `X` alone, and return the scaler. `y` is ignored."""
        return self._learn(X, None, resume=False)

    def partial_fit(self: _Self, X: ArrayLike, y: object = None) -> _Self:
        """Add `X` to what was learned, and return the scaler. An error leaves it as it was."""
        return self._learn(X, None, resume=True)

    def transform(self, X: ArrayLike) -> Any:
        """Scale `X`. Floats keep their type, and integers give float64."""
        return self._apply(X, None, inverse=False)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Undo `transform`."""
        return self._apply(X, None, inverse=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32", "float16"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # Lists and no library versions, so that a pickle depends on neither NumPy nor scikit-learn.
        values, arrays = {}, {}
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray | np.generic):
                arrays[name] = (value.dtype.str, value.tolist())
            else:
                values[name] = value
        return {"version": _PICKLE_VERSION, "values": values, "arrays": arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _moments.check_format(self, state["version"], _PICKLE_VERSION)
        self.__dict__.update(state["values"])
        for name, (dtype, items) in state["arrays"].items():
            setattr(self, name, np.array(items, dtype)[()])

    def _publish(self) -> None:
        """Check the parameters, and set the fitted attributes from the moments."""
        self.n_samples_seen_: Any = self._samples

    def _recipe(self) -> tuple[str, Array | None, dict[str, Any]]:
        """The method, rows and options of `_core.scale`."""
        raise NotImplementedError

    def _learn(self: _Self, X: ArrayLike, sample_weight: ArrayLike | None, resume: bool) -> _Self:
        for name in ("copy", "clip", "with_mean", "with_std"):
            if not isinstance(flag := getattr(self, name, True), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, got {flag!r}")
        resume = resume and hasattr(self, "_moments")
        before = dict(vars(self))
        try:
            # The extremes show infinity, which saves validation a pass over the data.
            x = validate_data(self, X, reset=not resume, dtype=_TYPES, ensure_all_finite=False)
            weights = None if sample_weight is None else _weights(sample_weight, len(x))
            moments = Moments(0, "omit")
            if resume:
                moments.merge(self._moments)
            self._moments = moments._update(x, sample_weight=weights)
            if np.isinf([moments.min, moments.max]).any():
                raise ValueError("X must hold finite values or NaN, got infinity")
            self._samples = len(x) + (self._samples if resume else 0)
            self._publish()
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _apply(self, X: ArrayLike, copy: bool | None, inverse: bool) -> Array:
        check_is_fitted(self)
        checks = {"dtype": _TYPES, "ensure_all_finite": "allow-nan"}
        with np.errstate(invalid="ignore"):  # validation's sum may overflow both ways
            if inverse:  # scaled data has often lost its column names
                x = check_array(X, **checks)
            else:
                x = validate_data(self, X, reset=False, **checks)
        if x.shape[1] != getattr(self, "n_features_in_", x.shape[1]):
            raise ValueError(f"X must have {self.n_features_in_} features, got {x.shape[1]}")
        if copy is None:
            copy = getattr(self, "copy", True)
        out = x if not copy and x.dtype.kind == "f" and x.flags.writeable else None
        method, rows, options = self._recipe()
        return _core.scale(x, method, 0, rows, "omit", None, out, inverse=inverse, **options)


class _Standardizer(_Scaler):
    mean_: Array | None
    var_: Array | None
    scale_: Array | None

    def _publish(self) -> None:
        counts = self._moments._rows[_moments.COUNT]
        whole = (counts % 1 == 0).all() and counts.max() < 2**53
        counts = counts.astype(np.int64 if whole else np.float64)
        self.n_samples_seen_ = counts[0] if (counts == counts[0]).all() else counts
        self.mean_, self.var_ = self._moments.mean, (var := self._moments.var())
        self.scale_ = np.where(var == 0, 1, np.sqrt(var))

    def _standard_rows(self, mean: Any, scale: Any) -> Array:
        low: Any = 0
        if hasattr(self, "_moments"):  # what rounding took from a mean that is still the fitted one
            low = np.where(mean == self._moments.mean, self._moments._rows[_moments.MEAN_LOW], 0)
        squares = np.square(scale, dtype=np.float64)
        return _rows({_moments.MEAN: mean, _moments.MEAN_LOW: low, _moments.M2: squares})


class StandardScaler(_Standardizer):
    """Give each feature a mean of 0 and a variance of 1: `fastnorm.zscore`.

    Parameters
    ----------
    copy : bool
        False scales a writable float array in place.
    with_mean, with_std : bool
        Whether to subtract ``mean_``, and whether to divide by ``scale_``.

    Attributes
    ----------
    mean_ : ndarray or None
        None if both `with_mean` and `with_std` are off.
    var_, scale_ : ndarray or None
        The biased variance and its root, or 1 for a constant feature. None without `with_std`.
    n_samples_seen_ : number or ndarray
        The count, or the sum of the weights; one for each feature where NaN makes them differ.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import StandardScaler
    >>> StandardScaler().fit([[1.0], [np.nan], [5.0]]).transform([[7.0]])
    array([[2.]])
    """

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> StandardScaler:
        """Learn from `X` alone, with an optional weight for each row, and return the scaler."""
        return self._learn(X, sample_weight, resume=False)

    def partial_fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> StandardScaler:
        """Add `X` to what was learned, and return the scaler. An error leaves it as it was."""
        return self._learn(X, sample_weight, resume=True)

    def transform(self, X: ArrayLike, copy: bool | None = None) -> Any:
        """Standardize `X`. `copy` overrides the scaler's own for this call."""
        return self._apply(X, copy, inverse=False)

    def inverse_transform(self, X: ArrayLike, copy: bool | None = None) -> Array:
        """Undo `transform`. `copy` overrides the scaler's own for this call."""
        return self._apply(X, copy, inverse=True)

    def _publish(self) -> None:
        super()._publish()
        if not self.with_std:
            self.var_ = self.scale_ = None
            if not self.with_mean:
                self.mean_ = None

    def _recipe(self) -> tuple[str, Array | None, dict[str, Any]]:
        mean = self.mean_ if self.with_mean else 0
        scale = self.scale_ if self.with_std else 1
        if mean is None or scale is None:
            raise ValueError("with_mean or with_std was off during the fit; fit the scaler again")
        return "zscore", self._standard_rows(mean, scale), {}


class LogisticScaler(_Standardizer):
    """Squash each feature's z-score into [0, 1]: `fastnorm.logistic_scale`.

    Attributes
    ----------
    mean_ : ndarray or None
        None if both `with_mean` and `with_std` are off.
    var_, scale_ : ndarray or None
        The biased variance and its root, or 1 for a constant feature. None without `with_std`.
    n_samples_seen_ : number or ndarray
        The count, or the sum of the weights; one for each feature where NaN makes them differ.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import LogisticScaler
    >>> LogisticScaler().fit([[1.0], [5.0]]).transform([[3.0], [5.0]]).round(3).T
    array([[0.5  , 0.731]])
    """

    def _recipe(self) -> tuple[str, Array | None, dict[str, Any]]:
        return "logistic", self._standard_rows(self.mean_, self.scale_), {}


class MinMaxScaler(_Scaler):
    """Map each feature's extremes exactly to the ends of a range: `fastnorm.minmax_scale`.

    Parameters
    ----------
    feature_range : (float, float)
        Finite and increasing.
    copy : bool
        False scales a writable float array in place.
    clip : bool
        Whether `transform` keeps new data within the range.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray
        The extremes, and their difference.
    scale_, min_ : ndarray
        The map as ``X * scale_ + min_``. A constant feature counts as having a range of 1.
    n_samples_seen_ : int
        The number of rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import MinMaxScaler
    >>> MinMaxScaler(clip=True).fit([[10], [30]]).transform([[15], [99]]).T
    array([[0.25, 1.  ]])
    """

    def __init__(
        self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False
    ) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def _line(self, least: Array, most: Array) -> Array:
        """``scale_`` and ``min_`` for these extremes."""
        low, high = self.feature_range
        with np.errstate(all="ignore"):  # a tiny range has no finite slope, yet scales well
            slope = (high - low) / np.where(most == least, 1, most - least)
            return np.array([slope, low - least * slope])

    def _publish(self) -> None:
        super()._publish()
        minmax_scale([0], self.feature_range)  # refuses a bad range
        self.data_min_, self.data_max_ = self._moments.min, self._moments.max
        self.data_range_ = self.data_max_ - self.data_min_
        self.scale_, self.min_ = self._line(self.data_min_, self.data_max_)

    def _recipe(self) -> tuple[str, Array | None, dict[str, Any]]:
        low, high = self.feature_range
        line = np.array([self.scale_, self.min_], np.float64)
        with np.errstate(all="ignore"):
            least, most = (low - line[1]) / line[0], (high - line[1]) / line[0]
        # The line is rounded and the extremes are not, so it rules only where it was changed.
        if hasattr(self, "_moments"):
            fitted = self._line(self._moments.min, self._moments.max)
            intact = ((line == fitted) | np.isnan(fitted)).all(axis=0)
            least = np.where(intact, self.data_min_, least)
            most = np.where(intact, self.data_max_, most)
        rows = _rows({_moments.MIN: least, _moments.MAX: np.where(most == least, least + 1, most)})
        return "minmax", rows, {"feature_range": self.feature_range, "clip": self.clip}


class LogScaler(_Scaler):
    """Compress each feature logarithmically into [-1, 1]: `fastnorm.log_scale`.

    Attributes
    ----------
    max_abs_ : ndarray
        The magnitude that maps to 1. Where it is 0, the logarithm is divided by 1.
    n_samples_seen_ : int
        The number of rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import LogScaler
    >>> LogScaler().fit_transform([[0], [-9], [99]]).T
    array([[ 0. , -0.5,  1. ]])
    """

    def _publish(self) -> None:
        super()._publish()
        self.max_abs_ = np.maximum(abs(self._moments.min), abs(self._moments.max))

    def _recipe(self) -> tuple[str, Array | None, dict[str, Any]]:
        largest = np.where(np.equal(self.max_abs_, 0), math.expm1(1), self.max_abs_)
        return "log", _rows({_moments.MAX: largest}), {}


class ArctanScaler(_Scaler):
    """Squash each value into [-1, 1]: `fastnorm.arctan_scale`. Fitting only notes the columns.

    Parameters
    ----------
    scale : float
        Positive: the value that maps to 0.5.

    Attributes
    ----------
    n_samples_seen_ : int
        The number of rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, where `X` had names that are all strings.

    Examples
    --------
    >>> from fastnorm.sklearn import ArctanScaler
    >>> ArctanScaler(scale=10).fit_transform([[0, -10]])
    array([[ 0. , -0.5]])
    """

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale

    def _publish(self) -> None:
        super()._publish()
        arctan_scale([0], self.scale)  # refuses a bad scale

    def _recipe(self) -> tuple[str, Array | None, dict[str, Any]]:
        return "arctan", None, {"width": self.scale}
