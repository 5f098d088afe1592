"""Data whose squares or coefficients leave the range of its type, though the results do not."""

import pickle
import warnings

import dask.array
import numpy as np
import pytest
import reference
import scipy.sparse
from cases import LARGE, SMALL, Case, images
from numpy.testing import assert_allclose, assert_array_equal
from operations import LOGITS, assert_same_bits
from reference import unit_vectors, units, weighted_moments, wide
from samples import data, noise, to_layout

import fastnorm
import fastnorm.dask
from fastnorm.sklearn import Normalizer, StandardScaler

pytestmark = pytest.mark.kernels
f32 = np.float32

SCALES = (1e-300, 1e-170, 1e-150, 1e152, 1e170, 1e300)
each_scale = pytest.mark.parametrize("scale", SCALES)
# One of each path, with few and with many tiles.
CASES = [
    case
    for case in (*SMALL, *LARGE[:6], *LARGE[7:9], Case("rms", (9, 5), -1))
    if case.name != "infer"
]


def hard(shape, scale):
    return (data("noise", shape, np.float64) + 100) * scale


@pytest.mark.parametrize("case", CASES, ids=str)
def test_norms_of_any_scale(case):
    for scale in SCALES:
        x = hard(case.shape, scale)
        case.check_forward(x, eps=0)
        case.check_backward(x, eps=0, activation="silu" if scale == 1e170 else None)
    case.check_forward(hard(case.shape, 1e170))
    case.check_forward(hard(case.shape, 1e-170))
    case.check_forward(hard(case.shape, 1e-160), eps=1e-318)


@pytest.mark.parametrize(
    "case", [Case("layer", (6, 70), -1), *images("group", (3, 4, 9, 9), 2)], ids=str
)
@each_scale
def test_norms_under_a_mask(case, scale):
    x, where = hard(case.shape, scale), noise(case.shape, seed=3) > -0.5
    case.check_forward(x, eps=0, where=where)
    case.check_backward(x, eps=0, where=where)


@pytest.mark.parametrize("shape", [(7, 5), (7, 70), (7, 40_000)])
@pytest.mark.parametrize("order", "CF")
def test_an_extreme_slice_leaves_its_neighbours_alone(shape, order):
    ordinary, dy = (np.asarray(noise(shape, float, seed), order=order) for seed in (0, 1))
    x = ordinary.copy("K")
    x[1] *= 2.0**600
    x[4] *= 2.0**-600
    y, stats = fastnorm.layer_norm(x, eps=0, return_stats=True)
    expected, usual = fastnorm.layer_norm(ordinary, eps=0, return_stats=True)
    others = [0, 2, 3, 5, 6]
    assert_same_bits(y[others], expected[others])
    assert_same_bits(
        fastnorm.layer_norm_backward(dy, x, eps=0).dx[others],
        fastnorm.layer_norm_backward(dy, ordinary, eps=0).dx[others],
    )
    assert_allclose(stats.rstd[[1, 4]], usual.rstd[[1, 4]] * [2.0**-600, 2.0**600], 4e-15)
    assert_allclose(
        stats.mean[[1, 4]] * stats.rstd[[1, 4]], (usual.mean * usual.rstd)[[1, 4]], 0, 1e-15
    )
    assert stats.var[[1, 4]].tolist() == [np.inf, 0]
    assert_same_bits(fastnorm.layer_norm(x, eps=0, out=x), y)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("shape", [(5, 3), (5, 70), (2, 70_000)])
@pytest.mark.parametrize("axis", [0, 1])
def test_unit_vectors(p, shape, axis):
    dy = noise(shape, float, 1)
    for scale in SCALES:
        x = noise(shape, float) * scale
        y, dx, size = unit_vectors(x, dy, axis, p)
        assert units(fastnorm.lp_normalize(x, p, axis=axis), y, np.abs(y)) <= 16
        assert units(fastnorm.lp_normalize_backward(dy, x, p, axis=axis), dx, size) <= 32


def test_probabilities_of_a_long_text():
    assert_allclose(fastnorm.lp_normalize(np.exp([-400, -401])), [0.938508, 0.345258], 1e-6)


