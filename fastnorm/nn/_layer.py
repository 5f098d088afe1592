"""The base class of all layers: training mode, gradients and checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastnorm._core import real_array
from fastnorm._types import Array

_Self = TypeVar("_Self", bound="Layer")

RUNNING = ("running_mean", "running_var")


def converted(value: Array, dtype: np.dtype[Any], name: str) -> Array:
    """Copies a value into a layer's type, and raises if that type cannot hold it."""
    with np.errstate(all="ignore"):
        result = np.array(value, dtype)
    if dtype.kind == "i" and ((result != value) | (result < 0)).any():
        raise ValueError(f"{name} must be a whole number and not negative, got {value}")
    if (np.isfinite(value) & ~np.isfinite(result)).any():
        raise ValueError(f"{name} must fit {dtype}, got values beyond its range")
    return result


class Layer:
    def __init__(self, params: dict[str, Array]) -> None:
        self.params = params
        self.grads = {key: np.zeros_like(value) for key, value in params.items()}
        self._buffers: dict[str, Array] = {}
        self._training = True
        self._pending: Callable[[ArrayLike], Any] | None = None

    def train(self: _Self) -> _Self:
        """Switch to training mode, in which a layer starts, and return the layer."""
        self._training = True
        return self

    def eval(self: _Self) -> _Self:
        """Switch to inference mode, in which a call keeps nothing, and return the layer."""
        self._training = False
        return self

    def zero_grad(self) -> None:
        """Set the arrays of `grads` to zero, in place."""
        for gradient in self.grads.values():
            gradient[...] = 0

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters and running statistics, under PyTorch's keys."""
        own = self.params | self._buffers
        return {key: value.astype(self._type_of(key, value)) for key, value in own.items()}

    def _type_of(self, key: str, value: Array) -> np.dtype[Any]:
        """The type that a parameter or a buffer has in a state_dict."""
        return getattr(self, "_stored_type", value.dtype) if key in RUNNING else value.dtype

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy arrays, lists or PyTorch tensors into the layer's own arrays.

        A missing or unexpected key or a wrong shape is a ValueError, and nothing is loaded.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"state_dict must be a mapping, got {type(state_dict).__name__}")
        own = self.params | self._buffers
        faults = [f"{key!r} is missing" for key in own if key not in state_dict]
        faults += [f"{key!r} is unexpected" for key in state_dict if key not in own]
        if faults:
            raise ValueError(f"state_dict must have the keys {list(own)}, but {', '.join(faults)}")
        self._store({key: self._stored_array(key, state_dict[key]) for key in own})

    def _stored_array(self, key: str, value: Any) -> Array:
        # NumPy cannot convert a tensor that needs gradients or is bfloat16.
        if hasattr(value, "detach"):
            value = value.detach().cpu().double().numpy()
        return real_array(value, key)

    def _store(self, values: Mapping[str, Array]) -> None:
        """Write all of the values in place, or none."""
        own = self.params | self._buffers
        for key, value in values.items():
            if value.shape != own[key].shape:
                raise ValueError(f"{key} must have shape {own[key].shape}, got {value.shape}")
            converted(value, self._type_of(key, own[key]), key)
        ready = {key: converted(value, own[key].dtype, key) for key, value in values.items()}
        for key, value in ready.items():
            own[key][...] = value

    def _keep(self, gradient: Callable[..., Any], **arguments: Any) -> None:
        """In training mode, remembers the backward function and its arguments for `_propagate`."""
        self._pending = partial(gradient, **arguments) if self._training else None

    def _propagate(self, upstream: ArrayLike) -> Any:
        """Runs the remembered backward function once, and adds its gradients to `grads`."""
        if self._pending is None:
            raise RuntimeError("each backward must follow a call of the layer in training mode")
        result = self._pending(upstream)
        self._pending = None
        for key, gradient in self.grads.items():
            gradient += getattr(result, f"d{key}")
        return result
