"""skl2onnx's converters for the transformers of fastnorm.sklearn."""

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


class _Graph:
    """Adds nodes. An operand is the name of a tensor, or else a constant."""

    def __init__(self, scope: Any, container: Any) -> None:
        self.scope, self.container = scope, container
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


def _linear(node: _Graph, x: str, scaler: Any) -> str:
    centre, scale = scaler._line()
    return node("Div", node("Sub", x, centre), scale)


def _logistic(node: _Graph, x: str, scaler: Any) -> str:
    return node("Sigmoid", node("Div", node("Sub", x, scaler.mean_), scaler.scale_))


def _minmax(node: _Graph, x: str, scaler: Any) -> str:
    (low, high), ends = scaler.feature_range, scaler._ends()
    if ends is None:
        y = node("Add", node("Mul", x, scaler.scale_), scaler.min_)
    else:
        shares = node("Div", node("Sub", x, ends[0]), ends[1] - ends[0])
        y = node("Add", node("Mul", shares, high - low), low)
    return node("Clip", y, low, high) if scaler.clip else y


def _maxabs(node: _Graph, x: str, scaler: Any) -> str:
    y = node("Div", x, scaler.scale_)
    return node("Clip", y, -1, 1) if scaler.clip else y


def _log(node: _Graph, x: str, scaler: Any) -> str:
    logarithm = node("Mul", node("Sign", x), node("Log", node("Add", node("Abs", x), 1)))
    return node("Div", logarithm, np.log1p(scaler._largest()))


def _arctan(node: _Graph, x: str, scaler: Any) -> str:
    # ONNX Runtime has Atan for float32 only.
    ratio = node("Cast", node("Div", x, scaler.scale), to=TensorProto.FLOAT)
    return node("Mul", node("Cast", node("Atan", ratio), to=TensorProto.DOUBLE), 2 / math.pi)


def _normalizer(node: _Graph, x: str, normalizer: Any) -> str:
    # ONNX Runtime 1.23 has no LpNormalization for the newest opset.
    if (p := normalizer._order()) == 2:
        norm = node("Sqrt", node.over_rows("ReduceSumSquare", x))
    else:
        norm = node.over_rows("ReduceSum" if p else "ReduceMax", node("Abs", x))
    return node("Div", x, node("Max", norm, math.ulp(0)))


_FORMULAS: dict[type, Callable[[_Graph, str, Any], str]] = {
    ours.StandardScaler: _linear,
    ours.RobustScaler: _linear,
    ours.LogisticScaler: _logistic,
    ours.MinMaxScaler: _minmax,
    ours.MaxAbsScaler: _maxabs,
    ours.LogScaler: _log,
    ours.ArctanScaler: _arctan,
    ours.Normalizer: _normalizer,
}


def _is_double(operator: Any) -> bool:
    return any(isinstance(each.type, DoubleTensorType) for each in operator.inputs)


def _set_shape(operator: Any) -> None:
    """A ColumnTransformer may give one input for each column."""
    shapes = [each.type.shape for each in operator.inputs]
    widths: list[Any] = [shape[1] if len(shape) > 1 else None for shape in shapes]
    shape = [operator.inputs[0].get_first_dimension(), None if None in widths else sum(widths)]
    operator.outputs[0].type = (DoubleTensorType if _is_double(operator) else FloatTensorType)(
        shape
    )


def _convert(
    formula: Callable[[_Graph, str, Any], str], scope: Any, operator: Any, container: Any
) -> None:
    node = _Graph(scope, container)
    parts = [node("Cast", each.full_name, to=TensorProto.DOUBLE) for each in operator.inputs]
    y = formula(
        node, node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0], operator.raw_operator
    )
    kind = TensorProto.DOUBLE if _is_double(operator) else TensorProto.FLOAT
    node("Cast", y, to=kind, output=operator.outputs[0].full_name)


def register() -> None:
    for kind, formula in _FORMULAS.items():
        update_registered_converter(
            kind, f"Fastnorm{kind.__name__}", _set_shape, partial(_convert, formula)
        )
