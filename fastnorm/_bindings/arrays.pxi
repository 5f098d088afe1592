# Helpers for NumPy arrays: element types, memory order, overlap, and allocating results.

cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport llabs

from fastnorm cimport _capi as c

import numpy as np

from fastnorm import _inputs

cnp.import_array()


cdef extern from "<stdatomic.h>":
    ctypedef int atomic_int

cdef extern from "_bindings/result_memory.h":
    """
    _Static_assert(sizeof(npy_intp) == sizeof(int64_t), "fastnorm needs a 64-bit Python");
    """
    object new_result_handler()
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(handler)
    void *PyDataMem_DefaultHandler
    # This function steals a reference to the dtype.
    object PyArray_NewLikeArray(cnp.ndarray, cnp.NPY_ORDER, cnp.dtype, int)


cdef enum:
    # Results of at least this many elements come from the allocator of result_memory.h.
    LARGE_RESULT = 1 << 14

cdef object RESULT_HANDLER = new_result_handler()
cdef cnp.dtype FLOAT64 = np.dtype(np.float64)
cdef cnp.dtype FLOAT32 = np.dtype(np.float32)
# NumPy numbers bfloat16 at run time, so `type_code` caches the number when it first meets it. The
# initial value is not -1, which is the number of every new-style dtype.
cdef atomic_int bfloat16_number = -2


cdef int32_t type_code(cnp.dtype dtype) except -2:
    """Returns the fastnorm_type of a dtype, or -1 if the kernels cannot read it."""
    global bfloat16_number
    cdef int number = dtype.type_num
    if number == cnp.NPY_FLOAT:
        return c.FASTNORM_F32
    if number == cnp.NPY_DOUBLE:
        return c.FASTNORM_F64
    if number == cnp.NPY_FLOAT16:
        return c.FASTNORM_F16
    if number == bfloat16_number:
        return c.FASTNORM_BF16
    if number == cnp.NPY_BOOL:
        return c.FASTNORM_BOOL
    if cnp.PyTypeNum_ISINTEGER(number):
        # In fastnorm.h, each signed type's code is the unsigned type's plus 1.
        return cnp.PyTypeNum_ISSIGNED(number) + (
            c.FASTNORM_U8 if dtype.itemsize == 1 else c.FASTNORM_U16 if dtype.itemsize == 2
            else c.FASTNORM_U32 if dtype.itemsize == 4 else c.FASTNORM_U64)
    if cnp.PyTypeNum_ISUSERDEF(number) and dtype.name == "bfloat16":
        bfloat16_number = number
        return c.FASTNORM_BF16
    return -1


cdef inline bint is_float(int32_t code) noexcept:
    return 0 <= code <= c.FASTNORM_BF16


cpdef object read(value, str name):
    """Calls `_inputs.read`, and raises if the kernels cannot read the element type."""
    given = _inputs.Input(value) if cnp.PyArray_CheckExact(value) else _inputs.read(value, name)
    if type_code(given.array.dtype) < 0:
        _inputs.refuse_elements(value, given.array, name)
    return given


cdef inline bint is_plain(value) except -1:
    """Whether this is exactly an ndarray, with an element type that the kernels can read."""
    return cnp.PyArray_CheckExact(value) and type_code((<cnp.ndarray>value).descr) >= 0


cdef bint is_really_masked(cnp.ndarray masked, value) except -1:
    """Whether the caller passed a masked array, or something with missing values.

    A netCDF variable converts to a masked array even if no value is missing.
    """
    return masked is value or np.ma.is_masked(masked)


cpdef cnp.ndarray without_mask(cnp.ndarray a, value, str name):
    """Returns `a`, which was read from `value`, as a plain array. Raises if its mask matters."""
    if cnp.PyArray_CheckExact(a):
        return a
    if is_really_masked(a, value):
        _inputs.refuse_mask(name)
    return np.asarray(a)


cpdef cnp.ndarray real_array(value, str name):
    """Converts an argument that must have no mask, and whose labels need no check."""
    if is_plain(value):
        return <cnp.ndarray>value
    return without_mask(read(value, name).array, value, name)


cdef cnp.dtype native(cnp.dtype dtype):
    return dtype if cnp.PyArray_ISNBO(dtype.byteorder) else dtype.newbyteorder("=")


cdef cnp.dtype native_type(cnp.ndarray a):
    return native(a.descr)


cdef cnp.dtype result_type(cnp.ndarray a):
    return native_type(a) if is_float(type_code(a.descr)) else FLOAT64


cpdef cnp.dtype float_type(dtype):
    """Checks a `dtype` argument, and returns it in native byte order."""
    cdef cnp.dtype parsed = np.dtype(dtype)
    if not is_float(type_code(parsed)):
        raise TypeError(f"dtype must be float16, bfloat16, float32 or float64, got {parsed}")
    return native(parsed)


cdef struct Order:
    int count  # the number of axes longer than 1
    int axes[c.FASTNORM_MAX_RANK]  # those axes, from the smallest stride to the largest


cdef void find_order(cnp.ndarray a, Order *order) noexcept:
    cdef int axis, place
    order.count = 0
    for axis in range(a.ndim):
        if a.shape[axis] == 1:
            continue
        place = order.count
        while place and llabs(a.strides[order.axes[place - 1]]) >= llabs(a.strides[axis]):
            order.axes[place] = order.axes[place - 1]
            place -= 1
        order.axes[place] = axis
        order.count += 1


