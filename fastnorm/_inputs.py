"""From whatever users have to a NumPy array, with nothing dropped: a mask, a gap or a name."""

from __future__ import annotations

import sys
import warnings
from functools import partial
from typing import Any

import numpy as np

from fastnorm._types import Array

Names = tuple[str, ...]

_REFUSED = (
    ("scipy.sparse.", "sparse", "make it dense first, as in x.toarray()"),
    ("sparse.", "sparse", "make it dense first, as in x.todense()"),
    ("dask.", "dask", "use fastnorm.dask, or x.compute()"),
    ("astropy.utils.masked.", "masked", "pass np.ma.array(x.unmasked, mask=x.mask)"),
)
_MOST_AXES = 64


def _modules(value: object) -> list[str]:
    return [f"{base.__module__}." for base in type(value).__mro__]


def refuse_other_arrays(value: object, name: str) -> None:
    for module in _modules(value):
        for prefix, kind, remedy in _REFUSED:
            if module.startswith(prefix):
                raise TypeError(f"{name} must be a plain array, got a {kind} one; {remedy}")


def refuse_mask(name: str) -> None:
    raise TypeError(
        f"{name} must be a plain array here, got a masked one; fill it, as in x.filled(np.nan)"
    )


def to_array(value: Any, name: str, depth: int = 0) -> Array:
    """An ndarray, or a masked array if `value` is, holds or converts to one."""
    if isinstance(value, list | tuple):
        return _from_sequence(value, name, depth)
    refuse_other_arrays(value, name)
    if (library := _frame_library(value)) is not None:
        return _READERS[library](sys.modules[library], value, name)
    array = _converted(np.asanyarray, value, name)
    if is_masked(array):
        return array
    # NumPy has read any other sequence item by item, without their masks.
    if array.ndim and not _is_array_like(value):
        return _from_sequence(list(value), name, depth)
    return np.asarray(array)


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


def is_masked(array: object) -> bool:
    # numpy.ma is imported on first use, which an exact ndarray need not wait for.
    return type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray)


def _converted(convert: Any, value: Any, name: str) -> Array:
    try:
        array: Array = convert(value)
    except ValueError as error:
        raise ValueError(f"{name} must be convertible to an array: {error}") from None
    return array


def _from_sequence(items: Any, name: str, depth: int) -> Array:
    plain = (
        kind is np.ndarray or issubclass(kind, int | float | np.generic)
        for kind in set(map(type, items))
    )
    if depth < _MOST_AXES and not all(plain):
        items = [to_array(item, name, depth + 1) for item in items]
        if any(map(is_masked, items)):
            return _converted(np.ma.stack, items, name)
    return _converted(np.asarray, items, name)


def with_mask(result: Array, like: Any) -> Array:
    """`result` under a copy of a masked array's mask."""
    mask = np.ma.getmask(like)
    masked: Any = np.ma.MaskedArray(result, mask if mask is np.ma.nomask else mask.copy("K"))
    if result.dtype == like.dtype and result.dtype.kind == "f" and result.itemsize > 2:
        masked.fill_value = like.fill_value
    return masked  # type: ignore[no-any-return]


# ---- Data frames ----------------------------------------------------------------------------


def _frame_library(value: object) -> str | None:
    libraries = (module.partition(".")[0] for module in _modules(value))
    return next((library for library in libraries if library in _READERS), None)


def _check_columns(columns: Any, is_numeric: Any, name: str) -> None:
    for label, kind in columns:
        if not is_numeric(kind):
            raise TypeError(f"{name} must have numeric or bool columns, got {label!r} of {kind}")


