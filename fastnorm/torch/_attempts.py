"""PyTorch's argument rules. Each function takes a `usable` input, and gives None to leave it.

What the kernels refuse needs no check here. These are the cases that they would accept, but that
PyTorch refuses or answers differently, such as a constant slice with ``eps=0``.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from fastnorm.torch._autograd import run
from fastnorm.torch._operators import BATCH, GROUP, INSTANCE, LAYER, RESPONSE, RMS
from fastnorm.torch._tensors import HALVES


def is_positive(value: object) -> bool:
    return isinstance(value, (float, int)) and value > 0


def _match(x: Tensor, shape: Sequence[int], *parameters: Tensor | None) -> bool:
    """Whether all have this shape and one type: that of `x`, or float32 beside a half type."""
    dtype = None
    for parameter in parameters:
        if parameter is not None:
            if not isinstance(parameter, Tensor) or parameter.shape != shape:
                return False
            if dtype is None:
                dtype = parameter.dtype
            elif parameter.dtype is not dtype:
                return False
    return dtype is None or dtype is x.dtype or (dtype is torch.float32 and x.dtype in HALVES)


def _trailing_axes(x: Tensor, shape: Sequence[int]) -> tuple[int, ...]:
    """The axes that `shape` names, or none if it is not the end of `x`'s."""
    if not isinstance(shape, (tuple, list)) or x.shape[-len(shape) :] != tuple(shape):
        return ()
    return tuple(range(-len(shape), 0))


def _dense(x: Tensor) -> Tensor:
    """Contiguous or channels-last, as PyTorch's result would be: callers go on to `view` it."""
    if x.is_contiguous() or x.is_contiguous(memory_format=torch.channels_last):
        return x
    return x.contiguous(memory_format=suggest_memory_format(x))


def layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor | None:
    axis = _trailing_axes(x, shape)
    if not (axis and is_positive(eps) and _match(x, tuple(shape), weight, bias)):
        return None
    return run(LAYER, (x.contiguous(), weight, bias), {"eps": eps, "axis": axis})


def rms_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, eps: float | None
) -> Tensor | None:
    if eps is None:
        eps = 2.0**-52 if x.dtype is torch.float64 else 2.0**-23
    axis = _trailing_axes(x, shape)
    if not (axis and is_positive(eps) and _match(x, tuple(shape), weight)):
        return None
    return run(RMS, (_dense(x), weight), {"eps": eps, "axis": axis})


def batch_norm(
    x: Tensor,
    mean: Tensor | None,
    var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor | None:
    if x.dim() < 2 or type(training) is not bool or (mean is None) != (var is None):
        return None
    if not (is_positive(eps) and _match(x, (x.shape[1],), mean, var, weight, bias)):
        return None
    options = {"training": training, "momentum": momentum, "eps": eps}
    return run(BATCH, (_dense(x), mean, var, weight, bias), options)


def instance_norm(
    x: Tensor,
    mean: Tensor | None,
    var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Tensor | None:
    if use_input_stats is False:
        return batch_norm(x, mean, var, weight, bias, False, momentum, eps)
    if use_input_stats is not True or x.shape[2:].numel() == 1 or (mean is None) != (var is None):
        return None
    if not isinstance(momentum, (float, int)):
        return None
    if not (is_positive(eps) and _match(x, (x.shape[1],), mean, var, weight, bias)):
        return None
    options = {"training": True, "momentum": momentum, "eps": eps}
    return run(INSTANCE, (_dense(x), mean, var, weight, bias), options)


def group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor | None:
    if x.dim() < 2 or x.numel() == groups:
        return None
    if not (is_positive(eps) and _match(x, (x.shape[1],), weight, bias)):
        return None
    return run(GROUP, (_dense(x), weight, bias), {"groups": groups, "eps": eps})


def local_response_norm(x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor | None:
    if x.dim() < 3 or type(size) is not int or not is_positive(k):
        return None
    if not (isinstance(alpha, (float, int)) and isinstance(beta, (float, int))):
        return None  # tensors may be learned
    if x.dtype in HALVES and torch.is_autocast_enabled("cpu"):
        return None  # autocast widens PyTorch's pooling, and the result with it
    return run(RESPONSE, (x,), {"size": size, "alpha": alpha, "beta": beta, "k": k})
