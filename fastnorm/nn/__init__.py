"""Trainable normalization layers for NumPy training loops.

``y = layer(x)`` normalizes, and ``dx = layer.backward(dy)`` adds the gradients of ``layer.params``
into ``layer.grads``. Every layer has ``train``, ``eval``, ``zero_grad``, ``state_dict`` and
``load_state_dict``.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastnorm import _core, _statistics
from fastnorm._types import Activation, Array, Axis, Layout
from fastnorm.nn._layer import Layer, converted
from fastnorm.nn._norms import ChannelNorm, MaskableNorm, Norm, TrailingNorm
from fastnorm.nn._parameters import affine_parameters, checked_length, checked_shape
from fastnorm.nn._running import RunningNorm

# The public classes are defined in this file because pickles name a class's `__module__`, which
# must be public, and `inspect.getsource` looks for the class in that module's file.
__all__ = [
    "BatchNorm",
    "GroupNorm",
    "InstanceNorm",
    "LayerNorm",
    "LocalResponseNorm",
    "RMSNorm",
    "SwitchableNorm",
    "WeightNorm",
]


class BatchNorm(RunningNorm, MaskableNorm):
    """`fastnorm.batch_norm` with a weight, a bias and running statistics.

    Parameters
    ----------
    num_features : int
        The number of channels.
    eps : float
        Added to the variance.
    momentum : float or None
        The share of each batch in the running statistics. None keeps population statistics: the
        average of the batch means and of the unbiased batch variances.
    affine : bool
        Whether there are a ``weight`` and a ``bias``.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    dtype : float type
        Of the parameters and running statistics. The result has the input's type.

    Examples
    --------
    >>> layer = fastnorm.nn.BatchNorm(1, eps=0, momentum=None)
    >>> layer([[0.0], [4.0]]).T
    array([[-1.,  1.]])
    >>> layer.state_dict()["running_var"]
    array([8.], dtype=float32)
    """

    _functions = (_core.batch_norm, _core.batch_norm_backward)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        *,
        layout: Layout = "NCHW",
        activation: Activation = None,
        negative_slope: float = 0.01,
        dtype: DTypeLike = np.float32,
    ) -> None:
        channels = checked_length(num_features, "num_features")
        params = affine_parameters(channels, dtype, affine)
        super().__init__(
            channels,
            params,
            eps=eps,
            layout=layout,
            activation=activation,
            negative_slope=negative_slope,
        )
        self._track(momentum, _core.float_type(dtype))


class InstanceNorm(ChannelNorm, MaskableNorm):
    """`fastnorm.instance_norm` as a layer. It keeps no running statistics.

    Parameters
    ----------
    num_features : int
        The number of channels.
    eps : float
        Added to the variance.
    affine : bool
        Whether there are a ``weight`` and a ``bias``.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    dtype : float type
        Of the parameters. The result has the input's type.

    Examples
    --------
    >>> fastnorm.nn.InstanceNorm(1, eps=0)([[[1.0, 3.0]]])
    array([[[-1.,  1.]]])
    """

    _functions = (_core.instance_norm, _core.instance_norm_backward)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        *,
        affine: bool = False,
        layout: Layout = "NCHW",
        activation: Activation = None,
        negative_slope: float = 0.01,
        dtype: DTypeLike = np.float32,
    ) -> None:
        channels = checked_length(num_features, "num_features")
        params = affine_parameters(channels, dtype, affine)
        super().__init__(
            channels,
            params,
            eps=eps,
            layout=layout,
            activation=activation,
            negative_slope=negative_slope,
        )


class GroupNorm(ChannelNorm, MaskableNorm):
    """`fastnorm.group_norm` with a weight and a bias for each channel.

    Parameters
    ----------
    num_groups, num_channels : int
        The first must divide the second.
    eps : float
        Added to the variance.
    affine : bool
        Whether there are a ``weight`` and a ``bias``.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    dtype : float type
        Of the parameters. The result has the input's type.

    Examples
    --------
    >>> fastnorm.nn.GroupNorm(2, 4, eps=0)([[1.0, 3.0, 50.0, 10.0]])
    array([[-1.,  1.,  1., -1.]])
    """

    _functions = (_core.group_norm, _core.group_norm_backward)

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        layout: Layout = "NCHW",
        activation: Activation = None,
        negative_slope: float = 0.01,
        dtype: DTypeLike = np.float32,
    ) -> None:
        channels = checked_length(num_channels, "num_channels")
        params = affine_parameters(channels, dtype, affine)
        super().__init__(
            channels,
            params,
            num_groups=num_groups,
            eps=eps,
            layout=layout,
            activation=activation,
            negative_slope=negative_slope,
        )


class SwitchableNorm(RunningNorm):
    """`fastnorm.switchable_norm` with a weight, a bias and logits that start equal.

    Parameters
    ----------
    num_features : int
        The number of channels.
    eps : float
        Added to the variance.
    momentum : float or None
        The share of each batch in the running statistics. None averages the batch part over all
        batches.
    use_batch : bool
        False mixes only instance and layer statistics, and keeps no running ones.
    ddof : float
        Of each plane's variance.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    dtype : float type
        Of the parameters and running statistics. The result has the input's type.

    Examples
    --------
    >>> layer = fastnorm.nn.SwitchableNorm(2)
    >>> layer.calibrate([[[[0.0, 2.0], [4.0, 8.0]]]])
    >>> layer.state_dict()["running_mean"]
    array([1., 6.], dtype=float32)
    """

    _functions = (_core.switchable_norm, _core.switchable_norm_backward)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        *,
        use_batch: bool = True,
        ddof: float = 0,
        layout: Layout = "NCHW",
        activation: Activation = None,
        negative_slope: float = 0.01,
        dtype: DTypeLike = np.float32,
    ) -> None:
        channels = checked_length(num_features, "num_features")
        params = affine_parameters(channels, dtype, True)
        for key in ("mean_logits", "var_logits"):
            params[key] = np.ones(3 if use_batch else 2, params["weight"].dtype)
        super().__init__(
            channels,
            params,
            eps=eps,
            ddof=ddof,
            layout=layout,
            activation=activation,
            negative_slope=negative_slope,
        )
        if use_batch:
            self._track(momentum, params["weight"].dtype)


class LayerNorm(TrailingNorm):
    """`fastnorm.layer_norm` over the trailing axes, with a weight and a bias of their shape.

    Parameters
    ----------
    normalized_shape : int or sequence of int
        The shape that every input ends in.
    eps : float
        Added to the variance.
    elementwise_affine : bool
        Whether there are parameters at all.
    bias : bool
        Whether they include a ``bias``.
    dtype : float type
        Of the parameters. The result has the input's type.

    Examples
    --------
    >>> layer = fastnorm.nn.LayerNorm(2, eps=0)
    >>> layer([[1.0, 5.0]])
    array([[-1.,  1.]])
    >>> dx = layer.backward([[2.0, 3.0]])
    >>> layer.grads["weight"]
    array([-2.,  3.], dtype=float32)
    """

    _functions = (_core.layer_norm, _core.layer_norm_backward)

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        shape = checked_shape(normalized_shape)
        super().__init__(shape, affine_parameters(shape, dtype, elementwise_affine, bias), eps)


class RMSNorm(TrailingNorm):
    """`fastnorm.rms_norm` over the trailing axes, with a weight of their shape.

    Parameters
    ----------
    normalized_shape : int or sequence of int
        The shape that every input ends in.
    eps : float, optional
        The default is PyTorch's: float64's epsilon where the result is float64, else float32's.
    elementwise_affine : bool
        Whether there is a ``weight``.
    dtype : float type
        Of the parameters. The result has the input's type.

    Examples
    --------
    >>> fastnorm.nn.RMSNorm(2)([1.0, -7.0])
    array([ 0.2, -1.4])
    """

    _functions = (_core.rms_norm, _core.rms_norm_backward)

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        shape = checked_shape(normalized_shape)
        super().__init__(
            shape, affine_parameters(shape, dtype, elementwise_affine, bias=False), eps
        )

    def _arguments(self, x: Array) -> dict[str, Any]:
        arguments = super()._arguments(x)
        if arguments["eps"] is None:
            wide = x.dtype.kind in "biu" or x.itemsize == 8
            arguments["eps"] = 2.0**-52 if wide else 2.0**-23
        return arguments


class LocalResponseNorm(Norm):
    """`fastnorm.local_response_norm` as a layer. It has no parameters.

    Parameters
    ----------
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

    Examples
    --------
    >>> fastnorm.nn.LocalResponseNorm(1, alpha=1, beta=1)([[1.0, 3.0]])
    array([[0.5, 0.3]])
    """

    _functions = (_core.local_response_norm, _core.local_response_norm_backward)

    def __init__(
        self,
        size: int | tuple[int, int],
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        *,
        layout: Layout = "NCHW",
    ) -> None:
        super().__init__({}, size=size, alpha=alpha, beta=beta, k=k, layout=layout)
        self._check_options(1)

    def _forward(self, arguments: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
        return self._functions[0](**arguments), {}


class WeightNorm(Layer):
    """A weight that is trained as a length ``g`` and a direction ``v``: `fastnorm.weight_norm`.

    Parameters
    ----------
    v : array_like
        The first weight, which is copied. ``g`` starts at its norms, and has its float type.
    channel_axis : int or None
        The axis of the output channels, with one value of ``g`` each. None: a single value.

    Examples
    --------
    >>> layer = fastnorm.nn.WeightNorm([[3.0, 4.0]])
    >>> layer.params["g"] *= 2
    >>> layer()
    array([[6., 8.]])
    """

    def __init__(self, v: ArrayLike, *, channel_axis: int | None = 0) -> None:
        v = _core.real_array(v, "v")
        dtype = _core.float_type(np.float64 if v.dtype.kind in "biu" else v.dtype)
        kept = () if channel_axis is None else _core.reduced_axes((channel_axis,), v.ndim)
        others = tuple(axis for axis in range(v.ndim) if axis not in kept)
        # The gradient of g is the sum of dw * v / norm(v), which for dw = v is the norm.
        wide = v.astype(np.float64)
        ones = np.ones([v.shape[axis] for axis in kept])
        norms = _core.weight_norm_backward(wide, wide, ones, channel_axis=channel_axis).dg
        g = converted(norms, dtype, "the norm of v")
        super().__init__({"g": g, "v": v.astype(dtype)})
        self._channel_axis = channel_axis
        self._pytorch_shape = np.expand_dims(norms, others).shape

    def __call__(self) -> Array:
        """Return the weight, ``g * v / norm(v)``."""
        g, v = self.params["g"], self.params["v"]
        w = _core.weight_norm(v, g, channel_axis=self._channel_axis)
        self._keep(_core.weight_norm_backward, v=v, g=g, channel_axis=self._channel_axis)
        return w

    def backward(self, dw: ArrayLike) -> None:
        """Add to `grads` the gradients of ``g`` and ``v``, given that of the last call's weight."""
        self._propagate(dw)

    def init_from(self, preactivations: ArrayLike, axis: Axis = 0) -> Array:
        """Rescale ``g`` so that one batch's outputs have unit variance (Salimans and Kingma 2016).

        Parameters
        ----------
        preactivations : array_like
            The batch's outputs under the present weight, without a bias.
        axis : int, tuple of int or None
            All of their axes but the channels': ``(0, 2, 3)`` after an NCHW convolution.

        Returns
        -------
        ndarray
            The bias that centres the rescaled outputs. A constant channel keeps its ``g``.

        Examples
        --------
        >>> layer = fastnorm.nn.WeightNorm([[2.0]])
        >>> layer.init_from([[2.0], [10.0]]), layer()
        (array([-1.5]), array([[0.5]]))
        """
        outputs = _core.real_array(preactivations, "preactivations")
        g = self.params["g"]
        if not outputs.size:
            raise ValueError(f"preactivations must not be empty, got shape {outputs.shape}")
        mean = _statistics.mean(outputs, axis, np.float64)
        std = _statistics.std(outputs, axis, np.float64)
        if std.shape != g.shape:
            raise ValueError(
                f"preactivations must have shape {g.shape} beside axis={axis}, got {outputs.shape}"
            )
        if not np.isfinite(std).all():
            raise ValueError("preactivations must be finite, got NaN or infinity")
        std = np.where(std > 0, std, 1)
        bias = converted(-mean / std, g.dtype, "the bias")
        self._store({"g": g.astype(np.float64) / std})
        return bias

    def _stored_array(self, key: str, value: Any) -> Array:
        array = super()._stored_array(key, value)
        padded = key == "g" and array.shape == self._pytorch_shape
        return array.reshape(self.params["g"].shape) if padded else array
