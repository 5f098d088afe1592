"""Finds out, by numerical comparison, which formula a Hugging Face norm class computes."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import _is_any_autocast_enabled

from fastnorm._core import TensorNorm
from fastnorm.torch._autograd import run
from fastnorm.torch._operators import LAYER, RMS
from fastnorm.torch._tensors import HALVES, own_order, row_major


def _is_positive(value: object) -> bool:
    return isinstance(value, (float, int)) and value > 0


@dataclass(frozen=True, slots=True)
class Formula:
    """A fast path for one formula. It serves only the ranks and types that `_agrees` tests."""

    eps_name: str
    centred: bool
    axis: int = -1
    adds_one: bool = False  # Gemma scales by 1 + weight
    # Whether the class calls PyTorch's layer norm, whose result has the normalized axis innermost.
    wraps_native: bool = False

    @property
    def ranks(self) -> tuple[int, ...]:
        return (4,) if self.axis == 1 else (2, 3, 4)

    def __call__(self, module: Any, x: Tensor) -> Any:
        # Module.__getattr__ is slow. A pruned or parametrized weight is not found this way, so such
        # a module keeps its own forward.
        weight = module._parameters.get("weight")
        eps = getattr(module, self.eps_name)
        # The classes differ in the type of the result when types are mixed.
        if weight is None or weight.dtype is not x.dtype or _is_any_autocast_enabled():
            return None
        axis, order = self.axis, own_order
        if x.dim() not in self.ranks:
            return None
        if self.adds_one:
            weight = 1 + (weight.float() if x.dtype in HALVES else weight)
        if self.wraps_native and axis == 1:
            x = x.movedim(1, -1).contiguous().movedim(-1, 1)
        elif self.wraps_native:
            order = row_major
        if not self.centred:
            return run(TensorNorm(RMS, order, None, eps, axis=axis), (x, weight))
        bias = module._parameters.get("bias")
        if bias is None and isinstance(getattr(module, "bias", None), Tensor):
            return None
        return run(TensorNorm(LAYER, order, None, eps, axis=axis), (x, weight, bias))


def is_candidate(module: nn.Module) -> bool:
    cls = type(module)
    return (
        cls.__module__.partition(".")[0] in ("transformers", "transformers_modules")
        and re.search("(rms|layer)_?norm", cls.__name__, re.IGNORECASE) is not None
    )


def identify(module: nn.Module) -> Formula | None:
    """The formula that gives a candidate's values, gradients, types and memory order, if any."""
    parameters = dict(module.named_parameters())
    if (
        set(parameters) not in ({"weight"}, {"weight", "bias"})
        or any(p.dim() != 1 or len(p) < 2 for p in parameters.values())
        or [*module.children(), *module.buffers()]
        or len(inspect.signature(module.forward).parameters) != 1  # it takes a gate or a residual
    ):
        return None
    with (
        torch.random.fork_rng(devices=[]),  # the forward may draw random numbers
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        return next((each for each in _formulas(module) if _agrees(module, each)), None)


def _formulas(module: nn.Module) -> Iterator[Formula]:
    for name in ("variance_epsilon", "eps", "epsilon"):
        if _is_positive(getattr(module, name, None)):
            yield Formula(name, centred=False)
            yield Formula(name, centred=False, adds_one=True)
            for axis in (-1, 1):
                yield Formula(name, centred=True, axis=axis, wraps_native=True)
                yield Formula(name, centred=True, axis=axis)


def _agrees(module: Any, formula: Formula) -> bool:
    # Small values show where eps goes, and large ones show clipping.
    scales = (getattr(module, formula.eps_name) ** 0.5, 1.0, 1e4)
    trials = [(rank, torch.float32, scale) for rank in formula.ranks for scale in scales]
    trials += [(formula.ranks[-1], dtype, 1.0) for dtype in (torch.float64, *HALVES)]
    generator = torch.Generator().manual_seed(0)
    for i, (rank, dtype, scale) in enumerate(trials):
        draw = partial(torch.randn, generator=generator, dtype=dtype, device="cpu")
        # Test a shallow copy with random weights, which expose a wrong formula where ones would
        # not. Calling its `forward` directly runs no hooks.
        twin: Any = object.__new__(type(module))
        weights = {k: nn.Parameter(draw(p.shape)) for k, p in module.named_parameters()}
        vars(twin).update(vars(module), training=i % 2 == 0)
        vars(twin)["_parameters"] = {**module._parameters, **weights}
        shape = [2, 3, 5, 3][:rank]
        shape[formula.axis] = len(module.weight)
        x = (draw(shape) + 0.5) * scale
        if i % 3 == 1:
            x = x.movedim(1, -1).contiguous().movedim(-1, 1)
        inputs = [x.requires_grad_(), *weights.values()]
        dy = draw(shape)
        try:
            got = _outcome(partial(formula, twin), inputs, dy)
            expected = _outcome(twin.forward, inputs, dy)
        except Exception:  # a forward that raises does not compute this formula
            return False
        tolerance = 16 * torch.finfo(dtype).eps if dtype in HALVES else 2e-5
        if got[0].stride() != expected[0].stride():
            return False
        for a, b in zip(got, expected, strict=True):
            if a.dtype != b.dtype or a.shape != b.shape:
                return False
            if not (a - b).abs().max() <= tolerance * b.abs().max():
                return False
    return True


def _outcome(forward: Callable[[Tensor], Any], inputs: list[Tensor], dy: Tensor) -> list[Tensor]:
    y = forward(inputs[0])
    return [y, *torch.autograd.grad(y, inputs, dy)]