def _from_pandas(pandas: Any, value: Any, name: str) -> Array:
    def is_numeric(kind: Any) -> bool:
        if isinstance(kind, pandas.ArrowDtype):
            return _is_arrow_number(sys.modules["pyarrow"], kind.pyarrow_dtype)
        if isinstance(kind, pandas.CategoricalDtype):
            kind = kind.categories.dtype
        return bool(kind.kind in "biuf" or kind.name == "bfloat16")

    if not isinstance(value, pandas.DataFrame):
        if isinstance(getattr(value, "dtype", None), pandas.ArrowDtype) and is_numeric(value.dtype):
            pyarrow = sys.modules["pyarrow"]
            return _from_arrow(pyarrow, pyarrow.array(value), name)
        array = np.asarray(value)
        if array.dtype != object or not is_numeric(getattr(value, "dtype", array.dtype)):
            return array
        return np.where(pandas.isna(array), np.nan, array).astype(np.float64)
    kinds = set(value.dtypes)
    if not all(map(is_numeric, kinds)):
        _check_columns(value.dtypes.items(), is_numeric, name)
    if all(isinstance(kind, np.dtype) and (kind.kind != "b" or len(kinds) == 1) for kind in kinds):
        return np.asarray(value)
    # For these, pandas would make a Python object of each value, or a number of a missing one.
    return np.stack([_from_pandas(pandas, column, name) for _, column in value.items()]).T


def _from_polars(polars: Any, value: Any, name: str) -> Array:
    def is_numeric(kind: Any) -> bool:
        return bool(kind.is_numeric() or kind in (polars.Boolean, polars.Null))

    if isinstance(value, polars.DataFrame):
        _check_columns(value.schema.items(), is_numeric, name)
        value = value.cast(
            {
                key: polars.Float64
                for key, kind in value.schema.items()
                if str(kind).endswith("Int128")
            }
        )
    elif not isinstance(value, polars.Series) or not is_numeric(value.dtype):
        return np.asarray(value)
    array = np.asarray(value)
    return array if array.dtype != object else np.asarray(value.cast(polars.Float64))


def _is_arrow_number(pyarrow: Any, kind: Any) -> bool:
    kinds = ("integer", "floating", "decimal", "boolean", "null")
    kind = kind.value_type if pyarrow.types.is_dictionary(kind) else kind
    return any(getattr(pyarrow.types, f"is_{each}")(kind) for each in kinds)


def _from_arrow(pyarrow: Any, value: Any, name: str) -> Array:
    is_numeric = partial(_is_arrow_number, pyarrow)

    def read(column: Any) -> Array:
        if pyarrow.types.is_dictionary(column.type):  # which would lose its nulls
            column = column.cast(column.type.value_type)
        array = np.asarray(column)
        if array.dtype != object or not is_numeric(column.type):
            return array
        return np.asarray(column.cast(pyarrow.float64(), safe=False))

    if isinstance(value, pyarrow.Array | pyarrow.ChunkedArray):
        return read(value)
    if not isinstance(value, pyarrow.Table | pyarrow.RecordBatch) or not value.num_columns:
        return np.asarray(value)
    _check_columns(zip(value.schema.names, value.schema.types, strict=True), is_numeric, name)
    return np.stack([read(column) for column in value.columns]).T


_READERS = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}


def column_names(value: Any) -> Names | None:
    """Of a frame, or of one of its rows as a labelled pandas Series."""
    library = None if type(value) is np.ndarray else _frame_library(value)
    labels = None
    if library == "pandas" and isinstance(value, sys.modules[library].Series):
        unlabelled = value.index.equals(sys.modules[library].RangeIndex(len(value)))
        labels = None if unlabelled else value.index
    elif library is not None:
        labels = getattr(value, "column_names" if library == "pyarrow" else "columns", None)
    return None if labels is None else tuple(map(str, labels))


def check_names(got: Names | None, known: Names | None, name: str, stacklevel: int) -> None:
    """`stacklevel` counts from the caller."""
    if got is None or known is None or got == known or len(got) != len(known):
        return
    index = next(i for i, pair in enumerate(zip(got, known, strict=True)) if pair[0] != pair[1])
    difference = f"{got[index]!r} stands where {known[index]!r} is expected"
    if sorted(got) == sorted(known):
        raise ValueError(f"{name} must have its columns in the expected order, but {difference}")
    warnings.warn(f"{name} has other column names: {difference}", UserWarning, stacklevel + 1)
