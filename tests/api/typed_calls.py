"""What a type checker must infer. mypy checks this file, and nothing runs it."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import fastnorm

if TYPE_CHECKING:
    from typing_extensions import assert_type

Singles = NDArray[np.float32]


def calls(x: Singles, layout: str, pixels: NDArray[np.uint8]) -> None:
    assert_type(fastnorm.layer_norm(x), Singles)
    assert_type(fastnorm.group_norm(x, 2, layout=layout, return_stats=True)[0], Singles)
    assert_type(fastnorm.add_rms_norm(x, x), tuple[Singles, Singles])
    assert_type(fastnorm.lp_normalize_backward(x, x), Singles)
    assert_type(fastnorm.zscore(x, out=x), Singles)
    assert_type(fastnorm.minmax_scale(x), Singles)
    assert_type(fastnorm.normalize_images([pixels], 0.5, 0.2), Singles)
    assert_type(fastnorm.rms_norm_int8(x)[0], NDArray[np.int8])
    fastnorm.layer_norm(x, activation="swish")  # type: ignore[call-overload]
