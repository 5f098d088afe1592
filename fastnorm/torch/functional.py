"""The norms of `torch.nn.functional`, with the same signatures, on fastnorm's kernels.

A call that the kernels cannot serve goes to PyTorch's function, which also raises the errors.
"""

# TorchScript skips a branch only if `_is_scripting` stands alone in its condition.
# ruff: noqa: SIM102

import torch
from torch import Tensor
from torch._jit_internal import is_scripting as _is_scripting

from fastnorm.torch import _attempts, _tensors

__all__ = [
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "rms_norm",
]


def layer_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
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
    if not _is_scripting():
        if _tensors.usable(input):
            y = _attempts.layer_norm(input, normalized_shape, weight, bias, eps)
            if y is not None:
                return y
    return torch.nn.functional.layer_norm(input, normalized_shape, weight, bias, eps)


def rms_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    eps: float | None = None,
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
    if not _is_scripting():
        if _tensors.usable(input):
            y = _attempts.rms_norm(input, normalized_shape, weight, eps)
            if y is not None:
                return y
    return torch.nn.functional.rms_norm(input, normalized_shape, weight, eps)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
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
    if not _is_scripting():
        if _tensors.usable(input):
            y = _attempts.batch_norm(
                input, running_mean, running_var, weight, bias, training, momentum, eps
            )
            if y is not None:
                return y
    return torch.nn.functional.batch_norm(
        input, running_mean, running_var, weight, bias, training, momentum, eps
    )


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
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
    if not _is_scripting():
        if _tensors.usable(input):
            y = _attempts.instance_norm(
                input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps
            )
            if y is not None:
                return y
    return torch.nn.functional.instance_norm(
        input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps
    )


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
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
    if not _is_scripting():
        if _tensors.usable(input):
            y = _attempts.group_norm(input, num_groups, weight, bias, eps)
            if y is not None:
                return y
    return torch.nn.functional.group_norm(input, num_groups, weight, bias, eps)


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
    if not _is_scripting():
        if _tensors.usable(input):
            y = _attempts.local_response_norm(input, size, alpha, beta, k)
            if y is not None:
                return y
    return torch.nn.functional.local_response_norm(input, size, alpha, beta, k)
