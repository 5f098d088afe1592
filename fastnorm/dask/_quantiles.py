"""The quantiles of dask arrays, and the scalings by them. They are exact, as on arrays.

Long slices of 8 or 16 bits add up a histogram from each block. Others are joined into one block.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from fastnorm import _core
from fastnorm._inputs import is_masked
from fastnorm._moments import Moments
from fastnorm._types import Array
from fastnorm._wrapping import Call
from fastnorm.dask._blocks import (
    Bundle,
    Source,
    block_limit,
    has_whole_slices,
    joined,
    largest_chunk,
    map_blocks,
    refuse_unknown_chunks,
    run_on_bundle,
    split_to_fit,
    with_chunks_of,
)
from fastnorm.dask._passes import MERGED_AT_A_TIME, Axes, merge_blocks, scale_in_two_passes


def reduce(call: Call, source: Source, axes: Axes, like: Array) -> da.Array:
    x = source.x
    for i in axes:
        if x.shape[i] == 0 and call.name in ("quantile", "percentile"):
            raise np.exceptions.AxisError(f"a has no quantiles along axis {i}, which is empty")
    if _suits_histograms(x, axes):
        blocks = _histograms(call, _split_for_histograms(source, axes).bundles(), axes)
        function = partial(_read_histograms, call, x.dtype, is_masked(like))
    else:
        blocks = _whole_slices(source, axes).bundles()
        function = partial(run_on_bundle, call.run)
    levels = np.shape(call.options.get("q", 0))
    chunks = [(1,) if i in axes else each for i, each in enumerate(blocks.chunks)]
    new_axes = list(range(len(levels))) or None
    return map_blocks(function, like, blocks, new_axis=new_axes, chunks=(*levels, *chunks))


def scale(call: Call, source: Source, axes: Axes, like: Array) -> da.Array:
    if _suits_histograms(source.x, axes):
        bundles = _split_for_histograms(source, axes).bundles()
        function, totals = partial(_scale_by_histograms, call), _histograms(call, bundles, axes)
        y = scale_in_two_passes(function, bundles, axes, call.nan_policy, like, totals)
    else:
        y = _whole_slices(source, axes).map(call.run, like)
    return with_chunks_of(y, source.x)


def _whole_slices(source: Source, axes: Axes) -> Source:
    x = source.x
    if has_whole_slices(x, axes):
        return source
    for i in axes:
        if math.isnan(x.shape[i]):
            refuse_unknown_chunks(i, "find quantiles along it")
    return joined(source, {i: (x.shape[i],) for i in axes}, "A slice, for its exact quantiles,")


# ---- Histograms -----------------------------------------------------------------------------


def _histogram_bytes(x: da.Array) -> int:
    return int(8 << 8 * x.dtype.itemsize)


def _suits_histograms(x: da.Array, axes: Axes) -> bool:
    """Whether they are smaller than the blocks, or are the only way."""
    if x.dtype.itemsize > 2 or has_whole_slices(x, axes):
        return False
    slice_bytes = math.prod(x.shape[i] for i in axes) * x.dtype.itemsize
    are_small = _histogram_bytes(x) <= largest_chunk(x, axes) * x.dtype.itemsize
    return bool(are_small or not slice_bytes <= block_limit(x))


def _split_for_histograms(source: Source, axes: Axes) -> Source:
    unchanged = {i: source.x.chunks[i] for i in axes}
    return split_to_fit(source, unchanged, MERGED_AT_A_TIME * _histogram_bytes(source.x))


def _count(axes: Axes, nan_policy: str, bundle: Bundle) -> Array:
    histograms = _core.count_values(bundle["data"], axes, nan_policy, bundle.get("where"))
    return np.expand_dims(histograms, axes)


def _histograms(call: Call, bundles: da.Array, axes: Axes) -> Any:
    """Each block has one more axis than dask knows of, for the bins."""
    counted = map_blocks(partial(_count, axes, call.nan_policy), np.int64, bundles)
    return merge_blocks(np.sum, counted, axes)


def _read_histograms(call: Call, dtype: np.dtype[Any], masks: bool, histograms: Array) -> Any:
    # The bindings learn the type and the slices from one element of each.
    slices = np.zeros(histograms.shape[:-1], dtype)
    if masks:
        slices = np.ma.MaskedArray(slices, ~histograms.any(-1))
    return _core.quantile(
        slices,
        call.options.get("q", 0.5),
        call.options["axis"],
        None,
        call.options.get("method", "midpoint"),
        True,
        None,
        call.nan_policy,
        in_percent=call.name.endswith("percentile"),
        histograms=histograms,
    )


def _scale_by_histograms(call: Call, bundle: Bundle, _: Moments, histograms: Array) -> Any:
    options = call.options | {"where": bundle.get("where"), "out": None, "histograms": histograms}
    return getattr(_core, call.name)(bundle["data"], **options)
