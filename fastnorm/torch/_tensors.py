"""Decides whether the kernels may take a tensor, and which memory format their result gets."""

import functools
from typing import Any

import torch
from torch import Tensor, memory_format
from torch._C import (
    _are_functorch_transforms_active,
    _get_tracing_state,
    _is_torch_function_mode_enabled,
    _len_torch_dispatch_stack,
)
from torch._prims_common import are_strides_like_channels_last_or_false
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from fastnorm import _core
from fastnorm.torch._threads import share_threads

_core.bind_torch(torch)
share_threads()

HALVES = (torch.float16, torch.bfloat16)
PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def usable(x: Any) -> bool:
    """Whether `x` is a plain CPU tensor, and nothing records or transforms operators.

    A tracer or a transform cannot see a kernel's work, and would take its result for a constant.
    """
    return (
        not is_dynamo_compiling()
        and type(x) in PLAIN_TYPES
        and not (
            _is_torch_function_mode_enabled()
            or _len_torch_dispatch_stack()
            or _get_tracing_state()
            or _are_functorch_transforms_active()
            or forward_ad._current_level >= 0
        )
        and x.is_cpu
    )


def row_major(x: Tensor) -> memory_format:
    return torch.contiguous_format


def own_order(x: Tensor) -> memory_format:
    return torch.preserve_format


def suggested_order(x: Tensor) -> memory_format:
    """The format that PyTorch infers from the strides, including those of axes of length 1."""
    return _suggested_order(x.shape, x.stride())


@functools.lru_cache(256)
def _suggested_order(shape: torch.Size, strides: tuple[int, ...]) -> memory_format:
    is_last = are_strides_like_channels_last_or_false(shape, strides)
    return _CHANNELS_LAST[len(shape)] if is_last else torch.contiguous_format


def dense_order(x: Tensor) -> memory_format:
    """The format of batch norm's result: the one that `x` is dense in, if there is one."""
    for order in (torch.contiguous_format, _CHANNELS_LAST.get(x.dim())):
        if order is not None and x.is_contiguous(memory_format=order):
            return order
    return suggested_order(x)
