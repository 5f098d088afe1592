# Weight norm, scaling to unit length, and folding a batch norm into a layer's weights.

cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t

from fastnorm cimport _capi as c

import numpy as np

from fastnorm import _inputs
from fastnorm._results import WeightGradients


cdef Call weight_call(v, str name, channel_axis, dtype, out):
    cdef Call call = new_call(v, name)
    cdef int rank = call.x.ndim
    cdef uint64_t kept = 0
    if channel_axis is not None:
        kept = bit(axis_index(channel_axis, rank, "channel_axis"))
    call.add_result(all_axes(rank) & ~kept, out, dtype)
    call.parameter_axes = kept
    return call


cdef cnp.ndarray gains(Call call, g):
    """Checks the shape of `g`, and returns it in the shape of the axes that are not reduced."""
    cdef cnp.ndarray a = without_mask(call.take(g, "g", call.parameter_axes), g, "g")
    flat = kept_shape(call.x, call.axes)
    given = shape_of(a)
    if given == flat:
        return a
    spread = tuple([1 if call.axes & bit(i) else call.x.shape[i] for i in range(call.x.ndim)])
    if given != spread and (flat or given != (1,)):
        raise ValueError(f"g must have shape {flat} or {spread}, got {given}")
    return a.reshape(flat)


cdef int32_t norm_order(p) except -1:
    cdef double order = number(p, "p")
    if order != 1 and order != 2:
        raise ValueError(f"p must be 1 or 2, got {p}")
    return <int32_t>order


def weight_norm(v, g, *, channel_axis=0, dtype=None, out=None):
    """Weight normalization (Salimans and Kingma 2016): ``g * v / norm(v)``.

    Parameters
    ----------
    v : array_like
        The directions. A zero vector stays zero.
    g : array_like
        One length for each output channel: flat, or shaped like ``(O, 1, 1, 1)``.
    channel_axis : int or None
        The one axis that is kept. None takes one norm of the whole array, which is what PyTorch
        means by ``dim=-1``.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `v`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `v`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fastnorm.weight_norm([[3.0, 4.0], [0.0, 0.0]], [10.0, 1.0])
    array([[6., 8.],
           [0., 0.]])
    """
    cdef Call call = weight_call(v, "v", channel_axis, dtype, out)
    flat = gains(call, g)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr gain = call.required(flat, "g")
    return call.finish(c.fastnorm_weight_norm(source, call.axes, gain, call.result, call.enter()))


def weight_norm_backward(dy, v, g, *, channel_axis=0, out=None):
    """The gradients of `weight_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    v : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    g : array_like
        One length for each output channel: flat, or shaped like ``(O, 1, 1, 1)``.
    channel_axis : int or None
        The one axis that is kept. None takes one norm of the whole array, which is what PyTorch
        means by ``dim=-1``.
    out : ndarray, optional
        Receives ``dv``. It may be `dy`.

    Returns
    -------
    dv, dg : named tuple

    Examples
    --------
    >>> fastnorm.weight_norm_backward([[1.0, 0.0]], [[3.0, 4.0]], [5.0]).dv
    array([[ 0.64, -0.48]])
    """
    cdef Call call = weight_call(v, "v", channel_axis, OWN_TYPE, out)
    flat = gains(call, g)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef c.ArrayPtr dgain
    cdef c.ArrayPtr gain = call.required(flat, "g")
    dg = call.gradient(flat, &dgain)
    call.leave(c.fastnorm_weight_norm_backward(
        upstream, source, call.axes, gain, call.result, dgain, call.enter()))
    return WeightGradients(call.y, dg.reshape(np.shape(g)))


def lp_normalize(x, p=2, *, axis=-1, dtype=None, out=None):
    """Scale each slice to a length of 1. A zero vector stays zero.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    p : {1, 2}
        The order of the norm.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fastnorm.lp_normalize([1.0, -3.0], p=1)
    array([ 0.25, -0.75])
    """
    if not cnp.PyArray_CheckExact(x):
        _inputs.refuse_sparse_vectors(x)
    cdef Call call = axis_call(x, axis, dtype, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef int32_t order = norm_order(p)
    return call.finish(c.fastnorm_lp_normalize(source, call.axes, order, call.result, call.enter()))


def lp_normalize_backward(dy, x, p=2, *, axis=-1, out=None):
    """The gradient of `lp_normalize`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    p : {1, 2}
        The order of the norm.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx : ndarray

    Examples
    --------
    >>> fastnorm.lp_normalize_backward([1.0, 0.0], [3.0, 4.0])
    array([ 0.128, -0.096])
    """
    cdef Call call = axis_call(x, axis, OWN_TYPE, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef int32_t order = norm_order(p)
    return call.finish(c.fastnorm_lp_normalize_backward(
        upstream, source, call.axes, order, call.result, call.enter()))


def fold_batch_norm(
    kernel, kernel_bias, running_mean, running_var, weight=None, bias=None, eps=1e-5, *,
    channel_axis=0
):
    """Merge an inference batch norm into the convolution or linear layer before it.

    Parameters
    ----------
    kernel : array_like
        The layer's weights.
    kernel_bias : array_like of shape (C,) or None
        The layer's bias.
    running_mean, running_var : array_like of shape (C,)
        The batch norm's statistics.
    weight, bias : array_like of shape (C,), optional
        The batch norm's parameters.
    eps : float
        Added to the biased variance.
    channel_axis : int
        The kernel's axis of output channels.

    Returns
    -------
    kernel, bias : ndarray
        Both of the kernel's float type.

    Examples
    --------
    >>> fastnorm.fold_batch_norm([[2.0, 4.0]], None, [1.0], [4.0], eps=0)
    (array([[1., 2.]]), array([-0.5]))
    """
    channel_axis = whole_number(channel_axis, "channel_axis")
    cdef Call call = weight_call(kernel, "kernel", channel_axis, None, None)
    cdef int axis = axis_index(channel_axis, call.x.ndim, "channel_axis")
    folded_bias = np.empty(call.x.shape[axis], call.y.descr)
    call.running.mean = call.required(running_mean, "running_mean")
    call.running.var = call.required(running_var, "running_var")
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr shift = call.parameter(kernel_bias, "kernel_bias")
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef c.ArrayPtr folded = call.describe(folded_bias)
    cdef double epsilon = number(eps, "eps")
    call.leave(c.fastnorm_fold_batch_norm(
        source, axis, shift, &call.running, w, b, epsilon, call.result, folded, call.enter()))
    return call.y, folded_bias
