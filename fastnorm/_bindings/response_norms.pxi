# Local response norm, with PyTorch's arguments and with those of AlexNet and TensorFlow.

from libc.math cimport INFINITY

from fastnorm cimport _capi as c


cdef c.Window window_of_size(size, alpha, beta, k) except *:
    if isinstance(size, (tuple, list)) and len(size) == 2:
        before = whole_number(size[0], "size")
        after = whole_number(size[1], "size")
    else:
        channels = whole_number(size, "size")
        before, after = channels // 2, (channels - 1) // 2
    if before < 0 or after < 0:
        raise ValueError(f"size must be positive, or a pair that is not negative, got {size}")
    cdef double scale = number(alpha, "alpha")
    if scale > 0:  # an invalid alpha stays as given, for the C core's error message
        scale /= number(before + after + 1, "size")
    return c.Window(integer(before, "size"), integer(after, "size"), scale,
                    number(beta, "beta"), number(k, "k"))


cdef c.Window window_of_radius(depth_radius, bias, alpha, beta) except *:
    radius = integer(depth_radius, "depth_radius")
    k = number(bias, "bias")
    if radius < 0:
        raise ValueError(f"depth_radius must not be negative, got {depth_radius}")
    if not 0 <= k < INFINITY:
        raise ValueError(f"bias must be finite and not negative, got {bias}")
    return c.Window(radius, radius, number(alpha, "alpha"), number(beta, "beta"), k)


cdef Call window_call(x, layout, dtype, out):
    cdef Call call = with_layout(new_call(x, "x"), layout, 2)
    call.add_result(bit(channel_axis_of(call)), out, dtype)
    return call


cdef object lrn_forward(x, c.Window window, layout, dtype, out):
    cdef Call call = window_call(x, layout, dtype, out)
    cdef c.ArrayPtr source = call.add_x()
    return call.finish(c.fastnorm_local_response_norm(source, &window, call.result, call.enter()))


cdef object lrn_backward(dy, x, c.Window window, layout, out):
    cdef Call call = window_call(x, layout, OWN_TYPE, out)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    return call.finish(c.fastnorm_local_response_norm_backward(
        upstream, source, &window, call.result, call.enter()))


def local_response_norm(
    x, size, alpha=1e-4, beta=0.75, k=1.0, *, layout="NCHW", dtype=None, out=None
):
    """Local response normalization as in PyTorch: ``x / (k + alpha / n * sum(x**2)) ** beta``.

    Parameters
    ----------
    x : array_like
        Of two or more axes.
    size : int or (int, int)
        The ``n`` neighbouring channels of the sum: ``size // 2`` before and ``(size - 1) // 2``
        after, or ``(before, after)`` outright. The window is cut at the edges.
    alpha : float
        Not negative.
    beta : float
        Any finite value; 0.75, 0.5 and 1 are the fastest.
    k : float
        Not negative.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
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
    >>> fastnorm.local_response_norm([[1.0, 2.0]], 2, alpha=2, beta=1).round(4)
    array([[0.5   , 0.3333]])
    """
    return lrn_forward(x, window_of_size(size, alpha, beta, k), layout, dtype, out)


def alexnet_lrn(
    x, depth_radius=2, bias=2.0, alpha=1e-4, beta=0.75, *, layout, dtype=None, out=None
):
    """LRN as in AlexNet and TensorFlow: ``x / (bias + alpha * sum(x**2)) ** beta``.

    Parameters
    ----------
    x : array_like
        Of two or more axes.
    depth_radius : int
        Channels on each side of the window's centre.
    bias : float
        Not negative.
    alpha : float
        Not negative, and not divided by the window's size. The defaults are the paper's.
    beta : float
        Any finite value; 0.75, 0.5 and 1 are the fastest.
    layout : {"NCHW", "NHWC"}
        Required, since TensorFlow's users expect NHWC and PyTorch's NCHW.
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
    >>> fastnorm.alexnet_lrn([[1.0, 2.0]], 1, bias=5, alpha=1, beta=1, layout="NHWC")
    array([[0.1, 0.2]])
    """
    return lrn_forward(x, window_of_radius(depth_radius, bias, alpha, beta), layout, dtype, out)


def local_response_norm_backward(
    dy, x, size, alpha=1e-4, beta=0.75, k=1.0, *, layout="NCHW", out=None
):
    """The gradient of `local_response_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    size : int or (int, int)
        The ``n`` neighbouring channels of the sum: ``size // 2`` before and ``(size - 1) // 2``
        after, or ``(before, after)`` outright. The window is cut at the edges.
    alpha : float
        Not negative.
    beta : float
        Any finite value; 0.75, 0.5 and 1 are the fastest.
    k : float
        Not negative.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx : ndarray

    Examples
    --------
    >>> fastnorm.local_response_norm_backward([[1.0]], [[2.0]], 1, alpha=1, beta=1)
    array([[-0.12]])
    """
    return lrn_backward(dy, x, window_of_size(size, alpha, beta, k), layout, out)


def alexnet_lrn_backward(
    dy, x, depth_radius=2, bias=2.0, alpha=1e-4, beta=0.75, *, layout, out=None
):
    """The gradient of `alexnet_lrn`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    depth_radius : int
        Channels on each side of the window's centre.
    bias : float
        Not negative.
    alpha : float
        Not negative, and not divided by the window's size. The defaults are the paper's.
    beta : float
        Any finite value; 0.75, 0.5 and 1 are the fastest.
    layout : {"NCHW", "NHWC"}
        Required, since TensorFlow's users expect NHWC and PyTorch's NCHW.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx : ndarray

    Examples
    --------
    >>> fastnorm.alexnet_lrn_backward([[1.0]], [[2.0]], bias=1, alpha=1, beta=1, layout="NHWC")
    array([[-0.12]])
    """
    return lrn_backward(dy, x, window_of_radius(depth_radius, bias, alpha, beta), layout, out)
