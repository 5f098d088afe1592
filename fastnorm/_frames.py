"""Converts pandas, polars and Arrow frames and columns to arrays. A missing value becomes NaN."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastnorm._labels import Labels
from fastnorm._types import Array


def _check_columns(frame: Any, columns: Any, is_numeric: Any, name: str) -> None:
    for label, kind in columns:
        if is_numeric(kind):
            continue
        remedy = "drop or encode it"
        if len(frame) and holds_vectors(np.asarray(frame[label][:1])):
            remedy = f"pass its vectors alone, as in np.stack({name}[{label!r}].to_numpy())"
        raise TypeError(
            f"{name} must have numeric or bool columns, got a {type(frame).__name__} with "
            f"{label!r} of {kind}; {remedy}"
        )


def holds_vectors(column: Array) -> bool:
    """Whether a column, which NumPy has converted, holds a vector in each cell."""
    return column.size > 0 and isinstance(column[0], np.ndarray | list | tuple)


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
    kinds = set(value.dtypes.tolist())
    if not all(map(is_numeric, kinds)):
        _check_columns(value, value.dtypes.items(), is_numeric, name)
    if all(isinstance(kind, np.dtype) and (kind.kind != "b" or len(kinds) == 1) for kind in kinds):
        return np.asarray(value)
    # Convert each column alone. For nullable or mixed types, pandas would make a Python object of
    # each value, or turn a missing value into a number.
    return np.stack([_from_pandas(pandas, column, name) for _, column in value.items()]).T


def polars_view(frame: Any) -> Array | None:
    """A frame's own memory, if its columns form one array of floats and have no nulls."""
    try:
        array: Array = frame.to_numpy(allow_copy=False)
    except RuntimeError:
        return None
    return array if array.dtype.kind == "f" and array.shape == frame.shape else None


def _from_polars(polars: Any, value: Any, name: str) -> Array:
    def is_numeric(kind: Any) -> bool:
        return bool(kind.is_numeric() or kind in (polars.Boolean, polars.Null))

    def has_numpy_type(kind: Any) -> bool:
        return not str(kind).endswith("Int128")

    if isinstance(value, polars.LazyFrame):
        raise TypeError(f"{name} must hold its values, got a LazyFrame; pass {name}.collect()")
    if isinstance(value, polars.DataFrame):
        if not value.width:
            return np.empty(value.shape)
        if (view := polars_view(value)) is not None:
            return view
        if not all(is_numeric(kind) and has_numpy_type(kind) for kind in set(value.dtypes)):
            _check_columns(value, value.schema.items(), is_numeric, name)
            wide = [key for key, kind in value.schema.items() if not has_numpy_type(kind)]
            value = value.cast(dict.fromkeys(wide, polars.Float64))
    elif not isinstance(value, polars.Series) or not is_numeric(value.dtype):
        return np.asarray(value)
    elif not has_numpy_type(value.dtype):
        value = value.cast(polars.Float64)
    array = np.asarray(value)
    return array if array.dtype != object else np.asarray(value.cast(polars.Float64))


def _is_arrow_number(pyarrow: Any, kind: Any) -> bool:
    kinds = ("integer", "floating", "decimal", "boolean", "null")
    kind = kind.value_type if pyarrow.types.is_dictionary(kind) else kind
    return any(getattr(pyarrow.types, f"is_{each}")(kind) for each in kinds)


def _from_arrow(pyarrow: Any, value: Any, name: str) -> Array:
    is_numeric = partial(_is_arrow_number, pyarrow)

    def read(column: Any) -> Array:
        if pyarrow.types.is_dictionary(column.type):  # NumPy's conversion would lose its nulls
            column = column.cast(column.type.value_type)
        array = np.asarray(column)
        if array.dtype != object or not is_numeric(column.type):
            return array
        return np.asarray(column.cast(pyarrow.float64(), safe=False))

    if isinstance(value, pyarrow.Array | pyarrow.ChunkedArray):
        return read(value)
    if not isinstance(value, pyarrow.Table | pyarrow.RecordBatch) or not value.num_columns:
        return np.asarray(value)
    columns = zip(value.schema.names, value.schema.types, strict=True)
    _check_columns(value, columns, is_numeric, name)
    return np.stack([read(column) for column in value.columns]).T


READERS: dict[str, Callable[[Any, Any, str], Array]] = {
    "pandas": _from_pandas,
    "polars": _from_polars,
    "pyarrow": _from_arrow,
}


def frame_labels(value: Any, rank: int) -> Labels | None:
    """A frame's labels: pandas has an index for each axis, and the others only column names."""
    kind = type(value)
    indexes: tuple[Any, ...] = ()
    if hasattr(kind, "axes"):
        indexes = tuple(value.axes)
    elif hasattr(kind, "columns"):
        indexes = (None, value.column_names if hasattr(kind, "column_names") else value.columns)
    return Labels((None,) * rank, indexes) if indexes and len(indexes) == rank else None
