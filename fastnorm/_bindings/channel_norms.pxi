# The norms of arrays with a channel axis: batch, instance, group and switchable norm.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from fastnorm cimport _capi as c

from fastnorm._results import Gradients, SwitchableGradients


cdef inline int channel_axis_of(Call call) noexcept:
    return 1 if call.options.layout == c.FASTNORM_NCHW else call.x.ndim - 1


cdef Call with_layout(Call call, layout, int least_rank):
    call.options.layout = layout_code(layout)
    if call.x.ndim < least_rank:
        raise ValueError(f"x must have at least {least_rank} axes, got shape {shape_of(call.x)}")
    call.has_channels = True
    return call


cdef Call channel_call(Call call, layout, dtype, out, int least_rank, bint per_sample):
    """Reduces all axes but the channel axis, and with `per_sample` keeps axis 0 as well."""
    with_layout(call, layout, least_rank)
    call.add_result(all_axes(call.x.ndim) & ~(bit(channel_axis_of(call)) | per_sample), out, dtype)
    call.parameter_axes = bit(channel_axis_of(call))
    return call


cdef c.ArrayPtr running_statistic(Call call, value, str name, bint updated) except? NULL:
    """Registers a running statistic: as an output if the call updates it, else as an input."""
    if value is None or not updated:
        return call.parameter(value, name)
    cdef cnp.ndarray a = checked_output(value, name)
    return call.add_output(a, name, None if cnp.PyArray_ISNOTSWAPPED(a) else native_copy(a))


cdef c.Running *running_of(
    Call call, mean, var, bint training, momentum, double ddof, bint forward
) except NULL:
    call.running = c.Running(
        running_statistic(call, mean, "running_mean", training and forward),
        running_statistic(call, var, "running_var", training and forward),
        training, number(momentum, "momentum"), ddof)
    return &call.running


cdef c.ArrayPtr logits(Call call, value, str name) except NULL:
    """Registers logits. They correspond to no axis of x, so their labels are not checked."""
    return call.required(None if value is None else real_array(value, name), name)


cdef tuple group_shape(Call call, int64_t groups):
    """The shape of group norm's statistics.

    An absurd `groups` gives an empty shape, so that the C core reports it before any huge
    allocation.
    """
    cdef int64_t channels = call.x.shape[channel_axis_of(call)]
    return call.x.shape[0], groups if 0 < groups <= max(channels, 1024) else 0


def batch_norm(
    x, running_mean=None, running_var=None, weight=None, bias=None, training=False, momentum=0.1,
    eps=1e-5, *, running_ddof=1, layout="NCHW", activation=None, negative_slope=0.01, where=None,
    dtype=None, out=None, return_stats=False
):
    """Batch normalization: one mean and variance for each channel.

    Parameters
    ----------
    x : array_like
        Of two or more axes.
    running_mean, running_var : ndarray of shape (C,), optional
        Inference needs and uses them. Training updates them in place, if given: ``running = (1 -
        momentum) * running + momentum * batch``. A channel whose batch statistics are not finite
        keeps its values, with a RuntimeWarning.
    weight, bias : array_like of shape (C,), optional
        Scale and shift each channel.
    training : bool
        Use the batch's own statistics, which needs two values for each channel.
    momentum : float
        From 0 to 1. ONNX's and Keras's momentum ``m`` is ``1 - m`` here.
    eps : float
        Added to the biased variance.
    running_ddof : float
        Of the variance that goes into `running_var`: 1 as in PyTorch, 0 as in ONNX and Keras.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0. A channel with fewer than two elements keeps its
        running values.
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
        With `return_stats`. Its ``mean``, ``var`` and ``rstd`` are float64 of shape (C,).

    Examples
    --------
    >>> mean, var = np.zeros(1), np.ones(1)
    >>> fastnorm.batch_norm([[0.0], [4.0]], mean, var, training=True, eps=0).T
    array([[-1.,  1.]])
    >>> mean, var
    (array([0.2]), array([1.7]))
    """
    cdef Call call = activated(maskable_call(x, "x"), activation, negative_slope)
    channel_call(call, layout, dtype, out, 2, False)
    cdef c.Running *running = running_of(
        call, running_mean, running_var, training, momentum,
        number(running_ddof, "running_ddof"), True)
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_out(kept_shape(call.x, call.axes), 1) if return_stats else NULL
    return call.finish(
        c.fastnorm_batch_norm(source, running, w, b, epsilon, call.result, s, call.enter()))


