"""Tests of fastnorm.xarray."""

import dask
import numpy as np
import pint
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from samples import noise
from wrapped import ALL, SCALINGS, STATISTICS, WINDOWS, each_of, pairs, takes

import fastnorm
import fastnorm.xarray as labelled

X = noise((6, 4, 4), np.float64) + 280
CUBE = xr.DataArray(
    X,
    {"time": np.arange(6) * 10, "y": list("dcba"), "x": [1, 2, 3, 4], "height": 2},
    ("time", "y", "x"),
    "temperature",
    {"units": "K"},
).assign_coords(land=(("y", "x"), X[0] > 280))
each_backing = pytest.mark.parametrize(
    "cube", [CUBE, CUBE.chunk(time=4, x=3)], ids=["numpy", "dask"]
)


def refuse_to_compute(*_, **__):
    raise AssertionError("a lazy array was computed")


@each_backing
@each_of(ALL)
def test_every_function_keeps_the_labels(cube, name):
    choices = [("time", 0), ("x", 2)]
    if name not in WINDOWS:
        choices += [(["x", "y"], (1, 2)), (None, None)]
    for dim, axis in choices:
        options = ({"dim": dim}, {"axis": axis}) if takes(name, "axis") else ({}, {})
        with dask.config.set(scheduler=refuse_to_compute):
            results = list(pairs(labelled, name, cube, options[0], X, options[1]))
        like = CUBE.mean(dim, keep_attrs=True) if name in STATISTICS else CUBE
        for got, expected in results:
            assert (got.chunks is None) == (cube.chunks is None)
            assert_allclose(got.compute(scheduler="synchronous"), expected, 1e-11, 1e-11)
            got = got.drop_vars(["quantile", "percentile"], errors="ignore")
            assert got.dims[got.ndim - like.ndim :] == like.dims
            assert (got.name, got.attrs) == ("temperature", CUBE.attrs)
            assert got.coords.to_dataset().identical(like.coords.to_dataset())


@each_backing
def test_results_are_those_of_xarray(cube):
    same = xr.testing.assert_allclose
    for q in (0.3, [0.3, 0.5]):
        same(labelled.quantile(cube, q, "time"), CUBE.quantile(q, "time").assign_coords(height=2))
    same(labelled.std(cube, "y", keepdims=True), CUBE.std("y", keepdims=True))
    same(labelled.rolling_mean_var(cube, 3, "time")[1], CUBE.rolling(time=3).var())
    same(
        labelled.ewm_zscore(cube[:, 0, 0], span=3),
        labelled.ewm_zscore(cube, "time", span=3)[:, 0, 0],
    )


@each_backing
def test_operands_are_aligned(cube):
    same = xr.testing.assert_allclose
    weights = xr.DataArray([1.0, 2, 3], {"y": list("abc")})
    mean, var = labelled.mean_var(cube, ("x", "y"), weights=weights)
    same(mean, CUBE.weighted(weights).mean(("x", "y")))
    same(var, CUBE.weighted(weights).var(("x", "y")))
    land = CUBE.land.T[::-1]
    same(labelled.mean(cube, ["y", "x"], where=land), CUBE.where(land).mean(["y", "x"]))
    same(labelled.median(CUBE, "time", where=cube.time[:3] >= 0), CUBE[:3].median("time"))
    mean, std = cube.mean("x").T[::-1], CUBE.std("y")
    z = labelled.standardize(cube, mean, std)
    same(z, (CUBE - mean) / std)
    same(labelled.unstandardize(z, mean, std), CUBE)
    same(labelled.standardize(cube, CUBE.variable.mean("x"), 1), CUBE - CUBE.mean("x"))
    assert labelled.zscore(cube.rename(None)).name is None
    assert labelled.standardize(cube, mean[1:], 1).sel(y="a").isnull().all()
    assert labelled.zscore(CUBE, where=cube > 280).chunks or not cube.chunks


