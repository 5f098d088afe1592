"""accelerate, on the norm classes of Hugging Face."""

import copy
import importlib
import pickle
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch_models import assert_same_step, shaken, tiny_llama  # noqa: E402

from fastnorm.torch import accelerate  # noqa: E402

pytestmark = pytest.mark.usefixtures("kernel_calls")


def hugging_face(model, name):
    pytest.importorskip("transformers")
    return getattr(importlib.import_module(f"transformers.models.{model}.modeling_{model}"), name)


@pytest.mark.parametrize(
    ("model", "name", "options"),
    [
        ("llama", "LlamaRMSNorm", {}),
        ("gemma", "GemmaRMSNorm", {}),
        ("olmo2", "Olmo2RMSNorm", {}),
        ("t5", "T5LayerNorm", {}),
        ("cohere", "CohereLayerNorm", {}),
        ("vitdet", "VitDetLayerNorm", {}),
        ("convnext", "ConvNextLayerNorm", {"data_format": "channels_first"}),
        ("convnext", "ConvNextLayerNorm", {"data_format": "channels_last"}),
        ("olmo", "OlmoLayerNorm", {}),
        ("gemma3n", "Gemma3nRMSNorm", {"with_scale": False}),
        ("cohere", "CohereLayerNorm", {"size": (3, 6)}),
        ("chameleon", "ChameleonLayerNorm", {"size": (3, 6)}),
        ("qwen3_next", "Qwen3NextRMSNormGated", {}),
        ("kimi_linear", "KimiLinearRMSNormGated", {}),
        ("mamba2", "Mamba2RMSNormGated", {"group_size": 6}),
        ("zamba2", "Zamba2RMSNormGated", {"group_size": 3}),
        ("falcon_h1", "FalconH1RMSNormGated", {"n_groups": 2}),
        ("falcon_h1", "FalconH1RMSNormGated", {"n_groups": 2, "norm_before_gate": False}),
        ("detr", "DetrFrozenBatchNorm2d", {}),
    ],
)
def test_lookalikes(model, name, options, kernel_calls):
    options = dict(options)
    theirs = shaken(hugging_face(model, name)(options.pop("size", 6), **options))
    for buffer in theirs.buffers():
        buffer.uniform_(0.5, 2)
    ours = copy.deepcopy(theirs)
    hook = ours.register_forward_hook(lambda *_: pytest.fail("a hook ran"))
    random_state = torch.get_rng_state()
    with torch.inference_mode():
        accelerate(ours)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(each.grad is None for each in ours.parameters())
    hook.remove()
    ours = pickle.loads(pickle.dumps(ours))
    kernel_calls.clear()
    x = torch.randn(5, 3, 6) if model == "falcon_h1" else torch.randn(2, 6, 3, 6)
    # Models slice the gate out of a wider projection.
    inputs = [x, torch.randn(*x.shape[:-1], 9)[..., :6]] if "Gated" in name else [x]
    assert_same_step(ours, theirs, *inputs)
    assert len(kernel_calls) == 2

    def curvature(norm):
        gradients = torch.autograd.grad(norm(*inputs).sin().sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(each.sin().sum() for each in gradients), inputs)

    torch.testing.assert_close(curvature(ours), curvature(theirs), rtol=1e-3, atol=1e-3)
    halves = [each.bfloat16() for each in inputs]
    for weights in (torch.float32, torch.bfloat16):
        assert ours.to(weights)(*halves).dtype == theirs.to(weights)(*halves).dtype


def test_other_gates_go_to_the_class(kernel_calls):
    theirs = shaken(hugging_face("mamba2", "Mamba2RMSNormGated")(6, group_size=3))
    ours = accelerate(copy.deepcopy(theirs))
    x, gate = torch.randn(2, 4, 6)
    kernel_calls.clear()
    for rest in ((), (None,), (gate[0],), (gate.double(),)):
        assert torch.equal(ours(x, *rest), theirs(x, *rest))
    assert torch.equal(ours(x, gate=gate), theirs(x, gate=gate))
    assert not kernel_calls


def test_float32_input_in_a_model_of_halves(kernel_calls):
    theirs = shaken(hugging_face("mamba2", "Mamba2RMSNormGated")(6, group_size=3)).bfloat16()
    ours = accelerate(copy.deepcopy(theirs))
    kernel_calls.clear()
    assert_same_step(ours, theirs, torch.randn(2, 4, 6), torch.randn(2, 4, 6).bfloat16(), rtol=1e-2)
    assert len(kernel_calls) == 2


def test_frozen_batch_norm_saves_neither_its_input_nor_its_buffers(kernel_calls):
    norm = accelerate(hugging_face("detr", "DetrFrozenBatchNorm2d")(3))
    norm.weight.fill_(2)
    x = torch.randn(2, 3, 4, 5, requires_grad=True)
    dy = torch.randn_like(x)
    dy[0, 0, 0, 0] = torch.inf
    kernel_calls.clear()
    hidden = x + 1
    y = norm(hidden)
    for tensor in (hidden, *norm.buffers()):
        tensor.add_(1)
    torch.testing.assert_close(torch.autograd.grad(y, x, dy)[0], dy * 2 / (1 + 1e-5) ** 0.5)
    assert len(kernel_calls) == 2


