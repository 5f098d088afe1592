"""Runs a norm on tensors, and records it for autograd if gradients are needed."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _increment_version
from torch._C._autograd import _top_saved_tensors_default_hooks
from torch.autograd import Function

from fastnorm._core import TensorNorm, check_storage, tensor_backward, tensor_forward
from fastnorm.torch._operators import (
    BATCH,
    BIAS,
    GATED,
    GATED_FIRST,
    GROUP,
    INSTANCE,
    RMS,
    RUNNING,
    formula,
)
from fastnorm.torch._tensors import HALVES, PLAIN_TYPES, suggested_order, usable


class _Refusal(Exception):
    """Raised when the kernels refuse a call, since an autograd function must return a result."""


def run(
    norm: TensorNorm,
    tensors: tuple[Any, ...],
    keeps_stats: bool = False,
    residual: Tensor | None = None,
) -> Any:
    """Returns the result for a `usable` input, or with a residual the result and the sum.

    Returns None, with nothing written, if the call must be left to PyTorch.
    """
    if not (is_grad_enabled() and _any_requires_grad(residual, *tensors)):
        y = tensor_forward(norm, tensors, keeps_stats, residual)
    elif residual is None:
        y = _recorded(norm, tensors)
    else:
        # Hooks on the sum must see the norm's gradient too, so the sum needs its own autograd node.
        return None
    # Tell autograd that the running statistics changed. PyTorch's batch norm does not, and its
    # backward pass would fail if we did.
    if (
        norm.training is True
        and norm.kind != BATCH
        and y is not None
        and tensors[RUNNING.start] is not None
    ):
        _increment_version(tensors[RUNNING])
    return y


def _any_requires_grad(*tensors: Any) -> bool:
    """Looks only at plain tensors. The kernels refuse a subclass, whose attributes may raise."""
    for tensor in tensors:  # noqa: SIM110 (a generator takes longer than a small norm)
        if type(tensor) in PLAIN_TYPES and tensor.requires_grad:
            return True
    return False


def _recorded(norm: TensorNorm, tensors: tuple[Any, ...]) -> Any:
    # Leave the call to PyTorch under saved-tensor hooks. Checkpointing matches the saved tensors of
    # two passes by position, and one pass may run under a dispatch mode, and so on PyTorch's
    # operators, which save other tensors.
    if _top_saved_tensors_default_hooks(True) or _any_requires_grad(*tensors[RUNNING]):
        return None
    for tensor in tensors:
        if tensor is not None and type(tensor) not in PLAIN_TYPES:
            return None  # a subclass must see PyTorch's function, and no other call
    try:
        return _record(norm, *_copied_as_in_pytorch(norm.kind, tensors))
    except _Refusal:
        return None


def _copied_as_in_pytorch(kind: int, tensors: tuple[Any, ...]) -> tuple[Any, ...]:
    """Copies the tensors that PyTorch would not save, since a model may change those in place."""
    x = tensors[0]
    if kind == RMS and (x.dtype in HALVES or not x.requires_grad):
        return checked_copy(x), tensors[1]
    if kind in (GATED, GATED_FIRST):  # what is saved varies with the class, so both are copied
        return checked_copy(x), tensors[1], checked_copy(tensors[2])
    if kind == GROUP and not (
        x.is_contiguous() or x.is_contiguous(memory_format=suggested_order(x))
    ):
        return checked_copy(x), *tensors[1:]
    if kind == INSTANCE:
        weight = None if tensors[1] is None else checked_copy(tensors[1])
        return x if x.is_contiguous() else checked_copy(x), weight, *tensors[2:]
    return tensors


def checked_copy(tensor: Tensor) -> Tensor:
    check_storage(tensor)  # `clone` crashes on a storage that was freed
    return tensor.clone()


class FastNorm(Function):
    @staticmethod
    def forward(ctx: Any, norm: TensorNorm, *tensors: Any) -> Any:
        if (y := tensor_forward(norm, tensors, True)) is None:
            raise _Refusal
        saved = list(tensors)
        bias = None
        if len(saved) > BIAS and norm.activation is None:
            bias, saved[BIAS] = saved[BIAS], None  # no gradient reads it, so it may change
        if len(saved) > RUNNING.start and saved[RUNNING.start] is not None:
            # Later calls may update the running statistics before the backward pass.
            saved[RUNNING] = [None if norm.training else each.clone() for each in saved[RUNNING]]
        if norm.kind == BATCH and not (norm.training or norm.activation or ctx.needs_input_grad[2]):
            saved[0] = None  # with fixed statistics and a fixed weight, no gradient reads it
        ctx.norm, ctx.bias = norm, bias
        ctx.save_for_backward(*saved)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        tensors = ctx.saved_tensors
        if ctx.bias is not None:
            tensors = *tensors[:BIAS], ctx.bias, *tensors[BIAS + 1 :]
        return None, *_gradients(ctx.norm, tensors, dy, ctx.needs_input_grad[1:])


# `Function.apply` first prepares for functorch, which `usable` has ruled out.
_record = super(Function, FastNorm).apply


def _gradients(
    norm: TensorNorm, tensors: tuple[Any, ...], dy: Tensor, wanted: tuple[bool, ...]
) -> Sequence[Any]:
    """If the input was not saved, any values of its shape stand in for it."""
    create_graph = is_grad_enabled()
    x, rest = tensors[0], tensors[1:]
    if not create_graph and usable(dy):
        found = tensor_backward(norm, (dy if x is None else x, *rest), dy, wanted)
        if found:
            return found
    if x is None:
        tensors = torch.zeros(dy.shape, dtype=dy.dtype, device="cpu", requires_grad=True), *rest
    if dy._is_zerotensor():  # PyTorch's group norm gives NaN for one
        dy = dy.clone()
    # Fall back to PyTorch's operators, whose gradients it can differentiate again, batch or trace.
    with torch.enable_grad():
        # Aliases keep the derivatives partial when one argument was computed from another.
        aliases = [t.view_as(t) if w else t for t, w in zip(tensors, wanted, strict=True)]
        y = formula(norm, *aliases)
    inputs = [t for t, w in zip(aliases, wanted, strict=True) if w]
    gradients = iter(torch.autograd.grad(y, inputs, dy, create_graph=create_graph))
    return [next(gradients) if w else None for w in wanted]
