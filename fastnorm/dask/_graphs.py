"""Copies the tasks of a dask array, so that a second pass computes its blocks again."""

from __future__ import annotations

import copy
from collections import defaultdict
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import iskey
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, GraphNode, List, Task, TaskRef
from dask.utils import ensure_dict, key_split

from fastnorm.dask._layers import array_of_tasks, keys_of

# Tasks with these names hold small statistics, which all passes share. Copying them would double
# the graph with each scaling of a scaled array.
STATISTICS, _DIGEST, _GATE = "fastnorm_statistics", "fastnorm_digest", "fastnorm_gate"


def _is_statistic(key: Any) -> bool:
    name = key[0] if isinstance(key, tuple) else key
    return isinstance(name, str) and name.startswith((STATISTICS, _DIGEST, _GATE))


def _nothing(*_: object) -> None:
    return None


def _after(_: None, value: object) -> object:
    return value


def _is_key(value: Any, graph: dict[Any, Any]) -> bool:
    return iskey(value) and value in graph


def _as_node(key: Any, value: Any, graph: dict[Any, Any]) -> Any:
    """Many of dask's layers still write a task as a tuple, and a dependency as its bare key."""
    if type(value) is tuple and value and callable(value[0]):
        return Task(key, value[0], *(_as_node(None, each, graph) for each in value[1:]))
    if _is_key(value, graph):
        return Alias(key or value, value)
    if type(value) in (list, tuple):
        items = [_as_node(None, each, graph) for each in value]
        if any(isinstance(each, GraphNode | TaskRef) for each in items):
            return Task(key, type(value), List(*items))
    return value


def _ends_shuffle(node: Any, graph: dict[Any, Any]) -> bool:
    """A peer-to-peer shuffle lives outside the graph, and cannot run twice under one name.

    Its results follow a barrier, which is the one kind of task that dask may not fuse.
    """
    return any(getattr(graph.get(key), "block_fusion", False) for key in node.dependencies)


def _needed_tasks(graph: dict[Any, Any], keys: list[Any]) -> dict[Any, Any]:
    """The tasks that compute `keys`, without statistics, shuffles and data that exists."""
    tasks = {}
    unseen = list(keys)
    while unseen:
        key = unseen.pop()
        node = None if key in tasks else _as_node(key, graph.get(key), graph)
        is_future = isinstance(node, Alias) and node.target == key
        if (
            isinstance(node, GraphNode)
            and not isinstance(node, DataNode)
            and not is_future
            and not _is_statistic(key)
            and not _ends_shuffle(node, graph)
        ):
            tasks[key] = node
            unseen.extend(node.dependencies)
    return tasks


def _with_own_generators(part: Any) -> Any:
    """Copies the bit generators in a task, so that both passes draw the same numbers.

    A task of `Generator.choice` holds a bit generator, which each run of the task advances.
    """
    if isinstance(part, np.random.BitGenerator):
        return copy.deepcopy(part)
    if type(part) is not Task:
        return part
    arguments = map(_with_own_generators, part.args)
    return Task(part.key, part.func, *arguments, _data_producer=part.data_producer, **part.kwargs)


def _annotations(graph: HighLevelGraph, names: dict[Any, Any]) -> dict[str, Any]:
    """For each kind of annotation, a function from a task's new name to the original's value."""
    found: defaultdict[str, dict[Any, Any]] = defaultdict(dict)
    for layer in graph.layers.values():
        for kind, value in (layer.annotations or {}).items():
            for key in filter(names.__contains__, layer):
                found[kind][names[key]] = value(key) if callable(value) else value
    return {kind: values.get for kind, values in found.items()}


def computed_again(x: da.Array, *first: da.Array) -> da.Array:
    """Returns `x` with copied tasks, none of which starts before all of `first` is computed.

    If the two passes shared a task, dask would hold its result in memory until `first` ends.
    """
    token = tokenize(x, first)
    keys = keys_of(x)
    first_pass = HighLevelGraph.merge(*(each.__dask_graph__() for each in (x, *first)))
    graph = ensure_dict(first_pass)
    tasks = _needed_tasks(graph, keys)
    gate = f"{_GATE}-{token}"
    awaited = [TaskRef(key) for each in first for key in keys_of(each)]
    added: dict[Any, Any] = {gate: Task(gate, _nothing, *awaited)}
    # The copies keep common name prefixes, because the scheduler groups tasks by name when it
    # limits how many start at once.
    names = {key: (f"{key_split(key)}-again-{token}", i) for i, key in enumerate(tasks)}
    for key, node in tasks.items():
        renamed = {each: names[each] for each in node.dependencies if each in names}
        again = _with_own_generators(node.substitute(renamed, key=names[key]))
        added[names[key]] = again if renamed else Task(names[key], _after, TaskRef(gate), again)
    name = f"again-{token}"
    blocks = [(name, *key[1:]) for key in keys]
    added.update(
        {block: Alias(block, names.get(key, key)) for block, key in zip(blocks, keys, strict=True)}
    )
    return array_of_tasks(name, added, x, first_pass, _annotations(first_pass, names))
