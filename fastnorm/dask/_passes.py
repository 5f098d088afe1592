"""Measures each block of a dask array in a first pass, and scales it in a second."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from fastnorm._moments import Moments
from fastnorm._types import Array, NanPolicy
from fastnorm.dask._blocks import Bundle, map_blocks, run_on_bundle
from fastnorm.dask._digests import agree, fastnorm_digest
from fastnorm.dask._graphs import STATISTICS, computed_again

Axes = tuple[int, ...]

# The statistics of a block may be larger than the block, so a task merges only this many.
MERGED_AT_A_TIME = 4


def _box(value: object, rank: int) -> Array:
    """Wraps a value in an object array of one element, which dask can concatenate."""
    return np.full((1,) * rank, value, object)


def _unchanged(block: Array, /, **_: object) -> Array:
    return block


def merge_blocks(merge: Callable[..., Array], blocks: da.Array, axes: Axes) -> Any:
    """Reduces the blocks' statistics in a tree. `merge` gets several, concatenated along `axes`."""
    return da.reduction(
        blocks,
        _unchanged,
        merge,
        axis=axes,
        keepdims=True,
        dtype=blocks.dtype,
        name=STATISTICS,
        meta=blocks._meta,
        split_every=MERGED_AT_A_TIME,
    )


def _measure(axes: Axes, nan_policy: NanPolicy, bundle: Bundle) -> Array:
    moments = Moments(axes or None, nan_policy)
    return _box(run_on_bundle(moments.update, bundle), bundle["data"].ndim)


def _merge(axes: Axes, boxes: Array, /, **_: object) -> Array:
    total = Moments(axes or None)  # a task must not change its inputs
    for moments in boxes.flat:
        total.merge(moments)
    return _box(total, boxes.ndim)


def measure(bundles: da.Array, axes: Axes, nan_policy: NanPolicy) -> tuple[da.Array, da.Array]:
    """Dask arrays with a Moments in a box: for each block, and for the whole of its slices."""
    boxes = map_blocks(partial(_measure, axes, nan_policy), object, bundles)
    return boxes, merge_blocks(partial(_merge, axes), boxes, axes)


def scale_in_two_passes(
    function: Callable[..., Array],
    bundles: da.Array,
    axes: Axes,
    nan_policy: NanPolicy,
    like: Array,
    *statistics: da.Array,
) -> da.Array:
    """`function` gets a bundle, the Moments of its slices, and a block of each of `statistics`."""
    boxes, totals = measure(bundles, axes, nan_policy)
    digests = map_blocks(fastnorm_digest, np.float64, boxes)
    checked = partial(_scale_if_unchanged, function, axes, nan_policy)
    # The second pass also waits for the digests. Otherwise dask would postpone them, and hold each
    # block's Moments in memory until then.
    first_pass = totals, digests, *statistics
    return map_blocks(checked, like, computed_again(bundles, *first_pass), *first_pass)


def _scale_if_unchanged(
    function: Callable[..., Array],
    axes: Axes,
    nan_policy: NanPolicy,
    bundle: Bundle,
    total: Array,
    first: Array,
    *statistics: Array,
) -> Array:
    second = fastnorm_digest(_measure(axes, nan_policy, bundle))
    if not agree(first, second, total.item(), bundle["data"].dtype):
        raise ValueError(
            "x gave other values when it was computed a second time, so its statistics do not fit "
            "them; pass x.persist(), or store x first"
        )
    return function(bundle, total.item(), *statistics)
