"""Runs the kernels on PyTorch's OpenMP threads, so that two thread pools never compete."""

import ctypes
import os

import torch

from fastnorm import _core


def team_entry(library: str | None) -> int:
    """The address of GOMP_parallel in the OpenMP runtime that a library links, or 0."""
    try:
        return ctypes.cast(ctypes.CDLL(library).GOMP_parallel, ctypes.c_void_p).value or 0
    except (AttributeError, OSError):
        return 0


def share_threads() -> None:
    # A source build shares PyTorch's runtime already. A wheel brings a renamed one of its own.
    if (theirs := team_entry(torch._C.__file__)) != team_entry(_core.__file__):
        _core.borrow_team(theirs)
    # A fork does not copy the team's threads, and the runtime would wait for them for ever.
    os.register_at_fork(after_in_child=lambda: _core.borrow_team(0))
