"""The fast paths for norm classes that other libraries compose from elementary operators.

Each serves only the ranks and types that `_trials` compares with the class's own forward.
"""

from dataclasses import astuple, dataclass
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from fastnorm._core import TensorNorm
from fastnorm.torch._autograd import checked_copy, run
from fastnorm.torch._operators import BATCH, GATED, GATED_FIRST, LAYER, RMS
from fastnorm.torch._tensors import HALVES, PLAIN_TYPES, own_order, row_major

FROZEN_BUFFERS = ("weight", "bias", "running_mean", "running_var")


def eps_of(module: Any, eps: str | float) -> Any:
    """`eps` names an attribute, or is the number that the class has written into its forward."""
    return getattr(module, eps) if isinstance(eps, str) else eps


@dataclass(frozen=True)
class Formula:
    """A layer or RMS norm. Pickles hold the fields in order, so a new one goes last."""

    eps: str | float
    centred: bool
    axis: int = -1
    adds_one: bool = False  # Gemma scales by 1 + weight
    # Whether the class calls PyTorch's layer norm, whose result has the normalized axis innermost.
    wraps_native: bool = False
    # It is 0 without a weight, and 2 with a weight for each head.
    weight_rank: int = 1
    # If groups of channels are normalized apart, this is "group_size" or "n_groups".
    groups_name: str | None = None
    gate_activation: str | None = None
    gate_first: bool = False
    ranks: tuple[int, ...] = (2, 3, 4)

    def __getstate__(self) -> tuple[Any, ...]:
        return astuple(self)

    def __setstate__(self, fields: tuple[Any, ...]) -> None:
        vars(self).update(vars(Formula(*fields)))

    @property
    def takes_gate(self) -> bool:
        return self.gate_activation is not None

    def __call__(self, module: Any, x: Tensor, gate: Any = None) -> Any:
        if x.dim() not in self.ranks or _is_any_autocast_enabled():
            return None
        if self.axis == 1 and x.dim() != 4:
            return None
        if not self.weight_rank:
            fits = not self.centred or module.normalized_shape == x.shape[-1:]
            return self._run(module, x, None, None) if fits else None
        # Module.__getattr__ is slow. A pruned or parametrized weight is not found this way, so such
        # a module keeps its own forward.
        weight = module._parameters.get("weight")
        if weight is None:
            return None
        # The classes differ in the type of the result when types are mixed.
        if not (_gate_fits(gate, x, weight) if self.gate_activation else weight.dtype is x.dtype):
            return None
        if self.adds_one:
            weight = 1 + (weight.float() if x.dtype in HALVES else weight)
        if self.groups_name:
            return self._run_in_groups(module, x, weight, gate)
        bias = module._parameters.get("bias") if self.centred else None
        if self.centred and bias is None and isinstance(getattr(module, "bias", None), Tensor):
            return None
        if self.weight_rank > 1:
            if not x.is_contiguous():  # the weight's strides would affect those of the result
                return None
            weight = _with_rank(weight, x.dim())
            bias = None if bias is None else _with_rank(bias, x.dim())
        return self._run(module, x, weight, bias, gate)

    def _run_in_groups(self, module: Any, x: Tensor, weight: Tensor, gate: Any) -> Any:
        """Views each group as a row with a weight of its own."""
        if weight.shape != x.shape[-1:]:
            return None
        if self.groups_name == "group_size":
            split = -1, module.group_size
        else:
            split = module.n_groups, -1
        rows = torch.unflatten(x, -1, split)
        weight = _with_rank(torch.unflatten(weight, 0, split), rows.dim())
        gate = None if gate is None else torch.unflatten(gate, -1, split)
        y = self._run(module, rows, weight, None, gate)
        return None if y is None else y.flatten(-2)

    def _run(self, module: Any, x: Tensor, weight: Any, bias: Any, gate: Any = None) -> Any:
        eps = eps_of(module, self.eps)
        axis, order = self.axis, own_order
        if self.wraps_native and axis == 1:
            x = x.movedim(1, -1).contiguous().movedim(-1, 1)
        elif self.wraps_native:
            order = row_major
        elif self.centred and torch.is_grad_enabled():
            x = checked_copy(x)  # the class saves only x - mean, so a model may change x in place
        if gate is not None:
            kind = GATED_FIRST if self.gate_first else GATED
            norm = TensorNorm(kind, order, None, eps, self.gate_activation, axis=axis)
            return run(norm, (x, weight, gate))
        if self.centred:
            return run(TensorNorm(LAYER, order, None, eps, axis=axis), (x, weight, bias))
        return run(TensorNorm(RMS, order, None, eps, axis=axis), (x, weight))


@dataclass(frozen=True)
class FrozenBatchNorm:
    """Batch norm of images whose statistics, weight and bias are all buffers."""

    eps: str | float

    def __call__(self, module: Any, x: Tensor) -> Any:
        weight, bias, mean, var = map(module._buffers.get, FROZEN_BUFFERS)
        if x.dim() != 4 or 0 in x.stride() or _is_any_autocast_enabled():
            return None
        if weight is None or bias is None or weight.dtype is not x.dtype:
            return None
        if x.requires_grad:  # distributed training overwrites buffers before each forward pass
            weight = weight.clone()
        norm = TensorNorm(BATCH, own_order, None, eps_of(module, self.eps))
        return run(norm, (x, weight, bias, mean, var))


def _gate_fits(gate: Any, x: Tensor, weight: Tensor) -> bool:
    if type(gate) not in PLAIN_TYPES or gate.shape != x.shape or gate.dtype is not weight.dtype:
        return False
    # Mamba-2's scan gives float32 even in a model of a half type.
    return x.dtype is gate.dtype or (x.dtype is torch.float32 and gate.dtype in HALVES)


def _with_rank(parameter: Tensor, rank: int) -> Tensor:
    """Adds leading axes of length 1, as the kernels want for a parameter that broadcasts."""
    return parameter[(None,) * (rank - parameter.dim())]
