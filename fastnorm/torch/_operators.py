"""Each norm as a forward kernel, a backward kernel, and the same formula in PyTorch's operators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import functional as F

import fastnorm
from fastnorm._types import Array
from fastnorm.torch._tensors import to_tensor


@dataclass(frozen=True, slots=True)
class Operator:
    """All three take the input and the other tensors by position, and the same options by name."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    formula: Callable[..., Tensor]
    running: tuple[int, ...] = ()  # positions of the running statistics, which have no gradient
    has_stats: bool = True


def _layer_formula(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float, axis: tuple[int, ...]
) -> Tensor:
    last = tuple(range(-len(axis), 0))
    x = x.movedim(axis, last)
    return F.layer_norm(x, x.shape[last[0] :], weight, bias, eps).movedim(last, axis)


def _rms_formula(x: Tensor, weight: Tensor | None, *, eps: float, axis: tuple[int, ...]) -> Tensor:
    y = F.rms_norm(x, list(x.shape[axis[0] :]), None, eps)
    return y if weight is None else (y * weight).to(x.dtype)


def _instance_forward(
    x: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None,
    bias: Array | None,
    *,
    training: bool,
    momentum: float,
    eps: float,
    return_stats: bool = False,
) -> Any:
    y, stats = fastnorm.instance_norm(x, weight=weight, bias=bias, eps=eps, return_stats=True)
    if running_mean is not None and running_var is not None:
        count = x[0, 0].size
        unbiased = stats.var * (count / (count - 1))
        for array, each_sample in ((running_mean, stats.mean), (running_var, unbiased)):
            running = to_tensor(array)
            running.copy_(running.double().lerp(to_tensor(each_sample).mean(0), momentum))
    return (y, stats) if return_stats else y


LAYER = Operator(fastnorm.layer_norm, fastnorm.layer_norm_backward, _layer_formula)
RMS = Operator(fastnorm.rms_norm, fastnorm.rms_norm_backward, _rms_formula)
BATCH = Operator(fastnorm.batch_norm, fastnorm.batch_norm_backward, F.batch_norm, running=(1, 2))
INSTANCE = Operator(
    _instance_forward,
    lambda dy, x, _mean, _var, w, b, *, eps, stats, **_: fastnorm.instance_norm_backward(
        dy, x, weight=w, bias=b, eps=eps, stats=stats
    ),
    lambda x, _mean, _var, w, b, *, eps, **_: F.instance_norm(x, weight=w, bias=b, eps=eps),
    running=(1, 2),
)
GROUP = Operator(
    lambda x, w, b, *, groups, **rest: fastnorm.group_norm(x, groups, w, b, **rest),
    lambda dy, x, w, b, *, groups, **rest: fastnorm.group_norm_backward(
        dy, x, groups, w, b, **rest
    ),
    lambda x, w, b, *, groups, eps: F.group_norm(x, groups, w, b, eps),
)
RESPONSE = Operator(
    fastnorm.local_response_norm,
    lambda dy, x, **options: (fastnorm.local_response_norm_backward(dy, x, **options),),
    F.local_response_norm,
    has_stats=False,
)
