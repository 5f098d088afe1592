"""Names for annotations."""

from typing import Any, Literal

from numpy.typing import NDArray

Array = NDArray[Any]
Axis = int | tuple[int, ...] | None
Activation = Literal["relu", "silu", "gelu", "gelu_tanh"] | None
NanPolicy = Literal["propagate", "omit", "raise"]
