# The private functions behind _statistics.py, _scaling.py and _moments.py.
#
# `rows` is always the state of a Moments: the rows of fastnorm_moments, as one float64 array.

cimport numpy as cnp
from libc.stdint cimport uint64_t

from fastnorm cimport _capi as c

cdef dict METHODS = {
    "zscore": c.FASTNORM_ZSCORE, "minmax": c.FASTNORM_MINMAX, "log": c.FASTNORM_LOG,
    "logistic": c.FASTNORM_LOGISTIC, "arctan": c.FASTNORM_ARCTAN}


cdef Call table_call(x, str name, nan_policy):
    cdef Call call = maskable_call(x, name)
    call.options.nan_policy = choice(nan_policy, NAN_POLICIES, "nan_policy")
    return call


cdef c.Moments moments_in(cnp.ndarray rows) except *:
    if (rows.descr != FLOAT64 or not cnp.PyArray_ISCARRAY(rows)
            or len(rows) != c.FASTNORM_MOMENT_ROWS):
        raise ValueError("moments must be seven dense, writable rows of float64")
    return c.Moments(<double *>rows.data, cnp.PyArray_SIZE(rows) // c.FASTNORM_MOMENT_ROWS)


def check_nan_policy(nan_policy):
    choice(nan_policy, NAN_POLICIES, "nan_policy")


def reduced_axes(axis, int rank):
    """Checks an `axis` argument, and returns its axes in ascending order."""
    return axes_in(axis_mask(axis, rank), rank)


def shape_without(cnp.ndarray a, tuple axes):
    return tuple([a.shape[axis] for axis in range(a.ndim) if axis not in axes])


def summarize(
    x, str name, tuple wanted, axis, ddof, bint keepdims, nan_policy, dtype, out, where,
    weights=None
):
    """Returns a list of the `wanted` ones of "mean", "var" and "std". `out` receives the first."""
    cdef Call call = table_call(x, name, nan_policy)
    call.axes = axis_mask(axis, call.x.ndim)
    cdef Reduction reduction = new_reduction(
        call, len(wanted), (), keepdims, dtype, out, where is None and weights is None)
    cdef c.ArrayPtr described[3]
    for i, statistic in enumerate(("mean", "var", "std")):
        described[i] = NULL
        if statistic in wanted:
            described[i] = call.describe(reduction.written[wanted.index(statistic)])
    call.add_selection(where, weights, axis)
    cdef c.ArrayPtr source = call.add_x()
    cdef double correction = number(ddof, "ddof")
    least = [0 if statistic == "mean" else max(correction, 0) for statistic in wanted]
    status = c.fastnorm_mean_var(
        source, call.axes, correction, described[0], described[1], described[2], call.enter())
    return reduction.finish(status, least)


def updated_moments(cnp.ndarray rows, x, axis, nan_policy, where, weights, sample_weight):
    """Returns a copy of `rows` that also counts the values of x."""
    cdef Call call = table_call(x, "chunk", nan_policy)
    call.axes = call.parameter_axes = axis_mask(axis, call.x.ndim)
    call.add_selection(where, weights, axis)
    rows = native_copy(rows)
    cdef c.Moments moments = moments_in(rows)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr samples = call.parameter(sample_weight, "sample_weight")
    call.leave(c.fastnorm_moments_update(&moments, source, call.axes, samples, call.enter()))
    return rows


def merged_moments(cnp.ndarray rows, cnp.ndarray other_rows):
    cdef Call call = Call.__new__(Call)
    rows = native_copy(rows)
    cdef c.Moments moments = moments_in(rows)
    cdef c.Moments other = moments_in(other_rows)
    call.leave(c.fastnorm_moments_merge(&moments, &other, call.enter()))
    return rows


cdef uint64_t scaled_axes(Call call, axis, rows) except? 0:
    """With `rows`, `axis` may be (), which means that x is a single sample."""
    return 0 if rows is not None and axis == () else axis_mask(axis, call.x.ndim)


cdef c.Moments *fitted_moments(rows, c.Moments *moments) except? NULL:
    if rows is None:
        return NULL
    moments[0] = moments_in(rows)
    return moments


def zscore(
    x, axis, rows, cnp.ndarray std, ddof, eps, nan_policy, where, weights, clip, dtype, out,
    bint return_stats
):
    """`std` is optional: the dense standard deviations of `rows`, which replace ddof and eps."""
    cdef Call call = table_call(x, "x", nan_policy)
    cdef c.Moments moments
    cdef c.Moments *fitted = fitted_moments(rows, &moments)
    cdef c.Interval pair
    cdef c.Interval *limits = limits_of(clip, &pair)
    call.add_result(scaled_axes(call, axis, rows), out, dtype)
    call.add_selection(where, weights, axis)
    cdef c.ArrayPtr source = call.add_x()
    if std is not None:
        return call.finish(c.fn_zscore_by_std(
            source, call.axes, fitted, <double *>std.data, limits, call.result, call.enter()))
    cdef double correction = number(ddof, "ddof")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_out(kept_shape(call.x, call.axes), 1) if return_stats else NULL
    status = c.fastnorm_zscore_clipped(
        source, call.axes, correction, epsilon, fitted, limits, call.result, s, call.enter())
    call.leave(status, CALLERS_LEVEL)
    return (call.y, new_stats(call.stats_arrays)) if return_stats else call.y


def scale(
    x, str method, axis, rows, nan_policy, dtype, out, *, where=None, feature_range=(0, 1),
    width=1.0, clip=None, bint inverse=False
):
    """Scales by x's own statistics, or by the fitted `rows`."""
    cdef Call call = table_call(x, "x", nan_policy)
    cdef c.Interval ends = interval(feature_range, "feature_range")
    cdef c.Scaling scaling = c.Scaling(
        METHODS[method], inverse, False, 0, ends.low, ends.high, number(width, "scale"))
    cdef c.Moments moments
    cdef c.Moments *fitted = fitted_moments(rows, &moments)
    cdef c.Interval pair
    cdef c.Interval *limits = limits_of(clip, &pair)
    if scaling.method == c.FASTNORM_MINMAX:
        call.add_scaled_result(scaled_axes(call, axis, rows), out, dtype)
    else:
        call.add_result(scaled_axes(call, axis, rows), out, dtype)
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    status = c.fastnorm_scale_clipped(
        source, call.axes, &scaling, fitted, limits, call.result, call.enter())
    call.leave(status, CALLERS_LEVEL)
    return call.y
