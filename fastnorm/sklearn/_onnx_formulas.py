"""Each transformer's formula in ONNX operators.

A decision tree puts its thresholds midway between values of the training data, and new whole
numbers often fall right on them. The last bit of a float32 result then decides the prediction. So
the graphs compute in float64, but round to float32 wherever the dense kernels do: see
`find_coefficients` and `to_range` in the C core. `in_float32` marks the features that those kernels
compute in float32, which they do unless a coefficient is extreme.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import TensorProto

from fastnorm._types import Array
from fastnorm.sklearn._onnx import Graph

_SINGLE = np.finfo(np.float32)
# This is the C core's FN_SHORTEST_ROW. The norm of a shorter row is rounded to float32.
_SHORTEST_ROW = 32


def _rounded(value: Any, in_float32: Any) -> Array:
    return np.where(in_float32, np.asarray(value, np.float32), np.asarray(value, np.float64))


def _fits(scale: Any, shift: Any) -> Any:
    """Whether float32 can hold the coefficients of ``x * scale + shift``."""
    size = np.abs(scale)
    unfit = (size > _SINGLE.max) | ((size < _SINGLE.tiny) & (size > 0))
    return ~(unfit | (np.abs(shift) > _SINGLE.max))


def _divisor_fits(divisor: Any) -> Any:
    return _fits(divisor, 0) & ~(np.abs(divisor) > 2.0**90)


def _fused(node: Graph, x: str, scale: Any, shift: Any, in_float32: Any) -> str:
    """``x * scale + shift``, rounded once. The product of two float32 is exact in float64."""
    y = node("Mul", x, _rounded(scale, in_float32))
    shift = _rounded(shift, in_float32)
    if shift.any() and np.any(in_float32):
        # A shift too small for the float64 sum still breaks a tie between two float32. So it is
        # raised to a size that the sum keeps, which is still below the product's last bit.
        size = node("Max", node("Mul", node("Abs", y), 2.0**-50), np.abs(shift))
        y = node("Add", y, node("Mul", size, np.sign(shift)))
    elif shift.any():
        y = node("Add", y, shift)
    return node.rounded(y, in_float32)


def _centred(node: Graph, x: str, mean: Any, low: Any, gain: Any, in_float32: Any) -> str:
    """``(x - mean - low) * gain``. The rounding error of the mean is added back as a shift."""
    centre = _rounded(mean, in_float32)
    difference = node.rounded(node("Sub", x, centre), in_float32)
    return _fused(node, difference, gain, ((centre - mean) - low) * gain, in_float32)


def _centre_error(mean: Any, low: Any = 0) -> Any:
    """The mean rounded to float32, less the exact mean ``mean + low``."""
    return (_rounded(mean, True) - mean) - low


def centre_and_scale(node: Graph, x: str, scaler: Any, low: Any = 0) -> str:
    mean, scale = (np.asarray(each, np.float64) for each in scaler._centre_and_scale())
    scale = np.where(scale == 0, 1, scale)
    if not node.single:
        return node("Div", node("Sub", node("Sub", x, mean), low), scale)
    in_float32 = _fits(1 / scale, _centre_error(mean, low) / scale) & ~(np.abs(mean) > 2.0**102)
    return _centred(node, x, mean, low, 1 / scale, in_float32)


def standard(node: Graph, x: str, scaler: Any) -> str:
    return centre_and_scale(node, x, scaler, scaler._mean_low(*scaler._centre_and_scale()))


def logistic(node: Graph, x: str, scaler: Any) -> str:
    # ONNX Runtime's Sigmoid rounds small results to 0.
    return node("Div", 1, node("Add", node("Exp", node("Neg", standard(node, x, scaler))), 1))


def minmax(node: Graph, x: str, scaler: Any) -> str:
    low, high = map(float, scaler.feature_range)
    ends = scaler._ends()
    if ends is None:
        in_float32 = node.single & _fits(scaler.scale_, scaler.min_)
        y = _fused(node, x, scaler.scale_, scaler.min_, in_float32)
        return node.clipped(y, low, high) if scaler.clip else y
    least = ends[0]
    span = np.where(ends[0] == ends[1], 1, ends[1] - ends[0])
    in_float32 = _divisor_fits(span) & ~(np.abs(least) > 2.0**102)
    in_float32 &= node.single and abs(low) + abs(high) <= float(_SINGLE.max)
    above_least = _centred(node, x, least, 0, 1, in_float32)
    share = node.rounded(node("Div", above_least, _rounded(span, in_float32)), in_float32)
    y = node("Add", node("Mul", share, _rounded(high - low, in_float32)), _rounded(low, in_float32))
    # The maximum must map exactly to the upper end, and rounding must take no other value past it.
    within = node.clipped(y, low, high) if scaler.clip else node.at_most(y, high)
    beyond = high if scaler.clip else node("Max", y, high)
    y = node("Where", node("Greater", share, 1), beyond, within)
    return node("Where", node("Equal", share, 1), high, y)


def maxabs(node: Graph, x: str, scaler: Any) -> str:
    scale = np.asarray(scaler.scale_, np.float64)
    y = node("Div", x, _rounded(scale, node.single & _divisor_fits(scale)))
    return node.clipped(y, -1, 1) if scaler.clip else y


def log(node: Graph, x: str, scaler: Any) -> str:
    logarithm = node.log1p(node("Abs", x))
    divisor = np.where(np.equal(scaler.max_abs_, 0), 1, np.log1p(scaler.max_abs_))
    return node("Div", node("Mul", node("Sign", x), logarithm), divisor)


def arctan(node: Graph, x: str, scaler: Any) -> str:
    # ONNX Runtime has Atan for float32 only. The tangent of that angle's error is small enough to
    # stand for the error itself. The clip changes no angle, and keeps infinity out of the sums.
    ratio = node.clipped(node("Div", x, float(scaler.scale)), -1e30, 1e30)
    rough = node("Atan", node("Cast", ratio, to=TensorProto.FLOAT))
    angle = node("Cast", rough, to=TensorProto.DOUBLE)
    sine = node("Sin", angle)
    cosine = node("Sin", node("Sub", math.pi / 2, angle))
    error = node(
        "Div",
        node("Sub", node("Mul", ratio, cosine), sine),
        node("Add", node("Mul", ratio, sine), cosine),
    )
    return node("Div", node("Add", angle, error), math.pi / 2)


def normalizer(node: Graph, x: str, transformer: Any) -> str:
    def norm(rows: str, p: int, floor: float) -> str:
        # ONNX Runtime 1.23 has no LpNormalization for the newest opset.
        if p == 2:
            found = node("Sqrt", node.over_rows("ReduceSumSquare", rows))
        else:
            found = node.over_rows("ReduceSum" if p else "ReduceMax", node("Abs", rows))
        return node("Max", found, floor)  # the floor keeps a row of zeros from giving NaN

    if not (p := transformer._order()) or not node.single:
        # Dividing by the largest magnitude first keeps the sums within float64's range.
        y = node("Div", x, norm(x, 0, math.ulp(0)))
        return node("Div", y, norm(y, p, 1)) if p else y
    length = norm(x, p, 1e-300)
    is_short = (node.width or _SHORTEST_ROW) < _SHORTEST_ROW
    gain = node.rounded(node("Div", 1, node.rounded(length, is_short)))
    in_float32 = node("Less", node("Abs", node("Log", length)), math.log(2.0**60))
    return node("Mul", x, node("Where", in_float32, gain, node("Div", 1, length)))
