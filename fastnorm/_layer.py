"""What the layers of fastnorm.nn share: modes, gradients, checkpoints and running statistics."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastnorm._core import read, real_array, without_mask
from fastnorm._types import Array

_Self = TypeVar("_Self", bound="_Layer")

COUNT = "num_batches_tracked"
RUNNING = ("running_mean", "running_var")


def converted(value: Array, dtype: np.dtype[Any], name: str) -> Array:
    """A copy in a layer's type, which must be able to hold it."""
    with np.errstate(all="ignore"):
        result = np.array(value, dtype)
    if dtype.kind == "i" and ((result != value) | (result < 0)).any():
        raise ValueError(f"{name} must be a whole number and not negative, got {value}")
    if (np.isfinite(value) & ~np.isfinite(result)).any():
        raise ValueError(f"{name} must fit {dtype}, got values beyond its range")
    return result


class _Layer:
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
        """In a state_dict."""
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
        if hasattr(value, "detach"):  # NumPy takes no tensor that needs gradients or is bfloat16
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
        self._pending = partial(gradient, **arguments) if self._training else None

    def _propagate(self, upstream: ArrayLike) -> Any:
        if self._pending is None:
            raise RuntimeError("each backward must follow a call of the layer in training mode")
        result = self._pending(upstream)
        self._pending = None
        for key, gradient in self.grads.items():
            gradient += getattr(result, f"d{key}")
        return result


class _Norm(_Layer):
    """A layer on a function of `x`, whose other arguments are `params` and the options."""

    _functions: ClassVar[tuple[Callable[..., Any], Callable[..., Any]]]  # forward, backward

    def __init__(self, params: dict[str, Array], **options: Any) -> None:
        super().__init__(params)
        self._options = options

    def __call__(self, x: ArrayLike) -> Array:
        """Normalize `x`. Training mode keeps it, by reference, for the next `backward`."""
        return self._run(self._read(x, takes_mask=False))

    def _read(self, x: ArrayLike, takes_mask: bool) -> dict[str, Any]:
        """The function's arguments. Labels stay on `x`, where `where` and `dy` meet them."""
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
        """The result, and what the backward function takes beside `arguments`."""
        if not self._training:
            return self._functions[0](**arguments), {}
        y, stats = self._functions[0](**arguments, return_stats=True)
        return y, {"stats": stats}

    def _check_options(self, *shape: int) -> None:
        """An empty batch has the function refuse bad options when the layer is made."""
        self(np.empty((0, *shape)))
        self._pending = None


class _MaskableNorm(_Norm):
    def __call__(self, x: ArrayLike, *, where: ArrayLike | None = None) -> Array:
        """Normalize `x`. Training mode keeps it, by reference, for the next `backward`.

        `where` is a bool array that broadcasts to `x`. An element outside it, or masked in a masked
        array, is left out of the statistics and the gradients, and gives 0.
        """
        return self._run(self._read(x, takes_mask=True) | {"where": where})


class _ChannelNorm(_Norm):
    def __init__(self, channels: int, params: dict[str, Array], **options: Any) -> None:
        super().__init__(params, **options)
        self._channels = channels
        self._check_options(channels, 0, channels)  # suits both layouts

    def _arguments(self, x: Array) -> dict[str, Any]:
        axis = -1 if str(self._options["layout"]).upper() == "NHWC" else 1
        if x.ndim > 1 and x.shape[axis] != self._channels:
            other = "NHWC" if axis == 1 else "NCHW"
            hint = f"; for that shape, pass layout={other!r}" * (x.shape[-axis] == self._channels)
            raise ValueError(
                f"x must have {self._channels} channels on axis {axis}, got shape {x.shape}{hint}"
            )
        return super()._arguments(x)


class _TrailingNorm(_MaskableNorm):
    def __init__(self, shape: tuple[int, ...], params: dict[str, Array], eps: float | None) -> None:
        super().__init__(params, eps=eps, axis=tuple(range(-len(shape), 0)))
        self._shape = shape
        self._check_options(*shape)

    def _arguments(self, x: Array) -> dict[str, Any]:
        if x.shape[-len(self._shape) :] != self._shape:
            raise ValueError(f"x must have a shape that ends in {self._shape}, got {x.shape}")
        return super()._arguments(x)


