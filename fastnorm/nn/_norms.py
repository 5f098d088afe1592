"""The base classes of the layers that call a norm function and its backward function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastnorm._core import read, without_mask
from fastnorm._types import Array
from fastnorm.nn._layer import Layer


class Norm(Layer):
    """A layer that calls a function on `x`, with `params` and its options as arguments."""

    _functions: ClassVar[tuple[Callable[..., Any], Callable[..., Any]]]  # forward, backward

    def __init__(self, params: dict[str, Array], **options: Any) -> None:
        super().__init__(params)
        self._options = options

    def __call__(self, x: ArrayLike) -> Array:
        """Normalize `x`. Training mode keeps it, by reference, for the next `backward`."""
        return self._run(self._read(x, takes_mask=False))

    def _read(self, x: ArrayLike, takes_mask: bool) -> dict[str, Any]:
        """The function's arguments. `x` keeps its labels, to check `where` and `dy` against."""
        if type(x) is np.ndarray:
            return self._arguments(x)
        given = read(x, "x")
        if not takes_mask:
            given = replace(given, array=without_mask(given.array, x, "x"))
        return self._arguments(given.array) | {"x": given}

    def _run(self, arguments: dict[str, Any]) -> Array:
        y, extras = self._forward(arguments)
        self._keep(self._functions[1], **arguments, **extras)
        return y

    def backward(self, dy: ArrayLike) -> Array:
        """Return the gradient of the last call's `x`, and add the parameters' to `grads`."""
        result = self._propagate(dy)
        dx: Array = result[0] if isinstance(result, tuple) else result
        return dx

    def _arguments(self, x: Array) -> dict[str, Any]:
        return {"x": x, **self.params, **self._options}

    def _forward(self, arguments: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
        """Returns the result, and what the backward function needs in addition to `arguments`."""
        if not self._training:
            return self._functions[0](**arguments), {}
        y, stats = self._functions[0](**arguments, return_stats=True)
        return y, {"stats": stats}

    def _check_options(self, *shape: int) -> None:
        """Runs the layer on an empty batch, so that bad options fail when the layer is made."""
        self(np.empty((0, *shape)))
        self._pending = None


class MaskableNorm(Norm):
    def __call__(self, x: ArrayLike, *, where: ArrayLike | None = None) -> Array:
        """Normalize `x`. Training mode keeps it, by reference, for the next `backward`.

        `where` is a bool array that broadcasts to `x`. An element outside it, or masked in a masked
        array, is left out of the statistics and the gradients, and gives 0.
        """
        return self._run(self._read(x, takes_mask=True) | {"where": where})


class ChannelNorm(Norm):
    def __init__(self, channels: int, params: dict[str, Array], **options: Any) -> None:
        super().__init__(params, **options)
        self._channels = channels
        self._check_options(channels, 0, channels)  # this shape is valid in both layouts

    def _arguments(self, x: Array) -> dict[str, Any]:
        axis = -1 if str(self._options["layout"]).upper() == "NHWC" else 1
        if x.ndim > 1 and x.shape[axis] != self._channels:
            other = "NHWC" if axis == 1 else "NCHW"
            hint = f"; for that shape, pass layout={other!r}" * (x.shape[-axis] == self._channels)
            raise ValueError(
                f"x must have {self._channels} channels on axis {axis}, got shape {x.shape}{hint}"
            )
        return super()._arguments(x)


class TrailingNorm(MaskableNorm):
    def __init__(self, shape: tuple[int, ...], params: dict[str, Array], eps: float | None) -> None:
        super().__init__(params, eps=eps, axis=tuple(range(-len(shape), 0)))
        self._shape = shape
        self._check_options(*shape)

    def _arguments(self, x: Array) -> dict[str, Any]:
        if x.shape[-len(self._shape) :] != self._shape:
            raise ValueError(f"x must have a shape that ends in {self._shape}, got {x.shape}")
        return super()._arguments(x)
