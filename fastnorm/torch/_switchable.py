"""Switchable normalization as a module."""

import torch
from torch import Tensor, nn
from torch._jit_internal import is_scripting

import fastnorm
from fastnorm.torch._autograd import run
from fastnorm.torch._operators import Operator
from fastnorm.torch._tensors import usable


def _pooled(mean: Tensor, var: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    centre = mean.mean(axis, keepdim=True)
    return centre, (var + (mean - centre).square()).mean(axis, keepdim=True)


def _formula(
    x: Tensor,
    mean_logits: Tensor,
    var_logits: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    training: bool,
    momentum: float,
    eps: float,
    ddof: float,
) -> Tensor:
    if x.numel() == 0:  # no statistics, and gradients of zero
        return x * (mean_logits.sum() + var_logits.sum() + weight.sum() + bias.sum())
    planes = x.flatten(2).to(torch.promote_types(x.dtype, torch.float32))
    mean = planes.mean(2, keepdim=True)
    deviations = planes - mean
    var = deviations.square().sum(2, keepdim=True) / (planes.shape[2] - ddof)
    parts = [_pooled(mean, var, 1)]
    if mean_logits.shape[0] == 3:
        batch_mean, batch_var = _pooled(mean, var, 0)
        if running_mean is not None and running_var is not None:
            if not training:
                batch_mean, batch_var = running_mean[:, None], running_var[:, None]
            else:
                running_mean.mul_(1 - momentum).add_(batch_mean.detach().flatten() * momentum)
                running_var.mul_(1 - momentum).add_(batch_var.detach().flatten() * momentum)
        parts.append((batch_mean, batch_var))
    mean_shares = mean_logits.to(planes.dtype).softmax(0)
    var_shares = var_logits.to(planes.dtype).softmax(0)
    mixed_var = var_shares[0] * var
    for i, (part_mean, part_var) in enumerate(parts):
        # As offsets from the instance mean, so that equal means stay exact.
        deviations = deviations - mean_shares[i + 1] * (part_mean - mean)
        mixed_var = mixed_var + var_shares[i + 1] * part_var
    spread = mixed_var + eps
    rstd = spread.masked_fill(spread == 0, float("inf")).rsqrt()
    y = deviations * (rstd * weight[:, None]) + bias[:, None]
    return y.to(x.dtype).reshape(x.shape)


_SWITCHABLE = Operator(
    fastnorm.switchable_norm, fastnorm.switchable_norm_backward, _formula, running=(3, 4)
)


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
    tensors = (x, mean_logits, var_logits, running_mean, running_var, weight, bias)
    if not is_scripting():
        options = {"training": training, "momentum": share, "eps": eps, "ddof": ddof}
        y = run(_SWITCHABLE, tensors, options) if usable(x) else None
        if y is not None:
            return y
    return _formula(*tensors, training, share, eps, ddof)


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
        self.eps, self.ddof = float(eps), float(ddof)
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
