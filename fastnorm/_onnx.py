"""skl2onnx's converters for the transformers of fastnorm.sklearn.

A decision tree puts its thresholds midway between values of the training data, and new whole
numbers often fall right on them. The last bit of a float32 result then decides the prediction. So
the graphs compute in float64, but round to float32 wherever the dense kernels do: see
`find_coefficients` in csrc/kernels/slices.h and `to_range` in csrc/kernels/curves.h. A feature is
called narrow if those kernels take it in float32, which they do unless a coefficient is extreme.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

from fastnorm import sklearn as ours
from fastnorm._types import Array

_SINGLE = np.finfo(np.float32)
# FN_SHORTEST_ROW of csrc/engine/tuning.h. The norm of a shorter row is rounded to float32.
_SHORTEST_ROW = 32


class _Graph:
    """Adds nodes. An operand is the name of a tensor, or else a constant."""

    def __init__(self, scope: Any, container: Any, single: bool, width: int | None) -> None:
        self.scope, self.container = scope, container
        self.single = single  # whether to round as the dense float32 kernels do
        self.width = width
        self.opset: int = container.target_opset

    def constant(self, value: Any, kind: int = TensorProto.DOUBLE) -> str:
        array, name = np.asarray(value), str(self.scope.get_unique_variable_name("constant"))
        self.container.add_initializer(name, kind, list(array.shape), array.ravel().tolist())
        return name

    def __call__(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        output = output or self.scope.get_unique_variable_name(operator.lower())
        name = self.scope.get_unique_operator_name(operator)
        self.container.add_node(
            operator, inputs, output, name=name, op_version=self.opset, **attributes
        )
        return output

    def over_rows(self, operator: str, x: str) -> str:
        if self.opset < (13 if operator == "ReduceSum" else 18):
            return self(operator, x, axes=[1])
        return self(operator, x, self.constant([1], TensorProto.INT64))

    def rounded(self, x: str, narrow: Any = True) -> str:
        """`x` with float32's precision in the narrow features."""
        if not np.any(narrow):
            return x
        y = self("Cast", self("Cast", x, to=TensorProto.FLOAT), to=TensorProto.DOUBLE)
        return y if np.all(narrow) else self("Where", self.constant(narrow, TensorProto.BOOL), y, x)

    # ONNX Runtime has Clip for float64 only from opset 12 on. These keep NaN, as it does.
    def at_most(self, x: str, high: float) -> str:
        return self("Where", self("Greater", x, high), high, x)

    def clipped(self, x: str, low: float, high: float) -> str:
        return self.at_most(self("Where", self("Less", x, low), low, x), high)


def _rounded(value: Any, narrow: Any) -> Array:
    return np.where(narrow, np.asarray(value, np.float32), np.asarray(value, np.float64))


def _fits(scale: Any, shift: Any) -> Any:
    """Whether float32 holds the coefficients of this line."""
    size = np.abs(scale)
    unfit = (size > _SINGLE.max) | ((size < _SINGLE.tiny) & (size > 0))
    return ~(unfit | (np.abs(shift) > _SINGLE.max))


def _divisor_fits(divisor: Any, rest: Any = 0) -> Any:
    return _fits(divisor, 0) & ~(np.maximum(np.abs(divisor), np.abs(rest * divisor)) > 2.0**90)


def _fused(node: _Graph, x: str, scale: Any, shift: Any, narrow: Any) -> str:
    """``x * scale + shift``, rounded once. The product of two float32 is exact in float64."""
    y, shift = node("Mul", x, _rounded(scale, narrow)), _rounded(shift, narrow)
    if shift.any() and np.any(narrow):
        # A shift too small for the float64 sum still breaks a tie between two float32. So it is
        # raised to a size that the sum keeps, which is still below the product's last bit.
        size = node("Max", node("Mul", node("Abs", y), 2.0**-50), np.abs(shift))
        y = node("Add", y, node("Mul", size, np.sign(shift)))
    elif shift.any():
        y = node("Add", y, shift)
    return node.rounded(y, narrow)


