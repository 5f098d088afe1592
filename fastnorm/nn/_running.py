"""The base class of the layers that keep running statistics."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastnorm._core import read
from fastnorm._types import Array
from fastnorm.nn._layer import RUNNING
from fastnorm.nn._norms import ChannelNorm

COUNT = "num_batches_tracked"


def fresh_statistics(channels: int, dtype: np.dtype[Any]) -> dict[str, Array]:
    mean, var = RUNNING
    return {
        mean: np.zeros(channels, dtype),
        var: np.ones(channels, dtype),
        COUNT: np.zeros((), np.int64),
    }


def _has_single_values(arguments: dict[str, Any]) -> bool:
    """Whether `where` or a mask leaves some channel fewer than two values."""
    x = read(arguments["x"], "x").array
    where = arguments.get("where")
    if where is None and type(x) is np.ndarray:
        return False
    selected = True if where is None else np.ma.filled(read(where, "where").array, False)
    present = ~np.ma.getmask(x) & selected
    channels = x.ndim - 1 if str(arguments["layout"]).upper() == "NHWC" else 1
    others = tuple(axis for axis in range(x.ndim) if axis != channels)
    return bool((np.broadcast_to(present, x.shape).sum(others) < 2).any())


class RunningNorm(ChannelNorm):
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
        """Reverts the channels whose float32 buffers would overflow the state_dict's half type."""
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
        # Update copies, since the warning about a bad batch follows the update and may raise.
        moved = {key: state[key].copy() for key in RUNNING}
        step = 1 / (int(state[COUNT]) + 1) if momentum is None else momentum
        y, stats = self._functions[0](
            **arguments, **moved, training=True, momentum=step, return_stats=True
        )
        self._undo_overflow(moved, state)
        # A cumulative average has one count for all channels, so a batch enters all or none.
        if y.size and (
            momentum is not None
            or (np.isfinite(stats.var).all() and not _has_single_values(arguments))
        ):
            for key, value in moved.items():
                state[key][...] = value
            state[COUNT] += 1
        return y, {"training": True, "stats": stats}
