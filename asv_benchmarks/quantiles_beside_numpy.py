"""Times `median` and `quantile` beside NumPy's on random shapes, types, orders and patterns.

Usage: python -m asv_benchmarks.quantiles_beside_numpy [SEED [CALLS]]
"""

import math
import statistics
import sys
from functools import partial
from typing import Any

import numpy as np

import fastnorm
from fastnorm._bench.timing import in_turns

TYPES = ["float32", "float32", "float64", "float64", "float16", "uint8", "uint16", "int32", "int64"]
PATTERNS = ["noise", "noise", "sorted", "periodic", "tied", "mostly zero", "constant"]
COUNTS = [0, 0, 1, 2, 3, 9, 100]  # of quantiles, with 0 for the median


def values(rng: np.random.Generator, pattern: str, size: int) -> np.ndarray:
    x = rng.gamma(2, 15, size)
    if pattern == "sorted":
        x.sort()
    elif pattern == "periodic":
        x = np.resize(x[:64], size)
    elif pattern == "tied":
        x //= 20
    elif pattern == "mostly zero":
        x *= rng.random(size) < 0.02
    elif pattern == "constant":
        x[:] = 7
    return x.clip(0, 255)


def draw(rng: np.random.Generator) -> tuple[str, str, tuple[Any, ...]]:
    """Returns a description, the function's name and its arguments."""
    rank = int(rng.integers(1, 5))
    logarithms = rng.dirichlet(np.full(rank, 0.7)) * rng.uniform(math.log(100), math.log(5e6))
    shape = np.ceil(np.exp(logarithms)).astype(int).tolist()
    dtype, pattern, count = rng.choice(TYPES), rng.choice(PATTERNS), rng.choice(COUNTS)
    x = values(rng, pattern, math.prod(shape)).astype(dtype).reshape(shape)
    order = rng.permutation(rank).tolist() if rng.random() < 0.3 else list(range(rank))
    axes = tuple(sorted(rng.permutation(rank)[: rng.integers(1, rank + 1)].tolist()))
    text = f"{count or 'median'} of {dtype} {pattern} {shape}, transposed {order}, over {axes}"
    if not count:
        return text, "median", (x.transpose(order), axes)
    return text, "quantile", (x.transpose(order), rng.random(count), axes)


def main() -> None:
    seed, calls = [*map(int, sys.argv[1:]), *(0, 1000)[len(sys.argv) - 1 :]]
    rng = np.random.default_rng(seed)
    found = []
    for _ in range(calls):
        text, name, arguments = draw(rng)
        pair = [partial(getattr(library, name), *arguments) for library in (fastnorm, np)]
        np.testing.assert_allclose(pair[0](), pair[1](), 2e-3, 1e-3, err_msg=text)
        seconds, (speedup,) = in_turns(pair, 0.001, rounds=2)
        found.append((speedup, seconds, text))
    for speedup, seconds, text in sorted(found)[:12]:
        print(f"{speedup:5.1f}x {seconds * 1e6:8.0f} us  {text}")
    speedups = [speedup for speedup, _, _ in found]
    losses = sum(speedup < 1 for speedup in speedups)
    print(f"{losses} of {calls} lose; geometric mean {statistics.geometric_mean(speedups):.1f}x")


if __name__ == "__main__":
    main()
