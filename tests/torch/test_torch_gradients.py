"""The NumPy backward functions against PyTorch's float64 autograd, and PyTorch's checkpoints."""

from functools import partial

import numpy as np
import pytest
from samples import from_layout, noise, parameters, to_layout

import fastnorm

torch = pytest.importorskip("torch")
F = torch.nn.functional

SHAPE = (3, 6, 5, 7)
ACTIVATIONS = {
    "leaky_relu": torch.nn.functional.leaky_relu,
    None: lambda z: z,
    "relu": F.relu,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
}
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_layout = pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
each_offset = pytest.mark.parametrize("offset", [0, 10_000])
each_activation = pytest.mark.parametrize("activation", ACTIVATIONS)


def sample(dtype, offset):
    return noise(SHAPE, dtype) + dtype(offset), noise(SHAPE, dtype, seed=2)


def wide(array):
    return torch.tensor(np.asarray(array, np.float64))


def check(got, formula, dy, *inputs):
    leaves = [wide(a).requires_grad_() for a in inputs]
    expected = torch.autograd.grad(formula(*leaves), leaves, wide(dy))
    for ours, theirs, given in zip(got, expected, inputs, strict=True):
        assert (ours.dtype, ours.shape) == (given.dtype, given.shape)
        limit = 1e-5 if ours.dtype == np.float32 else 1e-12
        assert np.abs(ours - theirs.numpy()).max() <= limit * float(theirs.abs().max())


def switchable(x, mean_logits, var_logits, w, b, running, ddof):
    mean, var = x.mean((2, 3), True), x.var((2, 3), correction=ddof, keepdim=True)
    means, variances = [mean], [var]
    for axis in (1, 0):
        means.append(mean.mean(axis, True))
        variances.append((var + (mean - means[-1]) ** 2).mean(axis, True))
    if running:
        means[2], variances[2] = (r[:, None, None] for r in running)
    mean, var = (
        sum(share * part for share, part in zip(logits.softmax(0), parts, strict=False))
        for logits, parts in ((mean_logits, means), (var_logits, variances))
    )
    return (x - mean) / (var + 1e-5).sqrt() * w[:, None, None] + b[:, None, None]


# The centred formulas take the offset off first. That is exact, and PyTorch's own float64 kernels
# would lose digits to it.
@each_type
@each_offset
@each_activation
@pytest.mark.parametrize("axis", [(3,), (1,), (1, 2, 3)])
@pytest.mark.parametrize("centred", [True, False])
def test_layer_and_rms_norm(dtype, offset, activation, axis, centred):
    x, dy = sample(dtype, offset)
    shape, last = [SHAPE[i] for i in axis], tuple(range(-len(axis), 0))
    learned = parameters(shape, dtype)[: 1 + centred]
    backward = fastnorm.layer_norm_backward if centred else fastnorm.rms_norm_backward
    norm = F.layer_norm if centred else F.rms_norm

    def formula(x, *learned):
        z = norm((x - offset * centred).movedim(axis, last), shape, *learned, 1e-5)
        return ACTIVATIONS[activation](z.movedim(last, axis))

    got = backward(dy, x, *learned, 1e-5, axis=axis, activation=activation)
    check(got, formula, dy, x, *learned)


@each_type
@each_layout
@each_offset
@each_activation
@pytest.mark.parametrize("name", ["batch_training", "batch_inference", "instance", "group"])
def test_channel_norms(dtype, layout, offset, activation, name):
    x, dy = sample(dtype, offset)
    w, b = parameters(6, dtype)
    mean, var = noise(6, dtype, 3) + dtype(offset), np.abs(w)
    backward, norm, ours, theirs = {
        "batch_training": (
            partial(fastnorm.batch_norm_backward, training=True),
            partial(F.batch_norm, training=True),
            (),
            (None, None),
        ),
        "batch_inference": (
            fastnorm.batch_norm_backward,
            F.batch_norm,
            (mean, var),
            (wide(mean) - offset, wide(var)),
        ),
        "instance": (fastnorm.instance_norm_backward, F.instance_norm, (), ()),
        "group": (fastnorm.group_norm_backward, F.group_norm, (2,), (2,)),
    }[name]

    def formula(x, w, b):
        return ACTIVATIONS[activation](norm(x - offset, *theirs, weight=w, bias=b))

    arrays = to_layout(dy, layout), to_layout(x, layout)
    dx, *rest = backward(*arrays, *ours, weight=w, bias=b, layout=layout, activation=activation)
    check((from_layout(dx, layout), *rest), formula, dy, x, w, b)


