"""The kernel for means of columns, and for their variances in float32."""

import numpy as np
import pytest
import reference
from operations import assert_same_bits
from reference import units
from samples import DISGUISES, KINDS, data, noise

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
# Every number of rows in a pass, several tiles, concatenated rows, and axes that are gathered.
VIEWS = [
    *(((rows, 211), 0) for rows in (*range(1, 18), 31, 257, 1031)),
    ((3, 2101), 0),
    ((9001, 3), 0),
    ((5, 141, 3), 1),
    ((1301, 7), 1),
    ((5, 3, 2, 131), (0, 2)),
    ((9, 2, 7, 67), (0, 2)),
    ((37, 11, 5), (0, 2)),
]
each_view = pytest.mark.parametrize(("shape", "axis"), VIEWS, ids=str)


@each_view
@each_float
def test_accuracy(shape, axis, dtype):
    for kind in KINDS:
        x = data(kind, shape, dtype)
        mean, _, var = reference.moments(x, axis)
        error = units(fastnorm.mean(x, axis, keepdims=True), mean, np.abs(mean) + np.sqrt(var))
        assert error <= (1 if dtype == np.float32 else 2), kind
        error = units(fastnorm.var(x, axis, keepdims=True), var, var)
        assert error <= (1 if dtype == np.float32 else 16), kind


@each_view
@each_float
def test_a_constant_is_exact(shape, axis, dtype):
    x = np.full(shape, 0.1, dtype)
    assert (fastnorm.mean(x, axis) == dtype(0.1)).all()
    assert (fastnorm.var(x, axis) == 0).all()


@pytest.mark.parametrize("rows", [4, 13, 1031])
@each_float
def test_hard_columns_leave_their_neighbours_alone(rows, dtype):
    x = noise((rows, 211), dtype)
    expected = fastnorm.mean(x, 0)
    largest = np.finfo(dtype).max
    x[:, 5], x[1, 70], x[-1, 71], x[:2, 210] = largest, np.inf, np.nan, (np.inf, -np.inf)
    expected[[5, 70, 71, 210]] = largest, np.inf, np.nan, np.nan
    np.testing.assert_array_equal(fastnorm.mean(x, 0), expected)


@pytest.mark.parametrize(
    ("shape", "axis"), [((4, 30011), 0), ((40001, 3), 0), *VIEWS[-4:]], ids=str
)
@each_float
def test_bits_follow_neither_threads_nor_strides(shape, axis, dtype):
    x = data("offset", shape, dtype)
    fastnorm.set_num_threads(1)
    expected = fastnorm.mean(x, axis), fastnorm.var(x, axis)
    fastnorm.set_num_threads(7)
    for disguise in DISGUISES.values():
        given = disguise(x)
        assert_same_bits((fastnorm.mean(given, axis), fastnorm.var(given, axis)), expected)
