"""The base classes of the scalers that have `partial_fit`."""

from __future__ import annotations

import math
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastnorm import _moments
from fastnorm._moments import Moments
from fastnorm._types import Array
from fastnorm.sklearn import _tables
from fastnorm.sklearn._tables import Table
from fastnorm.sklearn._transformer import Scaler

_Scaler = TypeVar("_Scaler", bound="StreamingScaler")


class StreamingScaler(Scaler):
    """A scaler whose attributes come from `Moments`, and whose `partial_fit` resumes from them."""

    _statistics: ClassVar[tuple[str, ...]] = ()  # the attributes that determine the others

    _moments: Moments
    _samples: int  # the number of rows seen, whatever their weights

    def partial_fit(self: _Scaler, X: ArrayLike, y: object = None) -> _Scaler:
        """Add `X` to what was learned, and return the scaler. An error leaves it as it was."""
        self._fit(X, resume=self._has_history())
        return self

    def _has_history(self) -> bool:
        return any(hasattr(self, name) for name in ("n_samples_seen_", "scale_", *self._statistics))

    def _learn(self, x: Table, weights: Array | None, resume: bool) -> None:
        moments = _tables.measured(x, weights)
        samples = x.shape[0]
        if resume:
            self.n_features_in_ = x.shape[1]  # a user who set the attributes may have left it out
            earlier, earlier_samples = self._history()
            moments.merge(earlier)
            samples += earlier_samples
        self._moments, self._samples = moments, samples
        self._set_attributes()

    def _statistic(self, name: str) -> Array:
        """Reads an attribute that may have been set by hand, as a float64 for each feature."""
        if (value := getattr(self, name, None)) is None:
            raise ValueError(f"partial_fit needs {name} to continue; set it too, or call fit")
        values = np.asarray(value, np.float64)
        if values.shape not in ((), shape := (self.n_features_in_,)):
            raise ValueError(f"{name} must have shape {shape}, as X has; got {values.shape}")
        return values if values.ndim else np.full(shape, values)

    def _counts(self) -> Array:
        counts = self._statistic("n_samples_seen_")
        if not 0 <= counts.min() <= counts.max() < math.inf:
            raise ValueError(
                f"n_samples_seen_ must be finite and not negative, got {self.n_samples_seen_}"
            )
        return counts

    def _extremes(self) -> tuple[Array, Array] | None:
        """The least and the greatest values so far, as far as the attributes depend on them."""
        return None

    def _history(self) -> tuple[Moments, int]:
        """Rebuilds the moments of the earlier data from the attributes, and counts its rows."""
        samples = int(self._counts().max()) if hasattr(self, "n_samples_seen_") else 0
        if (extremes := self._extremes()) is None:
            return Moments(), samples
        rows = np.zeros((_moments.ROWS, self.n_features_in_))
        rows[_moments.MIN], rows[_moments.MAX] = extremes
        rows[_moments.COUNT] = extremes[0] <= extremes[1]  # NaN stands for no values
        return _tables.column_moments(rows), samples

    def _set_attributes(self) -> None:
        """Check the parameters, and set the fitted attributes from the moments."""
        self.n_samples_seen_: Any = self._samples


class MagnitudeScaler(StreamingScaler):
    """A scaler that learns the largest magnitude of each feature."""

    _statistics = ("max_abs_",)

    def _extremes(self) -> tuple[Array, Array]:
        largest = abs(self._statistic("max_abs_"))
        return -largest, largest

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.max_abs_ = np.maximum(abs(self._moments.min), abs(self._moments.max))
