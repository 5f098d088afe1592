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
from fastnorm._moments import COUNT, TOO_FEW, Moments, fitted, spread
from fastnorm._types import Array
from fastnorm._wrapping import Call
from fastnorm.dask._blocks import Bundle, Source, map_blocks, refuse_unknown_chunks, run_on_bundle
from fastnorm.dask._passes import Axes, measure, scale_in_two_passes


def reduce(call: Call, source: Source, axes: Axes, like: Array) -> Any:
    _, totals = measure(source.bundles(), axes, call.nan_policy)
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
    if all(source.x.numblocks[i] == 1 for i in axes):
        return map_blocks(partial(run_on_bundle, call.run), like, source.bundles())
    by_total = partial(_scale_by_total, call)
    return scale_in_two_passes(by_total, source.bundles(), axes, call.nan_policy, like)


def _scale_by_total(call: Call, bundle: Bundle, total: Moments) -> Any:
    if "where" in bundle or is_masked(bundle["data"]):
        total = _without_empty_slices(total, call.options.get("ddof", 0))
    unweighted = {key: block for key, block in bundle.items() if key != "weights"}
    return run_on_bundle(call.run, unweighted, moments=total)


def _without_empty_slices(total: Moments, ddof: float) -> Moments:
    """A slice that a mask leaves out is no cause for a warning, so it counts as one of NaN."""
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
