"""Finds QuantileTransformer's quantiles, from the rows that scikit-learn would draw."""

from __future__ import annotations

import numpy as np
from sklearn.utils import resample

from fastnorm import _core
from fastnorm._types import Array
from fastnorm.sklearn._tables import Sparse


def of_dense(x: Array, q: Array, subsample: int | None, random: np.random.RandomState) -> Array:
    if subsample is not None and subsample < len(x):
        x = resample(x, replace=False, n_samples=subsample, random_state=random)
    return _core.column_quantiles(x, q)


def of_sparse(
    x: Sparse, q: Array, subsample: int | None, random: np.random.RandomState, skips_zeros: bool
) -> Array:
    found = x.table.quantiles(q, skips_zeros)
    starts = x.matrix.indptr
    stored = np.diff(starts)
    found[:, stored == 0] = 0
    if subsample is None:
        return found
    for column in np.flatnonzero(stored > subsample):
        # The sample has the same share of zeros as its column.
        drawn = subsample if skips_zeros else subsample * int(stored[column]) // x.shape[0]
        sample = np.zeros((subsample, 1))
        values = x.matrix.data[starts[column] : starts[column + 1]]
        sample[:drawn, 0] = random.choice(values, drawn, replace=False)
        found[:, [column]] = _core.column_quantiles(sample, q)
    return found
