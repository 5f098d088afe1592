"""The norms of `torch.nn.functional`, with its arguments, on fastnorm's kernels.

A call that the kernels cannot serve goes to PyTorch's function, which also raises the errors.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor
from torch.nn import functional as _F

from fastnorm.torch import _attempts, _operators, _tensors

__all__ = [
    "add_layer_norm",
    "add_rms_norm",
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "rms_norm",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _scripted_as_pytorchs(function: _Function) -> _Function:
    """TorchScript has neither the kernels nor keyword-only defaults."""
    vars(function)["__prepare_scriptable__"] = lambda: getattr(_F, function.__name__)
    return function


@_scripted_as_pytorchs
def layer_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    negative_slope: float = 0.01,
) -> Tensor:
    """Layer normalization, as `torch.nn.functional.layer_norm`.

    Parameters
    ----------
    input : Tensor
    normalized_shape : list of int
        The trailing axes that are reduced.
    weight, bias : Tensor of that shape, optional
    eps : float
        Added to the variance.
    activation : {"relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}, optional
        Applied to the result, in the same pass.
    negative_slope : float
        Of ``"leaky_relu"``.

    Returns
    -------
    Tensor
        Contiguous, of the shape and type of `input`.

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import functional
    >>> functional.layer_norm(torch.tensor([[1.0, 5.0]]), [2])
    tensor([[-1.0000,  1.0000]])
    """
    if _tensors.usable(input):
        y: Tensor | None = _attempts.layer_norm(
            input, normalized_shape, weight, bias, eps, activation, negative_slope
        )
        if y is not None:
            return y
    _operators.check_activation(activation)
    y = _F.layer_norm(input, normalized_shape, weight, bias, eps)
    return _operators.activated(y, activation, negative_slope)


@_scripted_as_pytorchs
def rms_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    activation: str | None = None,
    negative_slope: float = 0.01,
) -> Tensor:
    """Root mean square normalization, as `torch.nn.functional.rms_norm`.

    Parameters
    ----------
    input : Tensor
    normalized_shape : list of int
        The trailing axes that are reduced.
    weight : Tensor of that shape, optional
    eps : float, optional
        Added to the mean square. None is the epsilon of float32, or of float64 for such input.
    activation : {"relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}, optional
        Applied to the result, in the same pass.
    negative_slope : float
        Of ``"leaky_relu"``.

    Returns
    -------
    Tensor
        Of the shape and type of `input`, and channels-last if that is.

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import functional
    >>> functional.rms_norm(torch.tensor([1.0, -7.0]), [2])
    tensor([ 0.2000, -1.4000])
    """
    if _tensors.usable(input):
        y: Tensor | None = _attempts.rms_norm(
            input, normalized_shape, weight, eps, activation, negative_slope
        )
        if y is not None:
            return y
    _operators.check_activation(activation)
    y = _F.rms_norm(input, normalized_shape, weight, eps)
    return _operators.activated(y, activation, negative_slope)


def add_layer_norm(
    input: Tensor,
    residual: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """Layer normalization of ``input + residual``, in one pass with the sum.

    Parameters
    ----------
    input, residual : Tensor
        The pass is one where they have one shape and type, `input` is contiguous, and no
        gradient is recorded.
    normalized_shape : list of int
        The trailing axes that are reduced.
    weight, bias : Tensor of that shape, optional
    eps : float
        Added to the variance.

    Returns
    -------
    y, sum : Tensor

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import functional
    >>> functional.add_layer_norm(torch.tensor([0.0, 4.0]), torch.ones(2), [2])
    (tensor([-1.0000,  1.0000]), tensor([1., 5.]))
    """
    if _tensors.usable(input) and residual is not None:
        results: tuple[Tensor, Tensor] | None = _attempts.layer_norm(
            input, normalized_shape, weight, bias, eps, residual=residual
        )
        if results is not None:
            return results
    total = input + residual
    return layer_norm(total, normalized_shape, weight, bias, eps), total


def add_rms_norm(
    input: Tensor,
    residual: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> tuple[Tensor, Tensor]:
    """RMS normalization of ``input + residual``, in one pass with the sum.

    Parameters
    ----------
    input, residual : Tensor
        The pass is one where they have one shape and type, `input` is contiguous, and no
        gradient is recorded.
    normalized_shape : list of int
        The trailing axes that are reduced.
    weight : Tensor of that shape, optional
    eps : float, optional
        Added to the mean square. None is the epsilon of float32, or of float64 for such input.

    Returns
    -------
    y, sum : Tensor

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import functional
    >>> functional.add_rms_norm(torch.tensor([0.0, 4.0]), torch.ones(2), [2])
    (tensor([0.2774, 1.3868]), tensor([1., 5.]))
    """
    if _tensors.usable(input) and residual is not None:
        results: tuple[Tensor, Tensor] | None = _attempts.rms_norm(
            input, normalized_shape, weight, eps, residual=residual
        )
        if results is not None:
            return results
    total = input + residual
    return rms_norm(total, normalized_shape, weight, eps), total


@_scripted_as_pytorchs
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    negative_slope: float = 0.01,
) -> Tensor:
    """Batch normalization, as `torch.nn.functional.batch_norm`.

    Parameters
    ----------
    input : Tensor of shape (N, C, ...)
    running_mean, running_var : Tensor of shape (C,), optional
        Updated in place while the input's statistics are used, and used otherwise.
    weight, bias : Tensor of shape (C,), optional
    training : bool
        Use the input's statistics.
    momentum : float
        The share of the new statistics in the running ones.
    eps : float
        Added to the variance.
    activation : {"relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}, optional
        Applied to the result, in the same pass.
    negative_slope : float
        Of ``"leaky_relu"``.

    Returns
    -------
    Tensor
        Of the shape and type of `input`, and channels-last if that is.

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import functional
    >>> functional.batch_norm(torch.tensor([[0.0], [4.0]]), None, None, training=True).T
    tensor([[-1.0000,  1.0000]])
    """
    if _tensors.usable(input):
        y: Tensor | None = _attempts.batch_norm(
            input,
            running_mean,
            running_var,
            weight,
            bias,
            training,
            momentum,
            eps,
            activation,
            negative_slope,
        )
        if y is not None:
            return y
    _operators.check_activation(activation)
    y = _F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
    return _operators.activated(y, activation, negative_slope)


@_scripted_as_pytorchs
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    negative_slope: float = 0.01,
) -> Tensor:
    """Instance normalization, as `torch.nn.functional.instance_norm`.

    Parameters
    ----------
    input : Tensor of shape (N, C, ...)
    running_mean, running_var : Tensor of shape (C,), optional
        Updated in place while the input's statistics are used, and used otherwise.
    weight, bias : Tensor of shape (C,), optional
    use_input_stats : bool
        Use the statistics of each channel of each sample.
    momentum : float
        The share of the new statistics in the running ones.
    eps : float
        Added to the variance.
    activation : {"relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}, optional
        Applied to the result, in the same pass.
    negative_slope : float
        Of ``"leaky_relu"``.

    Returns
    -------
    Tensor
        Of the shape and type of `input`, and channels-last if that is.

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import functional
    >>> functional.instance_norm(torch.tensor([[[1.0, 5.0]]]))
    tensor([[[-1.0000,  1.0000]]])
    """
    if _tensors.usable(input):
        y: Tensor | None = _attempts.instance_norm(
            input,
            running_mean,
            running_var,
            weight,
            bias,
            use_input_stats,
            momentum,
            eps,
            activation,
            negative_slope,
        )
        if y is not None:
            return y
    _operators.check_activation(activation)
    y = _F.instance_norm(
        input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps
    )
    return _operators.activated(y, activation, negative_slope)


@_scripted_as_pytorchs
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    negative_slope: float = 0.01,
) -> Tensor:
    """Group normalization, as `torch.nn.functional.group_norm`.

    Parameters
    ----------
    input : Tensor of shape (N, C, ...)
    num_groups : int
        Must divide C.
    weight, bias : Tensor of shape (C,), optional
    eps : float
        Added to the variance.
    activation : {"relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}, optional
        Applied to the result, in the same pass.
    negative_slope : float
        Of ``"leaky_relu"``.

    Returns
    -------
    Tensor
        Of the shape and type of `input`, and channels-last if that is.

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import functional
    >>> functional.group_norm(torch.tensor([[1.0, 5.0, 8.0, 2.0]]), 2)
    tensor([[-1.0000,  1.0000,  1.0000, -1.0000]])
    """
    if _tensors.usable(input):
        y: Tensor | None = _attempts.group_norm(
            input, num_groups, weight, bias, eps, activation, negative_slope
        )
        if y is not None:
            return y
    _operators.check_activation(activation)
    y = _F.group_norm(input, num_groups, weight, bias, eps)
    return _operators.activated(y, activation, negative_slope)


@_scripted_as_pytorchs
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Local response normalization, as `torch.nn.functional.local_response_norm`.

    Parameters
    ----------
    input : Tensor of shape (N, C, L, ...)
    size : int
        The neighbouring channels of the sum.
    alpha, beta, k : float
        Of ``input / (k + alpha / size * sum(input**2)) ** beta``.

    Returns
    -------
    Tensor
        Of the shape and type of `input`, and channels-last if that is.

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import functional
    >>> functional.local_response_norm(torch.tensor([[[1.0, 2.0]]]), 1, alpha=1.0, beta=1.0)
    tensor([[[0.5000, 0.4000]]])
    """
    if _tensors.usable(input):
        y: Tensor | None = _attempts.local_response_norm(input, size, alpha, beta, k)
        if y is not None:
            return y
    return _F.local_response_norm(input, size, alpha, beta, k)
