"""Shortcuts for PyTorch's own norm modules."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fastnorm.torch import _attempts
from fastnorm.torch._swap import Shortcut

# PyTorch has one native operator for layer, batch and group norm. On fewer elements than these it
# is done before the trip through NumPy, or through a Python autograd function, has paid off.
LEAST_ELEMENTS = 1 << 16
LEAST_ELEMENTS_WITH_GRAD = 1 << 17
# In inference, PyTorch's batch norm is nearly a copy already.
LEAST_FIXED_BATCH_ELEMENTS = 1 << 21


def is_small(x: Tensor) -> bool:
    return x.numel() < (LEAST_ELEMENTS_WITH_GRAD if torch.is_grad_enabled() else LEAST_ELEMENTS)


def layer_norm(m: nn.LayerNorm, x: Tensor) -> Tensor | None:
    if is_small(x):
        return None
    return _attempts.layer_norm(x, m.normalized_shape, m.weight, m.bias, m.eps)


def rms_norm(m: nn.RMSNorm, x: Tensor) -> Tensor | None:
    return _attempts.rms_norm(x, m.normalized_shape, m.weight, m.eps)


def group_norm(m: nn.GroupNorm, x: Tensor) -> Tensor | None:
    if is_small(x):
        return None
    return _attempts.group_norm(x, m.num_groups, m.weight, m.bias, m.eps)


def local_response_norm(m: nn.LocalResponseNorm, x: Tensor) -> Tensor | None:
    return _attempts.local_response_norm(x, m.size, m.alpha, m.beta, m.k)


def batch_norm(m: nn.BatchNorm2d, x: Tensor) -> Tensor | None:
    if not (m.training or torch.is_grad_enabled()) and x.numel() < LEAST_FIXED_BATCH_ELEMENTS:
        return None
    m._check_input_dim(x)
    mean, var, share = m.running_mean, m.running_var, m.momentum or 0.0
    training = m.training or (mean is None and var is None)
    if m.training and not m.track_running_stats:
        mean = var = None
    elif m.training and (batches := m.num_batches_tracked) is not None:
        batches.add_(1)
        if m.momentum is None:
            share = 1.0 / float(batches)
    rest = m.weight, m.bias, training, share, m.eps
    y = None if is_small(x) else _attempts.batch_norm(x, mean, var, *rest)
    if y is not None:
        return y
    if torch.is_grad_enabled():
        mean, var = _unversioned(mean), _unversioned(var)
    return F.batch_norm(x, mean, var, *rest)


def _unversioned(running: Tensor | None) -> Tensor | None:
    """PyTorch's operator saves these, and its backward fails if a later call counts an update."""
    return running if running is None or running.requires_grad else running.data


def instance_norm(m: nn.InstanceNorm2d, x: Tensor) -> Tensor | None:
    batched = x.dim() != m._get_no_batch_dim()
    m._check_input_dim(x)
    if x.shape[batched] != m.num_features:
        return None
    y = _attempts.instance_norm(
        # The module's result is always contiguous, and models count on it.
        (x if batched else x.unsqueeze(0)).contiguous(),
        m.running_mean,
        m.running_var,
        m.weight,
        m.bias,
        m.training or not m.track_running_stats,
        m.momentum or 0.0,
        m.eps,
    )
    return y if batched or y is None else y.squeeze(0)


SHORTCUTS: dict[type[nn.Module], Shortcut] = {
    nn.LayerNorm: layer_norm,
    nn.RMSNorm: rms_norm,
    nn.GroupNorm: group_norm,
    nn.LocalResponseNorm: local_response_norm,
    nn.BatchNorm1d: batch_norm,
    nn.BatchNorm2d: batch_norm,
    nn.BatchNorm3d: batch_norm,
    nn.InstanceNorm1d: instance_norm,
    nn.InstanceNorm2d: instance_norm,
    nn.InstanceNorm3d: instance_norm,
}
