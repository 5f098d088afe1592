# Runs the norms on PyTorch's tensors, under PyTorch's rules for arguments.
#
# A call that is refused here falls back to PyTorch. The kernels check their own arguments, so this
# file only checks for what they would accept, but PyTorch would refuse or answer differently.

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastnorm cimport _capi as c

# The kinds of norm. fastnorm/torch/_operators.py lists them in the same order.
cdef enum:
    LAYER
    RMS
    GATED
    GATED_FIRST
    BATCH
    INSTANCE
    GROUP
    SWITCHABLE
    RESPONSE

# The positions in a norm's tuple of tensors. The tuple may end early.
cdef enum:
    INPUT
    WEIGHT
    BIAS
    RUNNING_MEAN
    RUNNING_VAR
    MEAN_LOGITS
    VAR_LOGITS
    PLACES
    GATE = BIAS  # a gated norm has no bias


@cython.final
@cython.freelist(8)
cdef class TensorNorm:
    """The arguments of one call of a norm, other than its tensors. They are checked when it runs.

    `order` is a function that gives the result's memory format for an input that is not row-major.
    `extent` is the normalized shape, the number of groups, or LRN's (size, alpha, beta, k). A norm
    that a model composes from elementary operators has an `axis` instead of an `extent`. The
    `activation` of a gated norm is the function of its gate.
    """

    cdef readonly int kind
    cdef readonly object order, extent, eps, activation, negative_slope
    cdef readonly object training, momentum, ddof, axis
    cdef readonly bytearray stats  # rows of doubles: mean, var, rstd and the saved values

    def __cinit__(
        self, int kind, order, extent, eps, activation=None, negative_slope=0.01, training=False,
        momentum=0.0, ddof=1.0, axis=None
    ):
        self.kind = kind
        self.order = order
        self.extent = extent
        self.eps = eps
        self.activation, self.negative_slope = activation, negative_slope
        self.training = training
        self.momentum = momentum
        self.ddof = ddof
        self.axis = axis


cdef struct Arguments:
    c.ArrayPtr given[PLACES]
    uint64_t axes
    int64_t groups, slices
    double eps
    c.Running running
    c.Window window
    c.Gating gating


cdef inline bint is_number(value) noexcept:
    return isinstance(value, (float, int))  # a tensor in its place might need a gradient


cdef bint parameters_fit(Arguments *a, const int64_t *shape, int32_t rank) noexcept:
    """Whether all parameters have this shape and one type: x's, or float32 if x is a half type."""
    cdef int32_t common = -1
    cdef int32_t place
    cdef c.ArrayPtr p
    for place in range(WEIGHT, RUNNING_VAR + 1):
        p = a.given[place]
        if p != NULL:
            if p.rank != rank or not ends_with(p, shape, rank) or common not in (-1, p.type):
                return False
            common = p.type
    p = a.given[INPUT]
    return common in (-1, p.type) or common == c.FASTNORM_F32 and element_bytes(p) == 2


cdef inline bint is_gated(int kind) noexcept:
    return kind == GATED or kind == GATED_FIRST


cdef bint read_axes(TensorNorm norm, Arguments *a) except -1:
    cdef c.ArrayPtr x = a.given[INPUT]
    cdef int count = 1
    cdef int first, i
    if norm.axis is not None:
        first = axis_index(norm.axis, x.rank, "axis")
        for i in range(x.rank):
            # For a broadcast input, elementwise operators would give another memory order.
            if x.strides[i] == 0:
                return False
    else:
        if not isinstance(norm.extent, (tuple, list)) or not 0 < len(norm.extent) <= x.rank:
            return False
        count = len(norm.extent)
        first = x.rank - count
        for i in range(count):
            if integer(norm.extent[i], "normalized_shape") != x.shape[first + i]:
                return False
    a.axes = all_axes(count) << first
    a.slices = 1
    for i in range(x.rank):
        if not a.axes & bit(i):
            a.slices *= x.shape[i]
    cdef c.ArrayPtr weight = a.given[WEIGHT]
    if is_gated(norm.kind):  # PyTorch has no such function, and so no rules for it
        return True
    if norm.axis is not None and weight != NULL and weight.rank == x.rank > 1:
        # This is a weight for each head. The kernel checks that it broadcasts to x.
        return parameters_fit(a, weight.shape, weight.rank)
    return parameters_fit(a, x.shape + first, count)


