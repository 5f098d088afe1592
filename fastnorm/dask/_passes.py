"""Scales a dask array: in one pass if each block can be scaled alone, and otherwise in two."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise

import dask.array as da
import numpy as np

from fastnorm import _core
from fastnorm._moments import Moments, fitted
from fastnorm._types import Array, Axis, NanPolicy
from fastnorm.dask._blocks import map_blocks, measure, measure_blocks, merge_blocks, no_slices
from fastnorm.dask._digests import agree, fastnorm_digest
from fastnorm.dask._graphs import computed_again


def scale(
    function: Callable[..., Array],
    x: da.Array,
    axis: Axis,
    moments: Moments | None,
    nan_policy: NanPolicy,
) -> da.Array:
    dtype = function(no_slices(x), axis=1).dtype
    if moments is not None:
        parts = _parts(x, axis, moments)
        moments = copy.deepcopy(moments)  # it may be updated before the result is computed
        return map_blocks(partial(_scale_by_part, function, moments, parts), dtype, x)
    if all(x.numblocks[i] == 1 for i in _core.reduced_axes(axis, x.ndim)):
        return map_blocks(partial(function, axis=axis), dtype, x)
    boxes = measure_blocks(x, axis, nan_policy)
    totals = merge_blocks(boxes, axis)
    digests = map_blocks(fastnorm_digest, np.float64, boxes)
    checked = partial(_scale_if_unchanged, function, axis, nan_policy)
    # The second pass also waits for the digests. Otherwise dask would postpone them, and hold each
    # block's Moments in memory until then.
    return map_blocks(checked, dtype, computed_again(x, totals, digests), totals, digests)


def _scale_if_unchanged(
    function: Callable[..., Array],
    axis: Axis,
    nan_policy: NanPolicy,
    block: Array,
    total: Array,
    first: Array,
) -> Array:
    second = fastnorm_digest(measure(axis, nan_policy, block))
    if not agree(first, second, total.item(), block.dtype):
        raise ValueError(
            "x gave other values when it was computed a second time, so its statistics do not fit "
            "them; pass x.persist(), or store x first"
        )
    return function(block, moments=total.item())


def _parts(x: da.Array, axis: Axis, moments: Moments) -> dict[int, list[slice]]:
    """Checks `moments` against `x`, and returns each block's slice of it along each kept axis."""
    axes = getattr(moments, "_axes", None) or ()
    features = np.shape(getattr(moments, "mean", 0))
    kept = [i for i in range(x.ndim) if i not in axes or x.ndim == len(features)]
    expected = dict(zip(kept, features, strict=False))
    shape = [expected.get(i, 1) if math.isnan(n) else int(n) for i, n in enumerate(x.shape)]
    fitted(moments, np.broadcast_to(0, shape), axis)
    parts = {}
    for i in expected:
        if x.numblocks[i] == 1:
            parts[i] = [slice(None)]
        elif math.isnan(x.shape[i]):
            raise ValueError(
                f"x must have known chunks on axis {i} to use moments; call x.compute_chunk_sizes()"
            )
        else:
            parts[i] = [slice(*ends) for ends in pairwise(accumulate(x.chunks[i], initial=0))]
    return parts


def _scale_by_part(
    function: Callable[..., Array],
    moments: Moments,
    parts: dict[int, list[slice]],
    block: Array,
    block_id: tuple[int, ...] = (),
) -> Array:
    index = tuple(slices[block_id[i]] for i, slices in parts.items())
    return function(block, moments=moments._part(index))
