"""Running a norm on tensors, with gradients where they are needed."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _increment_version
from torch._C._autograd import _top_saved_tensors_default_hooks
from torch.autograd import Function

from fastnorm._core import TensorNorm, tensor_backward, tensor_forward
from fastnorm.torch._operators import INSTANCE, RMS, RUNNING, formula
from fastnorm.torch._tensors import HALVES, usable


class _Refusal(Exception):
    """An autograd function has no other way to give no result."""


def run(
    norm: TensorNorm,
    tensors: tuple[Any, ...],
    keeps_stats: bool = False,
    residual: Tensor | None = None,
) -> Any:
    """The result for a `usable` input, with the sum if any; or None, with nothing written."""
    if is_grad_enabled() and _any_requires_grad(residual, *tensors):
        y = _recorded(norm, tensors, residual)
    else:
        y = tensor_forward(norm, tensors, keeps_stats, residual)
    if norm.training is True and y is not None and tensors[RUNNING.start] is not None:
        _increment_version(tensors[RUNNING])
    return y


def unversioned(mean: Any, var: Any) -> tuple[Any, Any]:
    """Running statistics for PyTorch's operator, whose backward fails if `run` counts an update."""
    if type(mean) is type(var) is Tensor and not _any_requires_grad(mean, var):
        return mean.data, var.data
    return mean, var


def _any_requires_grad(*tensors: Any) -> bool:
    for tensor in tensors:  # noqa: SIM110 (a generator takes longer than a small norm)
        if getattr(tensor, "requires_grad", False):
            return True
    return False


def _recorded(norm: TensorNorm, tensors: tuple[Any, ...], residual: Tensor | None) -> Any:
    # Checkpointing matches the saved tensors of two passes by position. One of them may run under
    # a mode, and so on PyTorch's operators, which save others.
    if _top_saved_tensors_default_hooks(True) or _any_requires_grad(*tensors[RUNNING]):
        return None
    x = tensors[0]
    if x.dtype in HALVES if norm.kind == RMS else norm.kind == INSTANCE and not x.is_contiguous():
        # PyTorch saves a copy here, so models may go on to change the original.
        if residual is not None:
            return None
        tensors = x.clone(), *tensors[1:]
    try:
        return (
            _record(norm, *tensors) if residual is None else _record_sum(norm, residual, *tensors)
        )
    except _Refusal:
        return None


class FastNorm(Function):
    @staticmethod
    def forward(ctx: Any, norm: TensorNorm, *tensors: Any) -> Any:
        if (y := tensor_forward(norm, tensors, True)) is None:
            raise _Refusal
        if len(tensors) > RUNNING.start and tensors[RUNNING.start] is not None:
            # Later calls may move these before the backward pass.
            running = [None if norm.training else each.clone() for each in tensors[RUNNING]]
            tensors = *tensors[: RUNNING.start], *running, *tensors[RUNNING.stop :]
        ctx.norm = norm
        ctx.save_for_backward(*tensors)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return None, *_gradients(ctx.norm, ctx.saved_tensors, dy, ctx.needs_input_grad[1:])


class FastNormOfSum(Function):
    @staticmethod
    def forward(ctx: Any, norm: TensorNorm, residual: Tensor, *tensors: Any) -> Any:
        if (results := tensor_forward(norm, tensors, True, residual)) is None:
            raise _Refusal
        ctx.norm = norm
        ctx.save_for_backward(results[1], *tensors[1:])
        ctx.set_materialize_grads(False)
        if not _any_requires_grad(residual, tensors[0]):
            ctx.mark_non_differentiable(results[1])
        return results

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, dsum: Tensor | None) -> Any:
        _, for_residual, for_input, *wanted = ctx.needs_input_grad
        dx, rest = dsum, [None] * len(wanted)
        if dy is not None:
            dx, *rest = _gradients(
                ctx.norm, ctx.saved_tensors, dy, (for_residual or for_input, *wanted)
            )
            if dx is not None and dsum is not None:
                dx = dx + dsum
        return None, dx if for_residual else None, dx if for_input else None, *rest


# `Function.apply` first prepares for functorch, which `usable` has ruled out.
_record = super(Function, FastNorm).apply
_record_sum = super(Function, FastNormOfSum).apply


def _gradients(
    norm: TensorNorm, tensors: tuple[Any, ...], dy: Tensor, wanted: tuple[bool, ...]
) -> Sequence[Any]:
    create_graph = is_grad_enabled()
    if not create_graph and usable(dy) and (found := tensor_backward(norm, tensors, dy, wanted)):
        return found
    # Gradients that PyTorch can differentiate again, batch or trace.
    with torch.enable_grad():
        # Aliases keep the derivatives partial when one argument was computed from another.
        aliases = [t.view_as(t) if w else t for t, w in zip(tensors, wanted, strict=True)]
        y = formula(norm, *aliases)
    inputs = [t for t, w in zip(aliases, wanted, strict=True) if w]
    gradients = iter(torch.autograd.grad(y, inputs, dy, create_graph=create_graph))
    return [next(gradients) if w else None for w in wanted]
