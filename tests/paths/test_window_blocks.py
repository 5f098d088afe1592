"""The path of moving windows, at each way in which it cuts series into blocks, lanes and tasks."""

import numpy as np
import pytest
from operations import assert_same_bits
from reference import BF16
from reference_windows import SERIES, assert_windows, series
from samples import DISGUISES

import fastnorm

pytestmark = pytest.mark.kernels

WINDOWS = {
    "one": {"window": 1},
    "short": {"window": 5},
    "one_block": {"window": 512},
    "blocks": {"window": 1237},
    "centred_short": {"window": 20, "center": True},
    "centred_blocks": {"window": 1001, "center": True},
    "centred_beyond_the_axis": {"window": 4100, "center": True},
    "expanding": {"window": None},
    "quick_decay": {"alpha": 0.3},
    "slow_decay": {"halflife": 700.0},
}
each_window = pytest.mark.parametrize("window", WINDOWS.values(), ids=WINDOWS)


def functions_for(window):
    if "window" in window:
        return fastnorm.rolling_zscore, fastnorm.rolling_mean_var
    return fastnorm.ewm_zscore, fastnorm.ewm_mean_var


def zscore(x, window, **options):
    return functions_for(window)[0](x, **window, min_count=1, **options)


def check(x, window, ddof=0, eps=0.0, positions=None):
    settings = window | {"min_count": 1, "ddof": ddof}
    z = zscore(x, window, ddof=ddof, eps=eps)
    assert_windows(x, z, *functions_for(window)[1](x, **settings), eps, positions, **settings)


@each_window
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nothing_leaves_a_trace(window, dtype):
    for gaps in (0, 0.1):
        columns = [series(kind, (2600,), dtype, gaps, seed) for seed, kind in enumerate(SERIES)]
        # The reference keeps weights that float64 cannot, so no gap is that long.
        if "alpha" in window:
            columns = [column[:900] for column in columns]
        check(np.stack(columns, 1), window, ddof=int(gaps > 0))


@pytest.mark.parametrize(
    "window", [{"window": None}, {"window": 300_001}, {"halflife": 2e5}], ids=str
)
def test_errors_do_not_grow_with_the_length(window):
    x = np.stack([series(kind, (400_000,)) for kind in ("first_spike", "offset")], 1)
    check(x, window, positions=[299_999, 300_001, 399_999])


@each_window
def test_a_series_has_the_same_bits_in_any_company_order_and_team(window):
    x = series("walk", (4567, 83), gaps=0.05)
    fastnorm.set_num_threads(1)
    expected = zscore(x, window)
    for threads in (1, 2, 7):
        fastnorm.set_num_threads(threads)
        for width in (*range(1, 10), 17, 83):
            for order in "CF":
                part = np.array(x[:, :width], order=order)
                assert_same_bits(zscore(part, window), expected[:, :width])
                assert_same_bits(zscore(part, window, out=part), expected[:, :width])


@each_window
def test_every_length(window):
    for length in (1, 2, 3, 7, 8, 9, 41, 247, 248, 249, 513):
        x = series("walk", (length, 3), gaps=0.1, seed=length)
        check(x, window, positions=[0, length // 2, length - 1])


@each_window
@pytest.mark.parametrize("shape", [(3, 700, 5), (2, 700, 19), (700, 3, 7), (4, 5, 700)])
def test_any_axis_and_strides(window, shape):
    axis = shape.index(700)
    x = np.moveaxis(series("walk", (700, *np.delete(shape, axis)), np.float32, 0.05), 0, axis)
    expected = np.moveaxis(zscore(np.moveaxis(x, axis, 0), window), 0, axis)
    x = np.ascontiguousarray(x)
    assert_same_bits(zscore(x, window, axis=axis - 3), expected)
    for disguise in DISGUISES.values():
        out = disguise(np.zeros_like(x))
        out = out if out.flags.writeable else None
        assert_same_bits(zscore(disguise(x), window, axis=axis, out=out).astype("f4"), expected)


@each_window
def test_every_type(window):
    values = np.random.default_rng(0).integers(0, 100, (600, 3))
    for dtype in [*"?bBhHiIqQe", BF16]:
        check(values.astype(dtype), window, eps=0.5, positions=[1, 300, 599])


@each_window
@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e300])
def test_squares_beyond_float64(window, scale):
    x = series("walk", (1500, 5), gaps=0.05)
    plain = zscore(x, window)
    x[:, 1] *= scale
    x[:700, 2] *= scale
    x[600, 3] = scale
    check(x[:, 1:2] if "alpha" in window else x, window, ddof=1)
    assert_same_bits(zscore(x, window)[:, ::4], plain[:, ::4])


