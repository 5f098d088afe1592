"""Tests of switchable norm, which mixes instance, layer and batch statistics."""

import numpy as np
import pytest
import reference
from operations import LOGITS
from reference import FLOATS, allowed_units, units, wide
from samples import KINDS, data, from_layout, noise, parameters, to_layout

import fastnorm

pytestmark = [pytest.mark.kernels, pytest.mark.parametrize("layout", ["NCHW", "NHWC"])]
SHAPE = (3, 5, 4, 9)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("sources", "training", "ddof"), [(3, True, 0), (3, False, 1), (2, False, 0)]
)
def test_accuracy(layout, dtype, sources, training, ddof):
    weight, bias = parameters((5, 1, 1), dtype)
    logits = [values[:sources] for values in LOGITS]
    for kind in KINDS:
        x = data(kind, SHAPE, dtype)
        batch = reference.switchable(x[:2], *LOGITS)[2]
        running = (
            [a.ravel().astype(float) for a in batch] if sources == 3 and not training else None
        )
        d, var, _ = reference.switchable(x, *logits, ddof, running)
        standard = d * reference.rstd_of(var)
        y = fastnorm.switchable_norm(
            to_layout(x, layout), *logits, *(running or (None, None)), weight.ravel(), bias.ravel(),
            training=training, eps=0, ddof=ddof, layout=layout,
        )  # fmt: skip
        size = np.abs(wide(weight)) * np.maximum(1, np.abs(standard)) + np.abs(wide(bias))
        error = units(from_layout(y, layout), standard * wide(weight) + wide(bias), size)
        assert error <= allowed_units(dtype), kind


def test_training_moves_running_statistics_toward_the_batch_part(layout):
    x, mean, var = data("noise", SHAPE, np.float64), np.zeros(5), np.ones(5)
    fastnorm.switchable_norm(
        to_layout(x, layout), *LOGITS, mean, var, training=True, ddof=1, layout=layout
    )
    batch_mean, batch_var = (
        a.ravel().astype(float) for a in reference.switchable(x, *LOGITS, 1)[2]
    )
    np.testing.assert_allclose([mean, var], [0.1 * batch_mean, 0.9 + 0.1 * batch_var], 1e-13)


def test_one_source_alone_is_that_norm(layout):
    x = noise(SHAPE, np.float64)
    plain = [
        fastnorm.instance_norm(x, layout=layout),
        fastnorm.group_norm(x, 1, layout=layout),
        fastnorm.batch_norm(x, training=True, layout=layout),
    ]
    for logits, expected in zip(np.eye(3) * 1000, plain, strict=True):
        y = fastnorm.switchable_norm(x, logits, logits, training=True, layout=layout)
        np.testing.assert_allclose(y, expected, atol=1e-14)


def test_nan_spoils_what_shares_a_statistic(layout):
    x, mean, var = noise(SHAPE), np.zeros(5), np.ones(5)
    x[1, 2, 3, 4] = np.inf
    with pytest.warns(RuntimeWarning, match="kept their running statistics"):
        y = fastnorm.switchable_norm(
            to_layout(x, layout), *LOGITS, mean, var, training=True, layout=layout
        )
    spoiled = np.zeros(SHAPE, bool)
    spoiled[1] = spoiled[:, 2] = True
    np.testing.assert_array_equal(np.isnan(from_layout(y, layout)), spoiled)
    np.testing.assert_array_equal(var == 1, np.arange(5) == 2)


@pytest.mark.parametrize("kind", ["noise", "offset", "huge", "tiny"])
def test_float32_gradients_follow_float64(layout, kind):
    x, dy = (
        to_layout(data(kind, SHAPE, np.float32), layout),
        to_layout(noise(SHAPE, seed=1), layout),
    )
    dy *= np.float32(1e-20 if kind == "tiny" else 1)
    options = dict(zip(("weight", "bias"), parameters(5), strict=True))
    options |= {"training": True, "eps": 0, "layout": layout, "activation": "silu"}
    _, stats = fastnorm.switchable_norm(x, *LOGITS, **options, return_stats=True)
    got = fastnorm.switchable_norm_backward(dy, x, *LOGITS, **options, stats=stats)
    exact = fastnorm.switchable_norm_backward(dy.astype(float), x.astype(float), *LOGITS, **options)
    for a, b in zip(got, exact, strict=True):
        assert np.abs(a - b).max() <= 1e-5 * np.abs(b).max()
