# The Reduction class, which allocates and completes the results of a statistic: arrays with a value
# for each slice, after any leading axes.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from fastnorm cimport _capi as c

import numpy as np

from fastnorm import _inputs

cdef enum:
    # This `stacklevel` makes a warning skip the public Python function and name its caller.
    CALLERS_LEVEL = 2


@cython.final
@cython.internal
cdef class Reduction:
    cdef Call call
    cdef list written  # the dense arrays that the C core fills
    cdef list results  # the same with the caller's axes, or else the caller's `out`
    cdef object out
    cdef bint keepdims

    cdef object too_few(self, double least):
        """Marks the slices whose count, or sum of weights, is at most `least`."""
        call = self.call
        shares = np.broadcast_to(1 if call.weights is None else call.weights, shape_of(call.x))
        present = True if call.where is None else call.where
        axes = axes_in(call.axes, call.x.ndim)
        return shares.sum(axes, np.float64, keepdims=self.keepdims, where=present) <= least

    cdef list finish(self, c.Status status, list least):
        """Leaves the call, and returns the results. Each needs more values than its `least`."""
        cdef Call call = self.call
        # For a masked x, a slice with too few values is masked in the result, which replaces the
        # warning. The warning stays when NaN is omitted, since a slice of only NaN is not masked.
        cdef bint lacks = status > 0 and call.masked is not None
        cdef bint quiet = lacks and call.options.nan_policy != c.FASTNORM_NAN_OMIT
        call.leave(0 if quiet else status, CALLERS_LEVEL)
        results = self.results
        if call.masked is not None:
            for i, result in enumerate(results):
                results[i] = np.ma.MaskedArray(result, False)
                if lacks:
                    results[i].mask |= self.too_few(least[i])
            if _inputs.is_masked(self.out):
                self.out.mask = results[0].mask
                return [self.out]
        if results[0].ndim or self.out is not None:
            return results
        return [result[()] for result in results]


cdef cnp.dtype statistic_type(cnp.ndarray x):
    """A half type is too narrow for a variance."""
    return result_type(x) if result_type(x).itemsize >= 4 else FLOAT32


cdef list kept_axes_in_memory_order(cnp.ndarray x, uint64_t axes):
    """A permutation of x's axes that sorts the kept ones by their strides, outermost first."""
    kept = [axis for axis in range(x.ndim) if not axes & bit(axis)]
    order = list(range(x.ndim))
    for place, (_, axis) in zip(kept, sorted([(-abs(x.strides[axis]), axis) for axis in kept])):
        order[place] = axis
    return order


cdef Reduction new_reduction(
    Call call, int count, tuple leading, bint keepdims, dtype, out, bint takes_all
):
    """Allocates `count` results for a call whose axes are set. `out` receives the first.

    `takes_all` says that the call has neither `where` nor `weights`.
    """
    cdef Reduction reduction = Reduction.__new__(Reduction)
    reduction.call, reduction.out, reduction.keepdims = call, out, keepdims
    if out is not None:
        masks_out = call.masked is not None and _inputs.is_masked(out)
        out = checked_output(np.asarray(out) if masks_out else out, "out")
    if dtype is not None:
        dtype = float_type(dtype)
    elif out is not None:
        dtype = native_type(out)
    else:
        dtype = statistic_type(call.x)
    # C writes its results in row-major order, which is fastest if that is the data's order too.
    order = None
    cdef int rank = call.x.ndim
    cdef bint is_plain_call = call.masked is None and takes_all
    if is_plain_call and not cnp.PyArray_IS_C_CONTIGUOUS(call.x):
        order = kept_axes_in_memory_order(call.x, call.axes)
        call.x = call.x.transpose(order)
    shape = kept_shape(call.x, call.axes)
    if keepdims or order:
        shape = tuple([1 if call.axes & bit(i) else call.x.shape[i] for i in range(rank)])
    reduction.results = reduction.written = [np.empty(leading + shape, dtype) for _ in range(count)]
    if order:
        dropped = () if keepdims else tuple([axis - rank for axis in axes_in(call.axes, rank)])
        restored = [*range(len(leading)), *[order.index(axis) - rank for axis in range(rank)]]
        reduction.results = [a.transpose(restored).squeeze(dropped) for a in reduction.written]
    if out is None:
        return reduction
    result = reduction.results[0]
    check_shape(out, result, "out")
    check_type(out, dtype, "out")
    reduction.results = [out]
    if is_plain_call and not order and cnp.PyArray_ISCARRAY(out) and not overlap(call.x, out):
        reduction.written[0] = out
    else:
        call.writebacks = [(out, result)]
    return reduction