def test_batched_gradients_of_frozen_batch_norm():
    theirs = hugging_face("detr", "DetrFrozenBatchNorm2d")(3)
    theirs.running_var.uniform_(0.5, 2)
    ours, x = accelerate(copy.deepcopy(theirs)), torch.randn(1, 3, 2, 2)
    found = [torch.autograd.functional.jacobian(m, x, vectorize=True) for m in (ours, theirs)]
    torch.testing.assert_close(*found)


def test_the_input_of_a_written_out_layer_norm_may_change_in_place():
    theirs = shaken(hugging_face("cohere", "CohereLayerNorm")(6))
    x = torch.randn(2, 3, 6, requires_grad=True)
    gradients = []
    for norm in (accelerate(copy.deepcopy(theirs)), theirs):
        hidden = x * 1
        hidden += norm(hidden)
        gradients.append(torch.autograd.grad(hidden.sin().sum(), x))
    torch.testing.assert_close(*gradients)


def test_a_weightless_layer_norm_still_checks_its_width():
    norm = accelerate(hugging_face("olmo", "OlmoLayerNorm")(6))
    with pytest.raises(RuntimeError, match="normalized_shape"):
        norm(torch.randn(2, 5))


def test_a_released_pickle_opens(kernel_calls):
    pytest.importorskip("transformers")
    stored = Path(__file__).parents[1] / "stored" / "accelerated-0.2.0.pickle"
    model, x, expected = pickle.loads(stored.read_bytes())
    torch.testing.assert_close(model(x), expected)
    assert len(kernel_calls) == len(model) == 7


def test_released_pickles_of_gated_weightless_and_frozen_norms_open(kernel_calls):
    pytest.importorskip("transformers")
    stored = Path(__file__).parents[1] / "stored" / "accelerated-0.3.0.pickle"
    for norm, inputs, expected in pickle.loads(stored.read_bytes()):
        torch.testing.assert_close(norm(*inputs), expected)
    assert len(kernel_calls) == 8


def rms(x, eps):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()


IMPOSTORS = {
    "eps_outside": lambda m, x: m.weight * x / (x.square().mean(-1, True).sqrt() + m.eps),
    "other_eps": lambda m, x: m.weight * rms(x, 2 * m.eps),
    "squared_weight": lambda m, x: m.weight**2 * rms(x, m.eps),
    "clipped": lambda m, x: m.weight * rms(x.clamp(-1e3, 1e3), m.eps),
    "dropout": lambda m, x: nn.functional.dropout(m.weight * rms(x, m.eps), 0.5, m.training),
    "detached": lambda m, x: m.weight * x * (x.detach().square().mean(-1, True) + m.eps).rsqrt(),
    "widened": lambda m, x: m.weight * rms(x.float(), m.eps),
    "gated": lambda m, x, gate=None: m.weight * rms(x, m.eps),
    "tanh_gate": lambda m, x, gate: m.weight * rms(x, m.eps) * gate.tanh(),
    "clipped_gate": lambda m, x, gate: m.weight * rms(x, m.eps) * gate.clamp(max=7).sigmoid(),
    "pair": lambda m, x: (m.weight * rms(x, m.eps), x),
}


def pretender(forward):
    members = {"forward": forward, "eps": 1e-6, "__module__": "transformers_modules.example"}
    norm = type("ExampleRMSNorm", (nn.Module,), members)()
    norm.weight = nn.Parameter(torch.ones(6))
    return norm.eval()


@pytest.mark.parametrize("name", IMPOSTORS)
def test_other_formulas_are_left(name):
    model = nn.ModuleList(map(pretender, (IMPOSTORS[name], lambda m, x: m.weight * rms(x, m.eps))))
    impostor, genuine = map(type, model)
    random_state = torch.get_rng_state()
    accelerate(model)
    assert type(model[0]) is impostor
    assert type(model[1]) is not genuine
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_weight_that_is_no_parameter_is_left():
    """While it is all ones, such a norm would pass for a weightless one."""
    norm = pretender(lambda m, x: m.weight * rms(x, m.eps))
    del norm.weight
    norm.weight = torch.ones(7)
    with pytest.warns(UserWarning, match="replaced nothing"):
        accelerate(norm)


def test_tiny_llama(kernel_calls):
    theirs = shaken(tiny_llama())
    ours = accelerate(copy.deepcopy(theirs))
    tokens = torch.randint(32, (2, 7))
    kernel_calls.clear()
    with torch.no_grad():
        torch.testing.assert_close(ours(tokens).logits, theirs(tokens).logits)
    assert len(kernel_calls) == 5
