"""Reads and builds the frames and series of polars. `Library` in _calls.py has the contract."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from fastnorm import _core
from fastnorm._frames import polars_view
from fastnorm._inputs import refuse_where
from fastnorm._types import Array


def has_separate_columns(frame: Any) -> bool:
    kinds = set(frame.dtypes)
    return len(kinds) == 1 and kinds.pop().is_float() and polars_view(frame) is None


def columns(frame: Any) -> Any:
    return frame.iter_columns()


def aligned(operand: Any, key: str, x: Any, axis: int | None) -> Array | None:
    if not isinstance(operand, pl.DataFrame | pl.Series):
        return None
    if (
        isinstance(operand, pl.DataFrame)
        and isinstance(x, pl.DataFrame)
        and operand.columns != x.columns
    ):
        lacking = set(x.columns) - set(operand.columns)
        if lacking:
            raise ValueError(f"{key} must have each column of the data, but lacks {min(lacking)!r}")
        operand = operand[:, x.columns]
    values = _core.read(operand, key).array
    if key == "where" and values.dtype != bool:
        refuse_where(operand, values)
    if isinstance(operand, pl.DataFrame) or isinstance(x, pl.Series):
        return values
    # A series lies along the rows, as in polars' arithmetic, unless it weighs the columns.
    return values[None] if key == "weights" and axis == 1 else values[:, None]


def _frame(values: Array, names: list[str], validity: dict[int, Array]) -> pl.DataFrame:
    if not names:
        return pl.DataFrame()
    return pl.Series(_core.ArrowColumns(values, names, validity)).struct.unnest()


def _columns_with_nulls(frame: Any) -> list[int]:
    # A frame that forms one array has none, and that is quicker to find out.
    if not frame.width or polars_view(frame) is not None:
        return []
    return [i for i, count in enumerate(frame.null_count().row(0)) if count]


def like(x: Any, values: Array, fills_gaps: bool) -> Any:
    if isinstance(x, pl.Series):
        return like(x.to_frame(), values[:, None], fills_gaps).to_series()
    validity = {}
    for i in _columns_with_nulls(x):
        validity[i] = x.to_series(i).is_not_null().to_numpy()
        if fills_gaps:
            validity[i] = validity[i] | ~np.isnan(values[:, i])
    return _frame(values, x.columns, validity)


def statistic(x: Any, values: Array, axis: int | None, q: Array | None, name: str) -> Any:
    if isinstance(x, pl.Series) or axis is None:
        return values if q is None else pl.Series(getattr(x, "name", name), values)
    if axis == 0:
        return _frame(np.atleast_2d(values), x.columns, {})
    return pl.Series(name, values) if q is None else _frame(values.T, list(map(str, q)), {})
