"""What the transformers of fastnorm.sklearn share: fitting, applying and pickling."""

from __future__ import annotations

import weakref
from dataclasses import astuple
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastnorm import _inputs, _moments
from fastnorm._labels import Labels, joined
from fastnorm._types import Array, Entries
from fastnorm.sklearn import _tables
from fastnorm.sklearn._dense import DenseTransform
from fastnorm.sklearn._tables import Sparse, Table

_Self = TypeVar("_Self", bound="Transformer")


_PICKLE_VERSION = 1
_FLAGS = (
    "copy",
    "clip",
    "with_mean",
    "with_std",
    "with_centering",
    "with_scaling",
    "unit_variance",
    "ignore_implicit_zeros",
    "standardize",
)

# Building a dense transform takes longer than scaling one sample does, so it is cached for each
# direction, with a snapshot of the attributes that it came from. The cache is outside the
# transformer, which `transform` must not change. The key is the transformer's id, since a subclass
# may define its own equality.
_cached_transforms: dict[int, dict[bool, tuple[list[object], DenseTransform]]] = {}


def _is_array(value: object) -> bool:
    return isinstance(value, list | tuple) or hasattr(value, "__array__")


def _snapshot(value: object) -> object:
    if not _is_array(value):
        return value
    array = np.asarray(value)
    return array.dtype, array.shape, array.tobytes()


def _is_unchanged(value: object, snapshot: Any) -> bool:
    if not _is_array(value) or not isinstance(snapshot, tuple):
        return not _is_array(value) and bool(value == snapshot)
    array = np.asarray(value, order="C")
    return (array.dtype, array.shape) == snapshot[:2] and snapshot[2].startswith(array.data)


class Transformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fitting sets public attributes, and scaling follows them, even if the user changes them."""

    _allows_nan: ClassVar[bool] = True
    # The sparse formats that fitting and scaling accept. Others are converted to the first.
    _fitted_formats: ClassVar[tuple[str, ...]] = ()
    _scaled_formats: ClassVar[tuple[str, ...]] = ()
    # The cached dense transform is rebuilt when one of these attributes changes.
    _transform_attributes: ClassVar[tuple[str, ...]] = ()

    _labels: tuple[Any, ...] | None = None  # the fields of the features' Labels
    _fitted_on_sparse = False  # if so, an ONNX export rounds as the sparse kernels do

    def fit(self: _Self, X: ArrayLike, y: object = None) -> _Self:
        """Learn from `X` alone, and return the transformer. `y` is ignored."""
        self._fit(X)
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Scale `X`. Floats keep their type, integers give float64, and sparse stays sparse."""
        return self._apply(X, None, inverse=False)

    def fit_transform(self, X: ArrayLike, y: object = None, **fit_params: Any) -> Any:
        """Learn from `X` alone, and scale it. `y` is ignored, and `fit_params` go to `fit`."""
        # A subclass may have its own fit or transform.
        if fit_params or type(self).__module__ != "fastnorm.sklearn":
            return super().fit_transform(X, y, **fit_params)
        x = self._fit(X)
        if isinstance(x, Sparse) and x.matrix.format != getattr(X, "format", None):
            return self._apply(X, None, inverse=False)
        return self._scale(x, None, inverse=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_nan
        tags.input_tags.sparse = bool(self._fitted_formats) and not self._centring_flag()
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

    def _learn(self, x: Table, weights: Array | None, resume: bool) -> None:
        """Check the parameters and the values, and set the fitted attributes."""
        raise NotImplementedError

    def _check_values(self, x: Table, inverse: bool) -> None:
        _tables.check_values(x, self._allows_nan)

    def _dense_transform(self, inverse: bool) -> DenseTransform:
        raise NotImplementedError

    def _sparse_entries(self, x: Sparse, inverse: bool, in_place: bool) -> Entries:
        raise NotImplementedError

    def _centring_flag(self) -> str | None:
        """The parameter that asks for a shift, which would make sparse data dense."""
        return next(
            (name for name in ("with_mean", "with_centering") if getattr(self, name, False)), None
        )

    def _table(
        self, X: ArrayLike, formats: tuple[str, ...], reset: bool | None
    ) -> tuple[Table, Labels | None]:
        X, labels = _tables.unwrapped(X, "X")
        x = _tables.validated(self, X, formats, reset)
        if isinstance(x, Sparse) and (flag := self._centring_flag()):
            raise ValueError(f"X is sparse, and centring would make it dense; pass {flag}=False")
        return x, labels

    def _features_with(self, labels: Labels | None, x: Table, inverse: bool) -> Labels | None:
        """Combines the features' labels from the fit with those of `x`. They must agree."""
        known = Labels(*self._labels) if self._labels else None
        features = labels and labels.without([0])
        if inverse and known and features:
            # Scaled data has no unit, and often other column names. Only their order counts.
            is_renamed = set(features.indexes[0] or ()) != set(known.indexes[0] or ())
            features = Labels(features.dims, (None,) if is_renamed else features.indexes)
        return joined(known, "fit", features, "X", x.shape[1:])

    def _check_attributes(self, features: Labels | None, x: Table) -> None:
        """Checks the labels and units of attributes set by hand, such as a frame's mean."""
        for name, value in vars(self).items():
            if name.endswith("_") and type(value) is not np.ndarray and np.ndim(value) == 1:
                labels = _inputs.read(value, name).labels
                features = joined(features, "fit", labels and labels.without([]), name, x.shape[1:])

    def _fit(
        self, X: ArrayLike, sample_weight: ArrayLike | None = None, resume: bool = False
    ) -> Table:
        for name in _FLAGS:
            if not isinstance(flag := getattr(self, name, True), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, got {flag!r}")
        before = dict(vars(self))
        try:
            x, labels = self._table(X, self._fitted_formats, reset=not resume)
            if not resume:
                self._labels = None
            features = self._features_with(labels, x, inverse=False)
            if resume and features:
                self._check_attributes(features, x)
            self._labels = None if features is None else astuple(features)
            weights = (
                None if sample_weight is None else _tables.checked_weights(sample_weight, x, labels)
            )
            self._learn(x, weights, resume)
            self._fitted_on_sparse = isinstance(x, Sparse)
        except BaseException:
            self.__dict__ = before
            raise
        return x

    def _apply(self, X: ArrayLike, copy: bool | None, inverse: bool) -> Any:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
        # The inverse does not check column names, since scaled data has often lost them.
        x, labels = self._table(X, self._scaled_formats, reset=None if inverse else False)
        if x.shape[1] != getattr(self, "n_features_in_", x.shape[1]):
            raise ValueError(f"X must have {self.n_features_in_} features, got {x.shape[1]}")
        if labels or self._labels:
            self._check_attributes(self._features_with(labels, x, inverse), x)
        self._check_values(x, inverse)
        return self._scale(x, copy, inverse)

    def _scale(self, x: Table, copy: bool | None, inverse: bool) -> Any:
        in_place = not (getattr(self, "copy", True) if copy is None else copy)
        if isinstance(x, Sparse):
            if x.matrix.format not in self._scaled_formats:
                x = Sparse(x.matrix.asformat(self._scaled_formats[0]))
            return x.with_entries(self._sparse_entries(x, inverse, in_place))
        state = [getattr(self, name, None) for name in self._transform_attributes]
        if (known := _cached_transforms.get(id(self))) is None:
            known = _cached_transforms[id(self)] = {}
            weakref.finalize(self, _cached_transforms.pop, id(self), None)
        if (entry := known.get(inverse)) is None or not all(map(_is_unchanged, state, entry[0])):
            entry = known[inverse] = list(map(_snapshot, state)), self._dense_transform(inverse)
        return entry[1](x, x if in_place and x.dtype.kind == "f" and x.flags.writeable else None)


class Scaler(Transformer):
    def inverse_transform(self, X: ArrayLike) -> Any:
        """Undo `transform`."""
        return self._apply(X, None, inverse=True)
