"""The type aliases that the package's annotations share."""

from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Axis = int | tuple[int, ...] | None
Activation = Literal["relu", "leaky_relu", "silu", "gelu", "gelu_tanh"] | None
GateActivation = Literal["silu", "sigmoid"]
NanPolicy = Literal["propagate", "omit", "raise"]
# This includes str, because a layout may be in any letter case or come from a variable.
Layout = Literal["NCHW", "NHWC"] | str
# In an overload, this says that the result has the float type of the input.
Float = TypeVar("Float", bound=np.floating[Any])
# The data, indices and indptr of a sparse matrix.
Entries = tuple[Array, Array, Array]
QuantileMethod = Literal["linear", "lower", "higher", "nearest", "midpoint"]
Clip = tuple[float | None, float | None]
