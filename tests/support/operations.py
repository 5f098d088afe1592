"""Every function that maps an array to one of its shape, for the rules that they all share."""

from contextlib import contextmanager

import numpy as np
import pytest
from samples import noise, parameters

import fastnorm
from fastnorm import _core

LOGITS = np.array([0.3, -0.2, 0.5]), np.array([-0.4, 0.1, 0.2])


def affine(x, axis=1):
    return dict(zip(("weight", "bias"), parameters(np.shape(x)[axis]), strict=True))


def running(x):
    channels = np.shape(x)[1]
    return {
        "running_mean": np.linspace(-1, 1, channels),
        "running_var": np.linspace(1, 2, channels),
    }


def second_input(x):
    """A gate or a residual, which is the same for every sample and takes little memory."""
    shape = np.shape(x)
    return np.broadcast_to(noise(shape[1:][-2:], np.float16, seed=2), shape)


def gated(x):
    return {"gate": second_input(x), "weight": affine(x, -1)["weight"]}


def logits():
    return dict(zip(("mean_logits", "var_logits"), LOGITS, strict=True))


# name: (function, its arguments after x). They take (N, C, ...) with an even C.
DIFFERENTIABLE = {
    "layer": ("layer_norm", lambda x: affine(x, -1)),
    "layer_channels": ("layer_norm", lambda x: affine(x) | {"axis": 1, "activation": "gelu"}),
    "rms": ("rms_norm", lambda x: {"weight": affine(x, -1)["weight"]}),
    "batch": ("batch_norm", lambda x: affine(x) | {"training": True, "activation": "relu"}),
    "infer": ("batch_norm", lambda x: affine(x) | running(x)),
    "instance": ("instance_norm", affine),
    "group": ("group_norm", lambda x: affine(x) | {"num_groups": 2, "activation": "silu"}),
    "switchable": ("switchable_norm", lambda x: affine(x) | logits() | {"training": True}),
    "switchable_infer": ("switchable_norm", lambda x: affine(x) | logits() | running(x)),
    "lrn": ("local_response_norm", lambda x: {"size": 4, "alpha": 0.3}),
    "alexnet": ("alexnet_lrn", lambda x: {"alpha": 0.1, "beta": 0.6, "layout": "NHWC"}),
    "weight": ("weight_norm", lambda x: {"g": affine(x, 0)["weight"]}),
    "l1": ("lp_normalize", lambda x: {"p": 1}),
    "l2": ("lp_normalize", lambda x: {"axis": 1}),
    "gated": ("gated_rms_norm", gated),
    "gated_first": ("gated_rms_norm", lambda x: gated(x) | {"gate_first": True}),
    "softmax": ("softmax", lambda x: {"scale": 0.7}),
    "log_softmax": ("log_softmax", lambda x: {"axis": 1}),
}
SCALINGS = ("zscore", "minmax_scale", "log_scale", "logistic_scale", "arctan_scale")
BY_QUANTILES = ("percentile_scale", "robust_scale", "winsorize")
TABLE = DIFFERENTIABLE | {name: (name, lambda x: {}) for name in SCALINGS + BY_QUANTILES}
NAMES = (*TABLE, "add_layer_norm", "add_rms_norm", "rms_norm_add")
PER_SAMPLE = (
    "layer",
    "layer_channels",
    "rms",
    "infer",
    "instance",
    "group",
    "lrn",
    "alexnet",
    "l1",
    "l2",
    "gated",
    "gated_first",
    "softmax",
    "log_softmax",
)


def forward(name, x, **changes):
    if name.startswith("add_"):
        residual = np.full(np.shape(x), 0.25, np.float16)
        out = changes.pop("out", None), None
        return getattr(fastnorm, name)(x, residual, out=out, **changes)[0]
    if name == "rms_norm_add":  # every type holds these bools, so the result has the type of x
        return fastnorm.rms_norm_add(x, second_input(x) > 0, **changes)
    function, arguments = TABLE[name]
    return getattr(fastnorm, function)(x, **arguments(x) | changes)


def backward(name, dy, x, **changes):
    """All gradients, as a tuple."""
    function, arguments = DIFFERENTIABLE[name]
    result = getattr(fastnorm, f"{function}_backward")(dy, x, **arguments(x) | changes)
    return result if isinstance(result, tuple) else (result,)


@contextmanager
def streaming(expected=True):
    """Checks that a kernel's stores bypass the cache meanwhile, or that none do."""
    _core.has_streamed()
    yield
    streamed = _core.has_streamed()
    if streamed is None:
        pytest.skip("results never bypass this processor's cache")
    assert streamed == expected


def assert_same_bits(got, expected):
    if isinstance(expected, tuple):
        for a, b in zip(got, expected, strict=True):
            assert_same_bits(a, b)
        return
    if not got.dtype.isnative:
        got = got.byteswap().view(got.dtype.newbyteorder())
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert got.tobytes() == expected.tobytes()
