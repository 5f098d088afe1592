"""Each method of the quantile path, on the orders, ties, gaps and layouts that could break it."""

import numpy as np
import pytest
from operations import assert_same_bits
from reference import BF16
from reference_quantiles import METHODS, PATTERNS, assert_quantiles, patterned
from samples import DISGUISES, noise

import fastnorm

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:All-NaN slice")]

FEW = [0.75, 0, 0.013, 0.5, 1]
# The shape and the axes of a case for each method, as rows and as columns.
LAYOUTS = {
    "network_columns": ((46, 531), 0),
    "network_rows": ((77, 101), 1),
    "network_split": ((3, 5, 7, 19), (0, 2)),
    "selection_rows": ((3, 5003), 1),
    "selection_columns": ((2100, 37), 0),
    "selection_split": ((900, 5, 3), (0, 2)),
    "long_row": ((150_001,), 0),
    "long_columns": ((70_001, 3), 0),
    "long_split": ((2, 2, 35_003), (0, 2)),
}
each_layout = pytest.mark.parametrize(("shape", "axis"), LAYOUTS.values(), ids=LAYOUTS)


@each_layout
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_any_order_and_ties(shape, axis, dtype):
    for i, pattern in enumerate(PATTERNS):
        x, method = patterned(pattern, shape, dtype), METHODS[i % 5]
        assert_quantiles(
            fastnorm.quantile(x, FEW, axis, method=method), x, FEW, axis, method=method
        )


@each_layout
def test_every_type(shape, axis):
    for dtype in [*"?bBhHiIqQe", BF16]:
        x = patterned("long_tails", shape, dtype)
        assert_quantiles(fastnorm.quantile(x, FEW, axis), x, FEW, axis)


@each_layout
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_nan_infinity_and_masks(shape, axis, dtype):
    rng = np.random.default_rng(0)
    for missing in (0.1, 0.9995):
        x = patterned("noise", shape, dtype)
        x[rng.random(shape) < 0.02] = np.inf
        x[rng.random(shape) < 0.005] = -np.inf
        present = rng.random(shape) > missing
        x[~present] = np.nan
        assert_quantiles(fastnorm.nanquantile(x, FEW, axis), x, FEW, axis, omit_nan=True)
        assert_quantiles(
            fastnorm.quantile(x, FEW, axis, where=present), x, FEW, axis, where=present
        )
        where = rng.random(shape[-1]) < 0.7
        got = fastnorm.nanquantile(x, FEW, axis, where=where)
        assert_quantiles(got, x, FEW, axis, where=where, omit_nan=True)


@each_layout
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_one_nan_spoils_only_its_slice(shape, axis, dtype):
    for place in (0, np.prod(shape) // 2, -1):
        x = patterned("noise", shape, dtype)
        x.flat[place] = np.nan
        assert_quantiles(fastnorm.quantile(x, FEW, axis), x, FEW, axis)


@each_layout
@pytest.mark.parametrize("pattern", ["noise", "ascending", "mostly_zero"])
def test_many_quantiles_in_any_order(shape, axis, pattern):
    x = patterned(pattern, shape, np.float32)
    for count in (9, 700):
        q = np.random.default_rng(count).choice(np.linspace(0, 1, 2 * count), count)
        assert_quantiles(fastnorm.quantile(x, q, axis), x, q, axis)


@each_layout
@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_strides_and_threads_change_no_bit(shape, axis, dtype):
    x = patterned("noise", shape, dtype)
    where = noise(shape) < 1
    fastnorm.set_num_threads(1)
    expected = fastnorm.quantile(x, FEW, axis), fastnorm.quantile(x, FEW, axis, where=where)
    for threads, disguise in enumerate([*DISGUISES.values(), np.asfortranarray], 1):
        fastnorm.set_num_threads(threads)
        assert_same_bits(fastnorm.quantile(disguise(x), FEW, axis), expected[0])
        assert_same_bits(fastnorm.quantile(x, FEW, axis, where=disguise(where)), expected[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_network_and_the_selection_sort_every_length(dtype):
    for length in [*range(1, 140), 255, 256, 257, 365, 511, 513, 1023, 1024, 1025]:
        x = noise((length, 19), dtype, length)
        ranks = (np.arange(length) + 0.25) / max(length - 1, 1)
        got = fastnorm.quantile(x, np.minimum(ranks, 1), 0, method="lower")
        assert np.array_equal(got, np.sort(x, 0))
        got = fastnorm.quantile(x[:, 0], np.minimum(ranks, 1), method="lower")
        assert np.array_equal(got, np.sort(x[:, 0]))


def test_many_long_slices_take_several_batches_and_rounds():
    x = noise((150, 33_000))
    x[::7, ::3] = np.nan
    fastnorm.set_num_threads(1)
    for data, axis in [(x, 1), (x.T.copy(), 0)]:
        q = np.linspace(0, 1, 12)
        assert_quantiles(fastnorm.nanquantile(data, q, axis), data, q, axis, omit_nan=True)


@pytest.mark.parametrize("dtype", [*"?bBhHe", BF16])
@pytest.mark.parametrize(("shape", "axis"), [((40_001,), 0), ((33_001, 11), 0), ((9, 33_001), 1)])
def test_histograms_of_every_small_type(dtype, shape, axis):
    q = np.linspace(0, 1, 51)
    rng = np.random.default_rng(0)
    x = (
        rng.integers(0, 1 << 16, shape, np.uint16)
        .astype(f"u{np.dtype(dtype).itemsize}")
        .view(dtype)
    )
    where = noise(shape) < 1
    for threads in (1, 3):
        fastnorm.set_num_threads(threads)
        with np.errstate(invalid="ignore"):  # the reference converts signalling NaN
            assert_quantiles(fastnorm.quantile(x, q, axis), x, q, axis)
            got = fastnorm.nanquantile(x, q, axis, where=where)
            assert_quantiles(got, x, q, axis, where=where, omit_nan=True)


@each_layout
def test_zero_has_no_sign(shape, axis):
    x = np.copysign(np.zeros(shape, np.float32), noise(shape))
    assert not np.signbit(fastnorm.quantile(x, FEW, axis)).any()
