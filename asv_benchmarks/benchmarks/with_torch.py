"""The workloads in PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnorm._bench.workloads import EPS, GROUPS, LOGITS, LRN, Inputs, Workload


def torch_call(
    w: Workload, arrays: Inputs, threads: int, compiled: bool = False
) -> Callable[[], Any] | None:
    """Returns y, dx or q as a tensor with NCHW axes. None where PyTorch lacks the operation."""
    import torch
    import torch._functorch.config
    from torch.nn import functional as f

    torch.set_num_threads(threads)
    a = {
        name: torch.tensor(array.astype(np.float64)).to(getattr(torch, array.dtype.name))
        for name, array in arrays.items()
    }
    a |= {k: a[k].movedim(w.channel_axis, 1) for k in ("x", "other") if k in a}
    x, weight, bias = a["x"], a["weight"], a["bias"]
    shares = (np.exp(LOGITS) / np.exp(LOGITS).sum()).tolist()

    def layer_norm(x: torch.Tensor) -> torch.Tensor:
        if x.ndim == 2:
            return f.layer_norm(x, weight.shape, weight, bias, EPS)
        return f.layer_norm(x.movedim(1, -1), weight.shape, weight, bias, EPS).movedim(-1, 1)

    def zscore() -> torch.Tensor:
        std, mean = torch.std_mean(x, 0, correction=0)
        return (x - mean) / std

    def minmax_scale() -> torch.Tensor:
        low, high = torch.aminmax(x, dim=0)
        return (x - low) / (high - low)

    def int8(y: torch.Tensor) -> torch.Tensor:
        return y.div_(y.abs().amax(-1, keepdim=True) / 127).round_().to(torch.int8)

    def normalize_images() -> torch.Tensor:
        planes = x.to(torch.float32, memory_format=torch.contiguous_format)
        return planes.sub_(255 * a["mean"][:, None, None]).div_(255 * weight[:, None, None])

    def padded() -> torch.Tensor:
        valid = a["where"]
        count = valid.sum(-1, keepdim=True)
        centred = (x - (x * valid).sum(-1, keepdim=True) / count).mul_(valid)
        rstd = torch.rsqrt(centred.square().sum(-1, keepdim=True) / count + EPS)
        return centred.mul_(rstd * weight[:, None]).add_(bias[:, None] * valid)

    def weighted() -> torch.Tensor:
        fractions = a["weights"][:, 0] / a["weights"].sum()
        mean = fractions @ x
        return torch.stack([mean, fractions @ (x - mean).square_()])

    def switchable_norm() -> torch.Tensor:
        axes = (2, 3), (1, 2, 3), (0, 2, 3)
        moments = [torch.var_mean(x, each, correction=0, keepdim=True) for each in axes]
        var = sum(share * v for share, (v, _) in zip(shares, moments, strict=True))
        mean = sum(share * m for share, (_, m) in zip(shares, moments, strict=True))
        return (x - mean) * (torch.rsqrt(var + EPS) * weight[:, None, None]) + bias[:, None, None]

    calls: dict[str, Callable[[], Any]] = {
        "layer_norm": lambda: layer_norm(x),
        "rms_norm": lambda: f.rms_norm(x, weight.shape, weight, EPS),
        "add_layer_norm": lambda: layer_norm(x + a["other"]),
        "add_rms_norm": lambda: f.rms_norm(x + a["other"], weight.shape, weight, EPS),
        "rms_norm_add": lambda: f.rms_norm(x, weight.shape, weight, EPS) + a["other"],
        "gated_rms_norm": lambda: f.rms_norm(x, weight.shape, weight, EPS) * f.silu(a["gate"]),
        "softmax": lambda: f.softmax(x, 1),
        "log_softmax": lambda: f.log_softmax(x, 1),
        "batch_norm": lambda: f.batch_norm(x, a["mean"], a["var"], weight, bias, w.training),
        "instance_norm": lambda: f.instance_norm(x, None, None, weight, bias),
        "group_norm": lambda: f.group_norm(x, GROUPS, weight, bias),
        "switchable_norm": switchable_norm,
        "fold_batch_norm": lambda: x * (weight * torch.rsqrt(a["var"] + EPS))[:, None],
        "local_response_norm": lambda: f.local_response_norm(x, **LRN),
        "weight_norm": lambda: torch._weight_norm(x, weight[:, None], 0),
        "lp_normalize": lambda: f.normalize(x),
        "mean_var": lambda: torch.stack(torch.var_mean(x, 0, correction=0)[::-1]),
        "zscore": zscore,
        "minmax_scale": minmax_scale,
        "logistic_scale": lambda: zscore().sigmoid_(),
        "arctan_scale": lambda: x.atan().mul_(2 / np.pi),
        "log_scale": lambda: (y := x.abs().log1p_()).div_(y.amax(0)).copysign_(x),
        "layer_norm_int8": lambda: int8(layer_norm(x)),
        "rms_norm_int8": lambda: int8(f.rms_norm(x, weight.shape, weight, EPS)),
        "standardize": lambda: (x - a["mean"]).div_(weight),
        "unstandardize": lambda: torch.addcmul(a["mean"], x, weight),
        "normalize_images": normalize_images,
        "instance_norm/padded": padded,
        "mean_var/weighted": weighted,
        "lp_normalize/to_half": lambda: f.normalize(x).half(),
    }
    plain = calls.get(w.operation) or calls.get(w.base)
    if not plain:
        return None
    call = (lambda: getattr(f, w.activation)(plain(), inplace=True)) if w.activation else plain
    if compiled:
        torch.compiler.reset()
        # The backward pass runs many times on one graph, so it must not reuse the graph's memory.
        torch._functorch.config.donated_buffer = False
        call = torch.compile(call, dynamic=False)
    if w.backward:
        leaves = [a[key].requires_grad_() for key in ("x", "weight", "bias", "gate") if key in a]
        y = call()
        return lambda: torch.autograd.grad(y, leaves, a["other"], True, allow_unused=True)[0]
    return call
