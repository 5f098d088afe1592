"""Switches a whole model's norm layers to fastnorm's kernels, and back."""

import logging
import warnings
from collections import Counter
from typing import TypeVar

from torch import nn

from fastnorm.torch import _trials
from fastnorm.torch._layers import FAST_PATHS
from fastnorm.torch._swap import FastPath, is_patched, is_swapped, swap, swap_back
from fastnorm.torch._switchable import SwitchableNorm

_Model = TypeVar("_Model", bound=nn.Module)
_log = logging.getLogger("fastnorm.torch")


def accelerate(model: _Model) -> _Model:
    """Make a model's norm layers use fastnorm's kernels, in place.

    It covers PyTorch's norm modules by exact type, and the norm classes of Hugging Face and
    torchvision that pass a numerical comparison. The modules stay the same objects, with the same
    parameters, buffers and hooks. The logger ``fastnorm.torch`` says what was replaced and what was
    left.

    Parameters
    ----------
    model : torch.nn.Module

    Returns
    -------
    torch.nn.Module
        `model` itself.

    Warns
    -----
    UserWarning
        If nothing was replaced.

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import accelerate
    >>> model = accelerate(torch.nn.Sequential(torch.nn.RMSNorm(2)))
    >>> model(torch.tensor([1.0, -7.0])).detach()
    tensor([ 0.2000, -1.4000])
    """
    _check_model(model)
    replaced: Counter[str] = Counter()
    for path, module in model.named_modules():
        kind = type(module).__name__
        if "norm" not in kind.lower():
            continue
        found = _fast_path_or_reason(module)
        if isinstance(found, str):
            _log.info("left %s (%s): %s", path or "the model", kind, found)
        else:
            swap(module, found)
            replaced[kind] += 1
            _log.debug("replaced %s (%s)", path or "the model", kind)
    if replaced:
        _log.info("replaced %s", ", ".join(f"{n} {kind}" for kind, n in replaced.items()))
    else:
        warnings.warn(
            f"accelerate replaced nothing in this {type(model).__name__}; the logger "
            "'fastnorm.torch' lists the norm layers that it left, at level INFO",
            stacklevel=2,
        )
    return model


def restore(model: _Model) -> _Model:
    """Undo `accelerate`, in place. Layers that it left stay as they are.

    Parameters
    ----------
    model : torch.nn.Module

    Returns
    -------
    torch.nn.Module
        `model` itself.

    Examples
    --------
    >>> import torch
    >>> from fastnorm.torch import accelerate, restore
    >>> type(restore(accelerate(torch.nn.LayerNorm(8)))) is torch.nn.LayerNorm
    True
    """
    _check_model(model)
    for module in model.modules():
        swap_back(module)
    return model


def _check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")


def _fast_path_or_reason(module: nn.Module) -> FastPath | str:
    if is_swapped(module) or isinstance(module, SwitchableNorm):
        return "it uses fastnorm already"
    if "forward" in vars(module) or is_patched(type(module)):
        return "something else has replaced its forward"
    if type(module) in FAST_PATHS:
        return FAST_PATHS[type(module)]
    if not _trials.is_candidate(module):
        return "its class is not a known one"
    return _trials.identify(module) or "it does not match a known formula"
