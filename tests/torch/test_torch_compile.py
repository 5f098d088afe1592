"""The backend of torch.compile: what it fuses, what it leaves, and that the results stay."""

import copy
import importlib

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch_models import tiny_llama  # noqa: E402

from fastnorm.torch import accelerate  # noqa: E402
from fastnorm.torch._backend import fuse_norms  # noqa: E402

pytestmark = pytest.mark.usefixtures("kernel_calls")


def compiled(function, **options):
    """The function, and a list that receives the names of what its graphs call."""
    torch.compiler.reset()
    names = []

    def backend(module, inputs):
        forward = fuse_norms(module, inputs)
        calls = (node.target for node in module.graph.nodes if node.op.startswith("call"))
        names.extend(getattr(target, "__name__", target) for target in calls)
        return forward

    return torch.compile(function, backend=backend, **options), names


def leaves(shape=(2, 6, 5, 6), dtype=torch.float64):
    shapes = shape, shape, (6,), (6,)
    return [(torch.randn(each) + 0.5).to(dtype).requires_grad_() for each in shapes]


def outcome(function, inputs, parameters=()):
    results = function(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    loss = sum((y * (i + 1)).sin().sum() for i, y in enumerate(results))
    gradients = torch.autograd.grad(loss, [*inputs, *parameters], materialize_grads=True)
    return results, [y.stride() for y in results], gradients


def rms(x, w):
    return w * (x * (x.square().mean(-1, keepdim=True) + 1e-3).rsqrt())


def layer(x, w, b):
    return F.layer_norm(x, (6,), w, b)


def reads_after_relu_in_place(x, r, w, b):
    y = layer(x, w, b)
    y.relu_()
    return y


def changes_a_term_between(x, r, w, b):
    x = x * 2
    total = x + r
    x.mul_(3)
    return layer(total, w, b), x


def changes_the_sum_between(x, r, w, b):
    total = x + r
    total.mul_(3)
    return layer(total, w, b), total


def changes_the_input_between(x, r, w, b):
    x = x.detach() * 2
    factor = (x.square().mean(-1, keepdim=True) + 1e-3).rsqrt()
    x.add_(1)
    return x * factor + r


def stops_gradients_between(x, r, w, b):
    total = x + r
    with torch.no_grad():
        y = layer(total, w, b)
    return total * y


def shares_the_factor(x, r, w, b):
    factor = (x.pow(2).mean(-1, keepdim=True) + 1e-3).rsqrt()
    return x * factor, r * factor


def of_other_rows(x, r, w, b):
    return x * (r.pow(2).mean(-1, keepdim=True) + 1e-3).rsqrt()


FUSED = {
    "relu": (lambda x, r, w, b: F.relu(layer(x, w, b), True), ["layer_norm"]),
    "in_place": (reads_after_relu_in_place, ["layer_norm"]),
    "silu": (lambda x, r, w, b: F.silu(F.group_norm(x, 2, w, b)), ["group_norm"]),
    "gelu": (lambda x, r, w, b: F.gelu(F.rms_norm(x, (6,), w)), ["rms_norm"]),
    "tanh": (lambda x, r, w, b: F.gelu(rms(x, w), approximate="tanh"), ["decomposed_rms_norm"]),
    "leaky": (
        lambda x, r, w, b: F.leaky_relu(F.instance_norm(x, weight=w, bias=b), 0.3),
        ["_instance_norm"],
    ),
    "batch": (
        lambda x, r, w, b: torch.relu(F.batch_norm(x, None, None, w, b, True)),
        ["batch_norm"],
    ),
    "two": (lambda x, r, w, b: F.silu(layer(x, w, b).relu()), ["layer_norm", "silu"]),
    "response": (
        lambda x, r, w, b: F.local_response_norm(x, 3, 0.5).relu(),
        ["local_response_norm", "relu"],
    ),
    "sum": (lambda x, r, w, b: layer(x + r, w, b), ["add_layer_norm"]),
    "kept_sum": (lambda x, r, w, b: (rms(s := x + r, w), s), ["add_decomposed_rms_norm"]),
    "shared": (lambda x, r, w, b: ((y := layer(x, w, b)).relu(), y), ["layer_norm", "relu"]),
    "unscaled_is_used": (
        lambda x, r, w, b: (y := x * (x.pow(2).mean(3, True) + 0.1) ** -0.5, y * w),
        ["decomposed_rms_norm", "mul"],
    ),
    "broadcast_sum": (lambda x, r, w, b: layer(x + b, w, b), ["add", "layer_norm"]),
    "scaled_sum": (lambda x, r, w, b: layer(x.add(r, alpha=2), w, b), ["add", "layer_norm"]),
    "term_changes": (changes_a_term_between, ["mul", "add", "mul_", "layer_norm"]),
    "sum_changes": (changes_the_sum_between, ["add", "mul_", "layer_norm"]),
}


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last], ids=str)
def test_what_is_fused(name, order, kernel_calls):
    function, expected = FUSED[name]
    fast, names = compiled(function, fullgraph=True)
    inputs = leaves()
    inputs[0] = inputs[0].detach().contiguous(memory_format=order).requires_grad_()
    torch.testing.assert_close(outcome(fast, inputs), outcome(function, inputs))
    assert [each for each in names if each != "getitem"] == expected
    assert len(kernel_calls) == 2
    with torch.no_grad():
        torch.testing.assert_close(fast(*inputs), function(*inputs))