cdef bint read_channels(TensorNorm norm, Arguments *a) except -1:
    cdef c.ArrayPtr x = a.given[INPUT]
    cdef c.ArrayPtr mean = a.given[RUNNING_MEAN]
    cdef c.ArrayPtr var = a.given[RUNNING_VAR]
    if x.rank < 2 or (mean == NULL) != (var == NULL):
        return False
    if type(norm.training) is not bool or not is_number(norm.momentum):
        return False
    a.running = c.Running(mean, var, norm.training is True, norm.momentum, norm.ddof)
    a.groups = integer(norm.extent, "num_groups") if norm.kind == GROUP else x.shape[1]
    if not 0 < a.groups <= x.shape[1]:
        return False
    a.slices = a.groups if norm.kind == BATCH else a.groups * x.shape[0]
    if norm.kind == SWITCHABLE:
        return True
    if element_count(x) == (a.groups if norm.kind == GROUP else a.slices) and norm.kind != BATCH:
        return False
    return parameters_fit(a, x.shape + 1, 1)


cdef bint read_window(TensorNorm norm, Arguments *a) except -1:
    size, alpha, beta, k = norm.extent
    if type(size) is not int or not (is_number(alpha) and is_number(beta) and is_number(k)):
        return False
    a.window = window_of_size(size, alpha, beta, k)
    return a.given[INPUT].rank >= 3 and a.window.k > 0


cdef bint read_arguments(TensorCall *call, TensorNorm norm, tuple tensors, Arguments *a) except -1:
    """Fills in `a`, or returns False if the call must be left to PyTorch."""
    cdef int place
    start(call)
    for place in range(PLACES):
        a.given[place] = given_tensor(call, tensors[place]) if place < len(tensors) else NULL
    if call.is_refused:
        return False
    try:
        if norm.kind == RESPONSE:
            return read_window(norm, a)
        if is_gated(norm.kind):
            a.gating = gating_for(norm.activation, norm.kind == GATED_FIRST)
        elif norm.activation is not None:
            call.options.activation = choice(norm.activation, ACTIVATIONS, "activation")
            call.options.negative_slope = number(norm.negative_slope, "negative_slope")
        if not is_number(norm.eps):
            return False
        a.eps = norm.eps
        # With an eps of 0, PyTorch gives NaN for a constant slice, and the kernels do not.
        if not a.eps > 0 and norm.kind != SWITCHABLE:
            return False
        return read_axes(norm, a) if norm.kind < BATCH else read_channels(norm, a)
    except (TypeError, ValueError, OverflowError):
        return False


cdef object new_result(TensorNorm norm, x, c.ArrayPtr described):
    """Allocates in the memory format of PyTorch's result, since callers go on to `view` it."""
    return empty_like(x) if is_row_major(described) else empty_like(x, memory_format=norm.order(x))


cdef int64_t stats_bytes(int kind, int64_t slices) noexcept:
    return (3 if kind == RMS else 6 if kind == SWITCHABLE else 4) * slices * sizeof(double)


cdef c.Stats *point_to_stats(TensorNorm norm, int64_t n, c.Stats *stats) noexcept:
    if norm.stats is None:
        return NULL
    cdef double *rows = <double *>PyByteArray_AS_STRING(norm.stats)
    stats.mean = rows
    stats.var = rows + n
    stats.rstd = rows + 2 * n
    stats.saved = NULL
    if norm.kind != RMS:
        stats.saved = rows + 3 * n
    return stats


def tensor_forward(TensorNorm norm, tuple tensors, bint keeps_stats=False, residual=None):
    """Returns the result, or with a residual the result and the sum.

    Returns None, with nothing written, if the call must be left to PyTorch.
    """
    cdef TensorCall call
    cdef Arguments a
    cdef c.Stats stats
    cdef c.ArrayPtr r = NULL
    cdef c.ArrayPtr total = NULL
    cdef c.ArrayPtr x, mean, var
    if not read_arguments(&call, norm, tensors, &a):
        return None
    x = a.given[INPUT]
    mean = a.given[RUNNING_MEAN]
    var = a.given[RUNNING_VAR]
    if mean != NULL and a.running.training:
        if mean.rank != 1 or var.rank != 1:
            return None
        if not (stands_alone(&call, mean) and stands_alone(&call, var)):
            return None
    if residual is not None:
        r = given_tensor(&call, residual)
        if r == NULL or r.type != x.type or r.rank != x.rank or not ends_with(r, x.shape, x.rank):
            return None
        if not is_row_major(x):  # PyTorch's sum would keep the memory order of x
            return None
        summed = empty_like(tensors[INPUT])
        total = own_tensor(&call, summed)
    result = new_result(norm, tensors[INPUT], a.given[INPUT])
    cdef c.ArrayPtr y = own_tensor(&call, result)
    cdef c.ArrayPtr w = a.given[WEIGHT]
    cdef c.ArrayPtr b = a.given[BIAS]
    cdef int kind = norm.kind
    if keeps_stats and kind != RESPONSE and not is_gated(kind) and r == NULL:
        norm.stats = PyByteArray_FromStringAndSize(NULL, stats_bytes(kind, a.slices))
    cdef c.Stats *s = point_to_stats(norm, a.slices, &stats)
    cdef c.Options *o = &call.options
    cdef c.Status status
    cdef PyThreadState *released = enter_kernel(&call, x)
    if kind == LAYER and r != NULL:
        status = c.fastnorm_add_layer_norm(x, r, a.axes, w, b, a.eps, y, total, o)
    elif kind == RMS and r != NULL:
        status = c.fastnorm_add_rms_norm(x, r, a.axes, w, a.eps, y, total, o)
    elif kind == LAYER:
        status = c.fastnorm_layer_norm(x, a.axes, w, b, a.eps, y, s, o)
    elif kind == RMS:
        status = c.fastnorm_rms_norm(x, a.axes, w, a.eps, y, s, o)
    elif is_gated(kind):
        status = c.fastnorm_gated_rms_norm(x, a.given[GATE], a.axes, w, a.eps, &a.gating, y, o)
    elif kind == BATCH:
        status = c.fastnorm_batch_norm(x, &a.running, w, b, a.eps, y, s, o)
    elif kind == INSTANCE:
        status = c.fastnorm_instance_norm(x, w, b, a.eps, y, s, o)
    elif kind == GROUP:
        status = c.fastnorm_group_norm(x, a.groups, w, b, a.eps, y, s, o)
    elif kind == SWITCHABLE:
        status = c.fastnorm_switchable_norm(
            x, a.given[MEAN_LOGITS], a.given[VAR_LOGITS], &a.running, w, b, a.eps, y, s, o)
    else:
        status = c.fastnorm_local_response_norm(x, &a.window, y, o)
    if not leave_kernel(released, status):
        return None
    return result if r == NULL else (result, summed)


