"""The flat C functions as ctypes functions, which Numba can call from compiled code.

Each takes the addresses of dense float32 arrays in C order, such as ``x.ctypes.data``, and 0 for a
`weight` or `bias` that is absent. Nothing can check an address, so the caller answers for the type,
the size and the lifetime of each array. Each returns the C status: 0, or a negative one if it
refused its arguments and wrote nothing. ``include/fastnorm.h`` describes them.

Examples
--------
>>> from fastnorm.lowlevel import rms_norm_f32
>>> x = np.float32([[3, 4], [1, 1]])
>>> rms_norm_f32(x.ctypes.data, 0, 1e-6, x.ctypes.data, *x.shape)
0
>>> x.round(2).tolist() == np.float32([[0.85, 1.13], [1, 1]]).tolist()
True
"""

from collections.abc import Callable
from ctypes import CFUNCTYPE, c_double, c_int32, c_int64, c_void_p
from typing import Any

from fastnorm._core import flat_addresses

__all__ = ["add_rms_norm_f32", "layer_norm_f32", "rms_norm_f32", "rms_norm_int8_f32", "softmax_f32"]

# The arguments that are not addresses.
_NUMBERS: dict[str, Any] = {
    "eps": c_double,
    "scale": c_double,
    "block": c_int64,
    "rows": c_int64,
    "width": c_int64,
}


def _function(name: str, parameters: str) -> Callable[..., int]:
    types = (_NUMBERS.get(parameter, c_void_p) for parameter in parameters.split(", "))
    function = CFUNCTYPE(c_int32, *types)(flat_addresses()[name])
    function.__doc__ = f"{name}({parameters}) -> status"
    return function


layer_norm_f32 = _function("layer_norm_f32", "x, weight, bias, eps, y, rows, width")
rms_norm_f32 = _function("rms_norm_f32", "x, weight, eps, y, rows, width")
add_rms_norm_f32 = _function("add_rms_norm_f32", "x, residual, weight, eps, y, sum, rows, width")
rms_norm_int8_f32 = _function("rms_norm_int8_f32", "x, weight, eps, block, q, scales, rows, width")
softmax_f32 = _function("softmax_f32", "x, scale, y, rows, width")