@pytest.mark.parametrize("shape", [(5, 3), (5, 70)])
@pytest.mark.parametrize("channel_axis", [0, 1])
@pytest.mark.parametrize(("scale", "gain"), [(1e140, 1e-200), (1e-140, 1e200), (1e-200, 1e-200)])
def test_weight_norm_whose_gain_leaves_the_range(shape, channel_axis, scale, gain):
    v, dw = noise(shape, float) * scale, noise(shape, float, 1) * scale**0.5 / gain**0.5
    g = np.full(shape[channel_axis], gain)
    y, dv, size = unit_vectors(v, dw, 1 - channel_axis, 2)
    w = fastnorm.weight_norm(v, g, channel_axis=channel_axis)
    assert units(w, y * gain, np.abs(y * gain)) <= 16
    got = fastnorm.weight_norm_backward(dw, v, g, channel_axis=channel_axis).dv
    assert units(got, dv * gain, size * gain) <= 32


@each_scale
def test_the_weight_norm_layer(scale):
    layer = fastnorm.nn.WeightNorm(np.array([[3.0, 4.0]]) * scale)
    assert_allclose(layer.params["g"], [5 * scale], 1e-15)
    assert_allclose(layer.init_from(np.array([[2.0], [10.0]]) * scale), [-1.5], 1e-15)
    assert_allclose(layer.params["g"], [5 / 4], 1e-15)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize(("scale", "upstream"), [(1e140, 1e-50), (1e-120, 1e100)])
def test_gradients_whose_slope_leaves_the_range(case, scale, upstream):
    x, dy = hard(case.shape, scale), noise(case.shape, float, 1) * upstream
    name, options, exact = case.bind(x, eps=0)
    dx, size = exact.gradients(dy)[0]
    got = getattr(fastnorm, f"{name}_backward")(dy, x, **options).dx
    assert units(got.reshape(dx.shape), dx, size) <= 32


def test_a_weight_that_takes_the_scale_out_of_range():
    x = np.array([[1e140], [2e140], [4e140]])
    y = fastnorm.batch_norm(x, weight=[1e-200], training=True, eps=0)
    assert_allclose(y, fastnorm.zscore(x / 1e140) * 1e-200, 1e-15)
    assert_allclose(fastnorm.standardize([1.5e308, 0], -1.5e308, 1e308), [3, 1.5], 1e-15)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("sources", [2, 3])
@pytest.mark.parametrize(
    ("power", "upstream"), [(-900, 0), (-560, 0), (560, 0), (900, 0), (465, -170), (-400, 330)]
)
def test_switchable_norm(layout, sources, power, upstream):
    """Scaling x by a power of two changes nothing exactly but the size of dx."""
    x, dy = (to_layout(data("noise", (3, 5, 4, 9), float, seed), layout) for seed in (0, 1))
    arguments = [values[:sources] for values in LOGITS]
    options = {"training": True, "eps": 0, "ddof": 1, "layout": layout}
    y = fastnorm.switchable_norm(np.ldexp(x, power), *arguments, **options)
    d, var, _ = reference.switchable(
        np.moveaxis(x, -1 if layout == "NHWC" else 1, 1), *arguments, 1
    )
    exact = to_layout(d / np.sqrt(var), layout)
    assert units(y, exact, np.maximum(1, np.abs(exact))) <= 16
    usual = fastnorm.switchable_norm_backward(dy, x, *arguments, **options)
    got = fastnorm.switchable_norm_backward(
        np.ldexp(dy, upstream), np.ldexp(x, power), *arguments, **options
    )
    assert_allclose(np.ldexp(got.dx, power - upstream), usual.dx, 0, 1e-13)
    for found, expected in zip(got[1:3], usual[1:3], strict=True):
        assert_allclose(np.ldexp(found, -upstream), expected, 0, 1e-12)


