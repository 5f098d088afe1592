"""Moving windows over dask arrays.

A rolling window takes its neighbours' values from an overlap of the blocks. An expanding or
exponential one carries the moments of each series from block to block.
"""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any

import numpy as np
from dask.array.overlap import ensure_minimum_chunksize

from fastnorm import _core
from fastnorm._inputs import is_masked
from fastnorm._types import Array
from fastnorm._windows import Window, exponential_window
from fastnorm._wrapping import Call
from fastnorm.dask._blocks import (
    Source,
    joined,
    map_blocks,
    refuse_unknown_chunks,
    with_chunks_of,
)
from fastnorm.dask._layers import carried, neighbours


def run(call: Call, source: Source, like: Array) -> Any:
    x, axis = source.x, call.options["axis"]
    window = _window_of(call.options)
    if x.numblocks[axis] == 1:
        results = map_blocks(call.run, like, x)
    elif window.length is None or (window.length >= x.shape[axis] and not window.center):
        # The blocks are measured side by side, and only their small moments are joined in turn.
        measured = map_blocks(partial(_measure, axis, window), object, x)
        earlier = carried(partial(_append, window), measured, axis)
        results = map_blocks(partial(_run_after, call, window), like, x, earlier)
    else:
        results = _run_with_overlap(call, source, window.length, window.center, like)
    if not call.gives_pair:
        return with_chunks_of(results, x)
    return tuple(
        with_chunks_of(map_blocks(operator.itemgetter(i), like, results), x) for i in (0, 1)
    )


def _window_of(options: dict[str, Any]) -> Window:
    if "window" in options:
        return Window(options["window"], options["min_count"], options["center"])
    decays = options["halflife"], options["span"], options["alpha"]
    return exponential_window(*decays, options["min_count"])


# ---- Rolling windows ------------------------------------------------------------------------


def _run_with_overlap(call: Call, source: Source, length: int, center: bool, like: Array) -> Any:
    axis = call.options["axis"]
    size = source.x.shape[axis]
    if math.isnan(size):
        refuse_unknown_chunks(axis, "move a window along it")
    after = (length - 1) // 2 if center else 0
    before = length - 1 - after
    chunks = ensure_minimum_chunksize(min(max(before, 1), size), source.x.chunks[axis])
    x = joined(source, {axis: chunks}, "A window").x
    tails = map_blocks(partial(_edge, axis, -before), like, x)
    edges = [neighbours(tails, axis, -1)]
    if after:
        edges.append(neighbours(map_blocks(partial(_edge, axis, after), like, x), axis, 1))
    return map_blocks(partial(_run_between, call), like, x, *edges)


def _along(axis: int, start: int, count: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, start + count))


def _edge(axis: int, count: int, block: Array) -> Array:
    """The first elements of a block, or the last. They are copied, so that the block can go."""
    start = 0 if count > 0 else max(block.shape[axis] + count, 0)
    return block[_along(axis, start, abs(count))].copy("K")


def _run_between(call: Call, block: Array, tail: Array | None, head: Array | None = None) -> Any:
    axis = call.options["axis"]
    pieces = [piece for piece in (tail, block, head) if piece is not None]
    concatenate: Any = np.ma.concatenate if any(map(is_masked, pieces)) else np.concatenate
    own = _along(axis, 0 if tail is None else tail.shape[axis], block.shape[axis])
    return call.each_result(operator.itemgetter(own), call.run(concatenate(pieces, axis)))


# ---- Expanding and exponential windows ------------------------------------------------------


def _measure(axis: int, window: Window, block: Array) -> tuple[Array, int] | None:
    steps = block.shape[axis]
    return (_core.measure_series(block, window, axis), steps) if steps else None


def _append(window: Window, earlier: Array | None, later: tuple[Array, int] | None) -> Array | None:
    if later is None:
        return earlier
    return later[0] if earlier is None else _core.appended_series(earlier, *later, window)


def _run_after(call: Call, window: Window, block: Array, earlier: Array | None) -> Any:
    described = ("window", "min_count", "center", "halflife", "span", "alpha")
    options = {key: value for key, value in call.options.items() if key not in described}
    if call.gives_pair:
        return _core.moving_mean_var(block, window, **options, earlier=earlier)
    return _core.moving_zscore(block, window, **options, out=None, earlier=earlier)
