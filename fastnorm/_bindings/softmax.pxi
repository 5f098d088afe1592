# Softmax and its logarithm.

from fastnorm cimport _capi as c


cdef Call softmax_call(x, axis, where, dtype, out):
    cdef Call call = maskable_call(x, "x")
    call.add_result(axis_mask(axis, call.x.ndim), out, dtype)
    call.add_selection(where)
    return call


def softmax(x, axis=-1, *, scale=1.0, where=None, dtype=None, out=None):
    """The softmax of ``scale * x``: its exponentials, divided by their sum.

    An element of ``-inf`` gives 0, and so does a slice that has no others. NaN or ``+inf`` makes
    its slice NaN.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    axis : int, tuple of int or None
        The results sum to 1 over exactly these axes.
    scale : float
        Any finite number, such as ``1 / sqrt(d)`` in attention or 1 over a temperature.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, gives 0 whatever it
        holds. A causal or padding mask along the last axis saves the work that it masks.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    y : ndarray

    Examples
    --------
    >>> fastnorm.softmax([[3.0, 9.0], [5.0, 5.0]], where=np.tri(2, dtype=bool))
    array([[1. , 0. ],
           [0.5, 0.5]])
    """
    cdef Call call = softmax_call(x, axis, where, dtype, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef double factor = number(scale, "scale")
    return call.finish(c.fastnorm_softmax(source, call.axes, factor, call.result, call.enter()))


def log_softmax(x, axis=-1, *, scale=1.0, where=None, dtype=None, out=None):
    """The logarithm of `softmax`, which stays accurate where that underflows.

    An element of ``-inf`` gives ``-inf``, and so does a slice that has no others. NaN or ``+inf``
    makes its slice NaN.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    axis : int, tuple of int or None
        The exponentials of the results sum to 1 over exactly these axes.
    scale : float
        Any finite number, by which `x` is multiplied first.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, gives ``-inf``
        whatever it holds.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    y : ndarray

    Examples
    --------
    >>> fastnorm.log_softmax([1000.0, 0.0])
    array([    0., -1000.])
    """
    cdef Call call = softmax_call(x, axis, where, dtype, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef double factor = number(scale, "scale")
    return call.finish(c.fastnorm_log_softmax(source, call.axes, factor, call.result, call.enter()))


def softmax_backward(dy, x, axis=-1, *, scale=1.0, where=None, out=None):
    """The gradient of `softmax`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    scale : float
        The factor of `x`.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0,
        and its `dy` is ignored.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx : ndarray

    Examples
    --------
    >>> fastnorm.softmax_backward([1.0, 0.0], [2.0, 2.0])
    array([ 0.25, -0.25])
    """
    cdef Call call = softmax_call(x, axis, where, OWN_TYPE, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef double factor = number(scale, "scale")
    return call.finish(c.fastnorm_softmax_backward(
        upstream, source, call.axes, factor, call.result, call.enter()))


def log_softmax_backward(dy, x, axis=-1, *, scale=1.0, where=None, out=None):
    """The gradient of `log_softmax`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    scale : float
        The factor of `x`.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0,
        and its `dy` is ignored.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx : ndarray

    Examples
    --------
    >>> fastnorm.log_softmax_backward([1.0, 0.0], [2.0, 2.0])
    array([ 0.5, -0.5])
    """
    cdef Call call = softmax_call(x, axis, where, OWN_TYPE, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef double factor = number(scale, "scale")
    return call.finish(c.fastnorm_log_softmax_backward(
        upstream, source, call.axes, factor, call.result, call.enter()))
