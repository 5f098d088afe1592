"""Searches for calls that lose to NumPy, among random shapes, strides, parameters and masks.

Usage: python -m asv_benchmarks.search [SEED] [CASES] [PART_OF_A_NAME]

Each call has about 250,000 elements, and runs on one thread. Its result is checked against the
NumPy formula that it is timed beside.
"""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastnorm as fn
from fastnorm._bench.timing import Call

ELEMENTS = 250_000
EXTENTS = (1, 2, 3, 4, 6, 7, 9, 14, 16, 20, 31, 33, 49, 64, 96, 130, 300)
# A call loses if it takes this many times NumPy's time, twice in a row.
LOSS = 1.1
EPS = 1e-5

Shape = tuple[int, ...]


def draw_shape(rng: np.random.Generator) -> Shape:
    while np.prod(others := rng.choice(EXTENTS, rng.integers(1, 4))) > ELEMENTS // 4:
        pass
    shape = np.insert(others, rng.integers(len(others) + 1), ELEMENTS // np.prod(others))
    return tuple(shape.tolist())


def lay_out(values: np.ndarray, strides: str) -> np.ndarray:
    """An array of the same shape with other strides. Only a sliding window has other values."""
    match strides:
        case "fortran":
            return np.asfortranarray(values)
        case "channels last":
            return np.moveaxis(np.moveaxis(values, 1, -1).copy(), -1, 1)
        case "cropped":
            return np.pad(values, 1)[(slice(1, -1),) * values.ndim]
        case "every other":
            return np.repeat(values, 2, -1)[..., ::2]
        case "reversed":
            return values[..., ::-1].copy()[..., ::-1]
        case "sliding window":
            *outer, count, length = values.shape
            series = values.reshape(*outer, -1)[..., : count + length - 1].copy()
            return sliding_window_view(series, length, -1)
    return values


def draw_mask(rng: np.random.Generator, shape: Shape, kind: str) -> np.ndarray | None:
    match kind:
        case "padded":
            lengths = rng.uniform(0.5, 1, (shape[0],) + (1,) * (len(shape) - 1)) * shape[-1]
            return np.arange(shape[-1]) < lengths
        case "scattered":
            return rng.random(shape) < 0.8
        case "broadcast":
            return rng.random([n if rng.random() < 0.5 else 1 for n in shape]) < 0.9
    return None


@dataclass
class Formulas:
    """The operations as one would write them in NumPy."""

    x: np.ndarray
    axis: Shape
    where: np.ndarray | None

    def mean(self, values: np.ndarray) -> Any:
        return values.mean(
            self.axis, keepdims=True, where=True if self.where is None else self.where
        )

    def selected(self, values: np.ndarray) -> np.ndarray:
        return values if self.where is None else np.where(self.where, values, 0)

    def standard(self, centred: bool) -> tuple[np.ndarray, np.ndarray]:
        deviations = self.x - self.mean(self.x) if centred else self.x
        rstd = 1 / np.sqrt(self.mean(deviations * deviations) + EPS)
        return deviations * rstd, rstd

    def norm(self, weight: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
        y = self.standard(bias is not None)[0] * weight
        return self.selected(y if bias is None else y + bias)

    def backward(self, dy: np.ndarray, weight: np.ndarray, centred: bool) -> list[np.ndarray]:
        (z, rstd), g = self.standard(centred), dy * weight
        dx = g - z * self.mean(g * z)
        shared = tuple(i for i, n in enumerate(weight.shape) if n == 1)
        terms = [dy * z, dy] if centred else [dy * z]
        sums = [self.selected(term).sum(shared) for term in terms]
        return [self.selected((dx - self.mean(g) if centred else dx) * rstd), *sums]

    def softmax(self) -> np.ndarray:
        scores = self.x if self.where is None else np.where(self.where, self.x, -np.inf)
        powers = np.exp(scores - scores.max(self.axis, keepdims=True))
        return self.selected(powers / powers.sum(self.axis, keepdims=True))

    def minmax(self) -> np.ndarray:
        kept = {"keepdims": True, "where": True if self.where is None else self.where}
        low = np.min(self.x, self.axis, initial=np.inf, **kept)
        return self.selected(
            (self.x - low) / (np.max(self.x, self.axis, initial=-np.inf, **kept) - low)
        )


def axis_calls(
    f: Formulas, dy: np.ndarray, w: np.ndarray, b: np.ndarray
) -> dict[str, tuple[Call, Call]]:
    x, axis, where = f.x, f.axis, f.where
    given: dict[str, Any] = {"axis": axis, "where": where}
    numpy_given = given if where is not None else {"axis": axis}
    calls: dict[str, tuple[Call, Call]] = {
        "layer_norm": (partial(fn.layer_norm, x, w, b, **given), partial(f.norm, w, b)),
        "rms_norm": (partial(fn.rms_norm, x, w, eps=EPS, **given), partial(f.norm, w, None)),
        "layer_norm_backward": (
            partial(fn.layer_norm_backward, dy, x, w, b, **given),
            partial(f.backward, dy, w, True),
        ),
        "rms_norm_backward": (
            partial(fn.rms_norm_backward, dy, x, w, eps=EPS, **given),
            partial(f.backward, dy, w, False),
        ),
        "zscore": (
            partial(fn.zscore, x, eps=EPS, **given),
            lambda: f.selected(f.standard(True)[0]),
        ),
        "minmax_scale": (partial(fn.minmax_scale, x, **given), f.minmax),
        "softmax": (partial(fn.softmax, x, **given), f.softmax),
        "mean": (partial(fn.mean, x, **given), partial(x.mean, **numpy_given)),
        "var": (partial(fn.var, x, **given), partial(x.var, **numpy_given)),
    }
    if where is None:
        calls["standardize"] = partial(fn.standardize, x, b, w), lambda: (x - b) / w
    return calls


def channel_calls(
    f: Formulas, dy: np.ndarray, w: np.ndarray, b: np.ndarray, name: str
) -> dict[str, tuple[Call, Call]]:
    given: dict[str, Any] = {"weight": w.ravel(), "bias": b.ravel(), "where": f.where}
    if name == "batch_norm":
        given |= {"running_mean": None, "running_var": None, "training": True}
    forward, backward = getattr(fn, name), getattr(fn, f"{name}_backward")
    return {
        name: (partial(forward, f.x, **given), partial(f.norm, w, b)),
        f"{name}_backward": (partial(backward, dy, f.x, **given), partial(f.backward, dy, w, True)),
    }


@dataclass
class Case:
    operation: str
    strides: str
    mask: str
    details: str
    ours: Call
    numpy: Call

    def __str__(self) -> str:
        return f"{self.operation} {self.details}, {self.strides}, mask {self.mask}"


def draw_case(rng: np.random.Generator) -> Case:
    shape = draw_shape(rng)
    rank = len(shape)
    dtype = rng.choice(["float32", "float32", "float64"])
    layouts = ["fortran", "channels last", "cropped", "every other", "reversed", "sliding window"]
    strides = rng.choice(["dense"] * 4 + layouts)
    mask = rng.choice(["none"] * 6 + ["padded", "scattered", "broadcast"])
    x, dy = (lay_out(rng.standard_normal(shape).astype(dtype), strides) for _ in range(2))
    channel_norm = rng.choice(["", "", "", "", "batch_norm", "instance_norm"]) if rank > 2 else ""
    if channel_norm:
        axis = tuple(i for i in range(channel_norm == "instance_norm", rank) if i != 1)
        varies = [i == 1 for i in range(rank)]
    else:
        axis = tuple(sorted(rng.choice(rank, rng.integers(1, rank), replace=False).tolist()))
        varies = [i in axis or rng.random() < 0.25 for i in range(rank)]
    along = tuple(n if vary else 1 for n, vary in zip(shape, varies, strict=True))
    weight, bias = (rng.uniform(1, 2, along).astype(dtype) for _ in range(2))
    formulas = Formulas(x, axis, draw_mask(rng, shape, mask))
    if channel_norm and x.size > shape[1]:
        calls = channel_calls(formulas, dy, weight, bias, channel_norm)
    else:
        calls = axis_calls(formulas, dy, weight, bias)
    operation = rng.choice(list(calls))
    details = f"{shape} {dtype}, axis {axis}, parameters {along}"
    return Case(operation, strides, mask, details, *calls[operation])


def cases(seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    while True:
        yield draw_case(rng)


def check(case: Case) -> None:
    """Where NumPy's formula is finite, it must agree within what float32 loses in that formula."""
    ours, theirs = (
        np.asarray(r[0] if isinstance(r, (tuple, list)) else r) for r in (case.ours(), case.numpy())
    )
    finite = np.isfinite(theirs)
    close = np.isclose(ours[finite], theirs[finite], 1e-2, 1e-2)
    if close.size and close.mean() < 0.999:
        raise AssertionError(f"wrong result: {case}")


def least_seconds(call: Callable[[], object]) -> float:
    def seconds() -> float:
        start = time.thread_time()
        call()
        return time.thread_time() - start

    return min(seconds() for _ in range(5))


def ratio_to_numpy(case: Case) -> float:
    ratio = least_seconds(case.ours) / least_seconds(case.numpy)
    return (
        min(ratio, least_seconds(case.ours) / least_seconds(case.numpy)) if ratio > LOSS else ratio
    )


def main(seed: str = "0", count: str = "1000", wanted: str = "") -> None:
    fn.set_num_threads(1)
    warnings.simplefilter("ignore", RuntimeWarning)
    ratios: list[tuple[float, str, str]] = []
    for case in islice(cases(int(seed)), int(count)):
        if wanted in str(case):
            check(case)
            ratios.append((ratio_to_numpy(case), str(case), case.operation))
    losses = sorted(entry for entry in ratios if entry[0] > LOSS)
    for ratio, name, _ in losses:
        print(f"{ratio:5.1f} times NumPy's time: {name}")
    for operation, lost in Counter(entry[2] for entry in losses).most_common():
        print(f"{operation}: {lost} lose")
    median = np.median([entry[0] for entry in ratios])
    print(
        f"{len(losses)} of {len(ratios)} lose. The median call takes {median:.2f} of NumPy's time."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
