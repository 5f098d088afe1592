"""Derives the functions of fastnorm.frames, fastnorm.xarray and fastnorm.dask from those on arrays.

Each gets its signature and its docstring from the array function. All calls of one adapter arrive
in one place, as a `Call`.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fastnorm import _core
from fastnorm._types import Array

# The arguments that pair with the data element by element, and what each counts as where it lacks
# one of the data's labels.
OPERANDS: dict[str, Any] = {"where": False, "weights": 0, "mean": float("nan"), "std": float("nan")}

# What a docstring's example passes for the arguments that have no usable default.
_EXAMPLE_ARGUMENTS = {"q": 0.5, "window": 2, "span": 3, "mean": 2, "std": 4}


@dataclass(frozen=True)
class Call:
    """A call of an array function. `options` has all arguments but the data, defaults included."""

    function: Callable[..., Any]
    data_name: str
    data: Any
    options: dict[str, Any]

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def moves(self) -> bool:
        """Whether it has a moving window."""
        return self.name.startswith(("rolling", "ewm"))

    @property
    def gives_pair(self) -> bool:
        return self.name.endswith("mean_var")

    @property
    def reduces(self) -> bool:
        """Whether it is a statistic. All other results have the shape of the data."""
        return not self.moves and self.name.endswith(
            ("mean", "var", "std", "median", "quantile", "percentile")
        )

    @property
    def nan_policy(self) -> Any:
        return self.options.get(
            "nan_policy", "omit" if self.name.startswith("nan") else "propagate"
        )

    @property
    def operands(self) -> dict[str, Any]:
        return {key: self.options[key] for key in OPERANDS if self.options.get(key) is not None}

    def levels(self) -> Array | None:
        """The `q` of a quantile, as an array that can label an axis."""
        if "q" not in self.options:
            return None
        q = _core.real_array(self.options["q"], "q")
        if q.ndim > 1:
            raise ValueError("q must be a number or have one axis, so that it can label the result")
        return q

    def changed(self, **options: Any) -> Call:
        return replace(self, options=self.options | options)

    def run(self, data: Any, **options: Any) -> Any:
        return self.function(data, **self.options | options)

    def each_result(self, convert: Callable[[Any], Any], results: Any) -> Any:
        return tuple(map(convert, results)) if self.gives_pair else convert(results)


@dataclass(frozen=True)
class Adapter:
    module: str
    run: Callable[[Call], Any]
    # For the docstrings: the type of the data, the Returns section, and an example. That has {} in
    # place of the function's call, and calls its data `x`.
    data_type: str
    returns: str
    example: str
    dropped: Collection[str] = ()
    axis_name: str = "axis"
    # The docstring entries and the defaults that differ, by their argument.
    entries: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        signature = self._signature(function)

        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            try:
                bound = signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise TypeError(f"{self.module}.{function.__name__}() {error}") from None
            bound.apply_defaults()
            (name, data), *options = bound.arguments.items()
            return self.run(Call(function, name, data, dict(options)))

        wrapper.__name__ = wrapper.__qualname__ = function.__name__
        wrapper.__module__ = self.module
        wrapper.__doc__ = self._docstring(function, signature)
        wrapper.__signature__ = signature  # type: ignore[attr-defined]
        return wrapper

    def names(self, members: Mapping[str, Any]) -> list[str]:
        """Those of a module's members that are wrappers."""
        return [key for key, value in members.items() if hasattr(value, "__signature__")]

    def _signature(self, function: Callable[..., Any]) -> inspect.Signature:
        """What follows a dropped argument must be named, so that no position changes meaning."""
        parameters = []
        follows_dropped = False
        for old in inspect.signature(function).parameters.values():
            if old.name in ("out", "return_stats", *self.dropped):
                follows_dropped = True
                continue
            name = self.axis_name if old.name == "axis" else old.name
            kind = old.KEYWORD_ONLY if follows_dropped else old.kind
            default = self.defaults.get(name, old.default)
            parameters.append(inspect.Parameter(name, kind, default=default))
        return inspect.Signature(parameters)

    def _docstring(self, function: Callable[..., Any], signature: inspect.Signature) -> str | None:
        if function.__doc__ is None:  # under python -OO
            return None
        heading = "\n\nParameters\n----------\n"
        summary, _, rest = inspect.cleandoc(function.__doc__).partition(heading)
        data, *others = re.split(r"\n(?=\S)", rest.partition("\n\n")[0])
        entries = [data.replace("array_like", self.data_type, 1)]
        for entry in others:
            name = re.split("[ ,]", entry)[0]
            name = self.axis_name if name == "axis" else name
            if name in signature.parameters:
                entries.append(self.entries.get(name, entry).replace("`out`'s, else ", ""))
        given = [
            f", {name}={value}"
            for name, value in _EXAMPLE_ARGUMENTS.items()
            if name in signature.parameters
        ]
        example = self.example.format(f"{self.module}.{function.__name__}(x{''.join(given)})")
        sections = f"Returns\n-------\n{self.returns}\n\nExamples\n--------\n{example}"
        return summary + heading + "\n".join(entries) + f"\n\n{sections}\n"
