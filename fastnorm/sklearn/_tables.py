"""Checks a transformer's input, and converts it to a Table: a dense matrix or a sparse one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import config_context
from sklearn.utils.validation import check_array, validate_data

from fastnorm import _core, _frames, _inputs
from fastnorm._labels import Agreement, Labels
from fastnorm._moments import Moments
from fastnorm._types import Array, Entries
from fastnorm.sklearn import _sparse_structure

# Validation converts other types to the first; the kernels read these as they are.
_TYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]
_KNOWN_TYPES = frozenset(_TYPES)

INFINITY = "X must hold finite values or NaN, got infinity"


class Sparse:
    """A SciPy matrix without duplicate entries, together with the kernels' view of it."""

    def __init__(self, matrix: Any) -> None:
        self.table = _core.SparseTable(matrix)
        if self.table.has_duplicates:
            matrix = matrix.copy()
            matrix.sum_duplicates()
            self.table = _core.SparseTable(matrix)
        self.matrix = matrix
        self.shape: tuple[int, int] = matrix.shape

    def with_entries(self, entries: Entries) -> Any:
        x = self.matrix
        return x if entries[0] is x.data else type(x)(entries, x.shape)


Table = Array | Sparse


def unwrapped(X: Any, name: str) -> tuple[Any, Labels | None]:
    """Returns `X` in a form that scikit-learn converts without loss, and its labels."""
    if type(X) is np.ndarray or sparse.issparse(X):
        return X, None
    # A frame stays whole, since scikit-learn reads its names, and columns of any type.
    if hasattr(type(X), "columns") and not hasattr(type(X), "collect"):
        _inputs.refuse_other_arrays(X, name)
        return X, _frames.frame_labels(X, 2)
    given = _inputs.read(X, name)
    if np.ma.is_masked(given.array):
        _inputs.refuse_mask(name)
    # As in scikit-learn, a list of floats becomes float64, whatever the type of its items.
    widens = isinstance(X, list | tuple) and given.array.dtype.kind == "f"
    return np.asarray(given.array, np.float64 if widens else None), given.labels


def validated(estimator: Any, X: Any, formats: tuple[str, ...], reset: bool | None) -> Table:
    """Checks everything but the values. With `reset=None`, column names are not checked."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _KNOWN_TYPES:
        if reset is not None:
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        return X
    if formats and sparse.issparse(X):
        if X.format in formats and X.ndim == 2 and all(X.shape):
            _sparse_structure.check_compressed_arrays(X)
            # SciPy has nothing to convert, and SparseTable checks the indices itself.
            if X.dtype in _KNOWN_TYPES:
                if reset is not None:
                    validate_data(estimator, X, reset=reset, skip_check_array=True)
                return Sparse(X)
        X = _sparse_structure.convertible(X)
    checks = {"dtype": _TYPES, "ensure_all_finite": False, "accept_sparse": formats or False}
    with config_context(array_api_dispatch=False):
        x = (
            check_array(X, **checks)
            if reset is None
            else validate_data(estimator, X, reset=reset, **checks)
        )
    table: Table = Sparse(x) if sparse.issparse(x) else x
    return table


def check_values(x: Table, allow_nan: bool) -> None:
    if isinstance(x, Sparse):
        has_nan, has_infinity = x.table.has_nan, x.table.has_infinity
    elif x.dtype.kind == "f":
        least, greatest = _core.extremes(x, "omit" if allow_nan else "propagate")
        has_nan = math.isnan(least)
        has_infinity = least == -math.inf or greatest == math.inf
    else:
        return
    if not allow_nan and (has_nan or has_infinity):
        raise ValueError(f"X must hold finite values, got {'NaN' if has_nan else 'infinity'}")
    if has_infinity:
        raise ValueError(INFINITY)


def least_value(x: Table) -> float:
    """Without NaN, and without the zeros that a sparse matrix does not store."""
    return _core.extremes(x.matrix.data[: x.matrix.nnz] if isinstance(x, Sparse) else x, "omit")[0]


def checked_weights(sample_weight: Any, x: Table, labels: Labels | None) -> Array:
    """Checks `sample_weight`, whose own labels must agree with `labels`, which are those of `x`."""
    samples = x.shape[0]
    if np.isscalar(sample_weight):
        sample_weight = np.full(samples, sample_weight)
    sample_weight, own_labels = unwrapped(sample_weight, "sample_weight")
    with config_context(array_api_dispatch=False):
        weights: Array = check_array(
            sample_weight, dtype=_TYPES, ensure_2d=False, input_name="sample_weight"
        )
    if weights.shape != (samples,):
        raise ValueError(f"sample_weight must have shape {(samples,)}, got {weights.shape}")
    if not weights.any():
        raise ValueError("sample_weight must not be all zero")
    if labels is not None and own_labels is not None:
        agreement = Agreement(x.shape)
        agreement.add(labels, "X")
        agreement.add(own_labels, "sample_weight", [0])
    return weights


def column_moments(rows: Array) -> Moments:
    moments = Moments(0, "omit")
    moments._axes, moments._rows = (0,), rows
    return moments


def measured(x: Table, weights: Array | None) -> Moments:
    """Returns each column's moments. Their extremes reveal infinity, which saves a pass."""
    if isinstance(x, Sparse):
        check_values(x, allow_nan=True)
        return column_moments(x.table.moments(weights))
    moments = Moments(0, "omit")._update(x, sample_weight=weights)
    if np.isinf([moments.min, moments.max]).any():
        raise ValueError(INFINITY)
    return moments


def sparse_by_scale(x: Sparse, scale: Any, inverse: bool, in_place: bool) -> Entries:
    """Divides or multiplies by `scale`. As in the dense kernels, a scale of 0 counts as 1."""
    return x.table.scaled(np.where(np.equal(scale, 0), 1, scale), inverse, math.inf, in_place)


def quantiles(x: Table, q: ArrayLike) -> Array:
    """Returns a row for each of `q`, with that quantile of each column's values."""
    return x.table.quantiles(q) if isinstance(x, Sparse) else _core.column_quantiles(x, q)
