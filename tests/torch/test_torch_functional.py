"""fastnorm.torch.functional and SwitchableNorm against PyTorch."""

import copy
import doctest
import inspect
import warnings
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import fastnorm

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

import fastnorm.torch  # noqa: E402
from fastnorm.torch import SwitchableNorm, functional  # noqa: E402

pytestmark = pytest.mark.usefixtures("kernel_calls")
SHAPE = (3, 6, 5, 6)
DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
# Each takes the namespace, the input, a weight, a bias, and a running mean and variance.
NORMS = {
    "layer": lambda f, x, w, b, m, v: f.layer_norm(x, [6], w, b),
    "layer_2d": lambda f, x, w, b, m, v: f.layer_norm(x, (5, 6), eps=0.1),
    "rms": lambda f, x, w, b, m, v: f.rms_norm(x, [6], w),
    "batch_eval": lambda f, x, w, b, m, v: f.batch_norm(x, m, v, w, b),
    "batch_train": lambda f, x, w, b, m, v: f.batch_norm(x, m, v, w, b, True, 0.3),
    "instance": lambda f, x, w, b, m, v: f.instance_norm(x, weight=w, bias=b),
    "instance_train": lambda f, x, w, b, m, v: f.instance_norm(x, m, v, w, b, True, 0.3),
    "instance_eval": lambda f, x, w, b, m, v: f.instance_norm(x, m, v, w, b, False),
    "group": lambda f, x, w, b, m, v: f.group_norm(x, 2, w, b),
    "response": lambda f, x, w, b, m, v: f.local_response_norm(x, 4, 0.5, 0.6, 2),
}
ORDERS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
}
DROP_INS = [name for name in functional.__all__ if hasattr(F, name)]
each_norm = pytest.mark.parametrize("name", NORMS)


def arguments(dtype=torch.float32, order="contiguous"):
    x = ORDERS[order](torch.randn(SHAPE) + 1)
    learned = [t.to(dtype).requires_grad_() for t in (x, torch.randn(6), torch.randn(6))]
    return [*learned, torch.randn(6).to(dtype), (torch.rand(6) + 0.5).to(dtype)]


def twins(tensors, dtype=None):
    return [t.detach().to(dtype, copy=True).requires_grad_(t.requires_grad) for t in tensors]


def assert_near(got, exact):
    limit = (1 if got.itemsize == 2 else 32) * torch.finfo(got.dtype).eps
    assert got.shape == exact.shape
    assert (got.double() - exact).abs().max() <= limit * exact.abs().max()


def test_public_names_and_signatures():
    names = {name for name in vars(fastnorm.torch) if not name.startswith("_")}
    assert names == {"SwitchableNorm", "accelerate", "functional", "restore"}
    assert set(functional.__all__) == {*DROP_INS, "add_layer_norm", "add_rms_norm"}
    for name in DROP_INS:
        ours, theirs = (inspect.signature(getattr(f, name)).parameters for f in (functional, F))
        assert [(p.name, p.kind, p.default) for p in ours.values() if p.kind != p.KEYWORD_ONLY] == [
            (p.name, p.kind, p.default) for p in theirs.values()
        ]


@pytest.mark.parametrize("module", ["functional", "_accelerate", "_switchable"])
def test_docstring_examples(module):
    failed, tried = doctest.testmod(getattr(fastnorm.torch, module))
    assert tried > failed == 0


@each_norm
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_values_gradients_and_running_statistics(name, order, dtype, kernel_calls):
    ours = arguments(dtype, order)
    theirs = twins(ours, torch.float64)
    if name == "rms":
        eps = torch.finfo(torch.promote_types(dtype, torch.float32)).eps
        exact = F.rms_norm(theirs[0], [6], theirs[1], eps)
    else:
        exact = NORMS[name](F, *theirs)
    y = NORMS[name](functional, *ours)
    assert y.dtype == dtype
    assert_near(y, exact)
    kept = order == "channels_last" and name.startswith("instance")
    assert y.stride() == (ours[0] if kept else exact).stride()
    dy = torch.randn(SHAPE).to(dtype)
    y.mul_(2).backward(dy)  # in place, as ReLU often is
    (exact * 2).backward(dy.double())
    assert len(kernel_calls) == 2
    for a, b in zip(ours, theirs, strict=True):
        assert_near(a, b)
        assert (a.grad is None) == (b.grad is None)
        if a.grad is not None:
            assert_near(a.grad, b.grad)


