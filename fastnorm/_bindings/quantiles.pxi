# The private functions behind _quantiles.py and _quantile_scaling.py.
#
# `histograms` are sums of what `count_values` gives. Their quantiles stand in for those of x.

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from fastnorm cimport _capi as c

import numpy as np

cdef dict QUANTILE_METHODS = {
    "linear": c.FASTNORM_LINEAR, "lower": c.FASTNORM_LOWER, "higher": c.FASTNORM_HIGHER,
    "nearest": c.FASTNORM_NEAREST, "midpoint": c.FASTNORM_MIDPOINT}
cdef dict SPREADS = {"iqr": c.FASTNORM_IQR, "mad": c.FASTNORM_MAD}


cdef cnp.ndarray fractions(q, bint in_percent):
    """Returns a dense float64 copy of `q`, as fractions. Only percentages are checked here."""
    cdef cnp.ndarray copy = np.array(real_array(q, "q"), FLOAT64, order="C")
    cdef double *values = <double *>copy.data
    if copy.ndim > 2:
        raise ValueError(f"q must be a scalar or have 1 or 2 axes, got shape {shape_of(copy)}")
    for i in range(cnp.PyArray_SIZE(copy) if in_percent else 0):
        if not 0 <= values[i] <= 100:
            raise ValueError(f"Percentiles must be in the range [0, 100], got a q of {values[i]:g}")
        values[i] /= 100
    return copy


cdef tuple histogram_shape(Call call):
    if call.x.itemsize > 2:
        raise TypeError(f"x must have 8 or 16 bits for a histogram, got {call.x.dtype}")
    return (*kept_shape(call.x, call.axes), 1 << 8 * call.x.itemsize)


cdef int64_t *counts_in(Call call, histograms) except? NULL:
    if histograms is None:
        return NULL
    counts = np.ascontiguousarray(histograms, np.int64).reshape(histogram_shape(call))
    return <int64_t *>call.keep(counts).data


def count_values(x, axis, nan_policy, where):
    """For each slice, how often each pattern of bits occurs in it."""
    cdef Call call = table_call(x, "x", nan_policy)
    call.axes = axis_mask(axis, call.x.ndim)
    cdef cnp.ndarray histograms = np.zeros(histogram_shape(call), np.int64)
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    call.leave(c.fn_count_values(source, call.axes, <int64_t *>histograms.data, call.enter()))
    return histograms


def quantile(
    a, q, axis, out, method, bint keepdims, where, nan_policy, *, bint in_percent=False,
    bint needs_elements=False, histograms=None
):
    """With `needs_elements`, a reduced axis of length 0 is an IndexError, as in np.quantile."""
    cdef Call call = table_call(a, "a", nan_policy)
    cdef cnp.ndarray wanted = fractions(q, in_percent)
    cdef int32_t code = choice(method, QUANTILE_METHODS, "method")
    # Unlike its other reductions, NumPy's quantiles take a list of axes.
    call.axes = axis_mask(tuple(axis) if isinstance(axis, list) else axis, call.x.ndim)
    for i in range(call.x.ndim if needs_elements else 0):
        if call.axes & bit(i) and not call.x.shape[i]:
            # This is a ValueError too, as are the other errors about a shape.
            raise np.exceptions.AxisError(f"a has no quantiles along axis {i}, which is empty")
    cdef Reduction reduction = new_reduction(
        call, 1, shape_of(wanted), keepdims, None, out, where is None)
    cdef c.ArrayPtr result = call.describe(reduction.written[0])
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    cdef int64_t *counts = counts_in(call, histograms)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(wanted)
    cdef list least = [0]
    status = c.fn_quantile(
        counts, source, call.axes, <double *>wanted.data, count, code, result, call.enter())
    return reduction.finish(status, least)[0]


def percentile_scale(
    x, percentiles, feature_range, axis, clip, nan_policy, where, dtype, out, histograms=None
):
    cdef Call call = table_call(x, "x", nan_policy)
    cdef c.Interval ends = interval(percentiles, "percentiles")
    cdef c.Interval span = interval(feature_range, "feature_range")
    cdef c.Interval pair
    cdef c.Interval *limits = limits_of(clip, &pair)
    call.add_scaled_result(axis_mask(axis, call.x.ndim), out, dtype)
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    cdef int64_t *counts = counts_in(call, histograms)
    status = c.fn_percentile_scale(
        counts, source, call.axes, &ends, &span, limits, call.result, call.enter())
    call.leave(status, CALLERS_LEVEL)
    return call.y


def robust_scale(
    x, axis, spread, bint unit_variance, clip, nan_policy, where, dtype, out, histograms=None
):
    cdef Call call = table_call(x, "x", nan_policy)
    cdef int32_t code = choice(spread, SPREADS, "spread")
    cdef c.Interval pair
    cdef c.Interval *limits = limits_of(clip, &pair)
    call.add_result(axis_mask(axis, call.x.ndim), out, dtype)
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    cdef int64_t *counts = counts_in(call, histograms)
    status = c.fn_robust_scale(
        counts, source, call.axes, code, unit_variance, limits, call.result, call.enter())
    call.leave(status, CALLERS_LEVEL)
    return call.y


def winsorize(x, percentiles, axis, nan_policy, where, dtype, out, histograms=None):
    cdef Call call = table_call(x, "x", nan_policy)
    cdef c.Interval ends = interval(percentiles, "percentiles")
    call.add_result(axis_mask(axis, call.x.ndim), out, dtype)
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    cdef int64_t *counts = counts_in(call, histograms)
    status = c.fn_winsorize(counts, source, call.axes, &ends, call.result, call.enter())
    call.leave(status, CALLERS_LEVEL)
    return call.y