def instance_norm(
    x, *, weight=None, bias=None, eps=1e-5, layout="NCHW", activation=None, negative_slope=0.01,
    where=None, dtype=None, out=None, return_stats=False
):
    """Instance normalization: one mean and variance for each channel of each sample.

    Parameters
    ----------
    x : array_like
        Of three or more axes.
    weight, bias : array_like of shape (C,) or (N, C), optional
        Scale and shift each channel, or each channel of each sample.
    eps : float
        Added to the biased variance.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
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
        With `return_stats`. Its ``mean``, ``var`` and ``rstd`` are float64 of shape (N, C).

    Examples
    --------
    >>> fastnorm.instance_norm([[[1.0, 3.0], [9.0, 5.0]]], eps=0)
    array([[[-1.,  1.],
            [ 1., -1.]]])
    """
    cdef Call call = activated(maskable_call(x, "x"), activation, negative_slope)
    channel_call(call, layout, dtype, out, 3, True)
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_out(kept_shape(call.x, call.axes), 1) if return_stats else NULL
    return call.finish(
        c.fastnorm_instance_norm(source, w, b, epsilon, call.result, s, call.enter()))


def group_norm(
    x, num_groups, weight=None, bias=None, eps=1e-5, *, layout="NCHW", activation=None,
    negative_slope=0.01, where=None, dtype=None, out=None, return_stats=False
):
    """Group normalization: one mean and variance for each run of channels of each sample.

    Parameters
    ----------
    x : array_like
        Of two or more axes.
    num_groups : int
        Must divide the number of channels.
    weight, bias : array_like of shape (C,) or (N, C), optional
        Scale and shift each channel, or each channel of each sample.
    eps : float
        Added to the biased variance.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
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
        With `return_stats`. Its ``mean``, ``var`` and ``rstd`` are float64 of shape
        (N, num_groups).

    Examples
    --------
    >>> fastnorm.group_norm([[1.0, 3.0, 50.0, 10.0]], 2, eps=0)
    array([[-1.,  1.,  1., -1.]])
    """
    cdef Call call = activated(maskable_call(x, "x"), activation, negative_slope)
    channel_call(call, layout, dtype, out, 2, True)
    cdef int64_t groups = integer(num_groups, "num_groups")
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_out(group_shape(call, groups), 1) if return_stats else NULL
    return call.finish(
        c.fastnorm_group_norm(source, groups, w, b, epsilon, call.result, s, call.enter()))


