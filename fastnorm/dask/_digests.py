"""Checks that a block has the same values in both passes, by a small digest of its statistics."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from fastnorm._moments import COUNT, M2, MAX, MEAN, MIN, Moments, biased_std
from fastnorm._types import Array

# A digest waits in memory for the second pass, so its size must not grow with its block's.
_DIGEST_COLUMNS = 256


def _group_starts(features: int) -> Array:
    """The first index of each group of features. A group shares one column of a digest."""
    return np.arange(0, features, max(1, math.ceil(features / _DIGEST_COLUMNS)))


def _feature_rows(moments: Moments) -> Array:
    """The state, with a column for each feature. Unlike `var`, this never warns of no values."""
    rows = moments._rows
    return rows.reshape(len(rows), -1)


def fastnorm_digest(box: Array) -> Array:
    """Weighted sums of a block's statistics, which rounding changes little, unlike a hash.

    The rows are the count, how many statistics are not finite, and the mean, std, min and max.
    dask names the tasks after this function, and `computed_again` knows them by that name.
    """
    rows = _feature_rows(box.item())
    weights = _weights(rows.shape[1])
    starts = _group_starts(rows.shape[1])
    gaps = np.zeros(rows.shape[1], np.int8)
    sums = []

    def summed(row: Array) -> Array:
        return np.add.reduceat(row * weights, starts)

    with np.errstate(all="ignore"):
        for row in (rows[MEAN], biased_std(rows), rows[MIN], rows[MAX]):
            is_finite = np.isfinite(row)
            gaps += ~is_finite
            sums.append(summed(np.where(is_finite, row, 0)))
    return np.array([summed(rows[COUNT]), summed(gaps), *sums])


@lru_cache(2)
def _weights(features: int) -> Array:
    """Random weights of magnitude 1/2 to 1, so that changes neither cancel nor pile up in a sum."""
    # Unlike a Generator, RandomState gives the same numbers in each worker's version of NumPy.
    weights = np.random.RandomState(0).uniform(-0.5, 0.5, features)
    return weights + np.copysign(0.5, weights)


def agree(first: Array, second: Array, total: Moments, dtype: np.dtype[Any]) -> bool:
    """Whether two digests of a block differ by no more than rounding in its type explains."""
    if first.shape != second.shape:
        return False
    eps = float(np.spacing(np.ones((), np.float64 if dtype.kind in "biu" else dtype)))
    rows = _feature_rows(total)
    starts = _group_starts(rows.shape[1])
    with np.errstate(all="ignore"):
        std = np.where(rows[M2] == 0, 1, biased_std(rows))
        # Allow a change in the lower half of the result's digits, or in the input's last bits.
        allowed = math.sqrt(eps) * std + 4 * eps * np.maximum(abs(rows[MIN]), abs(rows[MAX]))
        # A group takes its smallest tolerance, so that a feature with a large scale cannot hide a
        # change in one with a small scale.
        sizes = np.diff(starts, append=rows.shape[1])
        limit = np.fmin.reduceat(allowed, starts) * np.sqrt(sizes)
        change = abs(second - first)
    return not (change[:2].any() or (change[2:] > limit).any())