cdef bint axes_nest(cnp.ndarray a) noexcept:
    """Whether each stride spans all the inner axes, which rules out overlapping elements."""
    cdef int64_t span = cnp.PyArray_ITEMSIZE(a)
    cdef int64_t stride
    cdef Order order
    cdef int i
    find_order(a, &order)
    for i in range(order.count):
        stride = llabs(a.strides[order.axes[i]])
        if stride < span:
            return False
        span += stride * (a.shape[order.axes[i]] - 1)
    return True


cdef cnp.NPY_ORDER order_of(cnp.ndarray a) noexcept:
    """The memory order for a result or a copy of `a`, by the same rule as in the C core.

    An array with a broadcast axis gets C order, since order K would make that axis the innermost.
    """
    cdef int axis
    for axis in range(a.ndim):
        if a.shape[axis] > 1 and a.strides[axis] == 0:
            return cnp.NPY_CORDER
    return cnp.NPY_KEEPORDER


cdef cnp.ndarray new_in_order(cnp.ndarray a, cnp.NPY_ORDER order, cnp.dtype dtype):
    """Allocates a dense array of `a`'s shape, with the user's allocator if one is installed."""
    if (cnp.PyArray_SIZE(a) < LARGE_RESULT
            or PyDataMem_GetHandler() is not <object>PyDataMem_DefaultHandler):
        Py_INCREF(dtype)
        return <cnp.ndarray>PyArray_NewLikeArray(a, order, dtype, 0)
    previous = PyDataMem_SetHandler(RESULT_HANDLER)
    try:
        Py_INCREF(dtype)
        return <cnp.ndarray>PyArray_NewLikeArray(a, order, dtype, 0)
    finally:
        PyDataMem_SetHandler(previous)


cdef inline cnp.ndarray new_like(cnp.ndarray a, cnp.dtype dtype):
    return new_in_order(a, order_of(a), dtype)


cdef cnp.ndarray native_copy(cnp.ndarray a):
    cdef cnp.ndarray copy = new_like(a, native_type(a))
    cnp.PyArray_CopyInto(copy, a)
    return copy


cdef cnp.ndarray compact_copy(cnp.ndarray a):
    """Copies into native byte order, without expanding the broadcast axes."""
    if order_of(a) == cnp.NPY_KEEPORDER:
        return native_copy(a)
    distinct = a[tuple([slice(None if a.strides[axis] else 1) for axis in range(a.ndim)])]
    return np.broadcast_to(native_copy(distinct), shape_of(a))


cdef void find_bounds(cnp.ndarray a, char **low, char **high) noexcept:
    cdef int64_t reach
    cdef int axis
    low[0] = a.data
    high[0] = a.data + cnp.PyArray_ITEMSIZE(a)
    for axis in range(a.ndim):
        reach = a.strides[axis] * (a.shape[axis] - 1)
        (low if reach < 0 else high)[0] += reach


cdef bint overlap(cnp.ndarray a, cnp.ndarray b) except -1:
    cdef char *bounds[4]
    find_bounds(a, &bounds[0], &bounds[1])
    find_bounds(b, &bounds[2], &bounds[3])
    if bounds[0] >= bounds[3] or bounds[2] >= bounds[1]:
        return False
    return np.may_share_memory(a, b, max_work=100_000)


cdef bint coincide(cnp.ndarray a, cnp.ndarray b) noexcept:
    """Whether two arrays of one shape have the same address, strides and type."""
    cdef int axis
    for axis in range(a.ndim):
        if a.shape[axis] > 1 and a.strides[axis] != b.strides[axis]:
            return False
    return (a.data == b.data and a.descr.type_num == b.descr.type_num
            and cnp.PyArray_ISNOTSWAPPED(a) == cnp.PyArray_ISNOTSWAPPED(b))


cdef bint overlaps_itself(cnp.ndarray a) except -1:
    cdef char *low
    cdef char *high
    if cnp.PyArray_IS_C_CONTIGUOUS(a) or axes_nest(a):
        return False
    find_bounds(a, &low, &high)
    if high - low < cnp.PyArray_NBYTES(a):
        return True
    # The axes interleave, as only as_strided makes them do, so compare all elements' offsets.
    steps = [np.arange(a.shape[axis]) * a.strides[axis] for axis in range(a.ndim)]
    return np.diff(np.sort(sum(np.ix_(*steps)), axis=None)).min() < a.itemsize


cdef inline c.Array description(cnp.ndarray a) except *:
    """The fastnorm_array that points into `a`, which the caller must keep alive."""
    cdef int32_t code = type_code(a.descr)
    if not cnp.PyArray_ISNOTSWAPPED(a):
        code += c.FASTNORM_SWAPPED
    return c.Array(a.data, code, a.ndim, <int64_t *>a.shape, <int64_t *>a.strides)


cdef tuple shape_of(array):
    return array.shape


cdef tuple axes_in(uint64_t axes, int rank):
    return tuple([axis for axis in range(rank) if axes & bit(axis)])


cdef tuple kept_shape(cnp.ndarray a, uint64_t reduced):
    return tuple([a.shape[axis] for axis in range(a.ndim) if not reduced & bit(axis)])
