"""Reads and builds the frames and series of pandas. `Library` in _calls.py has the contract."""

from __future__ import annotations

import copy
import sys
from typing import Any

import numpy as np
import pandas as pd

from fastnorm import _core
from fastnorm._inputs import refuse_where
from fastnorm._types import Array
from fastnorm._wrapping import OPERANDS


def _types(x: Any) -> set[Any]:
    return set(x.dtypes.tolist()) if x.ndim == 2 else {x.dtype}


def has_separate_columns(frame: Any) -> bool:
    kinds = _types(frame)
    if len(kinds) != 1 or kinds.pop().kind != "f":
        return False
    # pandas does not say whether columns form one array. If they do, a conversion is no copy.
    row = frame.iloc[:1]
    return not np.may_share_memory(row.to_numpy(), row.to_numpy())


def columns(frame: Any) -> Any:
    return (column for _, column in frame.items())


def _levels_like(labels: Any, own: Any) -> Any:
    """The levels of a MultiIndex that an operand names, in its order. pandas joins on those."""
    if labels.nlevels == 1 or None in own.names or not set(own.names) <= set(labels.names):
        return labels
    levels = [labels.get_level_values(name) for name in own.names]
    return pd.MultiIndex.from_arrays(levels) if isinstance(own, pd.MultiIndex) else levels[0]


def aligned(operand: Any, key: str, x: Any, axis: int | None) -> Array | None:
    if not isinstance(operand, pd.DataFrame | pd.Series) or operand.ndim > x.ndim:
        return None
    # As in `frame.where(series)`, a mask lies along the rows, and as in `frame - series`, a mean
    # along the columns.
    along = {"where": 0, "weights": axis or 0}.get(key, 1)
    wanted = x.axes if operand.ndim == x.ndim else [x.axes[along]]
    for number, (labels, own) in enumerate(zip(wanted, operand.axes, strict=True)):
        name = "columns" if x.ndim == 2 and labels is x.columns else "index"
        keys = _levels_like(labels, own)
        if own.equals(keys):
            continue
        if keys.nlevels != own.nlevels or (len(keys) and not keys.isin(own).any()):
            raise ValueError(f"{key} must share labels with the data's {name}, but has none")
        if not own.is_unique:
            raise ValueError(f"{key} must have unique labels to be aligned with the data's {name}")
        operand = operand.reindex(keys, axis=number, fill_value=OPERANDS[key])
    values = _core.read(operand, key).array
    if key == "where" and values.dtype != bool:
        refuse_where(operand, values)
    return values if operand.ndim == x.ndim else np.expand_dims(values, 1 - along)


def _column_like(column: Any, values: Array, fills_gaps: bool) -> Any:
    """A nullable or Arrow column stays one, and so do its missing values."""
    if isinstance(column.dtype, np.dtype | pd.CategoricalDtype | pd.SparseDtype):
        return values
    # pandas would not see a NaN in such a column as missing.
    missing = np.isnan(values) | (column.isna().to_numpy() & (not fills_gaps))
    if isinstance(column.dtype, pd.ArrowDtype):
        pyarrow = sys.modules["pyarrow"]
        return pd.arrays.ArrowExtensionArray(pyarrow.array(values, mask=missing))
    if values.dtype.kind == "u":
        return pd.arrays.IntegerArray(values, missing)
    return pd.arrays.FloatingArray(values, missing) if values.itemsize > 2 else values


def like(x: Any, values: Array, fills_gaps: bool) -> Any:
    if x.ndim == 1:
        result = x._constructor(_column_like(x, values, fills_gaps), x.index.copy(), copy=False)
    elif all(isinstance(kind, np.dtype) for kind in _types(x)):
        result = x._constructor(values, x.index.copy(), x.columns.copy(), copy=False)
    else:
        each = (_column_like(old, values[:, i], fills_gaps) for i, (_, old) in enumerate(x.items()))
        result = x._constructor(dict(enumerate(each)), x.index.copy(), copy=False)
        result.columns = x.columns.copy()
    return result.__finalize__(x)


def statistic(x: Any, values: Array, axis: int | None, q: Array | None, name: str) -> Any:
    if x.ndim == 1 or axis is None:
        return values if q is None else pd.Series(values, q, name=x.name if x.ndim == 1 else None)
    labels = x.axes[1 - axis].copy()
    result = pd.Series(values, labels) if q is None else pd.DataFrame(values, q, labels)
    result.attrs = copy.deepcopy(x.attrs)
    return result