@each_backing
def test_fitted_moments(cube):
    moments = fastnorm.Moments().update(CUBE * 2)
    assert_allclose(labelled.zscore(cube, moments=moments), fastnorm.zscore(X, moments=moments))
    with pytest.raises(ValueError, match="dimension"):
        labelled.zscore(cube.transpose("time", "x", "y"), moments=moments)
    with pytest.raises(ValueError, match="dim must be left out"):
        labelled.zscore(cube, "x", moments=moments)


DATASET = xr.Dataset(
    {"t": CUBE, "flow": CUBE[:, 0, 0].drop_vars(["y", "x", "land"]) ** 2, "depth": CUBE.x * 1.5},
    attrs={"title": "weather"},
).assign(note=("time", list("uvwxyz")), crs=0)


@each_of(SCALINGS | WINDOWS)
def test_a_dataset_keeps_the_variables_that_cannot_be_scaled(name):
    for got, expected in pairs(labelled, name, DATASET, {"dim": "time"}, X, {"axis": 0}):
        assert_allclose(got.t, expected, 1e-12, 1e-12)
        assert not got.flow.equals(DATASET.flow)
        xr.testing.assert_identical(got.drop_vars(["t", "flow"]), DATASET.drop_vars(["t", "flow"]))


def test_the_statistics_of_a_dataset_are_those_of_xarray():
    same, numbers = xr.testing.assert_allclose, DATASET.drop_vars("note")
    for dim in ("time", ["time", "y"], None):
        mean, var = labelled.mean_var(DATASET, dim)
        same(mean, DATASET.mean(dim))
        same(var, numbers.var(dim))
        assert mean.attrs == DATASET.attrs
    mean, std = labelled.mean(DATASET), labelled.std(DATASET)
    same(labelled.standardize(DATASET, mean, std), labelled.zscore(DATASET))
    assert labelled.standardize(DATASET.isel(time=0, x=1), 1, 4).depth == 0.5
    assert labelled.quantile(DATASET, [0.1, 0.2], "time").depth.dims == ("quantile", "x")


def test_the_packing_of_a_file_is_not_kept():
    packed = CUBE.copy()
    packed.encoding = {"dtype": "int16", "scale_factor": 0.5, "add_offset": 280}
    assert not labelled.zscore(packed).encoding


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: labelled.zscore(X), TypeError, "DataArray or a Dataset"),
        (lambda: labelled.zscore(CUBE, 0), ValueError, "dim must name"),
        (lambda: labelled.zscore(CUBE, ["x", "x"]), ValueError, "each once"),
        (lambda: labelled.zscore(CUBE, axis=0), TypeError, "axis"),
        (lambda: labelled.rolling_zscore(CUBE, 2), ValueError, "the one dimension"),
        (lambda: labelled.quantile(CUBE, [[0.5]]), ValueError, "q must"),
        (lambda: labelled.quantile(CUBE.rename(x="quantile"), [0.5], "y"), ValueError, "rename"),
        (
            lambda: labelled.zscore(CUBE, "y", weights=CUBE.y.to_pandas()[::-1] > ""),
            ValueError,
            "order",
        ),
        (lambda: labelled.mean(CUBE[0], where=CUBE > 0), ValueError, "only dimensions"),
        (lambda: labelled.mean(CUBE, where=DATASET[["t"]] > 0), TypeError, "got a Dataset"),
        (lambda: labelled.standardize(DATASET, DATASET[["t"]], 1), ValueError, "lacks 'flow'"),
        (lambda: labelled.standardize(CUBE[:3], CUBE[3:], 1), ValueError, "none along 'time'"),
        (lambda: labelled.standardize(CUBE, CUBE.assign_attrs(units="m"), 1), ValueError, "unit"),
        (lambda: labelled.mean(CUBE.copy(data=pint.Quantity(X, "m"))), TypeError, "dequantify"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
