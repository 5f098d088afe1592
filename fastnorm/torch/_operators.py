"""Each kind of norm in PyTorch's own operators, as a fallback that PyTorch can differentiate."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from fastnorm._core import TensorNorm
from fastnorm.torch._mixture import mixture

# The kinds of a TensorNorm. Its tensors are the first few of: input, weight, bias, running mean,
# running variance, mean logits and variance logits. A gated norm has its gate in the bias's place.
LAYER, RMS, GATED, GATED_FIRST, BATCH, INSTANCE, GROUP, SWITCHABLE, RESPONSE = range(9)
BIAS = 2
RUNNING = slice(3, 5)

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
}
_ACTIVATION_NAMES = (None, *_ACTIVATIONS, "leaky_relu")


def check_activation(activation: str | None) -> None:
    if activation not in _ACTIVATION_NAMES:
        names = ", ".join(map(repr, _ACTIVATION_NAMES))
        raise ValueError(f"activation must be one of {names}, got {activation!r}")


def activated(y: Tensor, activation: str | None, negative_slope: float) -> Tensor:
    if activation == "leaky_relu":
        return F.leaky_relu(y, negative_slope)
    return y if activation is None else _ACTIVATIONS[activation](y)


def formula(norm: TensorNorm, x: Tensor, *rest: Any) -> Tensor:
    if norm.kind in (GATED, GATED_FIRST):
        return _gated(norm, x, *rest)
    return activated(_unactivated(norm, x, *rest), norm.activation, norm.negative_slope)


def _gated(norm: TensorNorm, x: Tensor, weight: Tensor, gate: Tensor) -> Tensor:
    factor = F.silu(gate) if norm.activation == "silu" else gate.sigmoid()
    if norm.kind == GATED_FIRST:
        return (F.rms_norm(x * factor, x.shape[-1:], None, norm.eps) * weight).to(x.dtype)
    return (F.rms_norm(x, x.shape[-1:], None, norm.eps) * weight * factor).to(x.dtype)


def _unactivated(
    norm: TensorNorm,
    x: Tensor,
    weight: Any = None,
    bias: Any = None,
    mean: Any = None,
    var: Any = None,
    *logits: Tensor,
) -> Tensor:
    if norm.kind == RESPONSE:
        return F.local_response_norm(x, *norm.extent)
    if norm.kind == RMS:
        y = F.rms_norm(x, norm.extent if norm.axis is None else x.shape[-1:], None, norm.eps)
        return y if weight is None else (y * weight).to(x.dtype)
    if norm.kind == LAYER:
        if norm.axis is None:
            return F.layer_norm(x, norm.extent, weight, bias, norm.eps)
        if weight is not None and weight.dim() > 1:  # a weight for each head
            y = F.layer_norm(x, x.shape[-1:], eps=norm.eps).mul(weight)
            return y if bias is None else y.add(bias)
        x = x.movedim(norm.axis, -1)
        return F.layer_norm(x, x.shape[-1:], weight, bias, norm.eps).movedim(-1, norm.axis)
    if norm.kind == GROUP:
        return F.group_norm(x, norm.extent, weight, bias, norm.eps)
    if norm.kind == INSTANCE:
        return F.instance_norm(x, weight=weight, bias=bias, eps=norm.eps)
    if norm.kind == BATCH:
        return F.batch_norm(x, mean, var, weight, bias, norm.training, norm.momentum, norm.eps)
    tensors = x, weight, bias, mean, var, logits[0], logits[1]
    return mixture(*tensors, norm.training, norm.momentum, norm.eps, norm.ddof)
