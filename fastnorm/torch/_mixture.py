"""Switchable norm in PyTorch's operators, in the subset of Python that TorchScript compiles."""

import torch
from torch import Tensor


def _pooled(mean: Tensor, var: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    centre = mean.mean(axis, keepdim=True)
    return centre, (var + (mean - centre).square()).mean(axis, keepdim=True)


def mixture(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    mean_logits: Tensor,
    var_logits: Tensor,
    training: bool,
    momentum: float,
    eps: float,
    ddof: float,
) -> Tensor:
    if x.numel() == 0:  # this gives every parameter a gradient of zero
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
        # Mix the means as offsets from the instance mean, so that equal means stay exact.
        deviations = deviations - mean_shares[i + 1] * (part_mean - mean)
        mixed_var = mixed_var + var_shares[i + 1] * part_var
    spread = mixed_var + eps
    rstd = spread.masked_fill(spread == 0, float("inf")).rsqrt()
    y = deviations * (rstd * weight[:, None]) + bias[:, None]
    return y.to(x.dtype).reshape(x.shape)
