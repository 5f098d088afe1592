"""Times calls on mixed types, odd strides and masks, each over the plain call's time.

Usage: python -m asv_benchmarks.staging [PART_OF_A_NAME]
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from fastnorm._bench.catalogue import typical
from fastnorm._bench.timing import Call, in_turns
from fastnorm._bench.workloads import Workload

# With the axis that is padded.
CASES = {
    typical("layer_norm"): 0,
    typical("rms_norm"): 0,
    typical("group_norm", "NCHW"): 2,
    typical("group_norm", "NHWC"): 1,
    typical("zscore"): 0,
    typical("mean_var"): 0,
}


def unaligned(x: np.ndarray) -> np.ndarray:
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


def variants(workload: Workload, padded_axis: int) -> Iterator[tuple[str, Call]]:
    """The first is the plain call."""
    plain = workload.call(arrays := workload.inputs())

    def call(x: np.ndarray, out: np.ndarray, **options: object) -> object:
        if workload.passes[1]:
            options["out"] = out
        return plain.func(x, **plain.keywords, **options)

    x = arrays["x"]
    out, half = np.empty_like(x), x.astype(np.float16)
    inputs = {
        "plain": x,
        "unaligned": unaligned(x),
        "swapped": x.astype(x.dtype.newbyteorder()),
        "cropped": np.pad(x, [(0, 0)] + [(0, 3)] * (x.ndim - 1))[tuple(map(slice, x.shape))],
        "reversed": x[..., ::-1],
        "step 2": x.repeat(2, -1)[..., ::2],
        "from half": half,
        "from bytes": (x * 20 + 128).clip(0, 255).astype(np.uint8),
    }
    for name, given in inputs.items():
        yield name, partial(call, given, out=out)
    yield "to half", partial(call, x, out=half)
    length = x.shape[padded_axis]
    places = np.arange(length).reshape(-1, *[1] * (x.ndim - 1 - padded_axis))
    yield "padded", partial(call, x, where=places < 0.8 * length, out=out)
    kept = np.random.default_rng(0).random(x.shape) > 1 / 6
    yield "scattered", partial(call, x, where=kept, out=out)


def main() -> None:
    for row, workload in enumerate(w for w in CASES if "".join(sys.argv[1:]) in str(w)):
        names, calls = zip(*variants(workload, CASES[workload]), strict=True)
        if not row:
            print(f"| workload | {' | '.join(names[1:])} |\n| --- |" + " ---: |" * len(names[1:]))
        print(f"| {workload} | {' | '.join(f'{ratio:.1f}' for ratio in in_turns(calls)[1])} |")


if __name__ == "__main__":
    main()
