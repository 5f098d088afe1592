"""Turns a call on a DataArray or a Dataset into calls on arrays, and labels the results."""

from __future__ import annotations

import importlib
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from fastnorm import _core
from fastnorm._inputs import Input, unit_of, xarray_labels
from fastnorm._labels import Agreement, Labels
from fastnorm._moments import fitted
from fastnorm._wrapping import OPERANDS, Call


def run_on_labelled(call: Call) -> Any:
    x = call.data
    if not isinstance(x, xr.DataArray | xr.Dataset):
        raise TypeError(
            f"{call.data_name} must be a DataArray or a Dataset, got {type(x).__name__}"
        )
    call.levels()  # refuses a bad q before any work is done
    dims = _chosen_dims(call)
    if isinstance(x, xr.DataArray):
        return _run_on_array(call, dims)
    return _run_on_dataset(call, dims)


def _chosen_dims(call: Call) -> list[Hashable]:
    known = list(call.data.dims)
    dim = call.options.get("dim")
    if dim is None or dim is ...:
        dims = known
    else:
        dims = list(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else [dim]
        if not dims or len(set(dims)) < len(dims) or not set(dims) <= set(known):
            raise ValueError(f"dim must name some of {tuple(known)}, each once, got {dim!r}")
    if call.moves and len(dims) != 1:
        raise ValueError(f"dim must name the one dimension that the window moves along, got {dims}")
    return dims


# ---- Datasets -------------------------------------------------------------------------------


def _run_on_dataset(call: Call, dims: list[Hashable]) -> Any:
    dataset = call.data
    if call.options.get("moments") is not None and len(dataset) > 1:
        raise ValueError("moments must be used on one variable at a time, got a Dataset of several")
    results: dict[Hashable, Any] = {}
    for name, variable in dataset.items():
        own = [dim for dim in dims if dim in variable.dims]
        is_numeric = variable.dtype.kind in "biuf" or variable.dtype.name == "bfloat16"
        needs_dims = "dim" in call.options and call.options.get("moments") is None
        if is_numeric and (own or call.reduces or not needs_dims):
            operands = {key: _for_variable(each, key, name) for key, each in call.operands.items()}
            results[name] = _run_on_array(replace(call.changed(**operands), data=variable), own)
        elif not (call.reduces and own):
            results[name] = (variable, variable) if call.gives_pair else variable
    coords = _coords_without(dataset, dims if call.reduces else [])

    def gathered(index: int) -> xr.Dataset:
        variables = {key: pair[index] if call.gives_pair else pair for key, pair in results.items()}
        return xr.Dataset(variables, coords, dataset.attrs)

    return (gathered(0), gathered(1)) if call.gives_pair else gathered(0)


def _for_variable(operand: Any, key: str, name: Hashable) -> Any:
    if not isinstance(operand, xr.Dataset):
        return operand
    if name not in operand:
        raise ValueError(f"{key} must have each variable of the data, but lacks {name!r}")
    return operand[name]


# ---- Arrays ---------------------------------------------------------------------------------


def _run_on_array(call: Call, dims: list[Hashable]) -> Any:
    x = call.data
    options = {key: value for key, value in call.options.items() if key != "dim"}
    data = _data_of(x, call.data_name)
    axes = tuple(sorted(x.get_axis_num(dims)))
    if "dim" in call.options:
        options["axis"] = axes[0] if call.moves else axes or None
    if options.get("moments") is not None:
        _, fitted_axes, _ = fitted(options["moments"], _stand_in(x), 0)
        if call.options["dim"] is not None and fitted_axes != axes:
            raise ValueError(f"dim must be left out or be that of moments, axes {fitted_axes}")
        options["axis"] = 0
    if call.reduces and not dims:
        # Each element is a slice of its own, as in xarray's reductions of such a variable.
        options |= dict.fromkeys(call.operands) | {"axis": x.ndim, "keepdims": False}
        data = data[..., None]
    else:
        options |= _operand_arrays(call, dims)
    function = call.function
    if any(hasattr(each, "dask") for each in (data, *options.values())):
        function = getattr(importlib.import_module("fastnorm.dask"), call.name)
        data = importlib.import_module("dask.array").asarray(data)
    return call.each_result(lambda y: _labelled(y, call, dims), function(data, **options))


def _operand_arrays(call: Call, dims: list[Hashable]) -> dict[str, Any]:
    """Aligns those of xarray. Others are paired by position, so their labels must agree."""
    x = call.data
    agreement = Agreement(x.shape)
    agreement.add(xarray_labels(x), call.data_name)
    arrays = {}
    for key, operand in call.operands.items():
        if isinstance(operand, xr.DataArray | xr.Dataset | xr.Variable):
            operand = _aligned(operand, key, x)
            agreement.add(Labels((), (), operand.attrs.get("units")), key)
            arrays[key] = _data_of(operand, key)
        elif not hasattr(operand, "dask") and (labels := _core.read(operand, key).labels):
            reduced = sorted(x.get_axis_num(dims))
            lies_along = key == "weights" and operand.shape == tuple(x.shape[i] for i in reduced)
            agreement.add(labels, key, reduced if lies_along else None)
    return arrays


def _data_of(array: xr.DataArray | xr.Variable, name: str) -> Any:
    if unit_of(array.data) is not None:
        raise TypeError(
            f"{name} must hold plain numbers, got a {type(array.data).__name__}; move its unit "
            f"into the attributes, as in {name}.pint.dequantify()"
        )
    return array.data


def _stand_in(x: xr.DataArray) -> Any:
    """An array with the shape and the labels of `x`, which may be lazy."""
    return Input(np.broadcast_to(0, x.shape), xarray_labels(x))


def _aligned(operand: Any, key: str, x: xr.DataArray) -> xr.Variable:
    """Gives an operand the labels of `x`, and its dimensions with length 1 where it lacks them."""
    if isinstance(operand, xr.Dataset):
        raise TypeError(f"{key} must be a DataArray, as the data is, got a Dataset")
    operand = xr.DataArray(operand) if isinstance(operand, xr.Variable) else operand
    if not set(operand.dims) <= set(x.dims):
        raise ValueError(
            f"{key} must have only dimensions of the data, {x.dims} in {x.name!r}, "
            f"got {operand.dims}"
        )
    for dim in set(operand.dims) & set(operand.indexes) & set(x.indexes):
        if x.sizes[dim] and not x.indexes[dim].isin(operand.indexes[dim]).any():
            raise ValueError(f"{key} must share labels with the data, but has none along {dim!r}")
    _, aligned = xr.align(x, operand, join="left", fill_value=OPERANDS[key], copy=False)
    variable: xr.Variable = aligned.variable.set_dims(x.dims)
    return variable


def _coords_without(x: xr.DataArray | xr.Dataset, dims: list[Hashable]) -> Any:
    along = [name for name, coord in x.coords.items() if not set(dims).isdisjoint(coord.dims)]
    return x.drop_vars(along).coords


def _labelled(values: Any, call: Call, dims: list[Hashable]) -> xr.DataArray:
    """The result has no `encoding`, since the data's packing into integers would not suit it."""
    x = call.data
    reduced = dims if call.reduces else []
    kept = [dim for dim in x.dims if dim not in reduced or call.options["keepdims"]]
    levels = {}
    if (q := call.levels()) is not None:
        name = call.name.removeprefix("nan")
        if name in kept:
            raise ValueError(f"{call.data_name} must not keep a dimension {name!r}; rename it")
        kept = [name] * q.ndim + kept
        levels[name] = q
    result = xr.DataArray(values, _coords_without(x, reduced), kept, attrs=x.attrs)
    result.name = x.name  # the constructor would name an unnamed one after its dask array
    return result.assign_coords(levels)