def fresh_statistics(channels: int, dtype: np.dtype[Any]) -> dict[str, Array]:
    mean, var = RUNNING
    return {
        mean: np.zeros(channels, dtype),
        var: np.ones(channels, dtype),
        COUNT: np.zeros((), np.int64),
    }


def _has_single_values(arguments: dict[str, Any]) -> bool:
    """Whether `where` or a mask leaves some channel fewer than two values."""
    x, where = read(arguments["x"], "x").array, arguments.get("where")
    if where is None and type(x) is np.ndarray:
        return False
    selected = True if where is None else np.ma.filled(read(where, "where").array, False)
    present = ~np.ma.getmask(x) & selected
    channels = x.ndim - 1 if str(arguments["layout"]).upper() == "NHWC" else 1
    others = tuple(axis for axis in range(x.ndim) if axis != channels)
    return bool((np.broadcast_to(present, x.shape).sum(others) < 2).any())


class _RunningNorm(_ChannelNorm):
    def _track(self, momentum: float | None, dtype: np.dtype[Any]) -> None:
        self._momentum = momentum
        # In a half type, a small step of a running value would round to nothing.
        self._buffers = fresh_statistics(
            self._channels, np.dtype(np.float32) if dtype.itemsize == 2 else dtype
        )
        self._stored_type = dtype
        self._check_options(self._channels, 0, self._channels)

    def calibrate(self, batches: Iterable[ArrayLike]) -> None:
        """Replace the running statistics by the average of those of `batches`.

        Empty batches are left out, and so are those that are not finite, with a RuntimeWarning.
        An error leaves the layer as it was. The mode and the momentum never change.
        """
        if not self._buffers:
            raise ValueError("calibrate needs running statistics, and use_batch=False keeps none")
        state = fresh_statistics(self._channels, np.dtype(np.float64))
        for batch in batches:
            self._learn(self._arguments(read(batch, "batch").array), state, None)
        if not state[COUNT]:
            raise ValueError("batches must hold a batch that is finite and not empty, got none")
        self._store(state)

    def _forward(self, arguments: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
        if not self._buffers:  # none are kept, so the mode makes no difference
            return super()._forward(arguments | {"training": True})
        if not self._training:
            return super()._forward(arguments | {key: self._buffers[key] for key in RUNNING})
        return self._learn(arguments, self._buffers, self._momentum)

    def _undo_overflow(self, moved: dict[str, Array], state: dict[str, Array]) -> None:
        """Keeps float32 buffers within the half type of the state_dict."""
        dtype = self._type_of(RUNNING[0], moved[RUNNING[0]])
        if state is not self._buffers or dtype == moved[RUNNING[0]].dtype:
            return
        with np.errstate(over="ignore"):
            beyond = np.any(
                [np.isinf(value.astype(dtype)) & np.isfinite(value) for value in moved.values()],
                axis=0,
            )
        if beyond.any():
            warnings.warn(
                f"batch statistics were not finite in {dtype}; those channels kept their running "
                "statistics",
                RuntimeWarning,
                5,
            )
            for key, value in moved.items():
                value[beyond] = state[key][beyond]

    def _learn(
        self, arguments: dict[str, Any], state: dict[str, Array], momentum: float | None
    ) -> tuple[Array, dict[str, Any]]:
        # Copies, since the warning about a bad batch comes after the update and may be an error.
        moved = {key: state[key].copy() for key in RUNNING}
        step = 1 / (int(state[COUNT]) + 1) if momentum is None else momentum
        y, stats = self._functions[0](
            **arguments, **moved, training=True, momentum=step, return_stats=True
        )
        self._undo_overflow(moved, state)
        # The channels of an average share one count, so a batch enters all of them or none.
        if y.size and (
            momentum is not None
            or (np.isfinite(stats.var).all() and not _has_single_values(arguments))
        ):
            for key, value in moved.items():
                state[key][...] = value
            state[COUNT] += 1
        return y, {"training": True, "stats": stats}
