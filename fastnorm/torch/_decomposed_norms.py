"""Finds RMS norms that a graph composes from elementary operators, as Hugging Face's do."""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fastnorm._core import TensorNorm
from fastnorm.torch import _graphs
from fastnorm.torch._autograd import run
from fastnorm.torch._graphs import ADDS, CASTS, calls, example, holds_cpu_floats, sole_user
from fastnorm.torch._operators import RMS, activated
from fastnorm.torch._tensors import HALVES, own_order, usable

_PRODUCTS = (operator.mul, torch.mul, "mul")
_POWERS = (operator.pow, torch.pow, "pow")


def decomposed_rms_norm(
    input: Tensor,
    weight: Tensor | None,
    eps: float,
    activation: str | None = None,
    negative_slope: float = 0.01,
) -> Any:
    if usable(input):
        norm = TensorNorm(RMS, own_order, None, eps, activation, negative_slope, axis=-1)
        if (y := run(norm, (input, weight))) is not None:
            return y
    x = input.float() if input.dtype in HALVES else input
    y = x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    return activated(
        (y if weight is None else y * weight).type_as(input), activation, negative_slope
    )


def add_decomposed_rms_norm(
    input: Tensor, residual: Tensor, weight: Tensor | None, eps: float
) -> Any:
    if usable(input):
        norm = TensorNorm(RMS, own_order, None, eps, axis=-1)
        if (results := run(norm, (input, weight), False, residual)) is not None:
            return results
    total = input + residual
    return decomposed_rms_norm(total, weight, eps), total


def replace_decomposed_norm(product: Node) -> None:
    """Replaces ``x * rsqrt(mean(x**2) + eps)``, and any weight after it, by one call."""
    for x, factor in _operands(product, _PRODUCTS):
        if found := _reciprocal_rms(factor):
            measured, eps, nodes = found
            widened = {each for each in (x, measured) if _is_widening(each)}
            sources = {each.args[0] if each in widened else each for each in (x, measured)}
            if len(sources) == 1 and _replace(sources.pop(), eps, [*widened, *nodes, product]):
                return
            if x is measured and _replace(x, eps, [*nodes, product]):
                return


def _operands(node: Any, targets: tuple[object, ...]) -> list[tuple[Any, Any]]:
    """The operands of a commutative operator in both orders, or nothing for another node."""
    if not calls(node, targets) or len(node.args) != 2 or node.kwargs:
        return []
    return [node.args, node.args[::-1]]


def _is_power(node: Any, exponent: float, *targets: object) -> bool:
    if calls(node, _POWERS):
        return len(node.args) == 2 and node.args[1] == exponent
    return calls(node, targets) and len(node.args) == 1


def _is_mean_of_rows(node: Any) -> bool:
    if not calls(node, (torch.mean, "mean")) or not node.args:
        return False
    given = dict(zip(("dim", "keepdim"), node.args[1:], strict=False), **node.kwargs)
    last = example(node).dim() - 1
    return any(given == {"dim": dim, "keepdim": True} for i in (-1, last) for dim in (i, [i], (i,)))


def _reciprocal_rms(root: Any) -> tuple[Node, Any, list[Node]] | None:
    """Matches ``rsqrt(mean(x**2) + eps)``, and returns its x, its eps and its nodes."""
    if _is_power(root, -0.5, torch.rsqrt, "rsqrt"):
        for mean, eps in _operands(root.args[0], ADDS):
            if _is_mean_of_rows(mean) and isinstance(example(eps), (float, int, torch.SymFloat)):
                square = mean.args[0]
                if _is_power(square, 2, torch.square, "square"):
                    return square.args[0], eps, [square, mean, root.args[0], root]
    return None


def _is_cast(node: Any) -> bool:
    """Whether this node is a cast that changes nothing but the float type."""
    if not (calls(node, CASTS) and holds_cpu_floats(node) and holds_cpu_floats(node.args[0])):
        return False
    return "memory_format" not in node.kwargs


def _is_widening(node: Any) -> bool:
    if not _is_cast(node):
        return False
    before = example(node.args[0]).dtype
    after = example(node).dtype
    return before is after or (before in HALVES and after is torch.float32)


def _weight(node: Node, y: Node) -> Node | None:
    """The vector that this node multiplies the rows of `y` by."""
    for first, weight in _operands(node, _PRODUCTS):
        if first is y and weight is not y and holds_cpu_floats(weight):
            shape = example(weight).shape
            if len(shape) == 1 and statically_known_true(shape[0] == example(y).shape[-1]):
                return weight  # type: ignore[no-any-return]
    return None


def _replace(x: Any, eps: Any, nodes: list[Node]) -> bool:
    """Replaces `nodes` by one call, and returns whether that was possible.

    The call also absorbs the following casts and weight, up to the last node that has x's type.
    """
    if not holds_cpu_floats(x) or not example(x).dim():
        return False
    weight: Node | None = None
    dtype = example(x).dtype
    last = nodes[-1]
    endings = [(nodes, weight)]
    while (user := sole_user(last)) is not None:
        if _is_cast(user) and user.args[0] is last:
            if example(user).dtype not in (dtype, torch.promote_types(dtype, torch.float32)):
                break  # the model asks for this rounding, so it must stay
        elif weight is not None or (weight := _weight(user, last)) is None or weight in nodes:
            break
        nodes, last = [*nodes, user], user
        endings.append((nodes, weight))
    for nodes, weight in reversed(endings):
        *inner, last = nodes
        is_closed = all(user in nodes for each in inner for user in each.users)
        if example(last).dtype is dtype and is_closed and _graphs.can_merge(nodes):
            call = _graphs.call_before(last, decomposed_rms_norm, input=x, weight=weight, eps=eps)
            _graphs.replace(last, call)
            for each in sorted(inner, reverse=True):
                each.graph.erase_node(each)
            return True
    return False