def tensor_backward(TensorNorm norm, tuple tensors, upstream, tuple wanted):
    """Returns a list with the gradient of each wanted tensor, and None for the other tensors.

    Returns None instead of a list if the call must be left to PyTorch.
    """
    cdef TensorCall call
    cdef Arguments a
    cdef c.Stats stats
    cdef c.ArrayPtr d[PLACES]
    cdef int kind = norm.kind
    cdef int place
    if not read_arguments(&call, norm, tensors, &a):
        return None
    cdef c.ArrayPtr dy = given_tensor(&call, upstream)
    if dy == NULL or norm.stats is not None and len(norm.stats) != stats_bytes(kind, a.slices):
        return None
    cdef list gradients = [None] * len(tensors)
    result = new_result(norm, tensors[INPUT], a.given[INPUT])
    if wanted[INPUT]:
        gradients[INPUT] = result
    for place in range(WEIGHT, PLACES):
        d[place] = NULL
        if a.given[place] != NULL and wanted[place]:
            gradients[place] = (
                empty_like(tensors[place]) if is_row_major(a.given[place])
                else empty_like(tensors[place], memory_format=ROW_MAJOR))
            d[place] = own_tensor(&call, gradients[place])
    cdef c.ArrayPtr x = a.given[INPUT]
    cdef c.ArrayPtr w = a.given[WEIGHT]
    cdef c.ArrayPtr b = a.given[BIAS]
    cdef c.ArrayPtr dx = own_tensor(&call, result)
    cdef c.ArrayPtr dw = d[WEIGHT]
    cdef c.ArrayPtr db = d[BIAS]
    cdef c.Stats *s = point_to_stats(norm, a.slices, &stats)
    cdef c.Options *o = &call.options
    cdef c.Status status
    cdef PyThreadState *released = enter_kernel(&call, x)
    if kind == LAYER:
        status = c.fastnorm_layer_norm_backward(dy, x, a.axes, w, b, a.eps, s, dx, dw, db, o)
    elif kind == RMS:
        status = c.fastnorm_rms_norm_backward(dy, x, a.axes, w, a.eps, s, dx, dw, o)
    elif is_gated(kind):
        status = c.fastnorm_gated_rms_norm_backward(
            dy, x, a.given[GATE], a.axes, w, a.eps, &a.gating, dx, d[GATE], dw, o)
    elif kind == BATCH:
        status = c.fastnorm_batch_norm_backward(dy, x, &a.running, w, b, a.eps, s, dx, dw, db, o)
    elif kind == INSTANCE:
        status = c.fastnorm_instance_norm_backward(dy, x, w, b, a.eps, s, dx, dw, db, o)
    elif kind == GROUP:
        status = c.fastnorm_group_norm_backward(dy, x, a.groups, w, b, a.eps, s, dx, dw, db, o)
    elif kind == SWITCHABLE:
        status = c.fastnorm_switchable_norm_backward(
            dy, x, a.given[MEAN_LOGITS], a.given[VAR_LOGITS], &a.running, w, b, a.eps, s, dx,
            d[MEAN_LOGITS], d[VAR_LOGITS], dw, db, o)
    else:
        status = c.fastnorm_local_response_norm_backward(dy, x, &a.window, dx, o)
    return gradients if leave_kernel(released, status) else None
