"""The base class of the scalers that learn a mean and a variance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastnorm import _moments
from fastnorm._moments import Moments
from fastnorm._types import Array
from fastnorm.sklearn import _tables
from fastnorm.sklearn._dense import DenseTransform, by_centre_and_scale, by_moments, floats, in_turn
from fastnorm.sklearn._spreads import EPS, check_spread, is_constant, same
from fastnorm.sklearn._streaming import StreamingScaler

_BELOW_1 = math.nextafter(1, 0)
# The temporary arrays for this many features stay in the cache. A sparse table may have millions.
_FEATURES_AT_ONCE = 8192


def _has_square(scale: Any) -> bool:
    """Whether each scale can be squared in float64 without overflow or underflow."""
    return not np.any((scale < 2.0**-500) | (scale > 2.0**500))


class Standardizer(StreamingScaler):
    _transform_attributes = ("mean_", "scale_", "with_mean", "with_std", "_moments")
    _statistics = ("mean_", "var_")

    mean_: Array | None
    var_: Array | None
    scale_: Array | None

    def _set_attributes(self) -> None:
        rows = self._moments._rows
        counts = rows[_moments.COUNT]
        features = len(counts)
        if counts.min() == counts.max():
            counts = counts[0]
        whole = (np.rint(counts) == counts).all() and counts.max() < 2**53
        self.n_samples_seen_ = counts.astype(np.int64 if whole else np.float64)
        self.mean_, self.var_, self.scale_ = (np.empty(features) for _ in range(3))
        for start in range(0, features, _FEATURES_AT_ONCE):
            some = slice(start, start + _FEATURES_AT_ONCE)
            part = _tables.column_moments(rows[:, some])
            self.mean_[some], self.var_[some] = part.mean, part.var()
            self.scale_[some] = self._scale_of(part)
        check_spread(self.scale_)

    def _scale_of(self, moments: Moments) -> Array:
        std = moments.std()
        # A deviation no larger than the mean's rounding error times the number of rows is taken for
        # noise, which dividing by it would magnify. A deviation of 1 or more magnifies nothing and
        # may well be real, as that of timestamps is, so it is kept.
        with np.errstate(under="ignore"):
            rounding = EPS * abs(moments.mean)
            constant = std <= np.maximum(rounding, np.minimum(self._samples * rounding, _BELOW_1))
        return np.where(constant | is_constant(moments.min, moments.max), 1, std)

    def _own_moments(self, shape: tuple[int, ...]) -> Moments | None:
        """The fitted moments, unless attributes of another shape have taken their place."""
        moments: Moments | None = getattr(self, "_moments", None)
        return moments if moments is not None and moments._rows.shape[1:] == shape else None

    def _history(self) -> tuple[Moments, int]:
        # The fitted moments have more digits than the attributes, so they are used for each feature
        # whose attributes the user has not changed.
        counts = self._counts()
        own = self._own_moments(counts.shape)
        if own is None:
            return self._stated_moments(counts, None), math.ceil(counts.max())
        kept = own._rows[_moments.COUNT] == counts
        samples = self._samples if kept.all() else math.ceil(counts.max())
        if not (had := own._rows[_moments.COUNT] > 0).all():
            # The variance of a feature without values would warn again, though it is not used.
            own = _tables.column_moments(own._rows.copy())
            own._rows[_moments.COUNT, ~had] = 1
            kept &= had
        if getattr(self, "mean_", None) is not None:
            kept &= same(self._statistic("mean_"), own.mean)
        if getattr(self, "var_", None) is not None:
            kept &= same(self._statistic("var_"), own.var())
        if kept.all():
            return own, samples
        stated = self._stated_moments(counts, own)
        return _tables.column_moments(np.where(kept, own._rows, stated._rows)), samples

    def _stated_moments(self, counts: Array, own: Moments | None) -> Moments:
        """The moments that the attributes describe, with NaN for what is unknown and not needed."""
        with_mean, with_std = (getattr(self, name, True) for name in ("with_mean", "with_std"))
        mean = std = np.full(counts.shape, np.nan)
        if own is not None:
            mean = own.mean
            std = own.std()
        if getattr(self, "mean_", None) is not None or (own is None and (with_mean or with_std)):
            mean = self._statistic("mean_")
        if getattr(self, "var_", None) is not None or (own is None and with_std):
            std = self._stated_deviation()
        # The two values -std and std have this deviation. Letting the kernels measure them gives
        # the right M2 even where the square of std is beyond float64's range.
        rows = Moments().update([-std, std], weights=counts[None] / 2)._rows
        rows[_moments.COUNT] = counts
        rows[_moments.MEAN] = mean
        rows[_moments.MEAN_LOW] = 0
        rows[_moments.MIN], rows[_moments.MAX] = mean - std, mean + std
        return _tables.column_moments(rows)

    def _stated_deviation(self) -> Array:
        var = self._statistic("var_")
        if (var < 0).any():
            raise ValueError(f"var_ must not be negative, got {np.nanmin(var)}")
        if getattr(self, "scale_", None) is None:
            return np.sqrt(var)
        # Where the variance has left float64's range, only the scale still tells the deviation.
        scale = self._statistic("scale_")
        lost = ((var < 2.0**-1000) & (scale < 2.0**-500)) | np.isinf(var)
        return np.where(lost, scale, np.sqrt(var))

    def _centre_and_scale(self) -> tuple[Any, Any]:
        return self.mean_, self.scale_

    def _mean_low(self, mean: Any, scale: Any) -> Any:
        """The rounding error of each mean that is still the fitted one, and 0 for the others."""
        own = self._own_moments(np.shape(mean))
        if own is None or not _has_square(floats(scale)):
            return 0
        return np.where(mean == own.mean, own._rows[_moments.MEAN_LOW], 0)

    def _standardizing(self, method: str, inverse: bool) -> DenseTransform:
        mean, scale = map(floats, self._centre_and_scale())
        if _has_square(scale) and mean.ndim + scale.ndim:
            low = self._mean_low(mean, scale)
            rows = {_moments.MEAN: mean, _moments.MEAN_LOW: low, _moments.M2: np.square(scale)}
            return by_moments(method, rows, inverse)
        # Moments cannot express this scale, so it is applied separately from the logistic curve.
        line = by_centre_and_scale(mean, scale, inverse)
        if method == "zscore":
            return line
        curve = by_moments(method, {_moments.M2: np.ones(np.broadcast(mean, scale).shape)}, inverse)
        return in_turn(curve, line) if inverse else in_turn(line, curve)