@each_window
@pytest.mark.parametrize("width", [1, 11])
def test_an_infinity_spoils_only_the_windows_that_hold_it(window, width):
    x = series("walk", (3000, width))
    plain = zscore(x, window)
    for place, sign in ((0, 1), (1235, -1), (1240, 1), (1535, 1)):
        spoiled = x.copy()
        spoiled[place] = sign * np.inf
        size = window.get("window") or 10**6
        first = place - ((size - 1) // 2 if window.get("center") else 0)
        expected = plain.copy()
        expected[max(first, 0) : first + size] = np.nan
        np.testing.assert_array_equal(zscore(spoiled, window), expected)
        for result in functions_for(window)[1](spoiled, **window, min_count=1):
            assert np.array_equal(np.isnan(result), np.isnan(expected))


@pytest.mark.parametrize("last", [1980, 1986, 2230, 2233])
def test_an_exponential_mean_outlasts_a_gap_in_which_its_weights_underflow(last):
    x = series("walk", (9000, 2))
    x[last:8000] = np.nan
    mean, var = fastnorm.ewm_mean_var(x, alpha=0.3)
    assert np.allclose(mean[last:8000], mean[last - 1], rtol=1e-12, atol=0)
    assert np.allclose(var[last:8000], var[last - 1], rtol=1e-12, atol=0)
    assert np.allclose(mean[8000:], fastnorm.ewm_mean_var(x[8000:], alpha=0.3)[0], 1e-12, 1e-12)


def test_a_spike_that_has_decayed_to_nothing_sets_no_scale():
    x = np.concatenate([[0], np.full(24800, np.nan), np.arange(600.0) % 7])
    expected = fastnorm.ewm_zscore(x, halflife=10)[-599:]
    x[0] = 1e170
    assert np.allclose(fastnorm.ewm_zscore(x, halflife=10)[-599:], expected, 0, 1e-12)


@pytest.mark.parametrize("scale", [1e-50, 1e-90, 1e-130])
def test_small_values_around_a_long_gap(scale):
    x = np.concatenate([[scale], np.full(450, np.nan), [2 * scale]])
    assert np.isclose(fastnorm.ewm_mean_var(x, halflife=1, ddof=1)[1][-1], scale**2 / 2, 1e-12, 0)


@pytest.mark.parametrize("window", [3, 600, None])
def test_a_subnormal_spread_gives_nan_and_no_wrong_number(window):
    steps = np.arange(2000) % 3
    for x in (steps * 5e-324, 1e-300 + steps * np.spacing(1e-300)):
        assert np.isnan(fastnorm.rolling_zscore(x, window)[600:]).all()
    assert np.isnan(fastnorm.ewm_zscore(x, span=20)[1:]).all()


@pytest.mark.parametrize("level", [0, 0.1])
def test_a_spread_that_fades_through_the_subnormals_gives_zeros(level):
    x = np.concatenate([[1, 5], np.full(30_000, level)])
    assert abs(fastnorm.ewm_zscore(x, halflife=10)[1000:]).max() < 1e-12


def test_the_ends_of_float64_leave_no_trace():
    assert fastnorm.rolling_zscore([0, 1e308, -1e308, -1e308, -1e308], 2)[3:].tolist() == [0, 0]


def test_a_decay_that_underflows_is_an_alpha_of_1():
    x = np.ones(600)
    x[[247, 496]] = np.inf, np.nan
    assert np.isnan(fastnorm.ewm_mean_var(x, halflife=1e-4)[0]).nonzero()[0].tolist() == [247]
