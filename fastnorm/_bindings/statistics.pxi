# The private functions behind _statistics.py, _scaling.py and _moments.py.
#
# `rows` is always the state of a Moments: the rows of fastnorm_moments, as one float64 array.

cimport numpy as cnp
from libc.stdint cimport uint64_t

from fastnorm cimport _capi as c

import numpy as np

from fastnorm import _inputs

cdef dict METHODS = {
    "zscore": c.FASTNORM_ZSCORE, "minmax": c.FASTNORM_MINMAX, "log": c.FASTNORM_LOG,
    "logistic": c.FASTNORM_LOGISTIC, "arctan": c.FASTNORM_ARCTAN}

cdef enum:
    # This `stacklevel` makes a warning skip the public Python function and name its caller.
    CALLERS_LEVEL = 2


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


cdef object too_few(Call call, double least, keepdims):
    """Marks the slices whose count, or sum of weights, is at most `least`."""
    shares = np.broadcast_to(1 if call.weights is None else call.weights, shape_of(call.x))
    present = True if call.where is None else call.where
    axes = axes_in(call.axes, call.x.ndim)
    return shares.sum(axes, np.float64, keepdims=keepdims, where=present) <= least


cdef list kept_axes_in_memory_order(cnp.ndarray x, uint64_t axes):
    """A permutation of x's axes that sorts the kept ones by their strides, outermost first."""
    kept = [axis for axis in range(x.ndim) if not axes & bit(axis)]
    order = list(range(x.ndim))
    for place, (_, axis) in zip(kept, sorted([(-abs(x.strides[axis]), axis) for axis in kept])):
        order[place] = axis
    return order


def summarize(
    x, str name, tuple wanted, axis, ddof, bint keepdims, nan_policy, dtype, out, where,
    weights=None
):
    """Returns a list of the `wanted` ones of "mean", "var" and "std". `out` receives the first."""
    cdef Call call = table_call(x, name, nan_policy)
    call.axes = axis_mask(axis, call.x.ndim)
    masks_out = call.masked is not None and _inputs.is_masked(out)
    if out is not None:
        plain_out = checked_output(np.asarray(out) if masks_out else out, "out")
    if dtype is not None:
        dtype = float_type(dtype)
    elif out is not None:
        dtype = native_type(plain_out)
    else:
        dtype = result_type(call.x) if result_type(call.x).itemsize >= 4 else FLOAT32
    # C writes its results in row-major order, which is fastest if that is the data's order too.
    order = None
    cdef bint is_plain_call = call.masked is None and where is None and weights is None
    if is_plain_call and not cnp.PyArray_IS_C_CONTIGUOUS(call.x):
        order = kept_axes_in_memory_order(call.x, call.axes)
        call.x = call.x.transpose(order)
    shape = kept_shape(call.x, call.axes)
    if keepdims or order:
        shape = tuple([1 if call.axes & bit(i) else call.x.shape[i] for i in range(call.x.ndim)])
    results = written = [np.empty(shape, dtype) for _ in wanted]
    if order:
        dropped = () if keepdims else axes_in(call.axes, call.x.ndim)
        restored = [order.index(axis) for axis in range(call.x.ndim)]
        results = [result.transpose(restored).squeeze(dropped) for result in written]
    if out is not None:
        check_shape(plain_out, results[0], "out")
        check_type(plain_out, dtype, "out")
        if is_plain_call and not order and cnp.PyArray_ISCARRAY(plain_out) and not overlap(
                call.x, plain_out):
            written[0] = plain_out
        else:
            call.writebacks = [(plain_out, results[0])]
    cdef c.ArrayPtr described[3]
    for i, statistic in enumerate(("mean", "var", "std")):
        described[i] = NULL
        if statistic in wanted:
            described[i] = call.describe(written[wanted.index(statistic)])
    call.add_selection(where, weights, axis)
    cdef c.ArrayPtr source = call.add_x()
    cdef double correction = number(ddof, "ddof")
    status = c.fastnorm_mean_var(
        source, call.axes, correction, described[0], described[1], described[2], call.enter())
    # For a masked x, a slice with too few values is masked in the result, which replaces the
    # warning. The warning stays when NaN is omitted, since a slice of only NaN is not masked.
    cdef bint lacks = status == c.FASTNORM_WARNING_TOO_FEW and call.masked is not None
    cdef bint quiet = lacks and call.options.nan_policy != c.FASTNORM_NAN_OMIT
    call.leave(0 if quiet else status, CALLERS_LEVEL)
    if out is not None:
        results = [plain_out]
    if call.masked is not None:
        for i, statistic in enumerate(wanted):
            least = 0 if statistic == "mean" else max(correction, 0)
            mask = too_few(call, least, keepdims) if lacks else False
            results[i] = np.ma.MaskedArray(results[i], mask)
    if masks_out:
        out.mask = results[0].mask
        return [out]
    return results if results[0].ndim or out is not None else [result[()] for result in results]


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


cdef c.Moments *begin_scaling(Call call, axis, rows, dtype, out, c.Moments *fitted) except? NULL:
    """Sets the axes and the result, and returns the fitted moments, or NULL without `rows`.

    With `rows`, `axis` may be (), which means that x is a single sample.
    """
    cdef bint is_one_sample = rows is not None and axis == ()
    call.add_result(0 if is_one_sample else axis_mask(axis, call.x.ndim), out, dtype)
    if rows is None:
        return NULL
    fitted[0] = moments_in(rows)
    return fitted


def zscore(
    x, axis, rows, cnp.ndarray std, ddof, eps, nan_policy, where, weights, dtype, out,
    bint return_stats
):
    """`std` is optional: the dense standard deviations of `rows`, which replace ddof and eps."""
    cdef Call call = table_call(x, "x", nan_policy)
    cdef c.Moments fitted
    cdef c.Moments *given = begin_scaling(call, axis, rows, dtype, out, &fitted)
    call.add_selection(where, weights, axis)
    cdef c.ArrayPtr source = call.add_x()
    if std is not None:
        return call.finish(c.fn_zscore_by_std(
            source, call.axes, given, <double *>std.data, call.result, call.enter()))
    cdef double correction = number(ddof, "ddof")
    cdef double epsilon = number(eps, "eps")
    cdef c.Stats *s = call.stats_out(kept_shape(call.x, call.axes), 1) if return_stats else NULL
    status = c.fastnorm_zscore(
        source, call.axes, correction, epsilon, given, call.result, s, call.enter())
    call.leave(status, CALLERS_LEVEL)
    return (call.y, new_stats(call.stats_arrays)) if return_stats else call.y


def scale(
    x, str method, axis, rows, nan_policy, dtype, out, *, where=None, feature_range=(0, 1),
    width=1.0, bint clip=False, bint inverse=False
):
    """Scales by x's own statistics, or by the fitted `rows`."""
    cdef Call call = table_call(x, "x", nan_policy)
    try:
        low, high = feature_range
    except (TypeError, ValueError):
        raise TypeError(f"feature_range must be a pair of numbers, got {feature_range!r}") from None
    cdef c.Scaling scaling = c.Scaling(
        METHODS[method], inverse, clip, 0, number(low, "feature_range"),
        number(high, "feature_range"), number(width, "scale"))
    cdef c.Moments fitted
    cdef c.Moments *given = begin_scaling(call, axis, rows, dtype, out, &fitted)
    call.add_selection(where)
    cdef c.ArrayPtr source = call.add_x()
    status = c.fastnorm_scale(source, call.axes, &scaling, given, call.result, call.enter())
    call.leave(status, CALLERS_LEVEL)
    return call.y
