"""Looks for shape cliffs: prints each family's time for a byte, and its worst step in shape."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise

import numpy as np

import fastnorm as fn
from fastnorm._bench.command import median_seconds

ELEMENTS = 1 << 21
UNCACHED = 1 << 24  # growth is measured from here, so that both sizes come from memory
WIDTHS, SIDES = range(1, 131), range(1, 40, 2)
DATA = np.random.default_rng(0).standard_normal(10 * UNCACHED, np.float32)
RESULTS = np.empty_like(DATA)


def backward(function: Callable[..., object], **options: object) -> Callable[..., object]:
    return lambda x, out: function(x, x, np.ones(x.shape[1]), out=out, **options)


train = partial(fn.batch_norm, training=True)
lrn = partial(fn.local_response_norm, size=5)
nhwc = {"layout": "NHWC"}

# name: (function, the steps, the shape at a step with -1 for as many as fit)
FAMILIES: dict[
    str, tuple[Callable[..., object], Iterable[int], Callable[[int], tuple[int, ...]]]
] = {
    "layer_norm, width": (fn.layer_norm, WIDTHS, lambda n: (-1, n)),
    "rms_norm, width": (fn.rms_norm, WIDTHS, lambda n: (-1, n)),
    "layer_norm_backward, width": (backward(fn.layer_norm_backward), WIDTHS, lambda n: (-1, n)),
    "zscore, columns": (fn.zscore, WIDTHS, lambda n: (-1, n)),
    "zscore, rows": (fn.zscore, WIDTHS, lambda n: (n, -1)),
    "batch_norm NCHW, side": (train, SIDES, lambda n: (-1, 64, n, n)),
    "batch_norm NCHW, channels": (train, range(1, 9), lambda n: (-1, n, 55, 55)),
    "instance_norm NCHW, side": (fn.instance_norm, SIDES, lambda n: (-1, 64, n, n)),
    "instance_norm NHWC, side": (
        partial(fn.instance_norm, **nhwc),
        SIDES,
        lambda n: (-1, n, n, 64),
    ),
    "instance_norm NHWC, channels": (
        partial(fn.instance_norm, **nhwc),
        WIDTHS,
        lambda n: (-1, 55, 55, n),
    ),
    "group_norm NCHW, side": (
        partial(fn.group_norm, num_groups=8, weight=np.ones(64)),
        SIDES,
        lambda n: (-1, 64, n, n),
    ),
    "LRN NCHW, side": (lrn, SIDES, lambda n: (-1, 64, n, n)),
    "LRN NCHW, channels": (lrn, range(1, 9), lambda n: (-1, n, 55, 55)),
    "LRN NHWC, channels": (partial(lrn, **nhwc), WIDTHS, lambda n: (-1, n)),
    "layer_norm, slices": (fn.layer_norm, range(1, 9), lambda n: (n, -1)),
}


def picoseconds(function: Callable[..., object], shape: tuple[int, ...], elements: int) -> float:
    count = elements // -np.prod(shape) * -np.prod(shape)
    x, out = (a[:count].reshape(shape) for a in (DATA, RESULTS))
    return (
        min(median_seconds(partial(function, x, out=out), 0.002) for _ in range(2))
        / x.nbytes
        * 1e12
    )


def main() -> None:
    print(f"{'picoseconds a byte':32}{'least':>8}{'most':>8}{'x10 data':>10}  worst step")
    for name, (function, steps, shape) in FAMILIES.items():
        costs = {n: picoseconds(function, shape(n), ELEMENTS) for n in steps}
        ratio, step = max(
            (max(costs[a] / costs[b], costs[b] / costs[a]), (a, b)) for a, b in pairwise(costs)
        )
        small, large = (picoseconds(function, shape(max(costs)), n * UNCACHED) for n in (1, 10))
        larger = 10 * large / small
        least, most = min(costs.values()), max(costs.values())
        print(f"{name:32}{least:8.0f}{most:8.0f}{larger:9.1f}x  {ratio:.1f}x at {step}")


if __name__ == "__main__":
    main()
