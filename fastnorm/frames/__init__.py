"""The statistics, scalings and moving windows of pandas and polars frames and series.

Each function is named as in `fastnorm`, and returns what it was given, with its labels.
"""

import fastnorm
from fastnorm._wrapping import Adapter
from fastnorm.frames._calls import run_on_frame

_ADAPTER = Adapter(
    __name__,
    run_on_frame,
    data_type="DataFrame or Series",
    returns="""\
The data's kind of object, or two of them for a mean and a variance
    A statistic has the labels of the axis that is left, and is a number if none is.""",
    example="""\
>>> import pandas as pd, fastnorm.frames
>>> x = pd.DataFrame({{"price": [1.0, 2.0, 6.0]}})
>>> result = {}""",
    dropped=("keepdims", "overwrite_input"),
    entries={
        "axis": """\
axis : {0, 1, "index", "columns"} or None
    The axis that the statistics run along. None takes all values together, but not in a window."""
    },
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
