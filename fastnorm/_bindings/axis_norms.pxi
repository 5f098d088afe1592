# Layer and RMS norm, which reduce any given axes, alone or after a residual sum.

cimport numpy as cnp

from fastnorm cimport _capi as c

import numpy as np

from fastnorm._results import Gradients, RMSGradients


cdef Call axis_call(x, axis, dtype, out):
    cdef Call call = new_call(x, "x")
    call.add_result(axis_mask(axis, call.x.ndim), out, dtype)
    return call


cdef Call norm_call(x, axis, activation, negative_slope, where, dtype, out):
    cdef Call call = activated(maskable_call(x, "x"), activation, negative_slope)
    call.add_result(axis_mask(axis, call.x.ndim), out, dtype)
    call.add_selection(where)
    return call


def layer_norm(
    x, weight=None, bias=None, eps=1e-5, *, axis=-1, activation=None, negative_slope=0.01,
    where=None, dtype=None, out=None, return_stats=False
):
    """Layer normalization: ``activation((x - mean) / sqrt(var + eps) * weight + bias)``.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    weight, bias : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the biased variance.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.
    return_stats : bool
        Also return each slice's statistics.

    Returns
    -------
    y : ndarray
    stats : object
        With `return_stats`. Its float64 arrays ``mean``, ``var`` and ``rstd`` have the shape of
        the other axes. `layer_norm_backward` takes it.

    Examples
    --------
    >>> fastnorm.layer_norm([[1.0, 3.0], [10.0, 50.0]], eps=0)
    array([[-1.,  1.],
           [-1.,  1.]])
    """
    cdef Call call = norm_call(x, axis, activation, negative_slope, where, dtype, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_out(kept_shape(call.x, call.axes), 1) if return_stats else NULL
    return call.finish(
        c.fastnorm_layer_norm(source, call.axes, w, b, epsilon, call.result, s, call.enter()))


def rms_norm(
    x, weight=None, eps=1e-6, *, axis=-1, activation=None, negative_slope=0.01, where=None,
    dtype=None, out=None, return_stats=False
):
    """Root mean square normalization: ``activation(x / sqrt(mean(x**2) + eps) * weight)``.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square. The default is Keras's; PyTorch's is the epsilon of float32,
        or of float64 for float64.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.
    return_stats : bool
        Also return each slice's statistics.

    Returns
    -------
    y : ndarray
    stats : object
        With `return_stats`. Its ``mean`` is 0, and ``var`` is the mean square.

    Examples
    --------
    >>> fastnorm.rms_norm([1.0, -7.0], eps=0)
    array([ 0.2, -1.4])
    """
    cdef Call call = norm_call(x, axis, activation, negative_slope, where, dtype, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_out(kept_shape(call.x, call.axes), 0) if return_stats else NULL
    return call.finish(
        c.fastnorm_rms_norm(source, call.axes, w, epsilon, call.result, s, call.enter()))


cdef cnp.dtype sum_type(cnp.ndarray x, cnp.ndarray residual):
    """The type of NumPy's `x + residual`, or float64 if that is not a float type."""
    if x.descr.type_num == residual.descr.type_num:
        return result_type(x)
    dtype = np.add.resolve_dtypes((native_type(x), native_type(residual), None))[2]
    return dtype if is_float(type_code(dtype)) else FLOAT64


cdef tuple add_norm(
    bint centred, x, residual, weight, bias, eps, axis, dtype, out, bint return_stats
):
    if out is None:
        out = (None, None)
    if not isinstance(out, (tuple, list)) or len(out) != 2:
        raise TypeError(f"out must be a pair (y, sum), got {type(out).__name__}")
    cdef Call call = axis_call(x, axis, dtype, out[0])
    cdef c.ArrayPtr total
    addend = without_mask(call.take(residual, "residual", 0), residual, "residual")
    summed = call.output_like_x(out[1], sum_type(call.x, addend), "out[1]", &total)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr r = call.input_like_x(addend, "residual")
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    if return_stats:
        call.options.sum_stats = call.stats_out(kept_shape(call.x, call.axes), centred)
    if centred:
        call.leave(c.fastnorm_add_layer_norm(
            source, r, call.axes, w, b, epsilon, call.result, total, call.enter()))
    else:
        call.leave(c.fastnorm_add_rms_norm(
            source, r, call.axes, w, epsilon, call.result, total, call.enter()))
    return (call.y, summed, new_stats(call.stats_arrays)) if return_stats else (call.y, summed)


def add_layer_norm(
    x, residual, weight=None, bias=None, eps=1e-5, *, axis=-1, dtype=None, out=None,
    return_stats=False
):
    """Add a residual and apply `layer_norm` to the sum, in one pass over memory.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    residual : array_like
        Of `x`'s shape.
    weight, bias : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the biased variance.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    dtype : float type, optional
        Of ``y``. The default is that of its `out`, else `x`'s. The sum always has the type of
        ``x + residual``, or float64 where that is an integer.
    out : pair of ndarray or None, optional
        Receives ``(y, sum)``. Either may be None, `x` or `residual`.
    return_stats : bool
        Also return the statistics of the sum, which the plain norm's backward function takes.

    Returns
    -------
    y, sum : ndarray
        The sum is rounded to its type before it is normalized. The gradient of both
        inputs is `layer_norm_backward` at it.
    stats : object
        With `return_stats`. It has the float64 arrays ``mean``, ``var`` and ``rstd``.

    Examples
    --------
    >>> fastnorm.add_layer_norm([1.0, 2.0], [0.0, 1.0], eps=0)
    (array([-1.,  1.]), array([1., 3.]))
    """
    return add_norm(True, x, residual, weight, bias, eps, axis, dtype, out, return_stats)


def add_rms_norm(
    x, residual, weight=None, eps=1e-6, *, axis=-1, dtype=None, out=None, return_stats=False
):
    """Add a residual and apply `rms_norm` to the sum, in one pass over memory.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    residual : array_like
        Of `x`'s shape.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    dtype : float type, optional
        Of ``y``. The default is that of its `out`, else `x`'s. The sum always has the type of
        ``x + residual``, or float64 where that is an integer.
    out : pair of ndarray or None, optional
        Receives ``(y, sum)``. Either may be None, `x` or `residual`.
    return_stats : bool
        Also return the statistics of the sum, which the plain norm's backward function takes.

    Returns
    -------
    y, sum : ndarray
        The sum is rounded to its type before it is normalized. The gradient of both inputs is
        `rms_norm_backward` at it.
    stats : object
        With `return_stats`. It has the float64 arrays ``mean``, ``var`` and ``rstd``.

    Examples
    --------
    >>> fastnorm.add_rms_norm([1.0, 3.0], [0.0, 4.0], eps=0)
    (array([0.2, 1.4]), array([1., 7.]))
    """
    return add_norm(False, x, residual, weight, None, eps, axis, dtype, out, return_stats)


def layer_norm_backward(
    dy, x, weight=None, bias=None, eps=1e-5, *, axis=-1, activation=None, negative_slope=0.01,
    where=None, out=None, stats=None
):
    """The gradients of `layer_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    weight, bias : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the biased variance.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        The one that followed the norm.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0 and
        adds nothing to the other gradients.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.
    stats : object, optional
        From the forward call's `return_stats`. Without it they are computed again.

    Returns
    -------
    dx, dweight, dbias : named tuple
        A parameter's gradient has its shape and float type, and is None where it was.

    Examples
    --------
    >>> fastnorm.layer_norm_backward([1.0, 2.0], [0.0, 4.0], np.ones(2), eps=0).dweight
    array([-1.,  2.])
    """
    cdef Call call = norm_call(x, axis, activation, negative_slope, where, OWN_TYPE, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef c.ArrayPtr dw, db
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_in(stats, kept_shape(call.x, call.axes), 1)
    result = Gradients(call.y, call.gradient(weight, &dw), call.gradient(bias, &db))
    call.leave(c.fastnorm_layer_norm_backward(
        upstream, source, call.axes, w, b, epsilon, s, call.result, dw, db, call.enter()))
    return result


def rms_norm_backward(
    dy, x, weight=None, eps=1e-6, *, axis=-1, activation=None, negative_slope=0.01, where=None,
    out=None, stats=None
):
    """The gradients of `rms_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square. The default is Keras's; PyTorch's is the epsilon of float32,
        or of float64 for float64.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        The one that followed the norm.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0 and
        adds nothing to the other gradients.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.
    stats : object, optional
        From the forward call's `return_stats`. Without it they are computed again.

    Returns
    -------
    dx, dweight : named tuple

    Examples
    --------
    >>> fastnorm.rms_norm_backward([1.0, 0.0], [3.0, 4.0], eps=0).dx.round(6)
    array([ 0.181019, -0.135765])
    """
    cdef Call call = norm_call(x, axis, activation, negative_slope, where, OWN_TYPE, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef c.ArrayPtr dw
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_in(stats, kept_shape(call.x, call.axes), 0)
    result = RMSGradients(call.y, call.gradient(weight, &dw))
    call.leave(c.fastnorm_rms_norm_backward(
        upstream, source, call.axes, w, epsilon, s, call.result, dw, call.enter()))
    return result
