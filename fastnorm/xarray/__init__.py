"""The statistics, scalings and moving windows of xarray's DataArray and Dataset.

Each function is named as in `fastnorm`, and takes `dim` in place of `axis`. It returns what it was
given, with its coordinates and attributes, and keeps a dask array lazy.
"""

import fastnorm
from fastnorm._wrapping import Adapter
from fastnorm.xarray._calls import run_on_labelled

_ADAPTER = Adapter(
    __name__,
    run_on_labelled,
    data_type="DataArray or Dataset",
    returns="""\
The data's kind of object, or two of them for a mean and a variance
    A statistic lacks the coordinates that lie along `dim`.""",
    example="""\
>>> import xarray as xr, fastnorm.xarray
>>> x = xr.DataArray([1.0, 2.0, 6.0], dims="time")
>>> result = {}""",
    dropped=("overwrite_input",),
    axis_name="dim",
    entries={
        "dim": """\
dim : name, sequence of names or None
    The dimensions that the statistics run over; None for all. A window moves along exactly one."""
    },
    defaults={"dim": None},
)

arctan_scale = _ADAPTER.wrap(fastnorm.arctan_scale)
ewm_mean_var = _ADAPTER.wrap(fastnorm.ewm_mean_var)
ewm_zscore = _ADAPTER.wrap(fastnorm.ewm_zscore)
log_scale = _ADAPTER.wrap(fastnorm.log_scale)
logistic_scale = _ADAPTER.wrap(fastnorm.logistic_scale)
mean = _ADAPTER.wrap(fastnorm.mean)
mean_var = _ADAPTER.wrap(fastnorm.mean_var)
median = _ADAPTER.wrap(fastnorm.median)
minmax_scale = _ADAPTER.wrap(fastnorm.minmax_scale)
nanmean = _ADAPTER.wrap(fastnorm.nanmean)
nanmedian = _ADAPTER.wrap(fastnorm.nanmedian)
nanpercentile = _ADAPTER.wrap(fastnorm.nanpercentile)
nanquantile = _ADAPTER.wrap(fastnorm.nanquantile)
nanstd = _ADAPTER.wrap(fastnorm.nanstd)
nanvar = _ADAPTER.wrap(fastnorm.nanvar)
percentile = _ADAPTER.wrap(fastnorm.percentile)
percentile_scale = _ADAPTER.wrap(fastnorm.percentile_scale)
quantile = _ADAPTER.wrap(fastnorm.quantile)
robust_scale = _ADAPTER.wrap(fastnorm.robust_scale)
rolling_mean_var = _ADAPTER.wrap(fastnorm.rolling_mean_var)
rolling_zscore = _ADAPTER.wrap(fastnorm.rolling_zscore)
standardize = _ADAPTER.wrap(fastnorm.standardize)
std = _ADAPTER.wrap(fastnorm.std)
unstandardize = _ADAPTER.wrap(fastnorm.unstandardize)
var = _ADAPTER.wrap(fastnorm.var)
winsorize = _ADAPTER.wrap(fastnorm.winsorize)
zscore = _ADAPTER.wrap(fastnorm.zscore)

__all__ = _ADAPTER.names(globals())
