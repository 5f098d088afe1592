# What the public statistics, scalers and Moments are built on.

cimport numpy as cnp
from libc.stdint cimport uint64_t

from fastnorm cimport _capi as c

import numpy as np

cdef dict METHODS = {"zscore": 0, "minmax": 1, "log": 2, "logistic": 3, "arctan": 4}

cdef enum:
    CALLERS_LEVEL = 2  # of warnings: one public Python function lies between


cdef Call table_call(x, str name, nan_policy):
    cdef Call call = new_call(x, name, None)
    call.options.nan_policy = choice(nan_policy, NAN_POLICIES, "nan_policy")
    return call


cdef cnp.dtype chosen_type(dtype, out, cnp.dtype default):
    if dtype is not None:
        return float_type(dtype)
    return default if out is None else native_type(checked_output(out, "out"))


cdef c.CMoments moments_in(cnp.ndarray rows) except *:
    if rows.descr != FLOAT64 or not cnp.PyArray_ISCARRAY(rows) or len(rows) != 7:
        raise ValueError("moments must be seven dense, writable rows of float64")
    return c.CMoments(<double *>rows.data, cnp.PyArray_SIZE(rows) // 7)


def check_nan_policy(nan_policy):
    choice(nan_policy, NAN_POLICIES, "nan_policy")


def reduced_axes(axis, int rank):
    """A checked `axis` argument, in ascending order."""
    cdef uint64_t mask = axis_mask(axis, rank)
    return tuple([i for i in range(rank) if mask & bit(i)])


def summarize(x, str name, tuple wanted, axis, ddof, keepdims, nan_policy, dtype, out):
    """The `wanted` ones of "mean", "var" and "std". `out` receives the first."""
    cdef Call call = table_call(x, name, nan_policy)
    call.reduce(axis_mask(axis, call.x.ndim))
    own = result_type(call.x)
    dtype = chosen_type(dtype, out, own if own.itemsize >= 4 else np.dtype(np.float32))
    shape = kept_shape(call.x, call.axes)
    if keepdims:
        shape = tuple([1 if call.axes & bit(i) else call.x.shape[i] for i in range(call.x.ndim)])
    results = [np.empty(shape, dtype) for _ in wanted]
    if out is not None:
        check_shape(checked_output(out, "out"), results[0], "out")
        check_type(out, dtype, "out")
        call.stand_ins = [(out, results[0])]
    cdef c.A described[3]
    for i, statistic in enumerate(("mean", "var", "std")):
        described[i] = NULL
        if statistic in wanted:
            described[i] = call.describe(results[wanted.index(statistic)])
    cdef c.A source = call.source()
    cdef double lost = number(ddof, "ddof")
    status = c.fastnorm_mean_var(
        source, call.axes, lost, described[0], described[1], described[2], call.enter())
    call.leave(status, CALLERS_LEVEL)
    return [out] if out is not None else [result if shape else result[()] for result in results]


def update_moments(cnp.ndarray rows, x, axis, sample_weight, nan_policy):
    cdef Call call = table_call(x, "chunk", nan_policy)
    call.reduce(axis_mask(axis, call.x.ndim))
    cdef c.CMoments moments = moments_in(rows)
    cdef c.A source = call.source(), weights = call.parameter(sample_weight, "sample_weight")
    call.leave(c.fastnorm_moments_update(&moments, source, call.axes, weights, call.enter()))


def merge_moments(cnp.ndarray rows, cnp.ndarray other_rows):
    cdef Call call = Call.__new__(Call)
    cdef c.CMoments moments = moments_in(rows), other = moments_in(other_rows)
    call.leave(c.fastnorm_moments_merge(&moments, &other, call.enter()))


def scale(
    x, str method, axis, rows, nan_policy, dtype, out, *, ddof=0, feature_range=(0, 1), width=1.0,
    bint clip=False, bint inverse=False
):
    """Scale by x's own statistics, or by the fitted `rows`; with those, `axis` may be ()."""
    cdef Call call = table_call(x, "x", nan_policy)
    try:
        low, high = feature_range
    except (TypeError, ValueError):
        raise TypeError(f"feature_range must be a pair of numbers, got {feature_range!r}") from None
    cdef c.Scaling scaling = c.Scaling(
        METHODS[method], inverse, clip, number(ddof, "ddof"), number(low, "feature_range"),
        number(high, "feature_range"), number(width, "scale"))
    call.reduce(0 if rows is not None and axis == () else axis_mask(axis, call.x.ndim))
    call.y = call.produce(out, chosen_type(dtype, out, result_type(call.x)), "out", &call.result)
    cdef c.CMoments fitted
    if rows is not None:
        fitted = moments_in(rows)
    cdef c.CMoments *given = NULL if rows is None else &fitted
    cdef c.A source = call.source()
    status = c.fastnorm_scale(source, call.axes, &scaling, given, call.result, call.enter())
    call.leave(status, CALLERS_LEVEL)
    return call.y