@pytest.mark.parametrize(
    ("shape", "axis"), [((50, 7), 0), ((7, 50), 1), ((70_000, 3), 0), ((2, 140_000), 1)]
)
@each_scale
def test_statistics(shape, axis, scale):
    x = hard(shape, scale)
    mean, d, var = reference.moments(x, axis)
    std, z = np.sqrt(var), d / np.sqrt(var)
    assert units(fastnorm.std(x, axis, keepdims=True), std, std) <= 16
    assert units(fastnorm.var(x, axis, keepdims=True), var, var) <= 16
    assert units(fastnorm.mean(x, axis, keepdims=True), mean, np.abs(mean) + std) <= 2
    assert units(fastnorm.zscore(x, axis), z, np.maximum(1, np.abs(z))) <= 16
    moments = fastnorm.Moments(axis)
    for chunk in np.array_split(x, min(x.shape[axis], 700), axis):
        moments.update(chunk)
    moments = pickle.loads(pickle.dumps(moments))
    assert units(moments.std(), std.ravel(), std.ravel()) <= 16
    assert units(moments.var(), var.ravel(), var.ravel()) <= 16
    assert units(fastnorm.zscore(x, moments=moments), z, np.maximum(1, np.abs(z))) <= 16


def test_chunks_of_very_different_sizes_merge():
    chunks = [noise((40, 3), float, seed) * scale for seed, scale in enumerate((1e-200, 1, 1e200))]
    for order in ((0, 1), (1, 0), (0, 2), (2, 1, 0)):
        moments = fastnorm.Moments()
        for index in order:
            moments.update(chunks[index])
        x = np.vstack([chunks[index] for index in order])
        std = np.sqrt(reference.moments(x, 0)[2][0] * len(x) / (len(x) - 1))
        assert units(moments.std(ddof=1), std, std) <= 16


@pytest.mark.parametrize(
    ("weight", "scale"), [(1e-318, 1), (1e-300, 1e-20), (1e300, 1e20), (1e-200, 1e200)]
)
def test_weights_of_any_size(weight, scale):
    x, weights = hard((300, 5), scale), (1 + noise((300, 1), float, 1) ** 2) * weight
    mean, _, var, _ = (a[0] for a in weighted_moments(x, 0, weights))
    moments = fastnorm.Moments().update(x[:99], weights=weights[:99])
    moments.update(x[99:], weights=weights[99:])
    assert units(moments.std(), np.sqrt(var), np.sqrt(var)) <= 16
    assert units(moments.mean, mean, np.abs(mean)) <= 2


def test_the_mean_of_the_largest_numbers():
    assert fastnorm.mean([1.7e308, 1.5e308] * 50) == 1.6e308


@pytest.mark.parametrize("shape", [(3, 8), (3, 64), (2, 40_000)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("signs", [(1, 1), (1, -1)])
def test_float32_gradients_whose_terms_overflow(shape, order, signs):
    dy = np.asarray(np.resize(f32(signs) * f32(1e20), shape), order=order)
    weight = np.full(shape[1], 1e20, f32)
    assert not fastnorm.layer_norm_backward(dy, np.full_like(dy, 3), weight, eps=0).dx.any()
    assert not fastnorm.rms_norm_backward(dy, np.zeros_like(dy), weight, eps=0).dx.any()
    x = np.asarray(np.resize(f32([1e10, 1e10, -1e10, -1e10]), shape), order=order)
    dx, size = reference.Norm(x, (1,), weight[None], np.zeros((1, 1)), 0).gradients(dy)[0]
    assert units(fastnorm.layer_norm_backward(dy, x, weight, eps=0).dx, dx, size) <= 8


@pytest.mark.parametrize("activation", ["silu", "gelu", "gelu_tanh"])
@pytest.mark.parametrize("shape", [(1, 1), (9, 40), (2, 3, 600)])
@pytest.mark.parametrize("has_weight", [False, True])
def test_a_slope_above_one_beside_the_largest_gradient(activation, shape, has_weight):
    dy, x, channels = np.full(shape, 3.3e38, f32), np.full(shape, 20, f32), shape[1]
    weight = np.ones(channels) if has_weight else None
    dx = fastnorm.batch_norm_backward(
        dy, x, np.zeros(channels), np.full(channels, 100), weight, activation=activation
    ).dx
    assert_allclose(dx, float(3.3e37 * reference.activate(activation, wide(2))[1]), 1e-6)


@pytest.mark.parametrize("dtype", [np.float16, f32, np.float64])
def test_an_infinite_running_variance_gives_the_bias(dtype):
    x, dy = noise((4, 2, 9), dtype), noise((4, 2, 9), dtype, 1)
    given = np.zeros(2, dtype), np.array([np.inf, 1], dtype), *np.array([[2, 2], [3, 3]], dtype)
    for norm, logits in (("batch_norm", ()), ("switchable_norm", LOGITS)):
        y, stats = getattr(fastnorm, norm)(x, *logits, *given, return_stats=True)
        assert_array_equal(y[:, 0], 3)
        assert_array_equal(stats.rstd[..., 0], 0)
        gradients = getattr(fastnorm, f"{norm}_backward")(dy, x, *logits, *given)
        assert all(np.isfinite(a).all() for a in (y, *gradients))
    kernel, bias = fastnorm.fold_batch_norm(np.ones((2, 3), dtype), None, *given)
    assert (kernel[0].tolist(), bias[0]) == ([0, 0, 0], 3)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, scipy.sparse.csc_array])
