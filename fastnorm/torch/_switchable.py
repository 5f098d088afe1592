"""Switchable normalization as a `torch.nn.Module`, which PyTorch itself lacks."""

import torch
from torch import Tensor, nn
from torch._jit_internal import is_scripting

from fastnorm._core import TensorNorm
from fastnorm.torch._autograd import run
from fastnorm.torch._mixture import mixture
from fastnorm.torch._operators import SWITCHABLE
from fastnorm.torch._tensors import own_order, usable


def _switchable_norm(
    x: Tensor,
    mean_logits: Tensor,
    var_logits: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    batches: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    training: bool,
    momentum: float | None,
    eps: float,
    ddof: float,
) -> Tensor:
    if not x.is_floating_point():
        raise TypeError(f"input must have a float type, got {x.dtype}")
    _check_shape(x, weight.shape[0], ddof)
    share = 0.0 if momentum is None else momentum
    if training and batches is not None and x.numel() > 0:
        batches.add_(1)
        if momentum is None:
            share = 1.0 / float(batches)
    tensors = (x, weight, bias, running_mean, running_var, mean_logits, var_logits)
    if not is_scripting():
        y: Tensor | None = None
        if usable(x):
            norm = TensorNorm(SWITCHABLE, own_order, None, eps, None, 0.0, training, share, ddof)
            y = run(norm, tensors)
        if y is not None:
            return y
    return mixture(*tensors, training, share, eps, ddof)


# Symbolic tracing records one call, since it cannot follow the branches.
torch.fx.wrap("_switchable_norm")


def _check_shape(x: Tensor, channels: int, ddof: float) -> None:
    if x.dim() < 3 or x.shape[1] != channels:
        raise ValueError(f"input must have shape (N, {channels}, L, ...), got {list(x.shape)}")
    if 0 < x.numel() <= x.shape[0] * channels * ddof:
        raise ValueError(f"input must have over ddof={ddof} values a plane, got {list(x.shape)}")


class SwitchableNorm(nn.Module):
    """Switchable normalization (Luo et al. 2018) of inputs of shape (N, C, L, ...).

    It learns how to mix the instance, layer and batch statistics; see `fastnorm.switchable_norm`.

    Parameters
    ----------
    num_features : int
        The number of channels, C.
    eps : float
        Added to the mixed variance.
    momentum : float or None
        The share of each batch in the running statistics. None averages all batches.
    use_batch : bool
        False mixes only the instance and layer statistics, and keeps no running ones.
    ddof : float
        Of each plane's variance. The authors' checkpoints need 1.
    device, dtype : optional
        Of the parameters and running statistics.

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import SwitchableNorm
    >>> norm = SwitchableNorm(2)
    >>> norm(torch.tensor([[[0.0, 2.0], [4.0, 6.0]]])).shape
    torch.Size([1, 2, 2])
    >>> norm.running_mean
    tensor([0.1000, 0.5000])
    """

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        *,
        use_batch: bool = True,
        ddof: float = 0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if num_features < 1:
            raise ValueError(f"num_features must be positive, got {num_features}")
        for name, value in (("eps", eps), ("ddof", ddof)):
            if not value >= 0:
                raise ValueError(f"{name} must not be negative, got {value}")
        if momentum is not None and not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be from 0 to 1, or None, got {momentum}")
        self.num_features, self.use_batch = num_features, use_batch
        self.eps = float(eps)
        self.ddof = float(ddof)
        self.momentum = None if momentum is None else float(momentum)

        def empty(size: int) -> Tensor:
            return torch.empty(size, device=device, dtype=dtype)

        self.weight = nn.Parameter(empty(num_features))
        self.bias = nn.Parameter(empty(num_features))
        self.mean_logits = nn.Parameter(empty(3 if use_batch else 2))
        self.var_logits = nn.Parameter(empty(3 if use_batch else 2))
        self.register_buffer("running_mean", empty(num_features) if use_batch else None)
        self.register_buffer("running_var", empty(num_features) if use_batch else None)
        count = torch.tensor(0, device=device) if use_batch else None
        self.register_buffer("num_batches_tracked", count)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        starts = (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)
        for buffer, start in starts:
            if buffer is not None:
                buffer.fill_(start)

    def reset_parameters(self) -> None:
        """Start again from an even mix, no scale or shift, and no batches seen."""
        self.reset_running_stats()
        nn.init.zeros_(self.bias)
        for parameter in (self.weight, self.mean_logits, self.var_logits):
            nn.init.ones_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        """Normalize `input`, and in training mode update the running statistics."""
        return _switchable_norm(
            input,
            self.mean_logits,
            self.var_logits,
            self.running_mean,
            self.running_var,
            self.num_batches_tracked,
            self.weight,
            self.bias,
            self.training,
            self.momentum,
            self.eps,
            self.ddof,
        )

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, "
            f"use_batch={self.use_batch}, ddof={self.ddof:g}"
        )
