"""Copies the tasks of a dask array, so that a second pass computes its blocks again."""

from __future__ import annotations

import copy
from collections import defaultdict
from typing import Any

import dask.array as da
import numpy as np
from dask._task_spec import Alias, DataNode, Task, TaskRef, convert_legacy_graph
from dask.base import get_annotations, tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.utils import ensure_dict, key_split

# Tasks with these names hold small statistics, which all passes share. Copying them would double
# the graph with each scaling of a scaled array.
MOMENTS, _DIGEST, _GATE = "fastnorm_moments", "fastnorm_digest", "fastnorm_statistics"


def _is_statistic(key: Any) -> bool:
    name = key[0] if isinstance(key, tuple) else key
    return isinstance(name, str) and name.startswith((MOMENTS, _DIGEST, _GATE))


def _nothing(*_: object) -> None:
    return None


def _after(_: None, value: object) -> object:
    return value


def _needed_tasks(graph: dict[Any, Any], keys: list[Any]) -> dict[Any, Any]:
    """The tasks that compute `keys`, without statistics and data that exists already."""
    tasks = {}
    unseen = list(keys)
    while unseen:
        key = unseen.pop()
        node = graph.get(key)
        is_future = isinstance(node, Alias) and node.target == key
        if (
            key not in tasks
            and hasattr(node, "substitute")
            and not isinstance(node, DataNode)
            and not is_future
            and not _is_statistic(key)
        ):
            tasks[key] = node
            unseen.extend(graph[key].dependencies)
    return tasks


def _keys(x: da.Array) -> list[Any]:
    return list(flatten(x.__dask_keys__()))  # type: ignore[no-untyped-call]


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


def _with_layer(
    graph: HighLevelGraph, name: str, tasks: dict[Any, Any], annotations: dict[str, Any]
) -> HighLevelGraph:
    needed = {key for task in tasks.values() for key in task.dependencies} - tasks.keys()
    below = {each for each, layer in graph.layers.items() if not needed.isdisjoint(layer)}
    layer = MaterializedLayer(tasks, get_annotations() | annotations)
    return HighLevelGraph({**graph.layers, name: layer}, {**graph.dependencies, name: below})


def computed_again(x: da.Array, *first: da.Array) -> da.Array:
    """Returns `x` with copied tasks, none of which starts before all of `first` is computed.

    If the two passes shared a task, dask would hold its result in memory until `first` ends.
    """
    token = tokenize(x, first)
    keys = _keys(x)
    first_pass = HighLevelGraph.merge(*(each.__dask_graph__() for each in (x, *first)))
    graph = convert_legacy_graph(ensure_dict(first_pass))
    tasks = _needed_tasks(graph, keys)
    gate = f"{_GATE}-{token}"
    awaited = [TaskRef(key) for each in first for key in _keys(each)]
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
    if not hasattr(x, "expr"):
        layers = _with_layer(first_pass, name, added, _annotations(first_pass, names))
        return da.Array(layers, name, x.chunks, meta=x._meta)  # type: ignore[no-untyped-call]
    # With array.query-planning, arrays are expressions, which have no annotations.
    rebuild, _ = x.__dask_postpersist__()  # type: ignore[no-untyped-call]
    result: da.Array = rebuild(graph | added, x._meta, x.chunks, blocks, "again")
    return result
