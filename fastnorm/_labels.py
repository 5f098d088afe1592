"""Checks that the labels, dimension names and units of a call's arguments agree.

The kernels pair elements by position and convert no units. So if two arguments both have labels for
an axis, or both have a unit, a mismatch would silently give a wrong result.
"""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

# These arguments are added to or subtracted from the data, so they must have its unit.
_IN_UNIT_OF_DATA = {
    *("x", "X", "chunk", "other", "images", "residual", "mean", "std", "moments", "fit"),
    *("running_mean", "running_var", "kernel_bias"),
    *("mean_", "center_", "scale_", "data_min_", "data_max_", "max_abs_"),
}
# These apply after the normalization, so they need only agree with each other.
_IN_UNIT_OF_RESULT = {"weight", "bias", "the residual"}
# These may have the unit of a difference, such as kelvin for data in degrees Celsius.
_DIFFERENCES = {"std", "running_var", "residual", "scale_"}
_CELSIUS = {"degC", "deg_C", "celsius", "Celsius", "degree_Celsius", "degrees_Celsius"}


@dataclass(frozen=True)
class Labels:
    """An array's dimension names, indexes and unit. Each tuple has an entry or None per axis."""

    dims: tuple[str | None, ...]
    indexes: tuple[Any, ...]
    unit: Any = None

    def without(self, reduced: Sequence[int]) -> Labels:
        """The labels of the axes that are not reduced, as plain text that a pickle can hold."""
        axes = [axis for axis in range(len(self.dims)) if axis not in reduced]
        indexes = (self.indexes[axis] for axis in axes)
        return Labels(
            tuple(self.dims[axis] for axis in axes),
            tuple(None if index is None else _as_text(index) for index in indexes),
            None if self.unit is None else unit_text(self.unit),
        )


def unit_text(unit: Any) -> str:
    """A unit as text, which is empty for a dimensionless one.

    pint's format "D" gives the same text whatever display format the user has set.
    """
    text = format(unit, "D") if type(unit).__module__.startswith("pint") else str(unit)
    return "" if text in ("1", "dimensionless") else text


def has_dimension(unit: Any) -> bool:
    return unit is not None and unit_text(unit) != ""


def _units_of_a_difference(unit: str) -> set[str]:
    """Temperatures and logarithmic units, such as mag(AB), have other units for a difference."""
    return {f"delta_{unit}", unit.partition("(")[0], *(("K", "kelvin") if unit in _CELSIUS else ())}


class Agreement:
    """Collects the labels of one call's arguments, and raises if two contradict each other."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        # Each value comes with the name of the argument that gave it first.
        self._dims: dict[int, tuple[str, str]] = {}
        self._indexes: dict[int, tuple[Any, str]] = {}
        self._units: dict[str, tuple[str, str]] = {}

    def add(self, labels: Labels, name: str, axes: Sequence[int] | None = None) -> None:
        """Adds an argument's labels. Its axes are `axes` of the data, by default the last ones."""
        rank = len(self._shape)
        if axes is None:
            axes = range(rank - len(labels.dims), rank)
        for axis, dim, index in zip(axes, labels.dims, labels.indexes, strict=True):
            if axis >= 0 and dim is not None:
                self._add_dim(axis, dim, name)
            if axis >= 0 and index is not None and len(index) == self._shape[axis]:
                self._add_index(axis, index, name, len(labels.dims))
        if labels.unit is not None:
            self._add_unit(labels.unit, name)

    def labels(self) -> Labels:
        """The labels that all arguments so far have given, combined."""
        axes = range(len(self._shape))
        nothing = (None, None)
        return Labels(
            tuple(self._dims.get(axis, nothing)[0] for axis in axes),
            tuple(self._indexes.get(axis, nothing)[0] for axis in axes),
            self._units.get("data", nothing)[0],
        )

    def _add_dim(self, axis: int, dim: str, name: str) -> None:
        known, source = self._dims.setdefault(axis, (dim, name))
        if dim == known:
            return
        # xarray calls a dimension without a name dim_0, dim_1 and so on. That is no real name,
        # unless the data has another axis of that name and length, which may be the one meant.
        fits_another = any(
            other == dim and self._shape[i] == self._shape[axis]
            for i, (other, _) in self._dims.items()
        )
        if fits_another or not any(re.fullmatch(r"dim_\d+", each) for each in (dim, known)):
            raise ValueError(
                f"{name} has the dimension {dim!r} where {source} has {known!r}; arrays are paired "
                "by position, so transpose, expand or rename its dimensions to match"
            )

    def _add_index(self, axis: int, index: Any, name: str, rank: int) -> None:
        known, source = self._indexes.setdefault(axis, (index, name))
        if _are_equal(index, known):
            return
        # Catch an argument whose labels belong to another axis. A Series with the default index is
        # a usual way to give a parameter, so it passes, unless it is `where`.
        if rank < len(self._shape) and (name == "where" or not _only_counts(index)):
            for other, (labels, owner) in self._indexes.items():
                if _are_equal(index, labels):
                    raise ValueError(
                        f"{name} has the labels of axis {other} of {owner}, but would broadcast "
                        f"along axis {axis}; add the missing axes, as in {name}.to_numpy()[:, None]"
                    )
        is_last = axis == len(self._shape) - 1
        kind = "column" if is_last and (axis > 0 or source in ("moments", "fit")) else "row"
        _compare_labels(index, known, name, kind)
        if _only_counts(known):
            self._indexes[axis] = index, name

    def _add_unit(self, unit: Any, name: str) -> None:
        # A string comes from an attribute, which arithmetic copies unchanged. On a z-score or a
        # variance it is therefore still the unit of the data, and proves nothing.
        if name in ("z", "running_var") and isinstance(unit, str):
            return
        if name == "z" and has_dimension(unit):
            raise ValueError(f"z must be scaled data, which has no unit, got one in {unit}")
        if name == "gate" and has_dimension(unit):
            raise ValueError(f"gate must have no unit, got one in {unit}")
        if name not in _IN_UNIT_OF_DATA and name not in _IN_UNIT_OF_RESULT:
            return
        unit = unit**0.5 if name == "running_var" else unit
        text = unit_text(unit)
        group = "data" if name in _IN_UNIT_OF_DATA else "result"
        known, source = self._units.setdefault(group, (text, name))
        is_difference = name in _DIFFERENCES and text in _units_of_a_difference(known)
        # astropy parses the text, and so knows that Hz is 1 / s.
        if not (text == known or is_difference or unit == known):
            raise ValueError(
                f"{name} must be in the unit of {source}, {known!r}, got {text!r}; convert it first"
            )