def updating(norm, x, mean, var):
    if norm is F.batch_norm:
        return norm(x, mean, var, training=True)
    return norm(x, mean, var)


def reads_a_cast(norm, x, mean, var, alias):
    y = updating(norm, x, mean, var)
    seen = mean.float()
    return F.relu(y), seen


def reads_an_earlier_view(norm, x, mean, var, alias):
    view = var[1:]
    y = updating(norm, x, mean, var)
    seen = view + 1
    return y.relu_(), seen


def reads_another_input(norm, x, mean, var, alias):
    y = updating(norm, x, mean, var)
    seen = alias + 1
    return F.leaky_relu(y, 0.3, True), seen


def takes_the_slope_from_them(norm, x, mean, var, alias):
    return F.leaky_relu(updating(norm, x, mean, var), alias.item())


@pytest.mark.parametrize("norm", [F.batch_norm, F.instance_norm])
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [reads_a_cast, reads_an_earlier_view, reads_another_input, takes_the_slope_from_them],
)
def test_a_read_of_running_statistics_sees_the_update(function, dynamic, norm, kernel_calls):
    x = torch.randn(4, 6, 5, dtype=torch.float64) + 3
    results = []
    for each in (compiled(function, fullgraph=True, dynamic=dynamic)[0], function):
        mean, var = torch.zeros(6).double(), torch.ones(6).double()
        results.append((each(norm, x, mean, var, mean[0]), mean, var))
    torch.testing.assert_close(*results)
    (call,) = kernel_calls
    assert (call.activation is None) == (function is takes_the_slope_from_them)


def test_a_step_of_a_decomposed_norm_is_not_its_weight():
    def function(x):
        squares = x.square()
        return x * (squares.mean(-1, keepdim=True) + 1e-3).rsqrt() * squares

    x = torch.randn(6)
    torch.testing.assert_close(compiled(function)[0](x), function(x))


@pytest.mark.parametrize("settings", [{"mode": "reduce-overhead"}, {"options": {"any": True}}])
def test_settings_for_other_backends_are_ignored(settings, kernel_calls, caplog):
    torch.compiler.reset()
    norm, x = nn.LayerNorm(6), torch.randn(3, 6)
    torch.testing.assert_close(torch.compile(norm, backend=fuse_norms, **settings)(x), norm(x))
    assert len(kernel_calls) == 1
    assert f"the fastnorm backend ignores {settings}" in caplog.messages


def test_a_hook_on_the_sum_sees_the_norms_gradient():
    fast, _ = compiled(FUSED["kept_sum"][0])
    inputs = leaves()
    ours, theirs = (each(*inputs) for each in (fast, FUSED["kept_sum"][0]))
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), h) for y, h in (ours, theirs)))


