"""Looks for shape cliffs: prints the time for a byte as one length varies, and its worst step.

Usage: python -m asv_benchmarks.sweep [PART_OF_A_NAME]
"""

import math
import sys
from dataclasses import replace
from itertools import pairwise

from fastnorm._bench.catalogue import typical
from fastnorm._bench.timing import median_seconds
from fastnorm._bench.workloads import Workload

ELEMENTS = 1 << 21
UNCACHED = 1 << 24  # growth is measured from here, so that both sizes come from memory
WIDTHS, SIDES, FEW = range(1, 131), range(1, 40, 2), range(1, 9)

# The operation and layout, the NCHW shape, and the values of its n. -1 is as many as fit.
SWEEPS = [
    ("layer_norm", "", (-1, "n"), WIDTHS),
    ("layer_norm", "", ("n", -1), FEW),
    ("rms_norm", "", (-1, "n"), WIDTHS),
    ("layer_norm_backward", "", (-1, "n"), WIDTHS),
    ("zscore", "", (-1, "n"), WIDTHS),
    ("zscore", "", ("n", -1), WIDTHS),
    ("batch_norm", "NCHW", (-1, 64, "n", "n"), SIDES),
    ("batch_norm", "NCHW", (-1, "n", 55, 55), FEW),
    ("instance_norm", "NCHW", (-1, 64, "n", "n"), SIDES),
    ("instance_norm", "NHWC", (-1, 64, "n", "n"), SIDES),
    ("instance_norm", "NHWC", (-1, "n", 55, 55), WIDTHS),
    ("group_norm", "NCHW", (-1, 256, "n", "n"), SIDES),
    ("local_response_norm", "NCHW", (-1, 64, "n", "n"), SIDES),
    ("local_response_norm", "NCHW", (-1, "n", 55, 55), FEW),
    ("local_response_norm", "NHWC", (-1, "n", 1), WIDTHS),
]


def picoseconds(model: Workload, pattern: tuple[int | str, ...], n: int, elements: int) -> float:
    lengths = [n if length == "n" else int(length) for length in pattern]
    lengths[pattern.index(-1)] = elements // -math.prod(lengths)
    workload = replace(model, nchw=tuple(lengths))
    inputs = workload.inputs()
    call = workload.call(inputs, reuse_output=True)
    return min(median_seconds(call, 0.002) for _ in range(2)) / inputs["x"].nbytes * 1e12


def main() -> None:
    print(f"{'picoseconds a byte':40}{'least':>8}{'most':>8}{'x10 data':>10}  worst step")
    for operation, layout, pattern, steps in SWEEPS:
        name = f"{operation} {'x'.join(map(str, pattern))} {layout}"
        if "".join(sys.argv[1:]) not in name:
            continue
        model = typical(operation, layout)
        costs = {n: picoseconds(model, pattern, n, ELEMENTS) for n in steps}
        ratio, step = max(
            (max(costs[a] / costs[b], costs[b] / costs[a]), (a, b)) for a, b in pairwise(costs)
        )
        small, large = (picoseconds(model, pattern, steps[-1], k * UNCACHED) for k in (1, 10))
        least, most = min(costs.values()), max(costs.values())
        print(f"{name:40}{least:8.0f}{most:8.0f}{10 * large / small:9.1f}x  {ratio:.1f}x at {step}")


if __name__ == "__main__":
    main()