@each_type
@each_layout
@each_offset
@each_activation
@pytest.mark.parametrize(("parts", "training", "ddof"), [(3, True, 0), (3, False, 1), (2, True, 1)])
def test_switchable_norm(dtype, layout, offset, activation, parts, training, ddof):
    x, dy = sample(dtype, offset)
    w, b = parameters(6, dtype)
    logits = noise((2, parts), dtype, 4)
    running = (None, None) if training else (noise(6, dtype, 3) + dtype(offset), np.abs(w))
    fixed = None if training else (wide(running[0]) - offset, wide(running[1]))

    def formula(x, *learned):
        return ACTIVATIONS[activation](switchable(x - offset, *learned, fixed, ddof))

    arrays = to_layout(dy, layout), to_layout(x, layout)
    options = {"training": training, "ddof": ddof, "layout": layout, "activation": activation}
    dx, *rest = fastnorm.switchable_norm_backward(*arrays, *logits, *running, w, b, **options)
    check((from_layout(dx, layout), *rest), formula, dy, x, *logits, w, b)


@each_type
@each_layout
@each_offset
@pytest.mark.parametrize("beta", [0.75, 0.6])
def test_response_norms(dtype, layout, offset, beta):
    x, dy = sample(dtype, offset)
    arrays = to_layout(dy, layout), to_layout(x, layout)
    dx = fastnorm.local_response_norm_backward(*arrays, 4, 0.3, beta, 2.0, layout=layout)
    check([from_layout(dx, layout)], lambda x: F.local_response_norm(x, 4, 0.3, beta, 2), dy, x)
    dx = fastnorm.alexnet_lrn_backward(*arrays, 2, 2.0, 0.1, beta, layout=layout)
    check([from_layout(dx, layout)], lambda x: F.local_response_norm(x, 5, 0.5, beta, 2), dy, x)


@each_type
@each_offset
@pytest.mark.parametrize("axis", [0, 1, 3])
def test_weight_norm_and_unit_vectors(dtype, offset, axis):
    v, dy = sample(dtype, offset)
    g = parameters([n if i == axis else 1 for i, n in enumerate(SHAPE)], dtype)[0]
    others = [i for i in range(4) if i != axis]
    got = fastnorm.weight_norm_backward(dy, v, g, channel_axis=axis)
    check(got, lambda v, g: g * v / v.square().sum(others, True).sqrt(), dy, v, g)
    for p in (1, 2):
        dv = fastnorm.lp_normalize_backward(dy, v, p, axis=axis)
        check([dv], partial(F.normalize, p=p, dim=axis), dy, v)


@pytest.mark.parametrize(
    ("theirs", "ours", "arguments", "options"),
    [
        ("BatchNorm2d", "BatchNorm", (6,), {}),
        ("InstanceNorm2d", "InstanceNorm", (6,), {"affine": True}),
        ("GroupNorm", "GroupNorm", (2, 6), {}),
        ("LayerNorm", "LayerNorm", ((5, 7),), {}),
        ("RMSNorm", "RMSNorm", (7,), {}),
        ("SwitchableNorm", "SwitchableNorm", (6,), {}),
        ("SwitchableNorm", "SwitchableNorm", (6,), {"use_batch": False}),
    ],
)
def test_checkpoints_load(theirs, ours, arguments, options):
    from fastnorm.torch import SwitchableNorm

    torch.manual_seed(0)
    module = getattr(torch.nn, theirs, SwitchableNorm)(*arguments, **options)
    layer = getattr(fastnorm.nn, ours)(*arguments, **options)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    module(torch.randn(SHAPE) * 2 + 1)
    layer.load_state_dict(module.state_dict())
    x = noise(SHAPE)
    for mode in ("train", "eval"):
        getattr(layer, mode)()
        expected = getattr(module, mode)()(torch.from_numpy(x)).detach().numpy()
        np.testing.assert_allclose(layer(x), expected, rtol=1e-5, atol=1e-5)
