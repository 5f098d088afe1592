"""Names for annotations."""

from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Axis = int | tuple[int, ...] | None
Activation = Literal["relu", "leaky_relu", "silu", "gelu", "gelu_tanh"] | None
NanPolicy = Literal["propagate", "omit", "raise"]
# Any letter case is taken, and so is a variable of type str.
Layout = Literal["NCHW", "NHWC"] | str
# A type that a result keeps.
Float = TypeVar("Float", bound=np.floating[Any])
# The data, indices and indptr of a sparse matrix.
Entries = tuple[Array, Array, Array]