@each_norm
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_input_is_not_copied(name, mode, dtype, kernel_calls):
    given = arguments(dtype, "contiguous" if name.startswith("layer") else "channels_last")
    with mode(), torch.profiler.profile(record_shapes=True, acc_events=True) as profile:
        assert not NORMS[name](functional, *given).requires_grad
    operators = {e.name for e in profile.events() if e.input_shapes[:1] == [list(SHAPE)]}
    assert operators == {"aten::empty_like"}
    assert len(kernel_calls) == 1


ACTIVATIONS = {
    "relu": F.relu,
    "leaky_relu": lambda z: F.leaky_relu(z, 0.2),
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda z: F.gelu(z, approximate="tanh"),
}


@pytest.mark.parametrize("name", [name for name in NORMS if name != "response"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(name, activation, kernel_calls):
    options = {"activation": activation, "negative_slope": 0.2}
    fused = SimpleNamespace(**{n: partial(getattr(functional, n), **options) for n in DROP_INS})
    given = arguments(torch.float64, "channels_last")

    def results(norm):
        x, *rest = twins(given)
        y = norm(x, *rest)
        (dx,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
        return y, torch.autograd.grad(y.cos().sum() + dx.square().sum(), x), rest

    expected = results(lambda *a: ACTIVATIONS[activation](NORMS[name](F, *a)))
    torch.testing.assert_close(results(partial(NORMS[name], fused)), expected)
    assert [norm.activation for norm in kernel_calls] == [activation] * 2
    with Passing():
        torch.testing.assert_close(results(partial(NORMS[name], fused)), expected)


def test_unknown_activation_writes_nothing():
    x, _, _, mean, var = arguments()
    before = mean.clone()
    with pytest.raises(ValueError, match="activation must be one of"):
        functional.batch_norm(x, mean, var, training=True, activation="swish")
    assert torch.equal(mean, before)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("residual", ["alike", "broadcast", "transposed"])
def test_norms_of_a_sum(name, dtype, residual, kernel_calls):
    x, w, *_ = arguments(dtype)
    r = (torch.randn(6) if residual == "broadcast" else torch.randn(SHAPE)).to(dtype)
    r = (ORDERS["transposed"](r) if residual == "transposed" else r).requires_grad_()
    y, total = getattr(functional, f"add_{name}")(x, r, [6], w, eps=0.1)
    assert torch.equal(total, x + r)
    assert total.stride() == (x + r).stride()
    wide = twins([total, w], torch.float64)
    with torch.no_grad():
        unrecorded = getattr(functional, f"add_{name}")(x, r, [6], w, eps=0.1)
    torch.testing.assert_close(unrecorded, (y, total), check_stride=True)
    exact = getattr(F, name)(wide[0], [6], wide[1], eps=0.1)
    assert_near(y, exact)
    dy = torch.randn(SHAPE).to(dtype)
    dx, dw, dtotal = torch.autograd.grad(y, [x, w, total], dy)
    assert torch.equal(dx, dtotal)
    for got, expected in zip((dx, dw), torch.autograd.grad(exact, wide, dy.double()), strict=True):
        assert_near(got, expected)
    assert len(kernel_calls) == 3


@pytest.mark.parametrize("name", ["add_layer_norm", "add_rms_norm"])
@pytest.mark.parametrize("learned", [(0, 1, 2), (1,), (2,)])
def test_gradients_of_both_results(name, learned):
    given = [torch.randn(shape, dtype=torch.float64) for shape in [(3, 5), (3, 5), (5,)]]
    for i in learned:
        given[i].requires_grad_()

    def norm(x, r, w):
        return getattr(functional, name)(x, r, [5], w)

    assert norm(*given)[0].grad_fn.name() == "FastNormBackward"
    for function in (norm, lambda *a: torch.mul(*norm(*a))):
        assert torch.autograd.gradcheck(function, given)
        assert torch.autograd.gradgradcheck(function, given)


def outcome(call):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch remarks on mixed types, once
        try:
            return call()
        except Exception as error:
            return type(error), str(error)


@each_norm
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize(
    "types",
    [
        (torch.bfloat16, torch.float32),
        (torch.float32, torch.float32),
        (torch.float32, torch.bfloat16),
        (torch.float32, torch.float64),
    ],
    ids=str,
)
def test_mixed_types_give_pytorchs_type(name, autocast, types):
    x, *rest = arguments(types[1])
    given = [x.to(types[0]), *rest]
    with torch.autocast("cpu", enabled=autocast):
        ours, theirs = (
            outcome(lambda f=f: NORMS[name](f, *twins(given)).dtype) for f in (functional, F)
        )
    if name == "response" and types[0] == torch.bfloat16 and not autocast:
        theirs = torch.bfloat16  # PyTorch has no pooling for it on the CPU
    assert ours == theirs


ODD_CALLS = [
    lambda f, x: f.layer_norm(x, [5]),
    lambda f, x: f.layer_norm(x, []),
    lambda f, x: f.layer_norm(x, 6),
    lambda f, x: f.layer_norm(x, [6], torch.ones(1, 1, 1, 6)),
    lambda f, x: f.layer_norm(x, [6], np.ones(6, np.float32)),
    lambda f, x: f.layer_norm(x * 0, [6], eps=0.0),
    lambda f, x: f.layer_norm(x, [6], eps=-0.01),
    lambda f, x: f.layer_norm(x.long(), [6]),
    lambda f, x: f.layer_norm(x[:0], [6]),
    lambda f, x: f.layer_norm(x.to_sparse(), [6]),
    lambda f, x: f.layer_norm(x.to("meta"), [6]).shape,
    lambda f, x: f.layer_norm(torch._neg_view(x), [6]),
    lambda f, x: f.layer_norm(torch.nested.nested_tensor([x[0], x[1, :2]]), [6])[1],
    lambda f, x: f.layer_norm(x, [6], torch._neg_view(x[0, 0, 0])),
    lambda f, x: f.layer_norm(x, [6], torch.ones(6).to_sparse()),
    lambda f, x: f.layer_norm(x, [6], torch.ones(6, device="meta")).shape,
    lambda f, x: f.layer_norm(x.to(torch.float8_e5m2), [6]),
    lambda f, x: f.layer_norm(x[:1, :1].expand(SHAPE), [6], x[0, 0, 0, :1].expand(6)),
    lambda f, x: f.rms_norm(torch._efficientzerotensor(SHAPE), [6]),
    lambda f, x: f.rms_norm(x.cfloat(), [6]),
    lambda f, x: f.batch_norm(x, None, None),
    lambda f, x: f.batch_norm(x, torch.zeros(6), None, training=True),
    lambda f, x: f.batch_norm(x, None, None, training=True, eps=0.0),
    lambda f, x: f.batch_norm(x, None, None, training=True, momentum=None),
    lambda f, x: f.batch_norm(x, torch.zeros(6), torch.ones(6), training=True, momentum=2.0),
    lambda f, x: f.batch_norm(x, torch.zeros(6, requires_grad=True), torch.ones(6)),
    lambda f, x: f.batch_norm(x, torch.zeros(6), -torch.ones(6)),
    lambda f, x: f.batch_norm(x[:1, :, 0, 0], None, None, training=True),
    lambda f, x: f.batch_norm(x.to_mkldnn(), torch.zeros(6), torch.ones(6)).to_dense(),
    lambda f, x: f.instance_norm(x[:, :, :1, :1]),
    lambda f, x: f.instance_norm(x, use_input_stats=False),
    lambda f, x: f.group_norm(x, 4),
    lambda f, x: f.group_norm(x, 0),
    lambda f, x: f.group_norm(x[:1, :, 0, 0], 6),
    lambda f, x: f.local_response_norm(x[0, 0], 3),
    lambda f, x: f.local_response_norm(x, (1, 1)),
    lambda f, x: f.local_response_norm(x, 3, alpha=-0.01),
]


@pytest.mark.parametrize("call", ODD_CALLS)
def test_odd_arguments_get_pytorchs_answer(call):
    x = torch.randn(SHAPE)
    ours, theirs = outcome(lambda: call(functional, x)), outcome(lambda: call(F, x))
    if isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours, theirs, equal_nan=True)
    else:
        assert ours == theirs


def zeros_without_memory(tensor):
    return torch._efficientzerotensor((2, *tensor.shape), dtype=tensor.dtype)[1]


def wrapped_for_functionalization(tensor):
    return torch._to_functional_tensor(torch.stack([tensor, tensor])[1])


@each_norm
@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize("hollow", [zeros_without_memory, wrapped_for_functionalization])
def test_a_tensor_without_memory_never_reaches_a_kernel(name, place, hollow, kernel_calls):
    given = [each.detach() for each in arguments()]
    given[place] = hollow(given[place])
    seen = []

    def note(*args, **kwargs):
        seen.extend([*args, *kwargs.values()])

    NORMS[name](SimpleNamespace(**dict.fromkeys(DROP_INS, note)), *given)
    is_used = any(each is given[place] for each in seen)
    # PyTorch's own operators are not safe with all of these either.
    with mock.patch.object(functional, "_F"):
        NORMS[name](functional, *given)
    assert len(kernel_calls) == (0 if is_used else 1)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_a_residual_without_memory(name):
    x = torch.randn(SHAPE)
    got = getattr(functional, f"add_{name}")(x, zeros_without_memory(x), [6])
    torch.testing.assert_close(got, (getattr(F, name)(x, [6]), x))


@each_norm
def test_a_gradient_penalty_through_a_concatenation(name):
    """The second derivative of `abs` is a ZeroTensor, of which `cat` hands each input a slice."""
    given = arguments(torch.float64)

    def penalized(f):
        x, *rest = twins(given)
        loss = torch.cat([x, NORMS[name](f, x, *rest)]).abs().sum()
        (dx,) = torch.autograd.grad(loss, x, create_graph=True)
        return torch.autograd.grad(dx.square().sum(), x)

    torch.testing.assert_close(penalized(functional), penalized(F))


def cut_short(tensor, offset, keeps):
    """A copy at an offset in its storage, which is then freed, or loses its last byte."""
    copied = torch.stack([tensor.detach()] * 2)[offset]
    copied.requires_grad_(tensor.requires_grad)
    copied.untyped_storage().resize_(((offset + 1) * tensor.nbytes - 1) * keeps)
    return copied


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("keeps", [False, True])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
@pytest.mark.parametrize(
    ("name", "places"),
    [("layer", 3), ("rms", 2), ("batch_train", 5), ("instance_train", 5), ("response", 1)],
)
def test_a_short_storage_is_an_error(name, places, mode, keeps, offset):
    for place in range(places):
        given = arguments(torch.bfloat16)
        given[place] = cut_short(given[place], offset, keeps)
        with mode(), pytest.raises(RuntimeError, match="freed or shrunk"):
            NORMS[name](functional, *given)


@pytest.mark.parametrize("place", range(3))
def test_a_storage_that_is_freed_between_the_passes(place, kernel_calls):
    """FSDP frees the parameters after the forward pass, and fills them again for the backward."""
    flat = torch.randn(3, 6)
    given = [flat.clone()[1:].requires_grad_(), flat.clone()[1].requires_grad_(), flat.clone()[1:]]
    x, w, dy = given
    y = functional.layer_norm(x, [6], w)
    expected = torch.autograd.grad(F.layer_norm(x, [6], w), [x, w], dy)
    storage = given[place].untyped_storage()
    storage.resize_(0)
    with pytest.raises(RuntimeError, match="freed or shrunk"):
        torch.autograd.grad(y, [x, w], dy, retain_graph=True)
    storage.resize_(flat.nbytes).copy_(flat.untyped_storage())
    torch.testing.assert_close(torch.autograd.grad(y, [x, w], dy), expected)
    assert len(kernel_calls) == 2


class Tagged(torch.Tensor):
    pass


class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


def within(context, norm, x):
    with context:
        return norm(x)


def tangent(norm, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(norm(forward_ad.make_dual(x, x.cos()))).tangent


TRANSFORMS = {
    "subclass": lambda norm, x: norm(x.as_subclass(Tagged)),
    "dispatch_mode": lambda norm, x: within(Passing(), norm, x),
    "function_mode": lambda norm, x: within(torch.device("cpu"), norm, x),
    "vmap": lambda norm, x: torch.vmap(norm)(torch.stack([x, x.cos()])),
    "func_grad": lambda norm, x: torch.func.grad(lambda x: norm(x).sin().sum())(x),
    "forward_ad": tangent,
    "compile": lambda norm, x: torch.compile(norm, backend="eager", fullgraph=True)(x),
    "trace": lambda norm, x: torch.jit.trace(norm, x.cos(), check_trace=False)(x),
    "fx": lambda norm, x: torch.fx.symbolic_trace(norm)(x),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
@pytest.mark.parametrize("name", ["layer", "rms", "batch_eval"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms_get_pytorchs_operator(name, transform, kernel_calls):
    x, *rest = (t.detach() for t in arguments())
    torch.compiler.reset()

    def through(f):
        return TRANSFORMS[transform](lambda x: NORMS[name](f, x, *rest), x)

    torch.testing.assert_close(through(functional), through(F), rtol=0, atol=0)
    assert not kernel_calls


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
def test_functions_can_be_scripted():
    x = torch.randn(SHAPE)
    rest = {"batch_norm": (None, None, None, None, True), "instance_norm": ()}
    rest |= {"layer_norm": ([6],), "rms_norm": ([6],)}
    for name in DROP_INS:
        given = x, *rest.get(name, (2,))
        scripted = torch.jit.script(getattr(functional, name))
        torch.testing.assert_close(scripted(*given), getattr(F, name)(*given))


@each_norm
def test_double_and_batched_backward(name):
    given = arguments(torch.float64)
    many = torch.randn(2, *SHAPE, dtype=torch.float64)

    def gradients(f):
        x, w, b, m, v = twins(given)
        y = NORMS[name](f, x, w * x.mean(), b, m, v)  # the weight depends on the input
        batched = torch.autograd.grad(y, x, many, is_grads_batched=True, retain_graph=True)
        (dx,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
        return batched, dx, torch.autograd.grad(dx.square().sum(), x), m, v

    torch.testing.assert_close(gradients(functional), gradients(F))


@pytest.mark.parametrize("name", ["batch_train", "instance_train"])
def test_updates_count_as_in_pytorch_and_spare_earlier_graphs(name):
    x, w, b, m, v = arguments()
    (expected,) = torch.autograd.grad(F.batch_norm(x, m, v, w, b).sum(), x)
    earlier = functional.batch_norm(x, m, v, w, b).sum()
    theirs = twins([m, v])
    NORMS[name](F, x, w, b, *theirs)
    NORMS[name](functional, x, w, b, m, v)
    torch.testing.assert_close(torch.autograd.grad(earlier, x)[0], expected)
    assert (v._version > 0) == (name == "instance_train")
    assert v._version > 0 or theirs[1]._version == 0


def switchable(**options):
    norm = SwitchableNorm(6, dtype=torch.float64, **options)
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    return norm


@pytest.mark.parametrize("options", [{}, {"use_batch": False}, {"ddof": 1, "momentum": None}])
def test_switchable_kernel_and_formula_agree(options, kernel_calls):
    fast = switchable(**options)
    plain = copy.deepcopy(fast)
    for training in (True, True, False):
        x = arguments(torch.float64, "channels_last")[0]
        y = fast.train(training)(x)
        expected = within(Passing(), plain.train(training), x)
        assert y.stride() == x.stride()
        torch.testing.assert_close(y, expected)
        torch.testing.assert_close(
            torch.autograd.grad(y.sin().sum(), [x, *fast.parameters()]),
            torch.autograd.grad(expected.sin().sum(), [x, *plain.parameters()]),
        )
        torch.testing.assert_close(fast.state_dict(), plain.state_dict())
    assert len(kernel_calls) == 6
    assert torch.autograd.gradgradcheck(fast.train(), x, fast_mode=True)


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("how", ["script", "trace", "fx", "compile", "export"])
def test_switchable_can_be_captured(how, training):
    norm = switchable().train(training)
    twin = copy.deepcopy(norm)
    x, other = torch.randn(2, *SHAPE, dtype=torch.float64)
    captured = {
        "script": lambda: torch.jit.script(twin),
        "trace": lambda: torch.jit.trace(twin, other, check_trace=False),
        "fx": lambda: torch.fx.symbolic_trace(twin),
        "compile": lambda: torch.compile(twin, backend="eager", fullgraph=True),
        "export": lambda: torch.export.export(twin, (other,)).module(),
    }[how]()
    torch.testing.assert_close(captured(x), norm(x))


def test_switchable_state_and_errors():
    norm = SwitchableNorm(6, ddof=1)
    assert set(norm.state_dict()) == {
        *("weight", "bias", "mean_logits", "var_logits"),
        *("running_mean", "running_var", "num_batches_tracked"),
    }
    before = copy.deepcopy(norm.state_dict())
    for shape in [(2, 6), (2, 5, 4), (2, 6, 1, 1)]:
        with pytest.raises(ValueError, match="input must have"):
            norm(torch.zeros(shape))
    norm(torch.zeros(0, 6, 4)).sum().backward()
    torch.testing.assert_close(norm.state_dict(), before)
    for parameter in norm.parameters():
        assert not parameter.grad.any()
    for bad in ({"eps": -1}, {"momentum": 2}, {"ddof": -1}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            SwitchableNorm(6, **bad)