def _centred(node: _Graph, x: str, mean: Any, low: Any, gain: Any, narrow: Any) -> str:
    """``(x - mean - low) * gain``. What the rounded centre lacks goes into the shift."""
    centre = _rounded(mean, narrow)
    difference = node.rounded(node("Sub", x, centre), narrow)
    return _fused(node, difference, gain, ((centre - mean) - low) * gain, narrow)


def _rest(mean: Any, low: Any = 0) -> Any:
    return (_rounded(mean, True) - mean) - low


def _line(node: _Graph, x: str, scaler: Any, low: Any = 0) -> str:
    mean, scale = (np.asarray(each, np.float64) for each in scaler._line())
    scale = np.where(scale == 0, 1, scale)
    if not node.single:
        return node("Div", node("Sub", node("Sub", x, mean), low), scale)
    narrow = _fits(1 / scale, _rest(mean, low) / scale) & ~(np.abs(mean) > 2.0**102)
    return _centred(node, x, mean, low, 1 / scale, narrow)


def _standard(node: _Graph, x: str, scaler: Any) -> str:
    return _line(node, x, scaler, scaler._mean_low(*scaler._line()))


def _logistic(node: _Graph, x: str, scaler: Any) -> str:
    # ONNX Runtime's Sigmoid rounds small results to 0.
    return node("Div", 1, node("Add", node("Exp", node("Neg", _standard(node, x, scaler))), 1))


def _minmax(node: _Graph, x: str, scaler: Any) -> str:
    (low, high), ends = map(float, scaler.feature_range), scaler._ends()
    if ends is None:
        narrow = node.single & _fits(scaler.scale_, scaler.min_)
        y = _fused(node, x, scaler.scale_, scaler.min_, narrow)
        return node.clipped(y, low, high) if scaler.clip else y
    least, span = ends[0], np.where(ends[0] == ends[1], 1, ends[1] - ends[0])
    narrow = _divisor_fits(span, _rest(least)) & ~(np.abs(least) > 2.0**102)
    narrow &= node.single and abs(low) + abs(high) <= float(_SINGLE.max)
    above_least = _centred(node, x, least, 0, 1, narrow)
    share = node.rounded(node("Div", above_least, _rounded(span, narrow)), narrow)
    y = node("Add", node("Mul", share, _rounded(high - low, narrow)), _rounded(low, narrow))
    # Rounding must neither keep the maximum from the upper end nor take a lesser value beyond it.
    within = node.clipped(y, low, high) if scaler.clip else node.at_most(y, high)
    y = node("Where", node("Greater", share, 1), high if scaler.clip else y, within)
    return node("Where", node("Equal", share, 1), high, y)


def _maxabs(node: _Graph, x: str, scaler: Any) -> str:
    scale = np.asarray(scaler.scale_, np.float64)
    y = node("Div", x, _rounded(scale, node.single & _divisor_fits(scale)))
    return node.clipped(y, -1, 1) if scaler.clip else y


def _log(node: _Graph, x: str, scaler: Any) -> str:
    # ONNX has no log1p. The second term restores what adding 1 rounded away.
    size = node("Abs", x)
    total = node("Add", size, 1)
    lost = node("Sub", size, node("Sub", total, 1))
    logarithm = node("Add", node("Log", total), node("Div", lost, total))
    divisor = np.where(np.equal(scaler.max_abs_, 0), 1, np.log1p(scaler.max_abs_))
    return node("Div", node("Mul", node("Sign", x), logarithm), divisor)


