"""QuantileTransformer and PowerTransformer in ONNX operators, in float64 as their kernels are."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto
from scipy.special import exprel

from fastnorm.sklearn._onnx import Graph


def _whole(node: Graph, value: Any) -> str:
    return node.constant(value, TensorProto.INT64)


def _last_knot(node: Graph, x: str, knots: str, shape: tuple[int, int], inclusive: bool) -> str:
    """A binary search for the last knot below each value, or at it. `knots` has a row for each
    feature, and the result counts through all rows."""
    features, left = shape
    place = _whole(node, np.arange(features) * left)
    while left > 1:
        further = node("Add", place, _whole(node, left // 2))
        knot = node("Gather", knots, further)
        if inclusive:
            place = node("Where", node("Less", x, knot), place, further)
        else:
            place = node("Where", node("Less", knot, x), further, place)
        left -= left // 2
    return place


def quantile(node: Graph, x: str, transformer: Any) -> str:
    if transformer._is_normal():
        raise NotImplementedError(
            "QuantileTransformer(output_distribution='normal') cannot be exported, since ONNX has "
            "no inverse of the normal distribution function; use output_distribution='uniform'"
        )
    # A repeated last knot gives every knot a successor.
    quantiles = np.pad(np.transpose(transformer.quantiles_), ((0, 0), (0, 1)), "edge").astype(float)
    levels = np.pad(transformer.references_, (0, 1), "edge").astype(float)
    knots = node.constant(quantiles.ravel())
    references = node.constant(np.tile(levels, len(quantiles)))
    last = _last_knot(node, x, knots, quantiles.shape, inclusive=True)
    below = _last_knot(node, x, knots, quantiles.shape, inclusive=False)
    above = node("Add", below, _whole(node, 1))
    # Beyond the last knot, the places only need to stay within the table.
    above = node("Where", node("Less", above, _whole(node, quantiles.size)), above, below)
    left, right = (node("Gather", knots, place) for place in (below, above))
    low, high, highest = (node("Gather", references, place) for place in (below, above, last))
    share = node("Div", node("Sub", x, left), node("Sub", right, left))
    y = node("Add", low, node("Mul", share, node("Sub", high, low)))
    y = node("Where", node("Equal", x, right), node("Div", node("Add", high, highest), 2), y)
    for beyond, end in (("Greater", -1), ("Less", 0)):
        ends = quantiles[:, end]
        reaches = node("Or", node(beyond, x, ends), node("Equal", x, ends))
        y = node("Where", reaches, levels[end], y)
    return y


def _grown(node: Graph, d: str, k: Any) -> str:
    """``expm1(k * d) / k``. ONNX has no expm1, so a small product takes its series."""
    t = node("Mul", d, k)
    series = node.constant(1.0)
    for n in range(9, 1, -1):
        series = node("Add", node("Mul", series, node("Div", t, n)), 1)
    direct = node("Div", node("Sub", node("Exp", t), 1), np.where(k == 0, 1, k))
    return node("Where", node("Less", node("Abs", t), 0.05), node("Mul", series, d), direct)


def power(node: Graph, x: str, transformer: Any) -> str:
    """See `map_of` in the C core."""
    exponent, pivot, mean, scale = transformer._powers().T
    if transformer._is_box_cox():
        w = _grown(node, node("Sub", node("Log", x), pivot), exponent)
        return node("Div", node("Sub", w, mean), scale)
    u = node("Mul", node("Sign", x), node.log1p(node("Abs", x)))
    own_k = np.where(pivot < 0, exponent - 2, exponent)
    other_k = np.where(pivot < 0, exponent, exponent - 2)
    own = _grown(node, node("Sub", u, pivot), own_k)
    other = node("Mul", _grown(node, u, other_k), np.exp(-own_k * pivot))
    other = node("Add", other, -pivot * exprel(-own_k * pivot))
    is_other = node("Xor", node("Less", x, 0), node.constant(pivot < 0, TensorProto.BOOL))
    return node("Div", node("Sub", node("Where", is_other, other, own), mean), scale)
