"""Builds dask arrays whose blocks depend on other places than their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask.array as da
from dask.base import get_annotations, tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, DataNode, Task, TaskRef
from dask.utils import ensure_dict


def keys_of(x: da.Array) -> list[Any]:
    return list(flatten(x.__dask_keys__()))


def array_of_tasks(
    name: str,
    tasks: dict[Any, Any],
    like: da.Array,
    graph: Any,
    annotations: dict[str, Any] | None = None,
) -> da.Array:
    """An array with the chunks of `like`, whose blocks are those of `tasks` that have this name."""
    if hasattr(like, "expr"):
        # With array.query-planning, arrays are expressions, which have no annotations.
        rebuild, _ = like.__dask_postpersist__()
        blocks = [(name, *key[1:]) for key in keys_of(like)]
        result: da.Array = rebuild(
            ensure_dict(graph) | tasks, like._meta, like.chunks, blocks, name
        )
        return result
    needed = {key for task in tasks.values() for key in task.dependencies} - tasks.keys()
    below = {each for each, layer in graph.layers.items() if not needed.isdisjoint(layer)}
    layer = MaterializedLayer(tasks, get_annotations() | (annotations or {}))
    layers = HighLevelGraph({**graph.layers, name: layer}, {**graph.dependencies, name: below})
    return da.Array(layers, name, like.chunks, meta=like._meta)


def _neighbour(key: tuple[Any, ...], axis: int, step: int) -> tuple[Any, ...]:
    return (*key[: axis + 1], key[axis + 1] + step, *key[axis + 2 :])


def neighbours(x: da.Array, axis: int, step: int) -> da.Array:
    """For each block, the one that lies `step` further along an axis, or else None."""
    name = f"neighbour-{tokenize(x, axis, step)}"
    tasks = {}
    for key in keys_of(x):
        own = (name, *key[1:])
        exists = 0 <= key[axis + 1] + step < x.numblocks[axis]
        tasks[own] = Alias(own, _neighbour(key, axis, step)) if exists else DataNode(own, None)
    return array_of_tasks(name, tasks, x, x.__dask_graph__())


def carried(append: Callable[[Any, Any], Any], x: da.Array, axis: int) -> da.Array:
    """For each block, all those before it along an axis, appended in turn to None."""
    token = tokenize(append, x, axis)
    name = f"carried-{token}"
    tasks: dict[Any, Any] = {}
    for key in keys_of(x):
        # Under query planning the blocks are renamed, so no task may depend on one.
        step, block = (f"carry-{token}", *key[1:]), (name, *key[1:])
        last = [TaskRef(_neighbour(each, axis, -1)) for each in (step, key)]
        tasks[step] = Task(step, append, *last) if key[axis + 1] else DataNode(step, None)
        tasks[block] = Alias(block, step)
    return array_of_tasks(name, tasks, x, x.__dask_graph__())
