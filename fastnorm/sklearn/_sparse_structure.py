"""Checks a SciPy matrix's index arrays, which SciPy's own conversions follow without checks."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastnorm._types import Array


def _check_array(x: Any, name: str, axes: int, holds_indices: bool = False) -> None:
    array = getattr(x, name)
    if not isinstance(array, np.ndarray):
        raise ValueError(f"X.{name} must be an array, got {type(array).__name__}")
    if array.ndim != axes:
        raise ValueError(f"X.{name} must be {axes}-dimensional, got shape {array.shape}")
    if holds_indices and array.dtype.kind not in "iu":
        raise ValueError(f"X.{name} must hold integers, got {array.dtype}")


def _check_places(x: Any, name: str) -> None:
    """Checks that the array `name` has one integer for each item of the data."""
    _check_array(x, name, 1, holds_indices=True)
    if (length := len(getattr(x, name))) != len(x.data):
        raise ValueError(f"X.{name} must be as long as X.data, got {length} and {len(x.data)}")


def _check_range(indices: Array, name: str, end: int, start: int = 0) -> None:
    if indices.size and not (start <= int(indices.min()) and int(indices.max()) < end):
        raise ValueError(f"X.{name} must lie within the shape of X")


def _compressed_shape(x: Any) -> tuple[int, int]:
    """The number of rows or columns that `indptr` delimits, and the bound on their indices."""
    rows, columns = x.shape
    if x.format != "bsr":
        return (rows, columns) if x.format == "csr" else (columns, rows)
    height, width = x.data.shape[1:]
    if not height or not width or rows % height or columns % width:
        raise ValueError(f"X.data must have blocks that tile {x.shape}, got {(height, width)}")
    return rows // height, columns // width


def check_compressed_arrays(x: Any) -> None:
    """Checks the types and lengths of the arrays, which needs no pass over the entries."""
    _check_array(x, "data", 3 if x.format == "bsr" else 1)
    _check_places(x, "indices")
    _check_array(x, "indptr", 1, holds_indices=True)
    if len(x.indptr) != _compressed_shape(x)[0] + 1:
        raise ValueError(f"X.indptr must fit the shape {x.shape}, got {len(x.indptr)} items")


def _check_compressed(x: Any, name: str = "indices") -> None:
    check_compressed_arrays(x)
    starts = x.indptr
    if starts[0] != 0 or starts[-1] > len(x.data) or (starts[1:] < starts[:-1]).any():
        raise ValueError("X.indptr must ascend from 0 to at most the length of X.data")
    _check_range(x.indices[: starts[-1]], name, _compressed_shape(x)[1])


def _check_coordinates(x: Any) -> None:
    _check_array(x, "data", 1)
    for name, end in zip(("row", "col"), x.shape, strict=True):
        _check_places(x, name)
        _check_range(getattr(x, name), name, end)


def _check_diagonals(x: Any) -> None:
    _check_array(x, "data", 2)
    _check_places(x, "offsets")
    # SciPy counts the entries in the type of the offsets, and then narrows these to 32 bits if
    # the shape allows it. A diagonal may lie outside the matrix, but nothing may wrap around.
    if x.offsets.dtype not in (np.int32, np.int64):
        raise ValueError(f"X.offsets must be int32 or int64, got {x.offsets.dtype}")
    reach = max(2**30, *x.shape)
    _check_range(x.offsets, "offsets", reach, -reach)
    if len(np.unique(x.offsets)) != len(x.offsets):
        raise ValueError("X.offsets must name each diagonal once")


def _compressed_lists(x: Any) -> Any:
    """Converts a LIL matrix to CSR and checks that, which is quicker than checking its lists."""
    _check_array(x, "rows", 1)
    _check_array(x, "data", 1)
    if len(x.rows) != x.shape[0]:
        raise ValueError(f"X.rows must fit the shape {x.shape}, got {len(x.rows)} lists")
    if list(map(len, x.rows)) != list(map(len, x.data)):
        raise ValueError("X.rows must have lists as long as those of X.data")
    try:
        compressed = x.tocsr()
    except OverflowError as error:
        raise ValueError(f"X.rows and X.data must fit their types: {error}") from None
    _check_compressed(compressed, "rows")
    return compressed


def convertible(x: Any) -> Any:
    """Returns `x`, or its CSR form, after checking that SciPy can safely convert and copy it."""
    if x.ndim != 2:
        raise ValueError(f"X must have 2 axes, got shape {x.shape}")
    if x.format == "lil":
        return _compressed_lists(x)
    # A DOK matrix needs no check: it is converted through the COO constructor, which has its own.
    if x.format in ("csr", "csc", "bsr"):
        _check_compressed(x)
    elif x.format == "coo":
        _check_coordinates(x)
    elif x.format == "dia":
        _check_diagonals(x)
    return x