def switchable_norm(
    x, mean_logits, var_logits, running_mean=None, running_var=None, weight=None, bias=None, *,
    training=False, momentum=0.1, eps=1e-5, ddof=0, layout="NCHW", activation=None,
    negative_slope=0.01, dtype=None, out=None, return_stats=False
):
    """Switchable normalization (Luo et al. 2018): a mix of instance, layer and batch statistics.

    Parameters
    ----------
    x : array_like
        Of three or more axes.
    mean_logits, var_logits : array_like of shape (3,) or (2,)
        Their softmax weighs the instance, layer and batch statistics. Two leave the batch out.
    running_mean, running_var : ndarray of shape (C,), optional
        The batch part in inference. Training moves them toward the batch part.
    weight, bias : array_like of shape (C,), optional
        Scale and shift each channel.
    training : bool
        Take the batch part from this batch, not from the running statistics.
    momentum : float
        The share of this batch in the running statistics, from 0 to 1.
    eps : float
        Added to the biased variance.
    ddof : float
        Of each plane's variance. The authors' checkpoints need 1.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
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
        With `return_stats`. Its mixed ``mean``, ``var`` and ``rstd`` are float64 of shape (N, C).

    Examples
    --------
    >>> x = [[[0.0, 2.0], [4.0, 6.0]]]
    >>> fastnorm.switchable_norm(x, [0, 0], [0, 0], return_stats=True)[1].mean
    array([[2., 4.]])
    """
    cdef Call call = activated(new_call(x, "x"), activation, negative_slope)
    channel_call(call, layout, dtype, out, 3, True)
    cdef c.Running *running = running_of(
        call, running_mean, running_var, training, momentum, number(ddof, "ddof"), True)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr means = logits(call, mean_logits, "mean_logits")
    cdef c.ArrayPtr variances = logits(call, var_logits, "var_logits")
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_out(kept_shape(call.x, call.axes), 3) if return_stats else NULL
    return call.finish(c.fastnorm_switchable_norm(
        source, means, variances, running, w, b, epsilon, call.result, s, call.enter()))


def batch_norm_backward(
    dy, x, running_mean=None, running_var=None, weight=None, bias=None, training=False,
    momentum=0.1, eps=1e-5, *, running_ddof=1, layout="NCHW", activation=None, negative_slope=0.01,
    where=None, out=None, stats=None
):
    """The gradients of `batch_norm`. Running statistics are never updated.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    running_mean, running_var : array_like of shape (C,), optional
        Needed in inference. They are only read.
    weight, bias : array_like of shape (C,), optional
        Scale and shift each channel.
    training : bool
        Use the batch's own statistics, which needs two values for each channel.
    momentum : float
        Has no effect on the gradients.
    eps : float
        Added to the biased variance.
    running_ddof : float
        Has no effect on the gradients.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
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

    Examples
    --------
    >>> fastnorm.batch_norm_backward([[1.0]], [[5.0]], [0.0], [4.0], eps=0).dx
    array([[0.5]])
    """
    cdef Call call = activated(maskable_call(x, "x"), activation, negative_slope)
    channel_call(call, layout, OWN_TYPE, out, 2, False)
    cdef c.Running *running = running_of(
        call, running_mean, running_var, training, momentum,
        number(running_ddof, "running_ddof"), False)
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef c.ArrayPtr dw, db
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_in(stats, kept_shape(call.x, call.axes), 1)
    result = Gradients(call.y, call.gradient(weight, &dw), call.gradient(bias, &db))
    call.leave(c.fastnorm_batch_norm_backward(
        upstream, source, running, w, b, epsilon, s, call.result, dw, db, call.enter()))
    return result


def instance_norm_backward(
    dy, x, *, weight=None, bias=None, eps=1e-5, layout="NCHW", activation=None, negative_slope=0.01,
    where=None, out=None, stats=None
):
    """The gradients of `instance_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    weight, bias : array_like of shape (C,) or (N, C), optional
        Scale and shift each channel, or each channel of each sample.
    eps : float
        Added to the biased variance.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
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

    Examples
    --------
    >>> fastnorm.instance_norm_backward([[[1.0, 2.0]]], [[[0.0, 4.0]]], bias=[0.0]).dbias
    array([3.])
    """
    cdef Call call = activated(maskable_call(x, "x"), activation, negative_slope)
    channel_call(call, layout, OWN_TYPE, out, 3, True)
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef c.ArrayPtr dw, db
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_in(stats, kept_shape(call.x, call.axes), 1)
    result = Gradients(call.y, call.gradient(weight, &dw), call.gradient(bias, &db))
    call.leave(c.fastnorm_instance_norm_backward(
        upstream, source, w, b, epsilon, s, call.result, dw, db, call.enter()))
    return result


