"""Gives a module a faster forward by changing its class, which leaves all its state alone.

Pickles name `_blank` and the fast paths, so those must stay importable where they are.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from fastnorm.torch._tensors import usable

# A fast path takes a module, a `usable` input and, if it has a true `takes_gate`, a gate. It
# returns the result, or None to fall back to the module's own forward.
FastPath = Callable[..., Tensor | None]


def is_patched(cls: type[nn.Module]) -> bool:
    """Whether one of PyTorch's own classes has been given a forward from elsewhere."""
    home = getattr(cls.forward, "__globals__", {}).get("__name__", "")
    return cls.__module__.startswith("torch.nn.") and not home.startswith("torch.nn.")


@functools.cache
def _subclass(original: type[nn.Module], fast_path: FastPath, known: object) -> type[nn.Module]:
    """A subclass of `original` whose forward tries `fast_path` first.

    The fast path replaces only the forward `known`, and is skipped once another is patched in.
    """
    inputs = 2 if getattr(fast_path, "takes_gate", False) else 1

    @functools.wraps(original.forward)
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if len(args) == inputs and not kwargs and usable(args[0]) and original.forward is known:
            y = fast_path(self, *args)
            if y is not None:
                return y
        return original.forward(self, *args, **kwargs)

    def reduce(self: nn.Module, protocol: int) -> Any:
        if "_fastnorm_original" not in vars(type(self)):  # a further subclass must not be lost
            return original.__reduce_ex__(self, protocol)
        return _blank, (original, fast_path), self.__getstate__()  # type: ignore[no-untyped-call]

    members = {
        "forward": forward,
        "_fastnorm_original": original,
        "__reduce_ex__": reduce,
        # TorchScript compiles source code, and can compile only that of the original class.
        "__prepare_scriptable__": swap_back,
        # torch.fx recognizes leaves by their module, and Hugging Face norms by their class name.
        "__module__": original.__module__,
        "__doc__": original.__doc__,
    }
    return type(original.__name__, (original,), members)


def _blank(original: Any, fast_path: FastPath) -> nn.Module:
    """Makes the empty instance that unpickling fills in."""
    known = None if is_patched(original) else original.forward
    return object.__new__(_subclass(original, fast_path, known))


def is_swapped(module: nn.Module) -> bool:
    return hasattr(type(module), "_fastnorm_original")


def swap(module: nn.Module, fast_path: FastPath) -> None:
    original: Any = type(module)
    module.__class__ = _subclass(original, fast_path, original.forward)


def swap_back(module: nn.Module) -> nn.Module:
    own: Any = type(module)
    if "_fastnorm_original" in vars(own):
        module.__class__ = own._fastnorm_original
    elif is_swapped(module):
        # Parametrizations and FSDP have since derived classes of their own, which must stay.
        for cls in own.__mro__:
            bases = tuple(vars(base).get("_fastnorm_original", base) for base in cls.__bases__)
            if bases != cls.__bases__:
                cls.__bases__ = bases
    return module
