"""What a model may do around an accelerated layer, and with the same outcome as before."""

import copy
import itertools
import pickle

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.overrides import BaseTorchFunctionMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from fastnorm.torch import accelerate, functional  # noqa: E402

pytestmark = pytest.mark.usefixtures("kernel_calls")
LAYERS = {
    "layer": lambda: nn.LayerNorm(5),
    "rms": lambda: nn.RMSNorm(5),
    "group": lambda: nn.GroupNorm(2, 4),
    "batch": lambda: nn.BatchNorm2d(4),
    "instance": lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
}
each_layer = pytest.mark.parametrize("name", LAYERS)


@each_layer
def test_every_storage_can_still_grow(name, kernel_calls):
    norm, x = accelerate(LAYERS[name]()), torch.randn(2, 4, 3, 5, requires_grad=True)
    y, dy = norm(x), torch.randn(2, 4, 3, 5)
    y.backward(dy)
    assert len(kernel_calls) == 2
    for tensor in (x, x.grad, y, dy, norm.weight.grad, *norm.state_dict().values()):
        tensor.untyped_storage().resize_(4096)


@each_layer
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("in_forward", [True, False])
@pytest.mark.parametrize("mode", [lambda: FlopCounterMode(display=False), BaseTorchFunctionMode])
def test_checkpoint_with_one_pass_under_a_mode(name, mode, in_forward, reentrant):
    theirs = nn.Sequential(nn.Linear(5, 5), LAYERS[name](), nn.Linear(5, 5)).double()
    ours, x = accelerate(copy.deepcopy(theirs)), torch.randn(2, 4, 3, 5, dtype=torch.float64)
    inputs = [x.clone().requires_grad_() for _ in range(2)]
    theirs(inputs[0]).sin().sum().backward()
    with mode() if in_forward else torch.enable_grad():
        loss = checkpoint(ours, inputs[1], use_reentrant=reentrant).sin().sum()
    with torch.enable_grad() if in_forward else mode():
        loss.backward()
    torch.testing.assert_close(inputs[1].grad, inputs[0].grad)
    torch.testing.assert_close(ours[1].weight.grad, theirs[1].weight.grad)


def test_an_infinite_running_variance_of_instance_norm_stays_infinite():
    theirs, x = LAYERS["instance"](), torch.randn(2, 4, 3, 5)
    theirs.running_var[1] = torch.inf
    ours = accelerate(copy.deepcopy(theirs))
    torch.testing.assert_close((ours(x), ours.state_dict()), (theirs(x), theirs.state_dict()))


@pytest.mark.parametrize("size", [2, 200_000])
def test_infinity_spares_running_statistics_at_any_size(size):
    norm, x = accelerate(nn.BatchNorm1d(1)), torch.ones(size, 1)
    x[1] = torch.inf
    with pytest.warns(RuntimeWarning):
        norm(x)
    assert (norm.running_mean, norm.running_var) == (0, 1)


@each_layer
@pytest.mark.parametrize("samples", [1, 2])
def test_strides_are_pytorchs_in_any_order(name, samples, kernel_calls):
    theirs = LAYERS[name]()
    ours = accelerate(copy.deepcopy(theirs))
    images = [torch.randn(3, 5, 4).permute(2, 0, 1).unsqueeze(0)]
    for order in itertools.permutations(range(4)):
        images.append(torch.empty_permuted((samples, 4, 3, 5), order).normal_())
    for x in images:
        y, expected = ours(x), theirs(x)
        torch.testing.assert_close(y, expected)
        assert y.stride()[len(x) == 1 :] == expected.stride()[len(x) == 1 :]
    assert ours(images[0]).stride() == theirs(images[0]).stride()
    assert len(kernel_calls) == len(images) + 1


@pytest.mark.parametrize(
    ("dtype", "step"),
    [
        (torch.bfloat16, lambda f, h: h.add_(f.rms_norm(h, [5]))),
        (torch.float32, lambda f, h: h.add_(f.instance_norm(h))),
        (torch.float32, lambda f, h: h.mT.add_(f.group_norm(h.mT, 2)).mT),
    ],
)
def test_input_may_change_where_pytorch_saves_a_copy(dtype, step, kernel_calls):
    x = torch.randn(2, 4, 3, 5).to(dtype, memory_format=torch.channels_last).requires_grad_()
    dy = torch.randn_like(x)
    ours, theirs = (torch.autograd.grad(step(f, x * 2), x, dy) for f in (functional, F))
    torch.testing.assert_close(ours, theirs, rtol=0.02, atol=0.05)
    assert len(kernel_calls) == 2


def test_a_frozen_input_of_rms_norm_may_change():
    theirs, x = nn.RMSNorm(5), torch.randn(3, 5)
    ours = accelerate(copy.deepcopy(theirs))
    for norm in (ours, theirs):
        h = x.clone()
        h.add_(norm(h)).sin().sum().backward()
    torch.testing.assert_close(ours.weight.grad, theirs.weight.grad)


@pytest.mark.parametrize(
    ("name", "parameter"), [("instance", "weight"), ("batch", "bias"), ("group", "bias")]
)
def test_a_parameter_that_pytorch_does_not_save_may_change(name, parameter):
    theirs, x = LAYERS[name]().double(), torch.randn(2, 4, 3, 5).double().requires_grad_()
    gradients = []
    for norm in (accelerate(copy.deepcopy(theirs)), theirs):
        loss = norm(x).sin().sum()
        getattr(norm, parameter).detach().add_(1)
        gradients.append(torch.autograd.grad(loss, [x, *norm.parameters()]))
    torch.testing.assert_close(*gradients)


def test_batch_norm_once_under_a_mode_and_once_outside(kernel_calls):
    norm, x = accelerate(nn.BatchNorm1d(4)), torch.randn(6, 4)
    with BaseTorchFunctionMode():
        y = norm(x)
    (y + norm(x)).sum().backward()
    assert torch.equal(norm.bias.grad, torch.full([4], 12.0))
    assert len(kernel_calls) == 2


def test_a_forward_patched_on_the_class_runs(monkeypatch, kernel_calls):
    norm, x = accelerate(nn.GroupNorm(2, 4)), torch.randn(2, 4, 3)
    with monkeypatch.context() as patches:
        patches.setattr(nn.GroupNorm, "forward", lambda self, input: input * 2)
        with pytest.warns(UserWarning, match="replaced nothing"):
            later = accelerate(nn.GroupNorm(2, 4))
        for each in (norm, later, pickle.loads(pickle.dumps(norm))):
            assert torch.equal(each(x), x * 2)
    norm(x)
    assert len(kernel_calls) == 1


def test_running_statistics_that_share_memory_are_left_to_pytorch(kernel_calls):
    x, shared = torch.randn(6, 4), torch.ones(4)
    functional.batch_norm(x, shared, shared, training=True)
    functional.batch_norm(x, x[0], torch.ones(4), training=True)
    assert not kernel_calls


def test_default_eps_of_a_half_type():
    x = (torch.randn(4, 64) * 0.02).bfloat16()
    torch.testing.assert_close(accelerate(nn.RMSNorm(64).bfloat16())(x), F.rms_norm(x, [64]))