def group_norm_backward(
    dy, x, num_groups, weight=None, bias=None, eps=1e-5, *, layout="NCHW", activation=None,
    negative_slope=0.01, where=None, out=None, stats=None
):
    """The gradients of `group_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    num_groups : int
        Must divide the number of channels.
    weight, bias : array_like of shape (C,) or (N, C), optional
        Scale and shift each channel, or each channel of each sample.
    eps : float
        Added to the biased variance.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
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

    Examples
    --------
    >>> x = np.array([[[1.0, 2.0], [4.0, 8.0]]])
    >>> fastnorm.group_norm_backward(np.ones_like(x), x, 1, [1.0, 3.0]).dx.ravel().round(4)
    array([-0.0519, -0.1687,  0.3438, -0.1233])
    """
    cdef Call call = activated(maskable_call(x, "x"), activation, negative_slope)
    channel_call(call, layout, OWN_TYPE, out, 2, True)
    cdef int64_t groups = integer(num_groups, "num_groups")
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef c.ArrayPtr dw, db
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_in(stats, group_shape(call, groups), 1)
    result = Gradients(call.y, call.gradient(weight, &dw), call.gradient(bias, &db))
    call.leave(c.fastnorm_group_norm_backward(
        upstream, source, groups, w, b, epsilon, s, call.result, dw, db, call.enter()))
    return result


def switchable_norm_backward(
    dy, x, mean_logits, var_logits, running_mean=None, running_var=None, weight=None, bias=None, *,
    training=False, momentum=0.1, eps=1e-5, ddof=0, layout="NCHW", activation=None,
    negative_slope=0.01, out=None, stats=None
):
    """The gradients of `switchable_norm`. Running statistics are never updated.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    mean_logits, var_logits : array_like of shape (3,) or (2,)
        Their softmax weighs the instance, layer and batch statistics. Two leave the batch out.
    running_mean, running_var : array_like of shape (C,), optional
        Needed in inference. They are only read.
    weight, bias : array_like of shape (C,), optional
        Scale and shift each channel.
    training : bool
        Take the batch part from this batch, not from the running statistics.
    momentum : float
        Has no effect on the gradients.
    eps : float
        Added to the biased variance.
    ddof : float
        Of each plane's variance. The authors' checkpoints need 1.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        The one that followed the norm.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.
    stats : object, optional
        From the forward call's `return_stats`. Without it they are computed again.

    Returns
    -------
    dx, dmean_logits, dvar_logits, dweight, dbias : named tuple

    Examples
    --------
    >>> x = np.array([[[0.0, 2.0], [4.0, 6.0]]])
    >>> fastnorm.switchable_norm_backward(x, x, [0.0, 0.0], [0.0, 0.0]).dmean_logits.round(3)
    array([-2.309,  2.309])
    """
    cdef Call call = activated(new_call(x, "x"), activation, negative_slope)
    channel_call(call, layout, OWN_TYPE, out, 3, True)
    cdef c.Running *running = running_of(
        call, running_mean, running_var, training, momentum, number(ddof, "ddof"), False)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr upstream = call.input_like_x(dy, "dy")
    cdef c.ArrayPtr dmeans, dvariances, dw, db
    cdef c.ArrayPtr means = logits(call, mean_logits, "mean_logits")
    cdef c.ArrayPtr variances = logits(call, var_logits, "var_logits")
    cdef c.ArrayPtr w = call.parameter(weight, "weight")
    cdef c.ArrayPtr b = call.parameter(bias, "bias")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_in(stats, kept_shape(call.x, call.axes), 3)
    result = SwitchableGradients(
        call.y, call.gradient(mean_logits, &dmeans), call.gradient(var_logits, &dvariances),
        call.gradient(weight, &dw), call.gradient(bias, &db))
    call.leave(c.fastnorm_switchable_norm_backward(
        upstream, source, means, variances, running, w, b, epsilon, s, call.result, dmeans,
        dvariances, dw, db, call.enter()))
    return result
