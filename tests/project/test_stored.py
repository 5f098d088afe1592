"""What a release stored must load in later ones. Add files to tests/stored/; never rewrite one.

The Moments and the scalers have seen TABLE, and the layers BATCH.
"""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from processes import TESTS

from fastnorm import nn

STORED = TESTS / "stored"
TABLE = pd.DataFrame({"a": [1, 3, 5], "b": [-9, np.nan, 99]})
BATCH = np.array([[[0, 4], [1, 7]]], float)


def unpickled(name, release="0.1.0"):
    return pickle.loads((STORED / f"{name}-{release}.pickle").read_bytes())


def loaded(layer):
    prefix = f"{type(layer).__name__}."
    with np.load(STORED / "layers-0.1.0.npz") as file:
        layer.load_state_dict(
            {k.removeprefix(prefix): file[k] for k in file if k.startswith(prefix)}
        )
    return layer


def test_moments():
    m = unpickled("moments")
    assert_array_equal([m.count, m.mean, m.min, m.max], [[3, 2], [3, 45], [1, -9], [5, 99]])
    assert_allclose(m.var(ddof=1), [4, 5832], rtol=1e-15)
    m.update([[7, np.nan]])
    assert_allclose([m.count, m.mean, m.var()], [[4, 2], [4, 45], [5, 2916]], rtol=1e-15)


def test_weighted_moments_with_names():
    m = unpickled("moments", "0.2.0")  # the rows had weights 0.5, 1 and 1.5
    assert_allclose([m.count, m.mean, m.var()], [[3, 2], [11 / 3, 72], [20 / 9, 2187]], rtol=1e-15)
    assert m.count.dtype == float
    with pytest.raises(ValueError, match="order"):
        m.update(TABLE[["b", "a"]])


def test_moments_with_a_unit_and_a_tiny_spread():
    m = unpickled("moments", "0.3.0")  # of TABLE times 1e-200, in km, with dimensions t and x
    assert_allclose([m.mean, m.std(ddof=1)], np.array([[3, 45], [2, 5832**0.5]]) * 1e-200, 1e-15)
    later = xr.DataArray(TABLE, dims=("t", "x"))
    for wrong in (later.assign_attrs(units="m"), later.rename(x="y"), TABLE[["b", "a"]]):
        with pytest.raises(ValueError, match=r"unit|dimension|order"):
            m.update(wrong)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("StandardScaler", [0, -2 / 3]),
        ("MinMaxScaler", [0.5, 1 / 6]),
        ("MaxAbsScaler", [0.6, 1 / 11]),
        ("RobustScaler", [0, -2 / 3]),
        ("Normalizer", [0.1**0.5, 0.9**0.5]),
    ],
)
@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_linear_scalers(release, name, expected):
    row = pd.DataFrame({"a": [3], "b": [9]})
    assert_allclose(unpickled("scalers", release)[name].transform(row), [expected], atol=1e-15)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("StandardScaler", [0, -2 / 3], [-(5**-0.5), -2 / 3]),
        ("MinMaxScaler", [0, -2 / 3], [-1 / 3, -2 / 3]),
        ("LogScaler", [0.77370561, 0.5], [2 / 3, 0.5]),
        ("LogisticScaler", [0.5, 0.33924363], [0.39002346, 0.33924363]),
        ("ArctanScaler", [0.5, 0.79516724], [0.5, 0.79516724]),
    ],
)
def test_scalers(name, before, after):
    scaler, row = unpickled("scalers")[name], pd.DataFrame({"a": [3], "b": [9]})
    assert list(scaler.transform(row).columns) == list(TABLE.columns)
    assert_allclose(scaler.transform(row), [before], atol=1e-8)
    scaler.partial_fit(pd.DataFrame({"a": [7], "b": [np.nan]}))
    assert_allclose(scaler.transform(row), [after], atol=1e-8)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("QuantileTransformer", [0.5, 1 / 6]), ("PowerTransformer", [0.0906475, 0.0829])],
)
def test_nonlinear_transformers(name, expected):
    transformer, row = unpickled("scalers", "0.3.0")[name], pd.DataFrame({"a": [3], "b": [9]})
    assert_allclose(transformer.transform(row), [expected], atol=1e-6)


def test_pickles_name_no_other_library():
    fresh = [type(scaler)().fit(TABLE) for scaler in unpickled("scalers").values()]
    words = {
        word for _, word, _ in pickletools.genops(pickle.dumps(fresh)) if isinstance(word, str)
    }
    assert "fastnorm.sklearn" in words
    assert not any(word.startswith(("numpy", "pandas", "sklearn")) for word in words)


def test_a_later_format_is_refused():
    for stored in (unpickled("moments"), unpickled("scalers")["LogScaler"]):
        with pytest.raises(ValueError, match="upgrade fastnorm"):
            stored.__setstate__(stored.__getstate__() | {"version": 99})


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (nn.BatchNorm(2, eps=0), [1 - 2**0.5, 1 + 2**0.5, -1 - 4.5**0.5, -1 + 4.5**0.5]),
        (nn.SwitchableNorm(2, eps=0), [-1.053060, 2.466471, -3.743977, 2.429972]),
        (nn.InstanceNorm(2, eps=0, affine=True), [-1, 3, -4, 2]),
        (nn.GroupNorm(1, 2, eps=0), [-1.190890, 1.730297, -3.190890, 3.381780]),
        (nn.LayerNorm(2, eps=0), [-1, 2, -1, 2]),
        (nn.RMSNorm(2, eps=0), [0, 18**0.5, 0.4, 4.2]),
    ],
)
def test_layers(layer, expected):
    assert_allclose(loaded(layer).eval()(BATCH).ravel(), expected, atol=1e-6)


def test_weight_norm():
    assert_allclose(loaded(nn.WeightNorm([[1.0, 1.0]]))(), [[6, 8]], rtol=1e-15)


def test_population_statistics_continue():
    layer = loaded(nn.BatchNorm(2, momentum=None))
    layer(BATCH * 3)
    state = layer.state_dict()
    assert_array_equal([state["running_mean"], state["running_var"]], [[4, 8], [40, 90]])
    assert state["num_batches_tracked"] == 2
