"""Tensors as arrays and back, without copies, and when that is safe."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, bfloat16, from_numpy
from torch._C import (
    _are_functorch_transforms_active,
    _get_tracing_state,
    _is_torch_function_mode_enabled,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from fastnorm._core import RAW_BFLOAT16
from fastnorm._types import Array

HALVES = (torch.float16, bfloat16)
_FLOATS = frozenset((torch.float32, torch.float64, *HALVES))
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def usable(x: Any) -> bool:
    """Whether `x` is a CPU tensor with values, and nothing records or transforms operators.

    Whatever does that cannot see a kernel's work, and would take its result for a constant.
    """
    return (
        not is_compiling()
        and type(x) in _PLAIN_TYPES
        and not (
            _is_torch_function_mode_enabled()
            or _len_torch_dispatch_stack()
            or _get_tracing_state()
            or _are_functorch_transforms_active()
            or forward_ad._current_level >= 0
        )
        and x.is_cpu
        and x.layout is torch.strided
        and not x.is_nested
        and x.numel() > 0
    )


def to_arrays(tensors: Iterable[Tensor | None]) -> list[Array | None] | None:
    """Views of the tensors, or None if one is not of plain floats, or autograd is watching it."""
    arrays: list[Array | None] = []
    try:
        for tensor in tensors:
            if tensor is None:
                arrays.append(None)
            elif type(tensor) not in _PLAIN_TYPES or (dtype := tensor.dtype) not in _FLOATS:
                return None
            elif dtype is bfloat16:
                arrays.append(tensor.view(torch.int16).numpy().view(RAW_BFLOAT16))
            else:
                arrays.append(tensor.numpy())
    except (TypeError, RuntimeError):  # another device or layout, a lazy negation, a batched one
        return None
    return arrays


def to_tensor(array: Array) -> Tensor:
    if array.dtype is RAW_BFLOAT16:
        return from_numpy(array.view(np.int16)).view(bfloat16)
    return from_numpy(array)
