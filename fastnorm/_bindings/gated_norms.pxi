# RMS norm with a gate, or with a residual that is added after it.

from fastnorm cimport _capi as c

from fastnorm._results import GatedGradients

cdef dict GATE_FUNCTIONS = {"silu": c.FASTNORM_GATE_SILU, "sigmoid": c.FASTNORM_GATE_SIGMOID}


cdef c.Gating gating_for(gate_activation, bint gate_first) except *:
    return c.Gating(choice(gate_activation, GATE_FUNCTIONS, "gate_activation"), gate_first)


def gated_rms_norm(
    x, gate, weight=None, eps=1e-6, *, axis=-1, gate_first=False, gate_activation="silu",
    dtype=None, out=None
):
    """``rms_norm(x, weight) * f(gate)``, as in Qwen3-Next, in one pass over memory.

    With `gate_first` it is ``rms_norm(x * f(gate), weight)``, as in Mamba-2. To normalize groups
    of channels, reshape the arguments so that each group is a row.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    gate : array_like
        Of `x`'s shape.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    gate_first : bool
        Apply the gate before the norm.
    gate_activation : {"silu", "sigmoid"}
        The function ``f``.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x` or `gate`.

    Returns
    -------
    y : ndarray

    Examples
    --------
    >>> fastnorm.gated_rms_norm([1.0, -7.0], [0.0, 0.0], eps=0, gate_activation="sigmoid")
    array([ 0.1, -0.7])
    """
    cdef Call call = axis_call(x, axis, dtype, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr g = call.input_like_x(gate, "gate")
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef double epsilon = number(eps, "eps")
    cdef c.Gating gating = gating_for(gate_activation, gate_first)
    return call.finish(c.fastnorm_gated_rms_norm(
        source, g, call.axes, w, epsilon, &gating, call.result, call.enter()))


def gated_rms_norm_backward(
    dy, x, gate, weight=None, eps=1e-6, *, axis=-1, gate_first=False, gate_activation="silu",
    out=None
):
    """The gradients of `gated_rms_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    gate : array_like
        Of `x`'s shape.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    gate_first : bool
        The gate came before the norm.
    gate_activation : {"silu", "sigmoid"}
        The function of the gate.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx, dgate, dweight : named tuple
        Each has the shape and float type of its argument. ``dweight`` is None where that was.

    Examples
    --------
    >>> fastnorm.gated_rms_norm_backward([1.0, 1.0], [1.0, -7.0], [0.0, 0.0], eps=0).dgate
    array([ 0.1, -0.7])
    """
    cdef Call call = axis_call(x, axis, OWN_TYPE, out)
    cdef c.ArrayPtr dg, dw
    gates = without_mask(call.take(gate, "gate", 0), gate, "gate")
    dgate = call.output_like_x(None, result_type(gates), "dgate", &dg)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef c.ArrayPtr g = call.input_like_x(gates, "gate")
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef double epsilon = number(eps, "eps")
    cdef c.Gating gating = gating_for(gate_activation, gate_first)
    result = GatedGradients(call.y, dgate, call.gradient(weight, &dw))
    call.leave(c.fastnorm_gated_rms_norm_backward(
        upstream, source, g, call.axes, w, epsilon, &gating, call.result, dg, dw, call.enter()))
    return result


def rms_norm_add(x, residual, weight=None, eps=1e-6, *, axis=-1, dtype=None, out=None):
    """``residual + rms_norm(x, weight)``, as in Gemma 2 and OLMo 2, in one pass over memory.

    The gradient of the residual is ``dy`` itself, and `rms_norm_backward` gives the others.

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
        Of the result, which is rounded once. The default is `out`'s, else that of
        ``x + residual``, or float64 where that is an integer.
    out : ndarray, optional
        Receives the result. It may be `x` or `residual`.

    Returns
    -------
    y : ndarray

    Examples
    --------
    >>> fastnorm.rms_norm_add([1.0, -7.0], [10.0, 20.0], eps=0)
    array([10.2, 18.6])
    """
    cdef Call call = new_call(x, "x")
    # Under this name, its unit must be that of the result, and not that of x.
    addend = without_mask(call.take(residual, "the residual", 0), residual, "residual")
    if dtype is None and out is None:
        dtype = sum_type(call.x, addend)
    call.add_result(axis_mask(axis, call.x.ndim), out, dtype)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr r = call.input_like_x(addend, "residual")
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef double epsilon = number(eps, "eps")
    return call.finish(
        c.fastnorm_rms_norm_add(source, r, call.axes, w, epsilon, call.result, call.enter()))
