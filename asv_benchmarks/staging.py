"""Times calls on mixed types, odd strides and masks, each over the plain call's time."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import fastnorm as fn
from fastnorm._bench.command import median_seconds

Call = Callable[..., object]
ROUNDS = 5


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def unaligned(x: np.ndarray) -> np.ndarray:
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


def variants(x: np.ndarray, call: Call, padded_axis: int) -> Iterator[tuple[str, Call]]:
    """The first is the plain call."""
    out, half = np.empty_like(x), x.astype(np.float16)
    inputs = {
        "plain": x,
        "unaligned": unaligned(x),
        "swapped": x.astype(x.dtype.newbyteorder()),
        "cropped": np.pad(x, [(0, 0)] + [(0, 3)] * (x.ndim - 1))[tuple(map(slice, x.shape))],
        "reversed": x[..., ::-1],
        "step 2": x.repeat(2, -1)[..., ::2],
        "from half": half,
        "from bytes": (x * 20 + 128).astype(np.uint8),
    }
    for name, given in inputs.items():
        yield name, partial(call, given, out=out)
    yield "to half", partial(call, x, out=half)
    length = x.shape[padded_axis]
    places = np.arange(length).reshape(-1, *[1] * (x.ndim - 1 - padded_axis))
    yield "padded", partial(call, x, where=places < 0.8 * length, out=out)
    yield "any mask", partial(call, x, where=x > -1, out=out)


def mean_var(x: np.ndarray, out: object, **options: object) -> object:
    return fn.mean_var(x, 0, **options)


def main() -> None:
    cases = {
        "layer_norm 1576x768": (noise(1576, 768), partial(fn.layer_norm, weight=noise(768)), 0),
        "rms_norm 8192x4096": (noise(8192, 4096), partial(fn.rms_norm, weight=noise(4096)), 0),
        "group_norm NCHW": (noise(2, 320, 64, 64), partial(fn.group_norm, num_groups=32), 2),
        "group_norm NHWC": (
            noise(2, 64, 64, 320),
            partial(fn.group_norm, num_groups=32, layout="NHWC"),
            1,
        ),
        "zscore 200000x32": (noise(200000, 32), fn.zscore, 0),
        "mean_var 500000x32": (noise(500000, 32), mean_var, 0),
    }
    for row, (title, case) in enumerate(cases.items()):
        (_, plain), *others = variants(*case)
        if not row:
            print(f"{'':20}{'microseconds':>13}" + "".join(f"{name:>11}" for name, _ in others))
        times = np.array(
            [
                [median_seconds(f, 0.02) for f in (plain, *dict(others).values())]
                for _ in range(ROUNDS)
            ]
        )
        ratios = np.median(times[:, 1:] / times[:, :1], 0)
        print(
            f"{title:20}{np.median(times[:, 0]) * 1e6:13.0f}"
            + "".join(f"{r:11.1f}" for r in ratios),
            flush=True,
        )


if __name__ == "__main__":
    main()
