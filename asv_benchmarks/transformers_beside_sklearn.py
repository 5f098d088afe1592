"""Times the transformers beside scikit-learn's own, and prints the speed-ups.

Usage: python -m asv_benchmarks.transformers_beside_sklearn [PART_OF_A_NAME]
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing

import fastnorm.sklearn
from fastnorm._bench.timing import in_turns

# With the options that sparse data needs, or None where it is refused.
TRANSFORMERS = {
    "StandardScaler": {"with_mean": False},
    "MinMaxScaler": None,
    "MaxAbsScaler": {},
    "RobustScaler": {"with_centering": False},
    "Normalizer": {},
}


def compare(
    name: str, options: dict[str, Any], call_of: Callable[[Any], Callable[[], object]]
) -> str:
    calls = [
        call_of(getattr(module, name)(**options)) for module in (fastnorm.sklearn, preprocessing)
    ]
    seconds, (speedup,) = in_turns(calls, 0.1, rounds=3)
    return f"{seconds * 1e3:.3g} ms, {speedup:.1f}x"


def compare_nonlinear(rng: np.random.Generator) -> None:
    x = rng.lognormal(0, 0.7, (300_000, 30)) - np.arange(30) % 2
    calls: list[tuple[str, dict[str, Any], str]] = [
        ("QuantileTransformer", {}, "fit"),
        ("QuantileTransformer", {"subsample": None}, "fit"),
        ("QuantileTransformer", {}, "transform"),
        ("QuantileTransformer", {"output_distribution": "normal"}, "transform"),
        ("PowerTransformer", {}, "fit_transform"),
    ]
    print("\n| | 300,000x30 |")
    for name, options, method in calls:
        if "".join(sys.argv[1:]) in name:
            cell = compare(name, options, lambda t, m=method: partial(getattr(t.fit(x), m), x))
            print(f"| `{name}.{method}` {options or ''} | {cell} |", flush=True)


def main() -> None:
    rng = np.random.default_rng(0)
    dense = rng.standard_normal((1_000_000, 20))
    compressed = sparse.random_array((50_000, 2000), density=0.1, format="csr", rng=rng)
    samples = [rng.standard_normal((50, width)) for width in (20, 20_000)]
    print("| | 1,000,000x20 | CSR, 10 million entries | one sample of 20 | of 20,000 |")
    for name, options in TRANSFORMERS.items():
        if "".join(sys.argv[1:]) not in name:
            continue
        cells = [compare(name, {}, lambda t: partial(t.fit_transform, dense)), ""]
        if options is not None:
            cells[1] = compare(name, options, lambda t: partial(t.fit_transform, compressed))
        cells += [
            compare(name, {}, lambda t, x=x: partial(t.fit(x).transform, x[:1])) for x in samples
        ]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    compare_nonlinear(rng)


if __name__ == "__main__":
    main()
