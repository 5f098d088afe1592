"""Helpers for inspecting and rewriting the FX graphs that `torch.compile` captures."""

import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.fx import Node

CASTS = ("to", "float", "half", "bfloat16", "double", "type_as")
ADDS = (operator.add, torch.add, "add")
_HARMLESS = (*CASTS, *ADDS, "item", "size", operator.getitem)


def calls(node: object, targets: Collection[object]) -> bool:
    """Whether this is a call of one of these functions, or of a method with one of these names."""
    return (
        isinstance(node, Node)
        and node.op in ("call_function", "call_method")
        and node.target in targets
        and "out" not in node.kwargs
    )


def example(node: Any) -> Any:
    """The example value that a node had during capture. A constant is its own example."""
    return node.meta.get("example_value") if isinstance(node, Node) else node


def holds_cpu_floats(node: object) -> bool:
    value = example(node)
    return (
        type(value) is FakeTensor
        and value.device.type == "cpu"
        and value.layout is torch.strided
        and value.is_floating_point()
    )


def is_float_argument(node: Node) -> bool:
    """Whether this unwraps a Python float, which a dynamic graph receives as a tensor."""
    if not calls(node, ("item",)):
        return False
    source = node.all_input_nodes[0]
    return source.op == "placeholder" and bool(source.meta["grapharg"].pass_arg_as_tensor)


def sole_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def can_merge(nodes: Collection[Node]) -> bool:
    """Whether these nodes can be replaced by one call, at the position of one of them.

    The nodes that lie between them must not read them, write to a tensor, or change a mode.
    """
    node = min(nodes)
    last = max(nodes)
    while (node := node.next) is not last:
        if node in nodes or node.op in ("placeholder", "get_attr"):
            continue
        if not calls(node, _HARMLESS) or any(each in nodes for each in node.all_input_nodes):
            return False
    return True


def call_before(place: Node, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
    with place.graph.inserting_before(place):
        return place.graph.call_function(function, args, kwargs)


def replace(old: Node, new: Node) -> None:
    new.meta = old.meta
    old.replace_all_uses_with(new)
    old.graph.erase_node(old)
