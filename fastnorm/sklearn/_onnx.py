"""The interface to skl2onnx: adding nodes to a graph, and registering converters."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType


class Graph:
    """Adds nodes to an ONNX graph. An operand is the name of a tensor, or else a constant."""

    def __init__(self, scope: Any, container: Any, single: bool, width: int | None) -> None:
        self.scope, self.container = scope, container
        self.single = single  # whether to round as the dense float32 kernels do
        self.width = width
        self.opset: int = container.target_opset

    def constant(self, value: Any, kind: int = TensorProto.DOUBLE) -> str:
        array = np.asarray(value)
        name = str(self.scope.get_unique_variable_name("constant"))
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

    def rounded(self, x: str, in_float32: Any = True) -> str:
        """Rounds `x` to float32's precision in the features where `in_float32` is true."""
        if not np.any(in_float32):
            return x
        y = self("Cast", self("Cast", x, to=TensorProto.FLOAT), to=TensorProto.DOUBLE)
        if np.all(in_float32):
            return y
        return self("Where", self.constant(in_float32, TensorProto.BOOL), y, x)

    def log1p(self, x: str) -> str:
        """ONNX has no such operator. The second term restores what adding 1 rounded away."""
        total = self("Add", x, 1)
        lost = self("Sub", x, self("Sub", total, 1))
        return self("Add", self("Log", total), self("Div", lost, total))

    # ONNX Runtime has Clip for float64 only from opset 12 on. These two replace it, and also keep
    # NaN.
    def at_most(self, x: str, high: float) -> str:
        return self("Where", self("Greater", x, high), high, x)

    def clipped(self, x: str, low: float, high: float) -> str:
        return self.at_most(self("Where", self("Less", x, low), low, x), high)


# A formula adds the nodes that transform the named tensor, and returns the name of the result.
Formula = Callable[[Graph, str, Any], str]


def _is_double(operator: Any) -> bool:
    return any(isinstance(each.type, DoubleTensorType) for each in operator.inputs)


def _width(operator: Any) -> int | None:
    """The number of input columns, if known. A ColumnTransformer may give an input for each."""
    shapes = [each.type.shape for each in operator.inputs]
    widths: list[Any] = [shape[1] if len(shape) > 1 else None for shape in shapes]
    return None if None in widths else sum(widths)


def _set_shape(operator: Any) -> None:
    shape = [operator.inputs[0].get_first_dimension(), _width(operator)]
    operator.outputs[0].type = (DoubleTensorType if _is_double(operator) else FloatTensorType)(
        shape
    )


def _convert(formula: Formula, scope: Any, operator: Any, container: Any) -> None:
    transformer = operator.raw_operator
    # Integers are scaled in float64, and so are the entries of a sparse matrix.
    single = not transformer._fitted_on_sparse and all(
        isinstance(each.type, FloatTensorType) for each in operator.inputs
    )
    node = Graph(scope, container, single, getattr(transformer, "n_features_in_", _width(operator)))
    parts = [node("Cast", each.full_name, to=TensorProto.DOUBLE) for each in operator.inputs]
    x = node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
    with np.errstate(all="ignore"):  # a coefficient may overflow in float32, and is then not used
        y = formula(node, x, transformer)
    kind = TensorProto.DOUBLE if _is_double(operator) else TensorProto.FLOAT
    node("Cast", y, to=kind, output=operator.outputs[0].full_name)


def register(formulas: dict[type, Formula]) -> None:
    for kind, formula in formulas.items():
        update_registered_converter(
            kind, f"Fastnorm{kind.__name__}", _set_shape, partial(_convert, formula)
        )