def joined(
    known: Labels | None, source: str, new: Labels | None, name: str, shape: tuple[int, ...]
) -> Labels | None:
    """Combines the labels remembered from `source` with those of `name`. They must agree."""
    if known is None or new is None or new == known:
        return known or new
    agreement = Agreement(shape)
    agreement.add(known, source)
    agreement.add(new, name)
    return agreement.labels()


def _label_text(label: Any) -> str:
    """A label as text. 1 and 1.0 give the same text, as does one instant in two time zones."""
    if isinstance(label, datetime) and label.tzinfo is not None:
        label = label.astimezone(timezone.utc)
    return str(label).removesuffix(".0")


def _as_text(index: Any) -> tuple[str, ...]:
    return tuple(map(_label_text, index))


def are_other_windows(indexes: Sequence[Any]) -> bool:
    """Whether the indexes cover different ranges of numbers or times, as windows and crops do."""
    first = indexes[0]
    if not len(first) or any(isinstance(index[0], str) for index in indexes if len(index)):
        return False
    others = (index for index in indexes if not _are_equal(index, first))
    return any(set(_as_text(index)) != set(_as_text(first)) for index in others)


def _are_equal(a: Any, b: Any) -> bool:
    if hasattr(a, "equals") and hasattr(b, "equals"):
        return bool(a.equals(b))
    return len(a) == len(b) and _as_text(a) == _as_text(b)


def _only_counts(index: Any) -> bool:
    """Whether the labels are 0, 1, 2 and so on, which a frame has when it was given none."""
    return all(_label_text(label) == str(position) for position, label in enumerate(index))


def _compare_labels(got: Any, known: Any, name: str, kind: str) -> None:
    """Raises for labels in another order, and warns of labels that merely differ."""
    only_counts = _only_counts(got) or _only_counts(known)
    if only_counts and not all(_label_text(index[0]).isdigit() for index in (got, known)):
        return
    pairs = [(a, b) for a, b in zip(_as_text(got), _as_text(known), strict=True) if a != b]
    if not pairs:
        return
    ours, theirs = map(set, zip(*pairs, strict=True))
    difference = f"{pairs[0][0]!r} stands where {pairs[0][1]!r} is expected"
    if ours == theirs or (ours & theirs and not only_counts):
        raise ValueError(
            f"{name} must have its {kind}s in the expected order, but {difference}; align it, or "
            "pass a plain array to pair them by position"
        )
    if not only_counts:
        warnings.warn(f"{name} has other {kind} names: {difference}", UserWarning, _users_level())


def _users_level() -> int:
    """The `stacklevel` of the first frame outside this package, for a warning in the caller."""
    frame = inspect.currentframe()
    level = 0
    while frame and frame.f_globals.get("__name__", "").startswith("fastnorm."):
        frame, level = frame.f_back, level + 1
    return level