def test_an_expanded_input_keeps_the_order_that_was_captured():
    x, w = torch.randn(6, 3).t()[:, None].expand(3, 4, 6), torch.randn(6)
    torch.testing.assert_close(compiled(rms)[0](x, w), rms(x, w), check_stride=True)


@pytest.mark.parametrize(
    "function",
    [
        changes_the_input_between,
        stops_gradients_between,
        shares_the_factor,
        of_other_rows,
        lambda x, r, w, b: x * (x.pow(2).mean(1, True) + 0.1).rsqrt(),
        lambda x, r, w, b: x * (x.pow(4).mean(-1, True) + 0.1).rsqrt(),
        lambda x, r, w, b: x * (x.pow(2).mean(-1, True) + r.abs()).rsqrt(),
    ],
)
def test_near_misses_are_left(function):
    fast, names = compiled(function, fullgraph=True)
    inputs = leaves()
    torch.testing.assert_close(outcome(fast, inputs), outcome(function, inputs))
    assert not [name for name in names if name.startswith(("written", "add_l", "add_w"))]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("llama", "LlamaRMSNorm"),
        ("gemma", "GemmaRMSNorm"),
        ("gemma3n", "Gemma3nRMSNorm"),
        ("olmo2", "Olmo2RMSNorm"),
        ("t5", "T5LayerNorm"),
    ],
)
def test_hugging_faces_norms(model, name, dynamic, dtype, kernel_calls):
    pytest.importorskip("transformers")
    norm = getattr(importlib.import_module(f"transformers.models.{model}.modeling_{model}"), name)(
        6
    )
    nn.init.normal_(norm.weight)
    norm.to(dtype)
    fast, names = compiled(norm, fullgraph=True, dynamic=dynamic)
    x = leaves((3, 7, 6), dtype)[0]
    tolerance = {"rtol": 0.02, "atol": 0.15} if dtype is torch.bfloat16 else {}
    ours, theirs = (outcome(each, [x], [norm.weight]) for each in (fast, norm))
    torch.testing.assert_close(ours, theirs, **tolerance)
    assert len(kernel_calls) == 2
    assert "mul" not in names


def test_a_float32_weight_still_widens_the_result(kernel_calls):
    def function(x, w):
        wide = x.float()
        return w * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    x, w = torch.randn(4, 6).bfloat16(), torch.randn(6)
    torch.testing.assert_close(compiled(function)[0](x, w), function(x, w))
    assert len(kernel_calls) == 1


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 6, 1), nn.BatchNorm2d(6), nn.LeakyReLU(0.2, True))
        self.second = nn.Sequential(nn.GroupNorm(2, 6), nn.SiLU())

    def forward(self, x):
        y = self.first(x)
        torch._dynamo.graph_break()
        return self.second(y)


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # PyTorch's own, at a graph break
@pytest.mark.parametrize("prepare", [lambda model: model, accelerate])
def test_training_with_dynamic_shapes_across_a_graph_break(prepare, kernel_calls):
    theirs = Broken().double()
    ours = prepare(copy.deepcopy(theirs))
    fast, names = compiled(ours, dynamic=True)
    for size in (4, 7, 9):
        x = torch.randn(size, 3, 5, size + 7, dtype=torch.float64, requires_grad=True)
        torch.testing.assert_close(
            outcome(fast, [x], ours.parameters()), outcome(theirs, [x], theirs.parameters())
        )
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert [norm.activation for norm in kernel_calls] == [
        "leaky_relu",
        "silu",
        "silu",
        "leaky_relu",
    ] * 3
    assert names.count("batch_norm") == names.count("group_norm") == 1


def test_tiny_llama_by_the_backends_name(kernel_calls):
    model, tokens = tiny_llama(), torch.randint(32, (2, 7))
    torch.compiler.reset()
    with torch.no_grad():
        logits = torch.compile(model, backend="fastnorm")(tokens).logits
        torch.testing.assert_close(logits, model(tokens).logits)
    assert len(kernel_calls) == 5
