"""Tries PyTorch's norm functions on the kernels.

Each function takes an input that has passed `usable`. It returns None if the kernels cannot serve
the call, and the caller then falls back to PyTorch.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fastnorm._core import TensorNorm
from fastnorm.torch._autograd import run
from fastnorm.torch._operators import BATCH, GROUP, INSTANCE, LAYER, RESPONSE, RMS
from fastnorm.torch._tensors import HALVES, dense_order, own_order, row_major, suggested_order


def layer_norm(
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    activation: str | None = None,
    slope: float = 0.0,
    residual: Tensor | None = None,
) -> Any:
    norm = TensorNorm(LAYER, row_major, shape, eps, activation, slope)
    return run(norm, (x, weight, bias), False, residual)


def rms_norm(
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    eps: float | None,
    activation: str | None = None,
    slope: float = 0.0,
    residual: Tensor | None = None,
) -> Any:
    if eps is None:
        eps = 2.0**-52 if x.dtype is torch.float64 else 2.0**-23
    norm = TensorNorm(RMS, suggested_order, shape, eps, activation, slope)
    return run(norm, (x, weight), False, residual)


def batch_norm(
    x: Tensor,
    mean: Tensor | None,
    var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    activation: str | None = None,
    slope: float = 0.0,
) -> Any:
    norm = TensorNorm(BATCH, dense_order, None, eps, activation, slope, training, momentum)
    return run(norm, (x, weight, bias, mean, var))


def instance_norm(
    x: Tensor,
    mean: Tensor | None,
    var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    activation: str | None = None,
    slope: float = 0.0,
) -> Any:
    if use_input_stats is False:
        return batch_norm(x, mean, var, weight, bias, False, momentum, eps, activation, slope)
    norm = TensorNorm(
        INSTANCE, dense_order, None, eps, activation, slope, use_input_stats, momentum
    )
    y = run(norm, (x, weight, bias, mean, var), mean is not None)
    if y is not None and mean is not None and var is not None:
        count = x.shape[2:].numel()
        stats = torch.frombuffer(norm.stats, dtype=torch.float64)
        means, variances = stats.view(-1, *x.shape[:2])[:2].mean(1)
        for running, found in ((mean.data, means), (var.data, variances * (count / (count - 1)))):
            # `lerp` would turn an infinite running variance into NaN.
            running.copy_(running.double() * (1 - momentum) + found * momentum)
    return y


def group_norm(
    x: Tensor,
    groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    activation: str | None = None,
    slope: float = 0.0,
) -> Any:
    return run(
        TensorNorm(GROUP, suggested_order, groups, eps, activation, slope), (x, weight, bias)
    )


def local_response_norm(x: Tensor, size: int, alpha: float, beta: float, k: float) -> Any:
    if x.dtype in HALVES and torch.is_autocast_enabled("cpu"):
        return None  # under autocast, PyTorch's pooling makes the result float32
    return run(TensorNorm(RESPONSE, own_order, (size, alpha, beta, k), 0.0), (x,))
