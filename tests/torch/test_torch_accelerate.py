"""accelerate and restore, on PyTorch's own modules."""

import copy
import logging
import pickle

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn.utils._per_sample_grad import call_for_per_sample_grads  # noqa: E402
from torch_models import assert_same_step, shaken  # noqa: E402

from fastnorm.torch import accelerate, functional, restore  # noqa: E402

pytestmark = pytest.mark.usefixtures("kernel_calls")


def network():
    return shaken(
        nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.ReLU(True), nn.RMSNorm(5))
    )


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.LayerNorm((4, 5), bias=False), (3, 4, 5)),
        (lambda: nn.RMSNorm(5), (3, 4, 5)),
        (lambda: nn.GroupNorm(2, 4), (3, 4, 5, 2)),
        (lambda: nn.LocalResponseNorm(3, 0.5), (3, 4, 5, 2)),
        (lambda: nn.BatchNorm1d(4, momentum=None), (9, 4)),
        (lambda: nn.BatchNorm1d(4), (3, 4, 5)),
        (lambda: nn.BatchNorm2d(4, track_running_stats=False), (3, 4, 5, 2)),
        (lambda: nn.BatchNorm3d(4, affine=False), (3, 4, 5, 2, 2)),
        (lambda: nn.InstanceNorm1d(4), (4, 5)),
        (lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True), (3, 4, 5, 2)),
        (lambda: nn.InstanceNorm3d(4, momentum=None, track_running_stats=True), (3, 4, 5, 2, 2)),
    ],
)
def test_modules_behave_as_before(make, shape, kernel_calls):
    theirs = shaken(make())
    ours = accelerate(copy.deepcopy(theirs))
    for step, training in enumerate((True, True, False)):
        x = torch.randn(shape)
        if step == 1:
            x = x.movedim(1, -1).contiguous().movedim(-1, 1)
        assert_same_step(ours.train(training), theirs.train(training), x)
    assert len(kernel_calls) == 6
    assert repr(ours) == repr(theirs)
    assert type(restore(ours)) is type(theirs)


def test_both_libraries_share_a_graph(kernel_calls):
    theirs = nn.BatchNorm1d(4).double()
    ours = accelerate(copy.deepcopy(theirs))
    x = torch.randn(50, 4, dtype=torch.float64)
    for norm in (ours, theirs):
        (norm(torch._neg_view(x[:8])).sin().sum() + norm(x).sin().sum()).backward()
    assert len(kernel_calls) == 2
    torch.testing.assert_close(ours.weight.grad, theirs.weight.grad)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_hooks_optimizers_and_copies_keep_working(kernel_calls):
    ours = network()
    theirs = copy.deepcopy(ours)
    optimizers = [torch.optim.SGD(model.parameters(), 0.01) for model in (ours, theirs)]
    seen = []
    hook = ours[1].register_forward_hook(lambda module, *_: seen.append(module))
    assert accelerate(ours) is ours
    x = torch.randn(2, 3, 4, 5)
    for model, optimizer in zip((ours, theirs), optimizers, strict=True):
        model(x).sin().sum().backward()
        optimizer.step()
    assert seen == [ours[1]]
    hook.remove()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    for clone in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        kernel_calls.clear()
        assert clone[1].weight is not ours[1].weight
        torch.testing.assert_close(clone(x), theirs(x))
        restore(clone)(x)
        assert len(kernel_calls) == 2
    torch.testing.assert_close(ours[3](x=x), theirs[3](x))


def test_restore_after_a_parametrization(kernel_calls):
    norm = accelerate(nn.LayerNorm(5))
    nn.utils.parametrize.register_parametrization(norm, "weight", nn.Tanh())
    x = torch.randn(2, 5)
    torch.testing.assert_close(norm(x), restore(norm)(x))
    assert len(kernel_calls) == 1


class Doubling:
    def forward(self, x):
        return 2 * super().forward(x)


def test_a_class_derived_later_outlives_copies_and_restore(kernel_calls):
    """FSDP derives one like this, and a parametrization derives another."""
    norm, x = accelerate(nn.LayerNorm(5)), torch.randn(2, 5)
    expected = 2 * norm(x)
    norm.__class__ = type("Derived", (Doubling, type(norm)), {})
    torch.testing.assert_close(copy.deepcopy(norm)(x), expected)
    nn.utils.parametrize.register_parametrization(norm, "bias", nn.Tanh())
    torch.testing.assert_close(restore(norm)(x), expected)
    assert len(kernel_calls) == 2


