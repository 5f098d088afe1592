"""A second pass over a dask array."""

from __future__ import annotations

from typing import Any

import dask.array as da
from dask._task_spec import Alias, DataNode, Task, TaskRef, convert_legacy_graph
from dask.base import tokenize
from dask.core import flatten
from dask.utils import key_split


def _nothing(*_: object) -> None:
    return None


def _after(_: None, value: object) -> object:
    return value


def _needed_tasks(graph: dict[Any, Any], keys: list[Any]) -> dict[Any, Any]:
    """Those that compute `keys`, without the data that exists already, here or on a cluster."""
    tasks, unseen = {}, list(keys)
    while unseen:
        key = unseen.pop()
        node = graph.get(key)
        is_future = isinstance(node, Alias) and node.target == key
        if (
            key not in tasks
            and hasattr(node, "substitute")
            and not isinstance(node, DataNode)
            and not is_future
        ):
            tasks[key] = node
            unseen.extend(graph[key].dependencies)
    return tasks


def _keys(x: da.Array) -> list[Any]:
    return list(flatten(x.__dask_keys__()))  # type: ignore[no-untyped-call]


def computed_again(x: da.Array, first: da.Array) -> da.Array:
    """`x` from tasks of its own, none of which starts before all of `first` is there.

    Were the two to share a task, dask would hold its result until the end of `first`.
    """
    token, keys = tokenize(x, first), _keys(x)
    graph = convert_legacy_graph({**x.__dask_graph__(), **first.__dask_graph__()})
    tasks, gate = _needed_tasks(graph, keys), f"statistics-{token}"
    if not any(key in tasks for key in keys):
        return x
    graph[gate] = Task(gate, _nothing, *map(TaskRef, _keys(first)))
    # The scheduler limits how many tasks of one name it starts at once.
    names = {key: (f"{key_split(key)}-again-{token}", i) for i, key in enumerate(tasks)}
    for key, node in tasks.items():
        renamed = {each: names[each] for each in node.dependencies if each in names}
        again = node.substitute(renamed, key=names[key])
        graph[names[key]] = again if renamed else Task(names[key], _after, TaskRef(gate), again)
    name = f"again-{token}"
    blocks = [(name, *key[1:]) for key in keys]
    graph.update(
        {block: Alias(block, names.get(key, key)) for block, key in zip(blocks, keys, strict=True)}
    )
    if not hasattr(x, "expr"):
        return da.Array(graph, name, x.chunks, meta=x._meta)  # type: ignore[no-untyped-call]
    # With array.query-planning, arrays are expressions.
    rebuild, _ = x.__dask_postpersist__()  # type: ignore[no-untyped-call]
    result: da.Array = rebuild(graph, x._meta, x.chunks, blocks, "again")
    return result
