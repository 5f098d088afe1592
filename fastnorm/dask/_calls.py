"""Checks a call on a dask array at once, and chooses how its blocks are combined."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from fastnorm import _core
from fastnorm._inputs import is_masked
from fastnorm._wrapping import Call
from fastnorm.dask import _moments, _quantiles, _windows
from fastnorm.dask._blocks import Source, source_of

_BY_QUANTILES = (
    "median",
    "quantile",
    "percentile",
    "percentile_scale",
    "robust_scale",
    "winsorize",
)


def run_lazily(call: Call) -> Any:
    x = call.data
    if not isinstance(x, da.Array):
        raise TypeError(f"{call.data_name} must be a dask array, got {type(x).__name__}")
    _core.read(x._meta, call.data_name)
    axis = call.options.get("axis")
    # Unlike its other reductions, NumPy's quantiles take a list of axes.
    axis = tuple(axis) if isinstance(axis, list) and "overwrite_input" in call.options else axis
    source = source_of(x, call.operands, axis)
    like = _try_without_slices(call, source)
    # The tasks get the call, so it must hold no array.
    options = {key: value for key, value in call.options.items() if key not in call.operands}
    call = replace(call, data=None, options=options)
    if "axis" not in options:
        return source.map(call.run, like)
    if call.moves:
        (along,) = _core.reduced_axes((axis,), x.ndim)  # type: ignore[arg-type]
        return _windows.run(call.changed(axis=along), source, like)
    if options.get("moments") is not None:
        return _moments.scale_by_fitted(call, source, like)
    axes = _core.reduced_axes(axis, x.ndim)
    call = call.changed(axis=axes or None)
    method = _quantiles if call.name.removeprefix("nan") in _BY_QUANTILES else _moments
    if not call.reduces:
        return method.scale(call, source, axes, like)
    results = method.reduce(call.changed(keepdims=True), source, axes, like)
    index = [0 if i in axes and not options["keepdims"] else slice(None) for i in range(x.ndim)]
    return call.each_result(lambda y: y[(..., *index)], results)


def _try_without_slices(call: Call, source: Source) -> Any:
    """Checks the arguments on empty arrays, and returns an array like the result."""
    options = {key: _no_slices(operand) for key, operand in source.operands.items()}
    options |= {
        key: value for key, value in (("axis", 1), ("moments", None)) if key in call.options
    }
    results = call.run(_no_slices(source.x), **options)
    return results[0] if call.gives_pair else results


def _no_slices(x: da.Array) -> Any:
    return (np.ma.empty if is_masked(x._meta) else np.empty)((0, 1), x.dtype)
