"""The statistics and scalings of dask arrays that need only the Moments of each slice."""

from __future__ import annotations

import copy
import math
import warnings
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np

from fastnorm._inputs import is_masked
from fastnorm._moments import COUNT, ROWS, TOO_FEW, Moments, fitted, spread
from fastnorm._types import Array
from fastnorm._wrapping import Call
from fastnorm.dask._blocks import (
    Bundle,
    Source,
    has_whole_slices,
    largest_chunk,
    map_blocks,
    refuse_unknown_chunks,
    run_on_bundle,
    split_to_fit,
    with_chunks_of,
)
from fastnorm.dask._passes import Axes, measure, scale_in_two_passes

# Blocks are joined only if the Moments of each would take at least this much memory.
_LARGE_MOMENTS_BYTES = 1 << 20


def _with_deep_blocks(source: Source, axes: Axes) -> Source:
    """Joins thin blocks, such as the frames of a stack, until they are larger than their Moments.

    Only neighbours are joined, so no shuffle is needed, which a second pass could not repeat.
    """
    x = source.x
    slice_bytes = largest_chunk(x, axes) * x.dtype.itemsize
    moments_bytes = ROWS * 8
    slices = largest_chunk(x, (i for i in range(x.ndim) if i not in axes))
    cut = [i for i in axes if x.numblocks[i] > 1 and not math.isnan(x.shape[i])]
    if (
        not cut
        or not 0 < slice_bytes < moments_bytes
        or slices * moments_bytes < _LARGE_MOMENTS_BYTES
    ):
        return source
    count = math.ceil(moments_bytes / slice_bytes)
    thin = x.chunks[cut[0]]
    deep = tuple(sum(thin[i : i + count]) for i in range(0, len(thin), count))
    chunks = {i: x.chunks[i] for i in axes} | {cut[0]: deep}
    return split_to_fit(source, chunks, count * slice_bytes, method="tasks")


def reduce(call: Call, source: Source, axes: Axes, like: Array) -> Any:
    _, totals = measure(_with_deep_blocks(source, axes).bundles(), axes, call.nan_policy)
    ddof = call.options.get("ddof", 0)
    results = [
        map_blocks(partial(_statistic, name, axes, ddof, call.nan_policy, like), like, totals)
        for name in call.name.removeprefix("nan").split("_")
    ]
    return results if call.gives_pair else results[0]


def _statistic(name: str, axes: Axes, ddof: float, policy: str, like: Array, box: Array) -> Array:
    moments = box.item()
    too_few = moments.count <= (0 if name == "mean" else ddof)
    masks = is_masked(like) and policy != "omit"
    if too_few.any() and not masks:
        warnings.warn(TOO_FEW, RuntimeWarning, 1)
    values = moments.mean if name == "mean" else spread(moments._rows, ddof, name == "std")
    with np.errstate(over="ignore"):
        values = np.asarray(values, like.dtype)
    if is_masked(like):
        values = np.ma.MaskedArray(values, too_few)
    return np.expand_dims(values, axes)


def scale(call: Call, source: Source, axes: Axes, like: Array) -> da.Array:
    if has_whole_slices(source.x, axes):
        return source.map(call.run, like)
    bundles = _with_deep_blocks(source, axes).bundles()
    y = scale_in_two_passes(partial(_scale_by_total, call), bundles, axes, call.nan_policy, like)
    return with_chunks_of(y, source.x, method="tasks")


def _scale_by_total(call: Call, bundle: Bundle, total: Moments) -> Any:
    if "where" in bundle or is_masked(bundle["data"]):
        total = _without_empty_slices(total, call.options.get("ddof", 0))
    unweighted = {key: block for key, block in bundle.items() if key != "weights"}
    return run_on_bundle(call.run, unweighted, moments=total)


def _without_empty_slices(total: Moments, ddof: float) -> Moments:
    """Gives empty slices NaN statistics and enough values, so that scaling them does not warn."""
    is_empty = total._rows[COUNT] == 0
    if not is_empty.any():
        return total
    filled = total._part(())
    filled._rows[:, is_empty] = np.nan
    filled._rows[COUNT, is_empty] = ddof + 1
    return filled


def scale_by_fitted(call: Call, source: Source, like: Array) -> da.Array:
    if "weights" in source.operands:
        raise ValueError("weights must be None beside moments, whose statistics are already fitted")
    moments = call.options["moments"]
    parts = _parts(source.x, call.options["axis"], moments)
    moments = copy.deepcopy(moments)  # it may be updated before the result is computed
    by_part = partial(_scale_by_part, call.changed(moments=moments, axis=0), parts)
    return map_blocks(by_part, like, source.bundles())


def _parts(x: da.Array, axis: Any, moments: Moments) -> dict[int, list[slice]]:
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
            refuse_unknown_chunks(i, "use moments")
        else:
            parts[i] = [slice(*ends) for ends in pairwise(accumulate(x.chunks[i], initial=0))]
    return parts


def _scale_by_part(
    call: Call, parts: dict[int, list[slice]], bundle: Bundle, block_id: tuple[int, ...] = ()
) -> Any:
    index = tuple(slices[block_id[i]] for i, slices in parts.items())
    return run_on_bundle(call.run, bundle, moments=call.options["moments"]._part(index))
