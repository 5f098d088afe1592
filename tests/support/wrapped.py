"""The functions that fastnorm.frames, fastnorm.xarray and fastnorm.dask share with fastnorm."""

import inspect

import pytest

import fastnorm

# Arguments that are not the defaults, so that one which gets lost shows.
STATISTICS = {
    "mean_var": {"ddof": 1},
    **{name: {} for name in ("mean", "nanmean", "median", "nanmedian")},
    **{name: {"ddof": 1} for name in ("var", "std", "nanvar", "nanstd")},
    "quantile": {"q": 0.3},
    "nanquantile": {"q": [0.9, 0.1], "method": "lower"},
    "percentile": {"q": [30, 50, 100]},
    "nanpercentile": {"q": 45, "method": "nearest"},
}
SCALINGS = {
    "zscore": {"ddof": 1, "eps": 0.1, "clip": (-1, None)},
    "minmax_scale": {"feature_range": (-1, 2), "clip": (0, 2)},
    "log_scale": {},
    "logistic_scale": {},
    "percentile_scale": {"percentiles": (10, 80), "feature_range": (0, 9), "clip": (0, 10)},
    "robust_scale": {"spread": "mad", "unit_variance": True},
    "winsorize": {"percentiles": (20, 70)},
}
ELEMENTWISE = {
    "arctan_scale": {"scale": 3},
    "standardize": {"mean": 2, "std": 3, "clip": (None, 5)},
    "unstandardize": {"mean": 2, "std": 3},
}
WINDOWS = {
    "rolling_mean_var": {"window": 4, "min_count": 2, "center": True},
    "rolling_zscore": {"window": 3, "min_count": 2, "ddof": 1, "clip": (-1, 1)},
    "ewm_mean_var": {"span": 5, "ddof": 1},
    "ewm_zscore": {"halflife": 2, "min_count": 2, "with_std": False},
}
ALL = STATISTICS | SCALINGS | ELEMENTWISE | WINDOWS


def each_of(functions):
    return pytest.mark.parametrize("name", functions)


def takes(name, argument):
    return argument in inspect.signature(getattr(fastnorm, name)).parameters


def results_of(module, name, x, **options):
    """The one result of a function, or its two, in a tuple."""
    results = getattr(module, name)(x, **ALL[name] | options)
    return results if isinstance(results, tuple) else (results,)


def pairs(module, name, x, options, array, array_options=None):
    """Each result of an adapter's function, with that of the array function."""
    expected = results_of(fastnorm, name, array, **(array_options or options))
    return zip(results_of(module, name, x, **options), expected, strict=True)
