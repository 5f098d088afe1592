# Layer and RMS norm with a result that is quantized to int8.

cimport numpy as cnp
from libc.float cimport FLT_MAX, FLT_MIN
from libc.stdint cimport int64_t

from fastnorm cimport _capi as c

import numpy as np

cdef cnp.dtype INT8 = np.dtype(np.int8)


cdef c.Quantization quantization_of(scale, block, int64_t width) except *:
    cdef int64_t run = 0 if block is None else integer(block, "block")
    if block is not None and (run < 1 or width % run):
        raise ValueError(f"block must be positive and divide the row of {width}, got {block}")
    if scale is None:
        return c.Quantization(0, run, NULL)
    cdef double fixed = number(scale, "scale")
    if not FLT_MIN <= fixed <= FLT_MAX:
        raise ValueError(f"scale must be positive and fit a float32, got {scale}")
    return c.Quantization(fixed, 0, NULL)


cdef tuple quantized_norm(bint centred, x, weight, bias, eps, scale, block, out):
    cdef Call call = new_call(x, "x")
    if call.x.ndim == 0:
        raise ValueError("x must have at least 1 axis, got shape ()")
    call.parameter_axes = bit(call.x.ndim - 1)
    cdef int64_t width = call.x.shape[call.x.ndim - 1]
    cdef c.Quantization settings = quantization_of(scale, block, width)
    cdef cnp.ndarray q
    if out is None:
        q = new_in_order(call.x, cnp.NPY_CORDER, INT8)
        call.result = call.describe(q)
    else:
        q = checked_output(out, "out", False)
        check_shape(q, call.x, "out")
        check_type(q, INT8, "out")
        dense = cnp.PyArray_IS_C_CONTIGUOUS(q)
        call.result = call.add_output(q, "out", None if dense else np.empty(shape_of(q), INT8))
    runs = width // settings.block if settings.block else 1
    cdef cnp.ndarray scales = np.empty((*shape_of(q)[:-1], runs), FLOAT32)
    settings.scales = <float *>scales.data
    cdef c.ArrayPtr source = call.add_input(call.x, False)
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    if centred:
        call.leave(c.fastnorm_layer_norm_int8(
            source, w, b, epsilon, &settings, call.result, call.enter()))
    else:
        call.leave(c.fastnorm_rms_norm_int8(
            source, w, epsilon, &settings, call.result, call.enter()))
    return q, scales


def layer_norm_int8(x, weight=None, bias=None, eps=1e-5, *, scale=None, block=None, out=None):
    """Layer norm over the last axis, into int8: ``q = clip(rint(y / scale), -128, 127)``.

    ``y`` is the norm's float32 result, which is never stored.

    Parameters
    ----------
    x : array_like
        The data, of one or more axes.
    weight, bias : array_like, optional
        Of the last axis's length ``D``, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the biased variance.
    scale : float, optional
        A fixed positive scale. Without it, each row or block has ``max(abs(y)) / 127``.
    block : int, optional
        Gives each run of this many elements its own scale. It must divide ``D``.
    out : ndarray of int8, optional
        Receives ``q``.

    Returns
    -------
    q : ndarray of int8
        C-contiguous. It is 0 in a row with NaN.
    scale : ndarray of float32
        Of shape ``(..., D // block)``, or ``(..., 1)`` without `block` or for a fixed scale. It is
        0 for a run of zeros, and NaN for a row with NaN.

    Examples
    --------
    >>> fastnorm.layer_norm_int8([1.0, 3.0], eps=0, scale=0.01)
    (array([-100,  100], dtype=int8), array([0.01], dtype=float32))
    """
    return quantized_norm(True, x, weight, bias, eps, scale, block, out)


def rms_norm_int8(x, weight=None, eps=1e-6, *, scale=None, block=None, out=None):
    """RMS norm over the last axis, into int8: ``q = clip(rint(y / scale), -128, 127)``.

    ``y`` is the norm's float32 result, which is never stored.

    Parameters
    ----------
    x : array_like
        The data, of one or more axes.
    weight : array_like, optional
        Of the last axis's length ``D``, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square.
    scale : float, optional
        A fixed positive scale. Without it, each row or block has ``max(abs(y)) / 127``.
    block : int, optional
        Gives each run of this many elements its own scale. It must divide ``D``.
    out : ndarray of int8, optional
        Receives ``q``.

    Returns
    -------
    q : ndarray of int8
        C-contiguous. It is 0 in a row with NaN.
    scale : ndarray of float32
        Of shape ``(..., D // block)``, or ``(..., 1)`` without `block` or for a fixed scale. It is
        0 for a run of zeros, and NaN for a row with NaN.

    Examples
    --------
    >>> fastnorm.rms_norm_int8([1.0, -7.0])[0]
    array([  18, -127], dtype=int8)
    """
    return quantized_norm(False, x, weight, None, eps, scale, block, out)