def _arctan(node: _Graph, x: str, scaler: Any) -> str:
    # ONNX Runtime has Atan for float32 only. The tangent of that angle's error is small enough to
    # stand for the error itself. The clip changes no angle, and keeps infinity out of the sums.
    ratio = node.clipped(node("Div", x, float(scaler.scale)), -1e30, 1e30)
    rough = node("Atan", node("Cast", ratio, to=TensorProto.FLOAT))
    angle = node("Cast", rough, to=TensorProto.DOUBLE)
    sine, cosine = node("Sin", angle), node("Sin", node("Sub", math.pi / 2, angle))
    error = node(
        "Div",
        node("Sub", node("Mul", ratio, cosine), sine),
        node("Add", node("Mul", ratio, sine), cosine),
    )
    return node("Div", node("Add", angle, error), math.pi / 2)


def _normalizer(node: _Graph, x: str, normalizer: Any) -> str:
    def norm(rows: str, p: int, floor: float) -> str:
        # ONNX Runtime 1.23 has no LpNormalization for the newest opset.
        if p == 2:
            found = node("Sqrt", node.over_rows("ReduceSumSquare", rows))
        else:
            found = node.over_rows("ReduceSum" if p else "ReduceMax", node("Abs", rows))
        return node("Max", found, floor)  # which leaves a row of zeros as it is

    if not (p := normalizer._order()) or not node.single:
        # Dividing by the largest size first keeps the sums within float64's range.
        y = node("Div", x, norm(x, 0, math.ulp(0)))
        return node("Div", y, norm(y, p, 1)) if p else y
    length = norm(x, p, 1e-300)
    is_short = (node.width or _SHORTEST_ROW) < _SHORTEST_ROW
    gain = node.rounded(node("Div", 1, node.rounded(length, is_short)))
    narrow = node("Less", node("Abs", node("Log", length)), math.log(2.0**60))
    return node("Mul", x, node("Where", narrow, gain, node("Div", 1, length)))


_FORMULAS: dict[type, Callable[[_Graph, str, Any], str]] = {
    ours.StandardScaler: _standard,
    ours.RobustScaler: _line,
    ours.LogisticScaler: _logistic,
    ours.MinMaxScaler: _minmax,
    ours.MaxAbsScaler: _maxabs,
    ours.LogScaler: _log,
    ours.ArctanScaler: _arctan,
    ours.Normalizer: _normalizer,
}


def _is_double(operator: Any) -> bool:
    return any(isinstance(each.type, DoubleTensorType) for each in operator.inputs)


def _width(operator: Any) -> int | None:
    """A ColumnTransformer may give one input for each column."""
    shapes = [each.type.shape for each in operator.inputs]
    widths: list[Any] = [shape[1] if len(shape) > 1 else None for shape in shapes]
    return None if None in widths else sum(widths)


def _set_shape(operator: Any) -> None:
    shape = [operator.inputs[0].get_first_dimension(), _width(operator)]
    operator.outputs[0].type = (DoubleTensorType if _is_double(operator) else FloatTensorType)(
        shape
    )


def _convert(
    formula: Callable[[_Graph, str, Any], str], scope: Any, operator: Any, container: Any
) -> None:
    transformer = operator.raw_operator
    # Integers are scaled in float64, and so are the entries of a sparse matrix.
    single = not transformer._fitted_on_sparse and all(
        isinstance(each.type, FloatTensorType) for each in operator.inputs
    )
    node = _Graph(
        scope, container, single, getattr(transformer, "n_features_in_", _width(operator))
    )
    parts = [node("Cast", each.full_name, to=TensorProto.DOUBLE) for each in operator.inputs]
    x = node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
    with np.errstate(all="ignore"):  # a coefficient may overflow in float32, and is then not used
        y = formula(node, x, transformer)
    kind = TensorProto.DOUBLE if _is_double(operator) else TensorProto.FLOAT
    node("Cast", y, to=kind, output=operator.outputs[0].full_name)


def register() -> None:
    for kind, formula in _FORMULAS.items():
        update_registered_converter(
            kind, f"Fastnorm{kind.__name__}", _set_shape, partial(_convert, formula)
        )
