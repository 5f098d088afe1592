"""The statistics, scalings and moving windows of dask arrays, a block at a time.

Each function is named as in `fastnorm`, and takes the same arguments but `out` and `return_stats`.
"""

import fastnorm
from fastnorm._wrapping import Adapter
from fastnorm.dask._calls import run_lazily

_ADAPTER = Adapter(
    __name__,
    run_lazily,
    data_type="dask.array.Array",
    returns="""\
dask.array.Array, or two of them for a mean and a variance
    A result of the data's shape has its chunks. Where slices span blocks, a scaling computes each
    block twice, and it is a ValueError if the two differ by more than rounding.""",
    example="""\
>>> import dask, dask.array as da, fastnorm.dask
>>> x = da.arange(6, chunks=2)
>>> (result,) = dask.compute({})""",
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
