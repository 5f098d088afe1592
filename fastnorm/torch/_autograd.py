"""Running an operator on tensors, with gradients where they are needed."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd.graph import increment_version

from fastnorm.torch._operators import Operator
from fastnorm.torch._tensors import to_arrays, to_tensor, usable
from fastnorm.torch._threads import call


def run(
    operator: Operator, tensors: tuple[Tensor | None, ...], options: dict[str, Any]
) -> Tensor | None:
    """The result for a `usable` input, or None, with nothing written, if the kernel refuses."""
    try:
        if is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors):
            if any(getattr(tensors[i], "requires_grad", False) for i in operator.running):
                return None
            y: Tensor = FastNorm.apply(operator, options, *tensors)  # type: ignore[no-untyped-call]
        else:
            y = to_tensor(_forward(operator, tensors, options))
    except (TypeError, ValueError):
        return None
    return y


def _forward(operator: Operator, tensors: Sequence[Tensor | None], options: dict[str, Any]) -> Any:
    arrays = to_arrays(tensors)
    if arrays is None:
        raise TypeError("the kernels take plain CPU tensors of floats")
    result = call(operator.forward, arrays, options)
    if operator.running and options["training"]:
        for i in operator.running:
            if (updated := tensors[i]) is not None:
                increment_version(updated)
    return result


class FastNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, operator: Operator, options: dict[str, Any], *tensors: Tensor | None
    ) -> Tensor:
        ctx.operator, ctx.options, ctx.kept = operator, options, {}
        if operator.has_stats:
            y, ctx.kept["stats"] = _forward(operator, tensors, {**options, "return_stats": True})
        else:
            y = _forward(operator, tensors, options)
        saved = list(tensors)
        for i in operator.running:  # later calls may move them before the backward pass
            running = tensors[i]
            saved[i] = None if running is None or options["training"] else running.clone()
        ctx.save_for_backward(*saved)
        return to_tensor(y)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        operator, tensors = ctx.operator, ctx.saved_tensors
        wanted = [i for i, needed in enumerate(ctx.needs_input_grad[2:]) if needed]
        arrays = to_arrays((dy, *tensors)) if not is_grad_enabled() and usable(dy) else None
        if arrays is None:
            found = _formula_gradients(ctx, tensors, wanted, dy)
        else:
            positions = [i for i in range(len(tensors)) if i not in operator.running]
            results = call(operator.backward, arrays, {**ctx.options, **ctx.kept})
            found = {
                i: to_tensor(g) for i, g in zip(positions, results, strict=True) if i in wanted
            }
        return None, None, *map(found.get, range(len(tensors)))


def _formula_gradients(
    ctx: Any, tensors: Sequence[Any], wanted: list[int], dy: Tensor
) -> dict[int, Tensor]:
    """Gradients that PyTorch can differentiate again, batch or trace."""
    create_graph = is_grad_enabled()
    with torch.enable_grad():
        # Aliases keep the derivatives partial when one argument was computed from another.
        aliases = [t.view_as(t) if i in wanted else t for i, t in enumerate(tensors)]
        y = ctx.operator.formula(*aliases, **ctx.options)
    gradients = torch.autograd.grad(y, [aliases[i] for i in wanted], dy, create_graph=create_graph)
    return dict(zip(wanted, gradients, strict=True))
