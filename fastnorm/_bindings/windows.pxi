# The private functions behind _windows.py and the windows of fastnorm.dask.
#
# The moments of series are a float64 array. It has the other axes of x, and then one for the
# members of fn_series_moments.

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t

from fastnorm cimport _capi as c

import numpy as np

cdef dict DECAYS = {
    "halflife": c.FASTNORM_HALFLIFE, "span": c.FASTNORM_SPAN, "alpha": c.FASTNORM_ALPHA}
cdef int SERIES_MEMBERS = sizeof(c.SeriesMoments) // sizeof(double)


cdef c.MovingWindow moving_window(window) except *:
    """Reads a Window of _windows.py. The C core checks the ranges of its numbers."""
    cdef c.MovingWindow w = c.MovingWindow(c.FASTNORM_TRAILING, INT64_MAX, 0, 1)
    if window.decay is not None:
        name, value = window.decay
        w.kind, w.decay = DECAYS[name], number(value, name)
    elif window.length is not None:
        w.kind = c.FASTNORM_CENTRED if window.center else c.FASTNORM_TRAILING
        w.min_count = w.length = integer(window.length, "window")
    elif window.center:
        raise ValueError("center must be False for window=None, which takes only earlier values")
    if window.min_count is not None:
        w.min_count = integer(window.min_count, "min_count")
    return w


cdef c.SeriesMoments *earlier_moments(Call call, earlier) except? NULL:
    if earlier is None:
        return NULL
    shape = (*kept_shape(call.x, call.axes), SERIES_MEMBERS)
    return <c.SeriesMoments *>call.doubles(earlier, shape, "earlier")


def moving_mean_var(x, window, axis, ddof, dtype, earlier=None):
    cdef Call call = maskable_call(x, "x")
    cdef c.MovingWindow w = moving_window(window)
    cdef int along = axis_index(axis, call.x.ndim, "axis")
    cdef double correction = number(ddof, "ddof")
    cdef cnp.dtype result = statistic_type(call.x) if dtype is None else float_type(dtype)
    mean, var = new_like(call.x, result), new_like(call.x, result)
    cdef c.ArrayPtr means = call.describe(mean)
    cdef c.ArrayPtr variances = call.describe(var)
    call.axes = bit(along)
    call.add_selection(None)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.SeriesMoments *before = earlier_moments(call, earlier)
    call.leave(c.fn_continue_mean_var(
        before, source, along, &w, correction, means, variances, call.enter()))
    if call.masked is None:
        return mean, var
    return np.ma.MaskedArray(mean, np.isnan(mean)), np.ma.MaskedArray(var, np.isnan(var))


def moving_zscore(x, window, axis, ddof, eps, bint with_std, clip, dtype, out, earlier=None):
    cdef Call call = maskable_call(x, "x")
    cdef c.MovingWindow w = moving_window(window)
    cdef int along = axis_index(axis, call.x.ndim, "axis")
    cdef double correction = number(ddof, "ddof")
    cdef double epsilon = number(eps, "eps")
    cdef c.Interval pair
    cdef c.Interval *limits = limits_of(clip, &pair)
    call.add_result(bit(along), out, dtype)
    call.add_selection(None)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.SeriesMoments *before = earlier_moments(call, earlier)
    return call.finish(c.fn_continue_zscore(
        before, source, along, &w, correction, epsilon, with_std, limits, call.result,
        call.enter()))


def measure_series(x, window, int axis):
    """The moments of each series, for an expanding or exponential window."""
    cdef Call call = maskable_call(x, "x")
    cdef c.MovingWindow w = moving_window(window)
    cdef cnp.ndarray totals = np.zeros((*kept_shape(call.x, bit(axis)), SERIES_MEMBERS))
    cdef c.SeriesMoments *to = <c.SeriesMoments *>totals.data
    call.add_selection(None)
    cdef c.ArrayPtr source = call.add_x()
    call.leave(c.fn_measure_series(source, axis, &w, to, call.enter()))
    return totals


def appended_series(earlier, later, int64_t steps, window):
    """The moments of `earlier` followed by `later`, which has so many steps."""
    cdef Call call = Call.__new__(Call)
    cdef c.MovingWindow w = moving_window(window)
    cdef cnp.ndarray totals = np.array(earlier, FLOAT64, order="C")
    cdef c.SeriesMoments *to = <c.SeriesMoments *>totals.data
    cdef c.SeriesMoments *added = <c.SeriesMoments *>call.doubles(later, shape_of(totals), "later")
    cdef int64_t series = cnp.PyArray_SIZE(totals) // SERIES_MEMBERS
    call.leave(c.fn_append_series(to, added, series, steps, &w, call.enter()))
    return totals
