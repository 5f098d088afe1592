"""`where` and `weights`."""

import numpy as np
import pytest
from cases import LARGE, SMALL, Case
from operations import assert_same_bits
from reference import BF16, FLOATS, allowed_units, rstd_of, scaled, units, weighted_moments, wide
from samples import DISGUISES, data, noise

import fastnorm
from fastnorm import nn

pytestmark = pytest.mark.kernels


def masks(shape):
    """Scattered, padded on either side along each axis, and of whole samples."""
    rng, rank = np.random.default_rng(3), len(shape)
    yield rng.random(shape) < 0.7
    for axis in {rank - 1, rank // 2, 0}:
        places = np.arange(shape[axis]).reshape(-1, *[1] * (rank - 1 - axis))
        lengths = rng.uniform(0.3, 1.2, (shape[0], *[1] * (rank - 1))) * shape[axis]
        yield places < lengths if axis else places % 3 != 1
    yield (np.arange(shape[-1]) > shape[-1] // 4) & (np.arange(shape[-1]) < shape[-1] - 1)


def spoiled(x, where):
    junk = np.resize([np.nan, np.inf, -6e4], x.shape).astype(x.dtype)
    return np.where(where, x, junk)


@pytest.mark.parametrize("case", SMALL, ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_norms(case, dtype):
    for where, kind, activation in zip(
        masks(case.shape), ["offset", "noise"] * 3, [None, "silu", "relu"] * 2, strict=False
    ):
        x = spoiled(data(kind, case.shape, dtype), where)
        case.check_forward(x, where=where, activation=activation)
        case.check_backward(x, where=where, activation=activation)


@pytest.mark.parametrize("case", LARGE, ids=str)
def test_norms_of_many_tiles(case):
    for where, kind in zip(masks(case.shape), ["offset", "huge", "sorted"] * 2, strict=False):
        x = spoiled(data(kind, case.shape, np.float32), where)
        case.check_forward(x, where=where)
        case.check_backward(x, where=where)


@pytest.mark.parametrize("case", [*LARGE, Case("rms", (300, 700), 0)], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_bits_follow_neither_threads_nor_strides(case, dtype):
    x, dy = data("noise", case.shape, dtype), noise(case.shape, dtype, seed=1)
    name, options, _ = case.bind(x)
    norm, gradients = getattr(fastnorm, name), getattr(fastnorm, f"{name}_backward")
    nearly_all = np.ones(case.shape, bool)
    nearly_all.flat[x.size // 2 + 1] = False
    for where in (*masks(case.shape), nearly_all):
        fastnorm.set_num_threads(1)
        expected = norm(x, **options, where=where), gradients(dy, x, **options, where=where)
        fastnorm.set_num_threads(7)
        given, where = DISGUISES["reversed_last"](x), DISGUISES["scattered"](where)
        assert_same_bits(gradients(dy, given, **options, where=where), expected[1])
        assert_same_bits(norm(given, **options, where=where, out=given), expected[0])


def test_a_padded_batch_gives_what_its_samples_give_alone():
    lengths, weight = [700, 33, 1000, 0], noise(8)
    x, valid = noise((4, 8, 1000)), np.arange(1000) < np.c_[lengths][:, None]
    tokens = np.ascontiguousarray(x.swapaxes(1, 2).repeat(6, 2))
    groups = fastnorm.group_norm(spoiled(x, valid), 2, weight, where=valid)
    rows, stats = fastnorm.layer_norm(tokens, where=valid.swapaxes(1, 2), return_stats=True)
    for i, n in enumerate(lengths):
        alone = fastnorm.group_norm(x[i : i + 1, :, :n], 2, weight)[0]
        np.testing.assert_allclose(groups[i, :, :n], alone, atol=2e-6)
        assert_same_bits(rows[i, :n], fastnorm.layer_norm(tokens[i, :n]))
        assert not groups[i, :, n:].any()
        assert not rows[i, n:].any()
        assert np.isnan([stats.mean[i, n:], stats.var[i, n:], stats.rstd[i, n:]]).all()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("activation", [None, "silu"])
def test_nothing_passes_through_a_masked_element(order, activation):
    x, dy = (np.asarray(a, order=order) for a in noise((2, 3, 64)))
    where, options = np.arange(64) % 9 < np.c_[[5, 9, 7]], {"activation": activation}
    weight, bias = noise((2, 3, 64), seed=1)
    expected = fastnorm.layer_norm_backward(dy, x, weight, bias, where=where, **options)
    given = spoiled(weight, where), spoiled(bias, where)
    got = fastnorm.layer_norm_backward(dy, x, *given, where=where, **options)
    np.testing.assert_allclose(got, expected, 1e-5, 1e-5)
    x[0, 0] = np.nan
    dweight = fastnorm.layer_norm_backward(dy, x, weight[0], where=where, **options).dweight
    np.testing.assert_array_equal(np.isnan(dweight), where[0])


def test_a_channel_with_too_few_keeps_its_running_values():
    x, where = np.array([[1.0, 2, 3], [5, 6, 7], [9, 9, 9]]), np.tri(3, k=-1, dtype=bool)
    mean, var = np.ones(3), np.full(3, 2.0)
    y = fastnorm.batch_norm(x, mean, var, training=True, momentum=0.5, eps=0, where=where)
    assert (y.tolist(), mean.tolist(), var.tolist()) == (
        [[0, 0, 0], [-1, 0, 0], [1, 0, 0]], [4, 1, 1], [5, 2, 2],
    )  # fmt: skip
    average = nn.BatchNorm(3, momentum=None)
    average(x, where=where)
    assert average.state_dict()["num_batches_tracked"] == 0


@pytest.mark.parametrize(
    ("layer", "function", "options"),
    [
        (nn.LayerNorm(9), "layer_norm", {}),
        (nn.RMSNorm(9, 1e-6), "rms_norm", {}),
        (nn.BatchNorm(4), "batch_norm", {"training": True}),
        (nn.InstanceNorm(4, affine=True), "instance_norm", {}),
        (nn.GroupNorm(2, 4, activation="leaky_relu", negative_slope=0.3), "group_norm",
         {"num_groups": 2, "activation": "leaky_relu", "negative_slope": 0.3}),
    ],
)  # fmt: skip
def test_layers(layer, function, options):
    x, dy = noise((2, 3, 4, 9))
    options = options | layer.params | {"where": np.arange(9) < np.array([5, 9, 7])[:, None, None]}
    assert_same_bits(layer(x, where=options["where"]), getattr(fastnorm, function)(x, **options))
    expected = getattr(fastnorm, f"{function}_backward")(dy, x, **options)
    assert_same_bits((layer.backward(dy), layer.grads["weight"]), expected[:2])


TABLES = [((40, 7), 0), ((9, 300), 1), ((5000, 3), 0), ((3, 40000), 1), ((700, 300), 0),
          ((6, 50, 70), (0, 2)), ((300, 11), 1), ((90, 400), None)]  # fmt: skip


@pytest.mark.filterwarnings("ignore:a slice had no more")
@pytest.mark.parametrize(("shape", "axis"), TABLES, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_statistics(shape, axis, dtype):
    rng = np.random.default_rng(4)
    frequencies = [
        None,
        rng.integers(0, 4, shape[-1]),
        rng.random(shape),
        rng.random((shape[0], *[1] * (len(shape) - 1)), np.float32),
    ]
    for where, weights in zip([*masks(shape), None, None], frequencies * 2, strict=False):
        shares = (1 if weights is None else weights) * (1 if where is None else where)
        x = spoiled(data("offset", shape, dtype), shares > 0)
        mean, d, var, count = weighted_moments(x, axis, shares)
        options = {"where": where, "weights": weights}
        got = fastnorm.mean_var(x, axis, ddof=0.5, keepdims=True, dtype=float, **options)
        some, enough = count > 0, count > 0.6
        assert np.isnan(got[0][~some]).all()
        assert np.isnan(got[1][count <= 0.5]).all()
        assert units(got[0][some], mean[some], (np.abs(mean) + np.sqrt(var))[some]) <= 2
        unbiased = (var * count)[enough] / (count[enough] - 0.5)
        assert (
            units(
                got[1][enough], unbiased, unbiased * (count / np.maximum(count - 0.5, 0.1))[enough]
            )
            <= 16
        )
        z, counted = d * rstd_of(var + 1e-3), np.broadcast_to(shares > 0, shape)
        y = fastnorm.zscore(x, axis, eps=1e-3, **options)
        assert units(y[counted], z[counted], np.maximum(1, np.abs(z[counted]))) <= allowed_units(
            dtype
        )
        assert where is None or not y[~np.broadcast_to(where, shape)].any()
        moments = fastnorm.Moments(axis).update(x, **options)
        np.testing.assert_allclose(moments.count, count.squeeze(axis).astype(float), 1e-14)
        for extreme, find, start in ((moments.min, np.min, np.inf), (moments.max, np.max, -np.inf)):
            expected = find(x, axis, where=counted, initial=start)
            np.testing.assert_array_equal(extreme, np.where(some.squeeze(axis), expected, np.nan))


@pytest.mark.parametrize("name", ["zscore", "minmax_scale", "log_scale", "logistic_scale"])
@pytest.mark.parametrize("order", "CF")
def test_scalings(name, order):
    x, where = data("noise", (600, 4), np.float32), noise((600, 4), seed=2) > -0.5
    where[:, 1], where[:, 2] = np.arange(600) < 100, False
    y = getattr(fastnorm, name)(np.asarray(spoiled(x, where), order=order), where=where)
    assert not y[~where].any()
    for column in (0, 1, 3):
        rows = where[:, column]
        assert units(y[rows, column], *scaled(name, x[rows, column], 0)) <= 4
    moments = fastnorm.Moments().update(x)
    expected = np.where(where, getattr(fastnorm, name)(x, moments=moments), 0)
    assert_same_bits(getattr(fastnorm, name)(x, moments=moments, where=where), expected)


def test_whole_weights_repeat_their_elements():
    x, weights = noise((50, 3), float), np.arange(50) % 4
    repeated = fastnorm.Moments().update(x.repeat(weights, 0))
    weighted = fastnorm.Moments().update(x[:20], weights=weights[:20, None])
    weighted.merge(fastnorm.Moments().update(x[20:], weights=weights[20:, None]))
    np.testing.assert_allclose(
        *([m.count, m.mean, m.min, m.max, m.var(1)] for m in (weighted, repeated)), 1e-14
    )


@pytest.mark.parametrize("name", ["mean", "var", "std", "nanmean", "nanvar", "nanstd"])
def test_numpys_functions(name):
    x, where = noise((30, 40), float), noise((30, 40), seed=1) > 0
    x[3, 5], where[3, 5] = np.nan, True
    expected = getattr(np, name)(x, 1, where=where)
    np.testing.assert_allclose(getattr(fastnorm, name)(x, 1, where=where), expected, 1e-13)
    with pytest.warns(RuntimeWarning, match="no more than ddof"):
        assert np.isnan(getattr(fastnorm, name)(x, where=False))


def test_only_a_nan_within_where_is_refused():
    x = np.array([1, np.nan, 3])
    assert fastnorm.mean_var(x, nan_policy="raise", where=~np.isnan(x)) == (2, 1)
    with pytest.raises(ValueError, match="contains NaN"):
        fastnorm.mean_var(x, nan_policy="raise", where=[False, True, True])


def test_zscore_has_eps_and_stats():
    x, dy = data("offset", (5, 60), np.float32), noise((5, 60), seed=1)
    y, stats = fastnorm.zscore(x, 1, eps=0.5, return_stats=True)
    expected, own = fastnorm.layer_norm(x, eps=0.5, return_stats=True)
    np.testing.assert_allclose(y, expected, atol=1e-6)
    np.testing.assert_allclose(
        [stats.mean, stats.var, stats.rstd], [own.mean, own.var, own.rstd], 1e-6
    )
    dx = fastnorm.layer_norm_backward(dy, x, eps=0.5, stats=stats).dx
    np.testing.assert_allclose(dx, fastnorm.layer_norm_backward(dy, x, eps=0.5).dx, atol=1e-6)
    unbiased = fastnorm.zscore(x, 1, 1, return_stats=True)[1].var
    np.testing.assert_allclose(unbiased, wide(x).var(1, ddof=1).astype(float), 1e-6)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"where": np.ones(3)}, TypeError, "where must hold bools"),
        ({"where": np.ones(2, bool)}, ValueError, "where must have shape"),
        ({"where": np.ones((1, 2, 3), bool)}, ValueError, "where must have shape"),
        ({"weights": [1, -1, 1]}, ValueError, "weights must be finite and not negative"),
        ({"weights": [1, np.nan, 1]}, ValueError, "weights must be finite"),
        ({"weights": [1, 1, 1, 1]}, ValueError, "weights must have shape"),
        (
            {"weights": 1, "moments": fastnorm.Moments().update(np.ones((2, 3)))},
            ValueError,
            "weights",
        ),
        ({"eps": -1}, ValueError, "eps must be"),
    ],
)
def test_errors_write_nothing(options, error, message):
    out = np.full((2, 3), 7.0)
    with pytest.raises(error, match=message):
        fastnorm.zscore(noise((2, 3)), out=out, **options)
    assert (out == 7).all()


@pytest.mark.parametrize("axis", [0, 2, (0, 1), (1, 2), (0, 2), (0, 1, 2)], ids=str)
def test_a_mask_in_another_memory_order(axis):
    case = Case("layer", (67, 5, 83), axis)
    where = next(masks(case.shape))
    x = spoiled(data("offset", case.shape, np.float32), where)
    transposed = np.asfortranarray(where)
    for given, mask in ((x, transposed), (np.asfortranarray(x), where)):
        case.check_forward(given, where=mask)
        case.check_backward(given, where=mask)
    with_gaps = DISGUISES["cropped"](transposed.T).T
    expected = fastnorm.zscore(x, axis, where=transposed)
    assert_same_bits(fastnorm.zscore(x, axis, where=with_gaps), expected)
