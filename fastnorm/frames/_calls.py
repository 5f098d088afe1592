"""Turns a call on a frame or a series into calls on arrays."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from fastnorm import _core
from fastnorm._types import Array
from fastnorm._wrapping import Call

# Columns that lie apart in memory are read where they lie, with a call for each. Shorter ones are
# gathered into one array, since that takes less time than the calls.
_FEWEST_ROWS_FOR_A_CALL = 65536


class Library(Protocol):
    """What differs between pandas and polars. Each has a module with these functions."""

    def has_separate_columns(self, frame: Any) -> bool:
        """Whether they are all of one float type, and yet do not form one array."""

    def columns(self, frame: Any) -> Iterable[Any]: ...

    def aligned(self, operand: Any, key: str, x: Any, axis: int | None) -> Array | None:
        """An operand in the order of x's labels and with its rank. None for a foreign kind."""

    def like(self, x: Any, values: Array, fills_gaps: bool) -> Any:
        """Values of x's shape. With `fills_gaps`, they may be defined where x is missing."""

    def statistic(self, x: Any, values: Array, axis: int | None, q: Array | None, name: str) -> Any:
        """Values for each slice, after an axis for any `q`."""


def _library_of(x: Any, name: str) -> Library:
    for kind in type(x).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("pandas", "polars") and kind.__name__ in ("DataFrame", "Series"):
            library: Any = importlib.import_module(f"fastnorm.frames._{package}")
            return library  # type: ignore[no-any-return]
    remedy = f"; pass {name}.collect()" if type(x).__name__ == "LazyFrame" else ""
    raise TypeError(
        f"{name} must be a pandas or polars DataFrame or Series, got {type(x).__name__}{remedy}"
    )


def _axis_number(axis: Any, rank: int) -> int | None:
    """None stands for both axes of a frame."""
    if isinstance(axis, str):
        if axis not in ("index", "columns")[:rank]:
            names = '"index" or "columns"' if rank == 2 else '"index" for a Series'
            raise ValueError(f"axis must be a number or {names}, got {axis!r}")
        return int(axis == "columns")
    axes = _core.reduced_axes(axis, rank)
    return axes[0] if len(axes) == 1 else None


def run_on_frame(call: Call) -> Any:
    x = call.data
    library = _library_of(x, call.data_name)
    rank = len(x.shape)
    if rank == 1 and _core.real_array(x.head(1), call.data_name).ndim > 1:
        raise TypeError(f"{call.data_name} must hold one number in each row, got {x.dtype}")
    axis = _axis_number(call.options.get("axis", 0), rank)
    q = call.levels()
    aligned = {key: library.aligned(value, key, x, axis) for key, value in call.operands.items()}
    call = call.changed(**{key: value for key, value in aligned.items() if value is not None})
    if "axis" in call.options:
        call = call.changed(axis=axis)

    # The array function checks the labels of any other operand, and those of `moments`.
    needs_labels = call.options.get("moments") is not None or any(
        value is None and not np.isscalar(call.options[key]) for key, value in aligned.items()
    )
    is_tall = rank == 2 and len(x) >= _FEWEST_ROWS_FOR_A_CALL
    if is_tall and axis == 0 and not needs_labels and library.has_separate_columns(x):
        results = _run_on_each_column(call, library)
    else:
        results = call.run(x)

    if not call.reduces:
        return call.each_result(lambda y: library.like(x, y, call.gives_pair), results)
    levels = q if q is not None and q.ndim else None
    names = iter(call.name.split("_"))
    return call.each_result(lambda y: library.statistic(x, y, axis, levels, next(names)), results)


def _run_on_each_column(call: Call, library: Library) -> Any:
    count = call.data.shape[1]
    operands = call.operands
    totals: list[Array] = []
    for i, column in enumerate(library.columns(call.data)):
        own = slice(i, i + 1)
        options = {
            key: value[:, own] if np.ndim(value) and value.shape[1] > 1 else value
            for key, value in operands.items()
        }
        if totals and not call.reduces and not call.gives_pair:
            options["out"] = totals[0][:, own]
        results = call.run(_core.real_array(column, "x")[:, None], **options)
        results = results if call.gives_pair else [results]
        totals = totals or [np.empty((*y.shape[:-1], count), y.dtype, "F") for y in results]
        if "out" not in options:
            for total, y in zip(totals, results, strict=True):
                total[..., own] = y
    return totals if call.gives_pair else totals[0]
