"""Running kernels on PyTorch's threads, so that two pools never compete."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

import torch

from fastnorm import _core

LEAST_THREADED = 32768  # elements; the kernels never share out fewer
_MOST_THREADS = 1024


def _team_entry(library: str | None) -> int:
    """The address of GOMP_parallel in the OpenMP runtime that a library links, or 0."""
    try:
        return ctypes.cast(ctypes.CDLL(library).GOMP_parallel, ctypes.c_void_p).value or 0
    except (AttributeError, OSError):
        return 0


def _stop_borrowing() -> None:
    global _team
    _team = 0


# A source build shares PyTorch's runtime already. A wheel brings a renamed one of its own.
_team = _team_entry(torch._C.__file__)
if _team == _team_entry(_core.__file__):
    _stop_borrowing()
# A fork does not copy the team's threads, and the runtime would wait for them for ever.
os.register_at_fork(after_in_child=_stop_borrowing)


def call(kernel: Callable[..., Any], arrays: list[Any], options: dict[str, Any]) -> Any:
    if arrays[0].size < LEAST_THREADED:
        return kernel(*arrays, **options)
    _core.borrow_threads(min(torch.get_num_threads(), _MOST_THREADS), _team)
    try:
        return kernel(*arrays, **options)
    finally:
        _core.borrow_threads(0, 0)