@pytest.mark.parametrize("weighted", [False, True])
@each_scale
def test_transformers(form, weighted, scale):
    usual = np.maximum(noise((40, 3), float), 0)
    x, scales = usual * [scale, 1, scale], np.array([scale, 1, scale])
    weights = 1 + noise(40, float, 1) ** 2 if weighted else np.ones(40)
    std = np.sqrt(weighted_moments(x, 0, weights[:, None])[2][0])
    first = StandardScaler(with_mean=False).fit(
        form(x[:25]), sample_weight=weights[:25] if weighted else None
    )
    copied = StandardScaler(with_mean=False)
    for name in ("mean_", "var_", "scale_", "n_samples_seen_"):
        setattr(copied, name, getattr(first, name))
    for scaler in (first, copied):
        scaler.partial_fit(form(x[25:]), sample_weight=weights[25:] if weighted else None)
        assert units(scaler.scale_, std, std) <= 16
    assert_allclose(first.transform(x), usual / (std / scales).astype(float), 1e-14)
    assert_allclose(StandardScaler().fit_transform([[scale], [3 * scale]]), [[-1], [1]], 1e-15)
    assert_allclose(Normalizer().transform([[3 * scale, 4 * scale]]), [[0.6, 0.8]], 1e-15)


@each_scale
def test_dask(scale):
    x = hard((40, 3), scale)
    lazy = fastnorm.dask.zscore(dask.array.from_array(x, chunks=(9, 2)))
    assert_allclose(lazy.compute(), fastnorm.zscore(x), 0, 1e-14)


def test_weights_whose_sum_overflows_give_no_wrong_number():
    for x, weight in (
        (np.array([1.0, 3]), 1e308),
        (np.arange(1000.0), 1e306),
        (hard((70_000,), 1e-10), 1e304),
    ):
        weights = np.full(len(x), weight)
        halves = fastnorm.Moments().update(x[::2], weights=weights[::2])
        halves.update(x[1::2], weights=weights[1::2])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            assert np.isnan(
                [*fastnorm.mean_var(x, weights=weights), halves.mean, halves.std()]
            ).all()


@pytest.mark.parametrize("length", [2, 100, 40_000])
@pytest.mark.parametrize("order", "CF")
def test_the_signs_of_tiny_values_beside_a_huge_one(length, order):
    x, dy = np.full((3, length), -1e-30, order=order), np.zeros((3, length), order=order)
    x[:, 0], dy[:, 0] = 1e303, 1
    assert_allclose(fastnorm.lp_normalize_backward(dy, x, p=1)[:, 1:], 1e-303, 1e-15)


def test_a_subnormal_running_variance():
    assert_allclose(fastnorm.batch_norm([[1e-160]], [0.0], [1e-308], eps=0), [[1e-6]], 1e-15)
