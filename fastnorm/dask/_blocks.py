"""A call's data and the operands that pair with it, cut into matching blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import dask
import dask.array as da
import numpy as np
from dask.utils import format_bytes, parse_bytes

from fastnorm import _core
from fastnorm._inputs import is_masked
from fastnorm._labels import Agreement
from fastnorm._types import Array

# One block of the data under "data", and the operands' blocks under their names.
Bundle = dict[str, Array]


def map_blocks(function: Callable[..., Any], like: Any, *arrays: Any, **layout: Any) -> da.Array:
    """`like` is an array of the results' kind and type, or else only the type."""
    like = like if isinstance(like, np.ndarray) else np.empty(0, like)
    rank = arrays[0].ndim + len(layout.get("new_axis") or ())
    meta = np.empty_like(like, shape=(0,) * rank)
    result: da.Array = arrays[0].map_blocks(
        function, *arrays[1:], dtype=like.dtype, meta=meta, **layout
    )
    return result


def _bundle(names: tuple[str, ...], *blocks: Array) -> Bundle:
    return dict(zip(names, blocks, strict=True))


def run_on_bundle(function: Callable[..., Any], bundle: Bundle, **options: Any) -> Any:
    operands = dict(bundle)
    return function(operands.pop("data"), **operands, **options)


@dataclass(frozen=True)
class Source:
    """Each operand has the rank of `x`, and on each axis its chunks or a length of 1."""

    x: da.Array
    operands: dict[str, da.Array]

    def bundles(self) -> da.Array:
        """One dask array for all of them, whose blocks are of the type `Bundle`."""
        names = ("data", *self.operands)
        return map_blocks(partial(_bundle, names), object, self.x, *self.operands.values())

    def map(self, function: Callable[..., Array], like: Array) -> da.Array:
        """Calls an array function on each block alone, with the operands' blocks."""
        return map_blocks(partial(run_on_bundle, function), like, self.bundles())

    def rechunk(self, chunks: dict[int, Any], method: str | None) -> Source:
        x = rechunk(self.x, chunks, method)
        return Source(
            x, {key: _cut_like(value, key, x, method) for key, value in self.operands.items()}
        )


def source_of(x: da.Array, operands: dict[str, Any], axis: Any) -> Source:
    agreement = Agreement(x.shape)
    aligned = {}
    for key, value in operands.items():
        labels = None
        if not isinstance(value, da.Array):
            given = _core.read(value, key)
            value, labels = given.array, given.labels
        along = _axes_of_weights(value, x, axis) if key == "weights" else None
        if labels is not None:
            agreement.add(labels, key, along)
        if along is not None:
            ascending = value.transpose([along.index(i) for i in sorted(along)])
            value = ascending[(*(slice(None) if i in along else None for i in range(x.ndim)), ...)]
        if value.ndim > x.ndim:
            raise ValueError(f"{key} must broadcast to shape {x.shape}, got {value.shape}")
        aligned[key] = _cut_like(value[(None,) * (x.ndim - value.ndim) + (...,)], key, x)
    return Source(x, aligned)


def _axes_of_weights(weights: Any, x: da.Array, axis: Any) -> list[int] | None:
    """As in np.average, weights may have the shape of the reduced axes, in the order of `axis`."""
    axes = _core.reduced_axes(axis, x.ndim)
    along = [each % x.ndim for each in axis] if isinstance(axis, tuple) else list(axes)
    matches = np.array_equal(weights.shape, [x.shape[i] for i in along], equal_nan=True)
    return along if matches else None


def _cut_like(operand: Any, key: str, x: da.Array, method: str | None = None) -> da.Array:
    chunks = {}
    for i, (own, wanted) in enumerate(zip(operand.shape, x.shape, strict=True)):
        if own in (1, wanted):
            chunks[i] = (1,) if own == 1 else x.chunks[i]
        elif not (math.isnan(own) or math.isnan(wanted)):
            raise ValueError(f"{key} must broadcast to shape {x.shape}, got {operand.shape}")
        elif not (
            math.isnan(own) and math.isnan(wanted) and operand.numblocks[i] == x.numblocks[i]
        ):
            refuse_unknown_chunks(i, f"pair it with {key}")
    if isinstance(operand, da.Array):
        return rechunk(operand, chunks, method)
    return da.from_array(operand, tuple(chunks.values()))  # type: ignore[no-any-return]


# ---- Chunks ---------------------------------------------------------------------------------


def refuse_unknown_chunks(axis: int, purpose: str) -> NoReturn:
    raise ValueError(
        f"x must have known chunks on axis {axis} to {purpose}; call x.compute_chunk_sizes()"
    )


def rechunk(x: da.Array, chunks: dict[int, Any], method: str | None) -> da.Array:
    chunks = {axis: each for axis, each in chunks.items() if each != x.chunks[axis]}
    if not chunks:
        return x
    if x.size == 0:  # dask would leave such an array as it is
        wanted = tuple(chunks.get(axis, own) for axis, own in enumerate(x.chunks))
        return da.from_array(np.empty_like(x._meta, shape=x.shape), wanted)  # type: ignore[no-any-return]
    # dask's peer-to-peer method would drop a mask.
    method = "tasks" if is_masked(x._meta) else method
    return x.rechunk(chunks, method=method)  # type: ignore[no-any-return]


def with_chunks_of(y: da.Array, x: da.Array, method: str | None = None) -> da.Array:
    return rechunk(
        y, {i: each for i, each in enumerate(x.chunks) if not math.isnan(x.shape[i])}, method
    )


def has_whole_slices(x: da.Array, axes: Iterable[int]) -> bool:
    return all(x.numblocks[i] == 1 for i in axes)


def largest_chunk(x: da.Array, axes: Iterable[int]) -> int:
    """The most elements that a block has along these axes. An unknown size counts as 1."""
    return math.prod(1 if math.isnan(x.shape[i]) else int(max(x.chunks[i])) for i in axes)


def block_limit(x: da.Array) -> int:
    """The bytes that a block may have: dask's setting, or as many as one has already."""
    setting: int = parse_bytes(dask.config.get("array.chunk-size"))
    return max(setting, largest_chunk(x, range(x.ndim)) * x.dtype.itemsize)


def split_to_fit(
    source: Source, chunks: dict[int, Any], slice_bytes: int, method: str | None = None
) -> Source:
    """Gives some axes these chunks, and splits the others if a block would be too large.

    `slice_bytes` is what each position on the other axes adds to a block.
    """
    x = source.x
    others = [i for i in range(x.ndim) if i not in chunks]
    most = max(block_limit(x) // max(slice_bytes, 1), 1)
    widths = {i: largest_chunk(x, [i]) for i in others}
    while math.prod(widths.values()) > most:
        widest = max(widths, key=widths.__getitem__)
        widths[widest] = math.ceil(widths[widest] / 2)
    split = {i: width for i, width in widths.items() if width < largest_chunk(x, [i])}
    return source.rechunk(chunks | split, method)


def joined(source: Source, chunks: dict[int, tuple[int, ...]], what: str) -> Source:
    """Joins the blocks along some axes, into chunks that hold a whole slice or window."""
    x = source.x
    needed = math.prod(map(max, chunks.values())) * x.dtype.itemsize
    if needed > block_limit(x):
        raise ValueError(
            f"{what} must fit in one block, but takes {format_bytes(needed)}, and dask's "
            f"array.chunk-size is {format_bytes(block_limit(x))}; if a worker has the memory, "
            "raise that setting, or rechunk the data yourself"
        )
    return split_to_fit(source, chunks, needed)
