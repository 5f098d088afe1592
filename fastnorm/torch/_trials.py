"""Finds out, by numerical comparison, which formula another library's norm class computes."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from fastnorm.torch._lookalikes import FROZEN_BUFFERS, Formula, FrozenBatchNorm, eps_of
from fastnorm.torch._tensors import HALVES

_Lookalike = Formula | FrozenBatchNorm
_LIBRARIES = ("transformers", "transformers_modules", "torchvision")
_DEFAULT_EPS = 1e-5  # of PyTorch's norms, and of the classes that have no attribute for it


def is_candidate(module: nn.Module) -> bool:
    return type(module).__module__.partition(".")[0] in _LIBRARIES and not [*module.children()]


def identify(module: nn.Module) -> _Lookalike | None:
    """The formula that gives a candidate's values, gradients, types and memory order, if any."""
    with (
        torch.random.fork_rng(devices=[]),  # the forward may draw random numbers
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        return next((each for each in _formulas(module) if _agrees(module, each)), None)


def _is_positive(value: object) -> bool:
    return isinstance(value, (float, int)) and value > 0


def _formulas(module: nn.Module) -> Iterator[_Lookalike]:
    """Those that fit the module's attributes, tensors and number of arguments."""
    parameters = dict(module.named_parameters())
    buffers = dict(module.named_buffers())
    inputs = len(inspect.signature(module.forward).parameters)
    if any(t.dim() not in (1, 2) or t.shape[-1] < 2 for t in (parameters | buffers).values()):
        return
    # A tensor in a plain attribute, such as a weight that FSDP manages, would escape the trials.
    if any(isinstance(value, Tensor) for value in vars(module).values()):
        return
    names = ("variance_epsilon", "eps", "epsilon")
    choices: list[str | float] = [n for n in names if _is_positive(getattr(module, n, None))]
    for eps in choices or [_DEFAULT_EPS]:
        if inputs == 1 and not parameters and set(buffers) == set(FROZEN_BUFFERS):
            yield FrozenBatchNorm(eps)
        elif inputs == 1 and not parameters and set(buffers) <= {"weight"}:
            yield Formula(eps, centred=False, weight_rank=0)
            yield Formula(eps, centred=True, weight_rank=0, wraps_native=True)
        elif inputs == 1 and not buffers and set(parameters) in ({"weight"}, {"weight", "bias"}):
            yield from _weighted_formulas(module, eps, parameters["weight"].dim())
        elif inputs == 2 and not buffers and set(parameters) == {"weight"}:
            yield from _gated_formulas(module, eps)


def _groups_names(module: nn.Module) -> list[str | None]:
    names = ("group_size", "n_groups")
    return [None, *(name for name in names if _is_positive(getattr(module, name, None)))]


def _weighted_formulas(module: nn.Module, eps: str | float, weight_rank: int) -> Iterator[Formula]:
    formula = partial(Formula, eps, weight_rank=weight_rank)
    for name, adds_one in product(_groups_names(module), (False, True)):
        yield formula(centred=False, adds_one=adds_one, groups_name=name)
    for wraps_native in (True, False):
        yield formula(centred=True, wraps_native=wraps_native)
        if weight_rank == 1:
            yield formula(centred=True, wraps_native=wraps_native, axis=1)


def _gated_formulas(module: nn.Module, eps: str | float) -> Iterator[Formula]:
    all_ranks = (2, 3, 4), (2, 3)  # Falcon-H1 takes no fourth axis
    gates = ("silu", False), ("silu", True), ("sigmoid", False), ("sigmoid", True)
    for ranks, name, (activation, first) in product(all_ranks, _groups_names(module), gates):
        yield Formula(
            eps,
            centred=False,
            groups_name=name,
            gate_activation=activation,
            gate_first=first,
            ranks=ranks,
        )


def _shapes(module: Any, formula: _Lookalike) -> list[list[int]]:
    """One shape of input for each rank that the formula serves."""
    weight = (module._parameters | module._buffers).get("weight")
    declared = getattr(module, "normalized_shape", 7) if weight is None else weight.shape
    own = list(declared) if isinstance(declared, (tuple, list)) else [declared]
    if isinstance(formula, FrozenBatchNorm) or formula.axis == 1:
        return [[2, *own, 5, 3]]
    return [[2, 3, 5][: rank - len(own)] + own for rank in formula.ranks]


def _with_random_tensors(module: nn.Module, draw: Callable[..., Tensor], training: bool) -> Any:
    """A shallow copy. Random weights expose a wrong formula where ones would not."""
    twin = object.__new__(type(module))
    weights = {name: nn.Parameter(draw(p.shape)) for name, p in module.named_parameters()}
    buffers = {name: draw(b.shape).exp() for name, b in module.named_buffers()}
    if "running_var" in buffers:
        buffers["running_var"] *= 1e-4  # small enough for eps to show
    vars(twin).update(vars(module), training=training)
    vars(twin)["_parameters"] = module._parameters | weights
    vars(twin)["_buffers"] = module._buffers | buffers
    return twin


def _agrees(module: nn.Module, formula: _Lookalike) -> bool:
    # Small values show where eps goes, and large ones show clipping.
    scales = (eps_of(module, formula.eps) ** 0.5, 1.0, 1e4)
    shapes = _shapes(module, formula)
    takes_gate = getattr(formula, "takes_gate", False)
    is_per_head = getattr(formula, "weight_rank", 1) > 1
    # A trial has a shape, a scale, the type of the input and the type of all other tensors.
    single = torch.float32
    trials = [(shape, scale, single, single) for shape in shapes for scale in scales]
    trials += [(shapes[-1], 1.0, dtype, dtype) for dtype in (torch.float64, *HALVES)]
    trials += [(shapes[-1], 1.0, single, dtype) for dtype in HALVES if takes_gate]
    generator = torch.Generator().manual_seed(0)
    for i, (shape, scale, x_type, dtype) in enumerate(trials):
        draw = partial(torch.randn, generator=generator, dtype=dtype, device="cpu")
        twin = _with_random_tensors(module, draw, training=i % 2 == 0)
        x = (draw(shape, dtype=x_type) + 0.5) * scale
        if i % 3 == 1 and not is_per_head:
            x = x.movedim(1, -1).contiguous().movedim(-1, 1)
        inputs = [x.requires_grad_()]
        if takes_gate:
            inputs.append((draw(shape) * min(1 + scale, 10)).requires_grad_())
        dy = draw(shape, dtype=x_type)
        try:
            # Calling `forward` directly runs no hooks.
            got = _outcome(partial(formula, twin), twin, inputs, dy)
            expected = _outcome(twin.forward, twin, inputs, dy)
        except Exception:  # a forward that raises does not compute this formula
            return False
        if not _are_close(got, expected, 16 * torch.finfo(dtype).eps if dtype in HALVES else 2e-5):
            return False
    return True


def _outcome(
    forward: Callable[..., Any], module: nn.Module, inputs: list[Tensor], dy: Tensor
) -> list[Tensor]:
    y = forward(*inputs)
    return [y, *torch.autograd.grad(y, [*inputs, *module.parameters()], dy)]


def _are_close(got: list[Tensor], expected: list[Tensor], tolerance: float) -> bool:
    return got[0].stride() == expected[0].stride() and all(
        a.dtype == b.dtype
        and a.shape == b.shape
        and (a - b).abs().max() <= tolerance * b.abs().max()
        for a, b in zip(got, expected, strict=True)
    )
