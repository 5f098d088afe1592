"""What an input carries beside its numbers: a mask, gaps, names, a unit."""

import pickle
from collections import deque

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from operations import DIFFERENTIABLE, NAMES, assert_same_bits, backward, forward
from processes import run_script
from reference import BF16
from samples import noise

import fastnorm

MASKABLE = {"layer", "layer_channels", "rms", "batch", "infer", "instance", "group"}
MASKABLE |= {"zscore", "minmax_scale", "log_scale", "logistic_scale", "softmax", "log_softmax"}
MASKABLE |= {"percentile_scale", "robust_scale", "winsorize"}
MASK = noise((3, 6, 5, 19), seed=2) > 0.8


class Variable:
    """Converts to a masked array, as a netCDF4 variable does."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def __array__(self, dtype=None, copy=None):
        return self.array


def masked():
    return np.ma.array(
        np.where(MASK, np.float32(-9999), noise(MASK.shape)), mask=MASK, fill_value=-1
    )


def assert_masked(got, expected, mask=MASK):
    assert isinstance(got, np.ma.MaskedArray)
    assert_array_equal(np.ma.getmaskarray(got), mask)
    assert_same_bits(got.data, expected)


def test_an_elementwise_scaling_keeps_a_mask():
    x = masked()
    assert_masked(fastnorm.arctan_scale(x), fastnorm.arctan_scale(x.filled(0)))


@pytest.mark.parametrize("name", [name for name in NAMES if name != "arctan_scale"])
def test_a_mask_is_used_or_refused(name):
    x = masked()
    if name not in MASKABLE:
        for given in (x, Variable(x), list(x), np.ma.array(x.data)):
            with pytest.raises(TypeError, match="masked"):
                forward(name, given)
        assert_same_bits(forward(name, Variable(np.ma.array(x.data))), forward(name, x.data))
        return
    expected = forward(name, x.data, where=~MASK)
    for given in (x, Variable(x), deque(x), [list(sample) for sample in x]):
        assert_masked(forward(name, given), expected)
    y, even = forward(name, x), np.arange(19) % 2 == 0
    assert y.fill_value == -1
    assert not np.shares_memory(y.mask, x.mask)
    assert_masked(forward(name, x, where=even), forward(name, x.data, where=even & ~MASK))
    assert_masked(forward(name, np.ma.array(x.data)), forward(name, x.data), False)
    if name in DIFFERENTIABLE:
        dx, *others = backward(name, y, x)
        plain = backward(name, expected, x.data, where=~MASK)
        assert_masked(dx, plain[0])
        assert_same_bits(tuple(others), plain[1:])
    for out in (np.ma.zeros(x.shape, x.dtype), x):
        assert forward(name, x, out=out) is out
        assert_masked(out, expected)


def test_masked_statistics_are_numpys():
    x = np.ma.array(noise((3, 4), float), mask=np.tri(3, 4, 2))
    for name, options in (("mean", {}), ("var", {"ddof": 1}), ("std", {"keepdims": True})):
        for axis in (0, 1):
            got, expected = (
                getattr(fastnorm, name)(x, axis, **options),
                getattr(x, name)(axis, **options),
            )
            assert_array_equal(got.mask, expected.mask)
            assert_allclose(got.filled(7), expected.filled(7))
    assert fastnorm.mean(x) == x.mean()
    assert fastnorm.mean(x[1]) is np.ma.masked
    assert fastnorm.nanmean(Variable(np.ma.masked_equal([1, -9999, 3], -9999))) == 2
    assert fastnorm.zscore(np.ma.array([9.0, 1, 3], mask=[1, 0, 0])).tolist() == [None, -1, 1]
    assert fastnorm.Moments().update(x).count.tolist() == [0, 0, 0, 1]
    out = np.ma.zeros(3)
    assert fastnorm.mean(x, 1, out=out) is out
    assert out.mask.tolist() == [False, True, True]


def test_a_layer_keeps_the_mask():
    x, layer = masked(), fastnorm.nn.GroupNorm(2, 6)
    assert_masked(layer(x), fastnorm.group_norm(x.data, 2, **layer.params, where=~MASK))
    assert layer.backward(np.ones(x.shape)).mask.any()
    with pytest.raises(TypeError, match="masked"):
        fastnorm.nn.SwitchableNorm(6)(x)
    with pytest.raises(TypeError, match="weight must be a plain array"):
        fastnorm.layer_norm(x.data, x[0, 0, 0])


COLUMNS = {"a": [1.5, 2, 7, 0], "b": [True, False, True, True], "c": [1, None, 4, 9]}
COLUMNS |= {"d": [None, True, False, True]}
NUMBERS = np.array([[1.5, 2, 7, 0], [1, 0, 1, 1], [1, np.nan, 4, 9], [np.nan, 1, 0, 1]]).T
FRAMES = {
    "pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas_arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda columns: pl.DataFrame(columns, strict=False),
    "arrow": pa.table,
    "batch": pa.RecordBatch.from_pydict,
}
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


@each_frame
def test_frames_are_read_as_numbers(frame):
    y = fastnorm.zscore(frame(COLUMNS), nan_policy="omit")
    assert type(y) is np.ndarray
    assert_allclose(y, fastnorm.zscore(NUMBERS, nan_policy="omit"), atol=1e-15)
    for i, name in enumerate(COLUMNS):
        for part in (frame(COLUMNS)[name], frame({name: COLUMNS[name]})):
            assert fastnorm.nanmean(part) == np.nanmean(NUMBERS[:, i])
    for other in (list("wxyz"), list(pd.date_range("2020", periods=4).date)):
        with pytest.raises(TypeError, match="'city'"):
            fastnorm.zscore(frame(COLUMNS | {"city": other}))


def test_plain_pandas_columns():
    frame = pd.DataFrame({"a": COLUMNS["a"], "b": COLUMNS["b"], "c": pd.Categorical([1, 2, 2, 5])})
    assert_same_bits(fastnorm.zscore(frame), fastnorm.zscore(frame.astype(float)))
    singles = pd.DataFrame(noise((5, 3)))
    assert fastnorm.layer_norm(singles, singles.iloc[0]).dtype == np.float32


def test_gaps_in_encoded_columns():
    coded = pa.table({"a": pa.array([1, None, 3]).dictionary_encode(), "b": [1, 2, 3]})
    for frame in (
        coded,
        coded.to_pandas(types_mapper=pd.ArrowDtype),
        pd.DataFrame({"a": pd.Categorical([1, None, 3]), "b": [1, 2, 3]}),
        pd.DataFrame({"a": pd.array([1, np.nan, 3], pd.SparseDtype(int, np.nan)), "b": [1, 2, 3]}),
        pl.DataFrame({"a": pl.Series([1, None, 3], dtype=pl.Int128), "b": [1, 2, 3]}),
    ):
        assert_array_equal(fastnorm.standardize(frame, 0, 1).T, [[1, np.nan, 3], [1, 2, 3]])


def test_a_frame_as_where():
    frame = pd.DataFrame({"a": [1, 5, 7], "b": [4, 6, 0]}, dtype="Float64")
    assert fastnorm.mean(frame, 0, where=frame > 2).tolist() == [6, 5]
    with pytest.raises(ValueError, match="where must have its columns in the expected order"):
        fastnorm.mean(frame, 0, where=frame[["b", "a"]] > 2)


@each_frame
def test_moments_remember_names(frame):
    a, b = [1.0, 2, 4], [10.0, 30, 20]
    moments = pickle.loads(pickle.dumps(fastnorm.Moments().update(frame({"a": a, "b": b}))))
    uses = (
        moments.update,
        lambda x: moments.merge(fastnorm.Moments().update(x)),
        lambda x: fastnorm.zscore(x, moments=moments),
        lambda x: fastnorm.minmax_scale(x, moments=moments),
    )
    for use in uses:
        before = moments.count
        with pytest.raises(ValueError, match="'b' stands where 'a' is expected"):
            use(frame({"b": b, "a": a}))
        assert_array_equal(moments.count, before)
        with pytest.warns(UserWarning, match="other column names") as caught:
            use(frame({"a": a, "c": b}))
        assert caught[0].filename == __file__
        use(frame({"a": a, "b": b}))
        use(np.ones((2, 2)))


def test_a_series_has_names_too():
    frame = pd.DataFrame({"a": [1.0, 3], "b": [10.0, 50]})
    with pytest.raises(ValueError, match="expected order"):
        fastnorm.zscore(frame.iloc[0][["b", "a"]], moments=fastnorm.Moments().update(frame))
    with pytest.raises(ValueError, match="mean must have its columns in the expected order"):
        fastnorm.standardize(frame[["b", "a"]], frame.mean(), frame.std())
    assert fastnorm.standardize(frame, frame.mean(), frame.std(ddof=0)).tolist() == [
        [-1, -1],
        [1, 1],
    ]


def test_an_unknown_dtype_is_not_bfloat16():
    script = """
    from numpy_quaddtype import QuadPrecDType
    try:
        fastnorm.layer_norm(np.array([1, 3], QuadPrecDType()))
    except TypeError as error:
        print(error)
    """
    pytest.importorskip("numpy_quaddtype")
    assert "must hold floats" in run_script(script)


def test_errors_say_what_to_do():
    with pytest.raises(TypeError, match=r"a / np.timedelta64\(1, 's'\)"):
        fastnorm.mean(np.array([1, 2], "m8[s]"))
    x, weight = noise((2, 5, 7, 12)), np.ones(12)
    for call in (
        lambda: fastnorm.group_norm(x, 4, weight),
        lambda: fastnorm.instance_norm_backward(x, x, bias=weight),
        lambda: fastnorm.batch_norm(x, weight, weight),
        lambda: fastnorm.nn.GroupNorm(4, 12)(x),
    ):
        with pytest.raises(ValueError, match="pass layout='NHWC'"):
            call()
    with pytest.raises(ValueError, match="pass layout='NCHW'"):
        fastnorm.group_norm(x, 1, weight[:5], layout="NHWC")
    with pytest.raises(ValueError, match=r"got \(3,\)$"):
        fastnorm.group_norm(x, 1, weight[:3])
    with pytest.raises(ValueError, match="negative_slope must be finite"):
        fastnorm.layer_norm(x, activation="leaky_relu", negative_slope=np.nan)


@pytest.mark.parametrize("dtype", [BF16, np.float16])
def test_running_statistics_of_a_half_type_do_not_stall(dtype):
    layer, x = (
        fastnorm.nn.BatchNorm(2, momentum=0.01, dtype=dtype),
        np.array([[99, 99], [101, 101]], dtype),
    )
    for _ in range(2000):
        layer(x)
    mean = layer.state_dict()["running_mean"]
    assert (mean.dtype, mean.tolist()) == (dtype, [100, 100])


def test_running_statistics_stay_within_their_type():
    layer = fastnorm.nn.BatchNorm(2, momentum=1, dtype=np.float16)
    with pytest.warns(RuntimeWarning, match="not finite in float16"):
        layer([[0, 0], [2, 2000]])
    assert layer.state_dict()["running_var"].tolist() == [2, 1]
