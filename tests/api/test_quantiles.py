"""The quantile functions beside NumPy's: values, shapes, types, warnings and errors."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from reference import BF16
from reference_quantiles import METHODS, PATTERNS, assert_quantiles, patterned
from samples import noise

import fastnorm

WITH_Q = ("quantile", "percentile", "nanquantile", "nanpercentile")
NAMES = (*WITH_Q, "median", "nanmedian")


def call(library, name, a, q=0.5, **options):
    if name in WITH_Q:
        options["q"] = np.multiply(q, 100) if "percent" in name else q
    else:
        options.pop("method", None)
    return getattr(library, name)(a, **options)


@st.composite
def problems(draw):
    shape = list(draw(arrays.array_shapes(max_dims=4, max_side=6)))
    shape[draw(st.integers(0, len(shape) - 1))] *= draw(st.sampled_from([1, 7, 40, 300]))
    axes = draw(st.none() | arrays.valid_tuple_axes(len(shape), min_size=1))
    order = draw(st.permutations(range(len(shape))))
    x = patterned(draw(st.sampled_from(PATTERNS)), shape, np.float64, draw(st.integers(0, 9)))
    x[noise(shape) > draw(st.sampled_from([9, 3, -1]))] = np.nan
    q = draw(st.floats(0, 1) | st.lists(st.floats(0, 1), min_size=1, max_size=7))
    return x.transpose(order), q, axes


@settings(max_examples=250)
@given(problems(), st.sampled_from(NAMES), st.sampled_from(METHODS), st.booleans())
def test_generated_calls_give_what_numpy_gives(problem, name, method, keepdims):
    x, q, axis = problem
    options = {"axis": axis, "method": method, "keepdims": keepdims}
    results = []
    for library in (fastnorm, np):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results.append((call(library, name, x, q, **options), bool(caught)))
    (got, warns), (expected, numpy_warns) = results
    assert (type(got), got.shape, warns) == (type(expected), expected.shape, numpy_warns)
    # NumPy's midpoint is rounded twice.
    margin = 2.0**-52 * np.nan_to_num(abs(x)).max() * (method == "midpoint")
    np.testing.assert_allclose(got, expected, 0, margin)


@pytest.mark.parametrize("name", NAMES)
def test_result_types_are_those_of_mean(name):
    for dtype in [*"?bHiQefd", BF16]:
        x = np.ones((3, 4), dtype)
        assert call(fastnorm, name, x, axis=0).dtype == fastnorm.mean(x, 0).dtype


@pytest.mark.parametrize("q", [0.3, [0.3], [], [[0.1, 0.9, 0.5], [1, 0, 0.5]]])
@pytest.mark.parametrize("keepdims", [False, True])
def test_the_axes_of_q_come_first(q, keepdims):
    x = noise((4, 5, 6), np.float64).transpose(2, 0, 1)
    expected = np.quantile(x, q, 1, keepdims=keepdims)
    assert np.array_equal(fastnorm.quantile(x, q, 1, keepdims=keepdims), expected)
    for out in (np.empty(expected.shape), np.empty(expected.shape[::-1], ">f4").T):
        assert fastnorm.quantile(x, q, 1, out, keepdims=keepdims) is out
        assert np.array_equal(out, expected.astype(out.dtype))


def test_scalars_lists_of_axes_and_broadcast_arrays():
    x = np.broadcast_to(noise((5, 1, 7), np.float64), (5, 9000, 7))
    assert fastnorm.median(3) == 3
    for axis in ([0, 2], [0, 1], None, 1):
        assert np.array_equal(fastnorm.median(x, axis), np.median(x, axis))


def test_the_input_stays_and_out_may_lie_in_it():
    x = noise((9, 50))
    before = x.copy()
    expected = fastnorm.median(x, 0, overwrite_input=True)
    assert np.array_equal(x, before)
    assert np.array_equal(fastnorm.median(x, 0, x[3]), expected)
    q = np.array([0.5, 0.25])
    assert fastnorm.quantile([0, 8], q, out=q).tolist() == [4, 2]


def test_infinities_and_the_ends_of_the_range():
    big = np.finfo(np.float64).max
    assert fastnorm.quantile([1, np.inf], [0, 0.5, 1]).tolist() == [1, np.inf, np.inf]
    assert np.isnan(fastnorm.median([-np.inf, np.inf]))
    assert fastnorm.quantile([-big, big], [0.5, 0.75]).tolist() == [0, big * 0.75 - big * 0.25]
    assert fastnorm.median([big, big / 2]) == big * 0.75
    assert fastnorm.median([5e-324, 15e-324]) == 10e-324
    assert fastnorm.median(np.array([2**64 - 1, 2**64 - 3], np.uint64)) == 2.0**64


def test_a_float32_quantile_is_rounded_once():
    x = noise((50, 300)) + np.float32(1000)
    q = np.linspace(0, 1, 23)
    assert_quantiles(fastnorm.quantile(x, q, 0), x, q, 0)
    assert_quantiles(fastnorm.quantile(x, q, 0, np.empty((23, 300))), x, q, 0)


def test_masked_arrays_give_masked_results():
    x = np.ma.masked_greater(noise((7, 5), np.float64), 0.5)
    x[:, 2] = np.ma.masked
    got = fastnorm.quantile(x, [0.5, 0.5], 0)
    expected = np.ma.median(x, 0)
    assert got.mask.tolist() == [expected.mask.tolist()] * 2
    assert np.ma.allclose(got[1], expected)
    out = np.ma.zeros(5)
    assert fastnorm.median(x, 0, out) is out
    assert out.tolist() == expected.tolist()


@pytest.mark.parametrize("name", NAMES)
def test_empty_slices(name):
    assert call(fastnorm, name, np.zeros((0, 3)), axis=1).shape == (0,)
    out = np.full(3, 7.0)
    if name in ("quantile", "percentile"):
        for library in (np, fastnorm):
            with pytest.raises(IndexError):
                call(library, name, np.zeros((0, 3)), axis=0, out=out)
        assert (out == 7).all()
    else:
        with pytest.warns(RuntimeWarning, match="no values"):
            assert np.isnan(call(fastnorm, name, np.zeros((0, 3)), axis=0, out=out)).all()
    with pytest.warns(RuntimeWarning, match="no values") as caught:
        got = call(fastnorm, name, np.ones((2, 2)), axis=0, where=[True, False])
    assert np.array_equal(got, [1, np.nan], equal_nan=True)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", WITH_Q)
@pytest.mark.parametrize(
    ("error", "text", "changes"),
    [
        (ValueError, "must be in the range", {"q": -0.01}),
        (ValueError, "must be in the range", {"q": 1.01}),
        (ValueError, "must be in the range", {"q": np.nan}),
        (ValueError, "q must be", {"q": [[[0.5]]]}),
        (ValueError, "method", {"method": "cubic"}),
        (TypeError, "q", {"q": 0.5j}),
        (np.exceptions.AxisError, "axis", {"axis": 2}),
        (ValueError, "out", {"axis": 1}),
    ],
)
def test_errors_are_numpys_and_write_nothing(name, error, text, changes):
    out = np.full(4, 7.0)
    options = {"a": np.ones((3, 4)), "axis": 0} | changes
    with pytest.raises(error, match=text):
        call(fastnorm, name, out=out, **options)
    assert (out == 7).all()
    if error is not TypeError:
        with pytest.raises(error):
            call(np, name, out=out, **options)