@pytest.mark.parametrize("learned_input", [False, True])
@pytest.mark.parametrize(
    ("make", "function"),
    [
        (lambda: nn.LayerNorm(5), lambda m, x: functional.layer_norm(x, [5], m.weight, m.bias)),
        (
            lambda: nn.LayerNorm(5),
            lambda m, x: functional.add_layer_norm(x, 0 * x, [5], m.weight, m.bias)[0],
        ),
        (lambda: nn.GroupNorm(2, 4), lambda m, x: functional.group_norm(x, 2, m.weight, m.bias)),
        (
            lambda: nn.InstanceNorm1d(4, affine=True),
            lambda m, x: functional.instance_norm(x, weight=m.weight, bias=m.bias),
        ),
    ],
)
def test_gradients_of_each_sample(make, function, learned_input):
    theirs, x = shaken(make()), torch.randn(3, 4, 5, requires_grad=learned_input)
    ours, calling = accelerate(copy.deepcopy(theirs)), copy.deepcopy(theirs)
    calling.forward = lambda x: function(calling, x)
    gradients = []
    for norm in (theirs, ours, calling):
        call_for_per_sample_grads(norm)(x).sin().sum().backward()
        gradients.append([each.grad_sample for each in norm.parameters()])
    torch.testing.assert_close(gradients[1:], gradients[:1] * 2)


def test_logs_and_warnings(caplog):
    class OwnLayerNorm(nn.LayerNorm):
        pass

    model = nn.Sequential(nn.LayerNorm(4), OwnLayerNorm(4))
    with caplog.at_level(logging.INFO, "fastnorm.torch"):
        accelerate(model)
    assert caplog.messages == [
        "left 1 (OwnLayerNorm): its class is not a known one",
        "replaced 1 LayerNorm",
    ]
    with pytest.warns(UserWarning, match="replaced nothing"):
        accelerate(model)
    with pytest.raises(TypeError, match="model must be"):
        accelerate(model.state_dict())


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
@pytest.mark.parametrize("how", ["script", "trace", "fx", "compile", "export", "strict_export"])
def test_captured_models_are_right(how):
    theirs = network().eval()
    ours = accelerate(copy.deepcopy(theirs))
    x, other = torch.randn(2, 2, 3, 4, 5)
    captured = {
        "script": lambda: torch.jit.script(ours),
        "trace": lambda: torch.jit.trace(ours, other),
        "fx": lambda: torch.fx.symbolic_trace(ours),
        "compile": lambda: torch.compile(ours, backend="eager", fullgraph=True),
        "export": lambda: torch.export.export(ours, (other,)).module(),
        "strict_export": lambda: torch.export.export(ours, (other,), strict=True).module(),
    }[how]()
    torch.testing.assert_close(captured(x), theirs(x))


def test_encoder_fast_path_is_as_documented(kernel_calls):
    layer = accelerate(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval())
    x = torch.randn(2, 3, 8)
    with torch.no_grad():
        fused = layer(x)
        assert not kernel_calls
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            torch.testing.assert_close(layer(x), fused)
        finally:
            torch.backends.mha.set_fastpath_enabled(True)
    assert len(kernel_calls) == 2


@pytest.mark.parametrize("training", [False, True])
def test_parameters_at_any_alignment(training, kernel_calls):
    """A checkpoint that is mapped into memory may place them so."""
    theirs = network().train(training)
    ours = accelerate(copy.deepcopy(theirs))
    for norm in (ours[1], ours[3]):
        for tensor in norm.state_dict(keep_vars=True).values():
            memory = bytearray(tensor.nbytes + 2)
            moved = torch.frombuffer(memory, dtype=tensor.dtype, offset=2).view(tensor.shape)
            if tensor.is_floating_point():
                tensor.data = moved.copy_(tensor.data)
    assert ours[1].running_var.data_ptr() % 4 == 2
    assert_same_step(ours, theirs, torch.randn(2, 3, 4, 5))
    assert len(kernel_calls) == 4
