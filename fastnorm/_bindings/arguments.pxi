# Checks and converts the arguments that are not arrays: numbers, named options and axes.
#
# A parameter called `name`, here and in the other files, is the argument's name in error messages.

from cpython.float cimport PyFloat_AS_DOUBLE
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint64_t

from fastnorm cimport _capi as c

import operator

import numpy as np

cdef dict ACTIVATIONS = {
    None: c.FASTNORM_IDENTITY, "relu": c.FASTNORM_RELU, "silu": c.FASTNORM_SILU,
    "gelu": c.FASTNORM_GELU, "gelu_tanh": c.FASTNORM_GELU_TANH, "leaky_relu": c.FASTNORM_LEAKY_RELU}
cdef dict NAN_POLICIES = {
    "propagate": c.FASTNORM_NAN_PROPAGATE, "omit": c.FASTNORM_NAN_OMIT,
    "raise": c.FASTNORM_NAN_RAISE}
cdef dict LAYOUTS = {"NCHW": c.FASTNORM_NCHW, "NHWC": c.FASTNORM_NHWC}


cdef double number(value, str name) except? -1:
    if type(value) is float:
        return PyFloat_AS_DOUBLE(value)
    try:
        return value
    except TypeError:
        raise TypeError(f"{name} must be a real number, got {value!r}") from None
    except OverflowError:
        raise ValueError(f"{name} must fit a float64, got a larger number") from None


cdef c.Interval interval(pair, str name) except *:
    try:
        low, high = pair
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a pair of numbers, got {pair!r}") from None
    return c.Interval(number(low, name), number(high, name))


cdef c.Interval *limits_of(clip, c.Interval *limits) except? NULL:
    """Reads an optional `clip` into `limits`. As in np.clip, None leaves one side open."""
    if clip is None:
        return NULL
    if isinstance(clip, (tuple, list)) and len(clip) == 2:
        clip = -np.inf if clip[0] is None else clip[0], np.inf if clip[1] is None else clip[1]
    limits[0] = interval(clip, "clip")
    return limits


cdef object whole_number(value, str name):
    if type(value) is int:
        return value
    if not isinstance(value, (bool, np.bool_)):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name} must be an integer, got {value!r}")


cdef int64_t integer(value, str name) except? -1:
    """Saturates at the limits of int64. Callers refuse or clip values far below those limits."""
    value = whole_number(value, name)
    try:
        return value
    except OverflowError:
        return INT64_MAX if value > 0 else INT64_MIN


cdef int32_t choice(value, dict choices, str name) except -1:
    if (value is None or isinstance(value, str)) and value in choices:
        return choices[value]
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


cdef int32_t layout_code(layout, str name="layout") except -1:
    if isinstance(layout, str) and layout not in LAYOUTS and layout.upper() in LAYOUTS:
        layout = layout.upper()
    return choice(layout, LAYOUTS, name)


cdef int axis_index(axis, int rank, str name) except -1:
    cdef int64_t index = integer(axis, name)
    if not -rank <= index < rank:
        raise np.exceptions.AxisError(axis, rank, None if name == "axis" else name)
    return index + rank if index < 0 else index


cdef inline uint64_t bit(int axis) noexcept:
    return <uint64_t>1 << axis


cdef inline uint64_t all_axes(int rank) noexcept:
    return ~<uint64_t>0 >> (64 - rank) if rank else 0


cdef uint64_t axis_mask(axis, int rank) except? 0:
    """Converts an `axis` argument to a mask that has bit i set if axis i is reduced."""
    cdef uint64_t mask = 0
    cdef uint64_t one
    if axis is None:
        return all_axes(rank)
    if not isinstance(axis, tuple):
        if isinstance(axis, list):
            raise TypeError(f"axis must be an integer, a tuple or None, got the list {axis}")
        return bit(axis_index(axis, rank, "axis"))
    for each in axis:
        one = bit(axis_index(each, rank, "axis"))
        if mask & one:
            raise ValueError(f"axis must not name an axis twice, got {axis}")
        mask |= one
    if not mask:
        raise ValueError("axis must name at least one axis, got ()")
    return mask
