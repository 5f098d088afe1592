"""The backend of ``torch.compile(model, backend="fastnorm")``, registered by an entry point."""

import inspect
import logging
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.nn import functional as F

from fastnorm.torch import functional
from fastnorm.torch._decomposed_norms import (
    add_decomposed_rms_norm,
    decomposed_rms_norm,
    replace_decomposed_norm,
)
from fastnorm.torch._graphs import (
    ADDS,
    call_before,
    calls,
    can_merge,
    example,
    holds_cpu_floats,
    is_float_argument,
    replace,
)

_log = logging.getLogger("fastnorm.torch")


def _instance_norm(input: Tensor, **rest: Any) -> Tensor:
    """PyTorch's result is contiguous, and the rest of the graph counts on it."""
    return functional.instance_norm(input.contiguous(), **rest)


_NORMS: dict[Any, Callable[..., Any]] = {
    F.layer_norm: functional.layer_norm,
    F.rms_norm: functional.rms_norm,
    torch.rms_norm: functional.rms_norm,
    F.batch_norm: functional.batch_norm,
    F.instance_norm: functional.instance_norm,
    F.group_norm: functional.group_norm,
    F.local_response_norm: functional.local_response_norm,
}
_WITH_ACTIVATION = {*_NORMS.values(), _instance_norm, decomposed_rms_norm} - {
    functional.local_response_norm
}
_WITH_RESIDUAL: dict[Any, Callable[..., Any]] = {
    functional.layer_norm: functional.add_layer_norm,
    functional.rms_norm: functional.add_rms_norm,
    decomposed_rms_norm: add_decomposed_rms_norm,
}
# For each operator, this has our name for the activation and its parameters after the input.
_ACTIVATIONS: dict[Any, tuple[str, tuple[str, ...]]] = {
    **dict.fromkeys((F.relu, torch.relu, torch.relu_, "relu", "relu_"), ("relu", ("inplace",))),
    F.leaky_relu: ("leaky_relu", ("negative_slope", "inplace")),
    F.silu: ("silu", ("inplace",)),
    F.gelu: ("gelu", ()),
}


def fuse_norms(
    module: GraphModule, example_inputs: Sequence[object], **settings: object
) -> Callable[..., Any]:
    """Runs each norm on a kernel, with its activation or residual sum, and the rest as it is."""
    if settings:  # `mode` and `options` tune a code generator, and there is none here
        _log.warning("the fastnorm backend ignores %s", settings)
    for step in (replace_decomposed_norm, _replace_norm, _fuse_activation, _fuse_residual):
        for node in module.graph.nodes:
            step(node)
    module.graph.lint()
    module.recompile()
    return module.forward


def _replace_norm(node: Node) -> None:
    if calls(node, _NORMS) and holds_cpu_floats(node):
        ours = _NORMS[node.target]
        arguments = inspect.signature(ours).bind(*node.args, **node.kwargs).arguments
        node.args = ()
        node.kwargs = arguments
        node.target = _instance_norm if ours is functional.instance_norm else ours


def _fuse_activation(norm: Node) -> None:
    if not calls(norm, _WITH_ACTIVATION) or not norm.users or "activation" in norm.kwargs:
        return
    user = min(norm.users)
    if not calls(user, _ACTIVATIONS) or user.args[:1] != (norm,):
        return
    name, parameters = _ACTIVATIONS[user.target]
    options = dict(zip(parameters, user.args[1:], strict=False), **user.kwargs)
    # After an activation in place, the norm's other users see its result as well.
    in_place = options.pop("inplace", False) is True or user.target in (torch.relu_, "relu_")
    if not (in_place or len(norm.users) == 1) or not can_merge((norm, user)):
        return
    # The norm may update running statistics, so it stays in its place and the activation moves up.
    # A slope that comes from a tensor cannot follow, since that may be one of those statistics.
    if isinstance(slope := options.get("negative_slope"), Node):
        if not is_float_argument(slope):
            return
        if slope > norm:
            norm.prepend(slope)
    if options.pop("approximate", None) == "tanh":
        name = "gelu_tanh"
    norm.kwargs = {**norm.kwargs, "activation": name, **options}
    replace(user, norm)


def _fuse_residual(norm: Node) -> None:
    if not calls(norm, _WITH_RESIDUAL) or "activation" in norm.kwargs:
        return
    rest = dict(norm.kwargs)
    total: Any = rest.pop("input")
    if not calls(total, ADDS) or len(total.args) != 2 or total.kwargs or total in rest.values():
        return
    if not all(map(holds_cpu_floats, total.args)) or not can_merge((total, norm)):
        return
    if len({(example(each).dtype, example(each).dim()) for each in total.args}) == 1:
        both = call_before(norm, _WITH_RESIDUAL[norm.target], *total.args, **rest)
        y, summed = (call_before(norm, operator.getitem, both, i) for i in range(2))
        replace(norm, y)
        replace(total, summed)
