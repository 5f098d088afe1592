"""Converts any array-like argument to a NumPy array, and keeps its metadata.

Every array argument that is not a plain ndarray comes through `read`. A mask stays on the array, a
missing value becomes NaN, and labels, dimension names and a unit are returned beside the array.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from fastnorm import _frames
from fastnorm._labels import Agreement, Labels, are_other_windows, has_dimension, unit_text
from fastnorm._types import Array

# Each entry has a module prefix, the kind of array for the error message, and a remedy.
_REFUSED = (
    ("scipy.sparse.", "sparse", "scale it with fastnorm.sklearn, or pass {}.toarray()"),
    ("sparse.", "sparse", "make it dense first, as in {}.todense()"),
    ("dask.", "dask", "use fastnorm.dask, or {}.compute()"),
    ("astropy.utils.masked.", "masked", "pass np.ma.array({0}.unmasked, mask={0}.mask)"),
)
_MOST_AXES = 64
# List items of these types have no mask, labels or unit.
_PLAIN_TYPES = {float, int, np.ndarray}
_NUMBERS = (int, float, np.generic)


@dataclass(slots=True)
class Input:
    """An argument that has been read. It can be passed on in place of the original."""

    array: Array  # an ndarray or a masked array
    labels: Labels | None = None


def read(value: Any, name: str, depth: int = 0) -> Input:
    if isinstance(value, Input):
        return value
    if isinstance(value, list | tuple):
        return _from_sequence(value, name, depth)
    refuse_other_arrays(value, name)
    libraries = {module.partition(".")[0] for module in _modules(value)}
    for library in libraries & _frames.READERS.keys():
        array = _frames.READERS[library](sys.modules[library], value, name)
        return Input(array, _frames.frame_labels(value, array.ndim))
    if "xarray" in libraries and hasattr(type(value), "data"):
        return _from_xarray(value, name)
    if "PIL" in libraries and getattr(value, "mode", None) in ("P", "PA"):
        raise TypeError(
            f"{name} must hold intensities, got an image of mode {value.mode!r}, whose values are "
            "places in a palette; convert it first, as in image.convert('RGB')"
        )
    if "pint" in libraries and hasattr(value, "magnitude"):
        array = read(value.magnitude, name).array
    else:
        array = _converted(np.asanyarray, value, name)
        # NumPy has converted this sequence item by item, and dropped the items' masks and labels.
        if array.ndim and not _is_array_like(value):
            return _from_sequence(list(value), name, depth)
    array = array if is_masked(array) else np.asarray(array)
    nothing = (None,) * array.ndim
    dims = value.dimensions if "netCDF4" in libraries else nothing
    unit = unit_of(value)
    return Input(array, None if unit is None and dims == nothing else Labels(dims, nothing, unit))


def _modules(value: object) -> list[str]:
    return [f"{base.__module__}." for base in type(value).__mro__]


def unit_of(value: object) -> Any:
    """astropy calls it `unit`, and pint, unyt and netCDF4 call it `units`."""
    unit = getattr(value, "unit", None)
    return getattr(value, "units", None) if unit is None else unit


def xarray_labels(value: Any) -> Labels:
    indexes = getattr(value, "indexes", {})
    dims = value.dims
    return Labels(tuple(map(str, dims)), tuple(map(indexes.get, dims)), value.attrs.get("units"))


def _from_xarray(value: Any, name: str) -> Input:
    data = read(value.data, name)
    labels = xarray_labels(value)
    return Input(
        data.array, labels if data.labels is None else replace(labels, unit=data.labels.unit)
    )


def _is_array_like(value: Any) -> bool:
    if any(
        hasattr(value, name) for name in ("__array__", "__array_interface__", "__array_struct__")
    ):
        return True
    try:
        memoryview(value).release()
    except TypeError:
        return False
    return True


def _converted(convert: Any, value: Any, name: str) -> Array:
    try:
        array: Array = convert(value)
    except ValueError as error:
        raise ValueError(f"{name} must be convertible to an array: {error}") from None
    return array


def _from_sequence(items: Any, name: str, depth: int) -> Input:
    kinds = set(map(type, items)) - _PLAIN_TYPES
    if depth >= _MOST_AXES or not kinds or all(issubclass(kind, _NUMBERS) for kind in kinds):
        return Input(_converted(np.asarray, items, name))
    inputs = [read(item, name, depth + 1) for item in items]
    arrays = [each.array for each in inputs]
    array = _converted(np.ma.stack if any(map(is_masked, arrays)) else np.asarray, arrays, name)
    return Input(array, stacked_labels(inputs, name))


def stacked_labels(items: list[Input], name: str) -> Labels | None:
    """The labels of a stack of arrays of one shape, whose own labels must agree."""
    known = [item.labels for item in items if item.labels is not None]
    if not known:
        return None
    agreement = Agreement(items[0].array.shape)
    windowed = set()
    for axis, indexes in enumerate(zip(*(labels.indexes for labels in known), strict=True)):
        present = [index for index in indexes if index is not None]
        if present and are_other_windows(present):
            windowed.add(axis)
    for labels in known:
        kept = (None if axis in windowed else index for axis, index in enumerate(labels.indexes))
        agreement.add(Labels(labels.dims, tuple(kept)), f"each item of {name}")
    units = {unit_text(labels.unit): labels.unit for labels in known if labels.unit is not None}
    if len(units) > 1:
        raise ValueError(f"{name} must have one unit, got {sorted(units)}; convert its items first")
    shared = agreement.labels()
    return Labels((None, *shared.dims), (None, *shared.indexes), next(iter(units.values()), None))


# ---- Refusals -------------------------------------------------------------------------------


def refuse_other_arrays(value: object, name: str) -> None:
    for module in _modules(value):
        for prefix, kind, remedy in _REFUSED:
            if module.startswith(prefix):
                raise TypeError(
                    f"{name} must be a plain array, got a {kind} {type(value).__name__}; "
                    + remedy.format(name)
                )


def refuse_sparse_vectors(x: object) -> None:
    if any(module.startswith("scipy.sparse.") for module in _modules(x)):
        raise TypeError(
            f"x must be a plain array, got a sparse {type(x).__name__}; "
            "fastnorm.sklearn.Normalizer scales its rows and keeps it sparse"
        )


def refuse_mask(name: str) -> NoReturn:
    raise TypeError(
        f"{name} must be a plain array here, got a masked one; fill it, as in {name}.filled(np.nan)"
    )


def refuse_elements(value: object, array: Array, name: str) -> NoReturn:
    """Raises a TypeError for an array whose element type no kernel can read."""
    got = array.dtype if type(value) is np.ndarray else f"{array.dtype} in a {type(value).__name__}"
    remedy = {
        "m": f"; divide it by a unit, as in {name} / np.timedelta64(1, 's')",
        "M": f"; count from a start, as in ({name} - start) / np.timedelta64(1, 's')",
    }.get(array.dtype.kind, "")
    if array.dtype == object and array.ndim == 1 and _frames.holds_vectors(array):
        remedy = f"; stack its vectors, as in np.stack(np.asarray({name}))"
    raise TypeError(
        f"{name} must hold floats of at most 64 bits, integers or bools, got {got}{remedy}"
    )


def refuse_where(value: object, array: Array) -> NoReturn:
    """Raises a TypeError for a `where` that did not convert to bools."""
    kind = type(value).__name__
    if array.dtype.kind == "f" and np.isnan(array).any():
        library = type(value).__module__.partition(".")[0]
        filled = {"pandas": "where.fillna(False)", "numpy": "where == 1"}.get(library)
        raise TypeError(
            f"where must hold bools, got a {kind} with missing values; say what those mean, as in "
            + (filled or "where.fill_null(False)")
        )
    raise TypeError(f"where must hold bools, got {array.dtype}; use where.astype(bool)")


def check_output(value: object, name: str) -> None:
    """Raises unless an output that is not a plain ndarray can safely be written into."""
    refuse_other_arrays(value, name)
    if is_masked(value):
        refuse_mask(name)
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{name} must be a NumPy array, got {type(value).__name__}")
    if has_dimension(unit := unit_of(value)):
        raise ValueError(
            f"{name} must be a plain array, got one in {unit}, which would then mislabel the "
            f"result; pass np.asarray({name})"
        )


# ---- Masks ----------------------------------------------------------------------------------


def is_masked(array: object) -> bool:
    # NumPy imports np.ma on first use, so it is not touched for an array that has no mask.
    return hasattr(array, "mask") and isinstance(array, np.ma.MaskedArray)


def with_mask(result: Array, like: Any) -> Array:
    """Returns `result` as a masked array, with a copy of the mask of `like`."""
    mask = np.ma.getmask(like)
    masked: Any = np.ma.MaskedArray(result, mask if mask is np.ma.nomask else mask.copy("K"))
    keeps_type = result.dtype == like.dtype and result.dtype.kind == "f" and result.itemsize > 2
    if keeps_type and like is not np.ma.masked:
        masked.fill_value = like.fill_value
    return masked  # type: ignore[no-any-return]


def also_masked_by(x: Array, other: Array, name: str) -> Array:
    """Returns `x` as a masked array that is also masked wherever `other` is."""
    try:
        mask = np.broadcast_to(np.ma.getmaskarray(other), x.shape)
    except ValueError:
        raise ValueError(
            f"{name} must have shape {x.shape}, or broadcast to it, got {other.shape}"
        ) from None
    # The masks are joined in a new array, so that of `x` stays as it is.
    return np.ma.MaskedArray(x, mask)
