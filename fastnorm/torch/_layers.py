"""The fast paths for PyTorch's own norm modules. Each mirrors the module's `forward`."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from fastnorm.torch import _attempts
from fastnorm.torch._swap import FastPath


def _affine(m: nn.Module) -> tuple[Any, Any]:
    """The weight and the bias, read directly, since `Module.__getattr__` is slow.

    A pruned weight is not among the parameters, and needs the slow lookup.
    """
    try:
        return m._parameters["weight"], m._parameters["bias"]
    except KeyError:
        return m.weight, m.bias


def _running(m: nn.Module) -> tuple[Any, Any]:
    try:
        return m._buffers["running_mean"], m._buffers["running_var"]
    except KeyError:
        return m.running_mean, m.running_var


def layer_norm(m: nn.LayerNorm, x: Tensor) -> Any:
    weight, bias = _affine(m)
    return _attempts.layer_norm(x, m.normalized_shape, weight, bias, m.eps)


def rms_norm(m: nn.RMSNorm, x: Tensor) -> Any:
    return _attempts.rms_norm(x, m.normalized_shape, m.weight, m.eps)


def group_norm(m: nn.GroupNorm, x: Tensor) -> Any:
    weight, bias = _affine(m)
    return _attempts.group_norm(x, m.num_groups, weight, bias, m.eps)


def local_response_norm(m: nn.LocalResponseNorm, x: Tensor) -> Any:
    return _attempts.local_response_norm(x, m.size, m.alpha, m.beta, m.k)


def batch_norm(m: nn.BatchNorm2d, x: Tensor) -> Any:
    m._check_input_dim(x)
    mean, var = _running(m)
    weight, bias = _affine(m)
    share = m.momentum or 0.0
    training = m.training or (mean is None and var is None)
    if m.training and not m.track_running_stats:
        mean = var = None
    elif m.training and (batches := m.num_batches_tracked) is not None:
        batches.add_(1)
        if m.momentum is None:
            share = 1.0 / float(batches)
    y = _attempts.batch_norm(x, mean, var, weight, bias, training, share, m.eps)
    return F.batch_norm(x, mean, var, weight, bias, training, share, m.eps) if y is None else y


def instance_norm(m: nn.InstanceNorm2d, x: Tensor) -> Any:
    batched = x.dim() != m._get_no_batch_dim()
    m._check_input_dim(x)
    if x.shape[batched] != m.num_features:
        return None
    y = _attempts.instance_norm(
        # The module's result is always contiguous, and models count on it.
        (x if batched else x.unsqueeze(0)).contiguous(),
        *_running(m),
        *_affine(m),
        m.training or not m.track_running_stats,
        m.momentum or 0.0,
        m.eps,
    )
    return y if batched or y is None else y.squeeze(0)


FAST_PATHS: dict[type[nn.Module], FastPath] = {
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
