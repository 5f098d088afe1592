# One call of the C API, from Python's objects and back.

cimport cython
cimport numpy as cnp
from cpython.pystate cimport PyThreadState
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastnorm cimport _capi as c

import warnings

import numpy as np

from fastnorm._results import Stats


cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *)

cdef extern from "_bindings/borrowed_threads.h":
    void use_borrowed_threads(c.Options *)

cdef enum:
    MOST_ARRAYS = 16
    TINY = 1 << 13  # elements; fewer take less time than handing over the GIL can


cdef cnp.ndarray checked_output(value, str name):
    if not cnp.PyArray_CheckExact(value):
        refuse_special_array(value, name)
        if not cnp.PyArray_Check(value):
            raise TypeError(f"{name} must be a NumPy array, got {type(value).__name__}")
    cdef cnp.ndarray a = <cnp.ndarray>value
    if not is_float(type_code(a.descr)):
        raise TypeError(f"{name} must have a float type, got {a.dtype}")
    if not cnp.PyArray_ISWRITEABLE(a):
        raise ValueError(f"{name} must be writable, got a read-only array")
    if overlaps_itself(a):
        raise ValueError(f"{name} must not overlap itself, got strides {value.strides}")
    return a


cdef int check_type(cnp.ndarray out, cnp.dtype dtype, str name) except -1:
    if type_code(out.descr) != type_code(dtype):
        raise TypeError(f"{name} must have the result's type {dtype}, got {out.dtype}")
    return 0


cdef int check_shape(cnp.ndarray a, cnp.ndarray like, str name) except -1:
    if not cnp.PyArray_SAMESHAPE(a, like):
        raise ValueError(f"{name} must have shape {shape_of(like)}, got {shape_of(a)}")
    return 0


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
cdef class Call:
    """Holds what the C arguments point to.

    Outputs are registered first, so that an input which overlaps one can be copied.
    """

    cdef cnp.ndarray x, y
    cdef uint64_t axes
    cdef bint sums_slices  # into the gradient of a parameter
    cdef c.A result  # y, or what stands in for it
    cdef c.Options options
    cdef c.CStats stats
    cdef c.Running running
    cdef c.Array arrays[MOST_ARRAYS]
    cdef int array_count
    cdef cnp.ndarray output  # the first of the caller's outputs; most calls have no other
    cdef list more_outputs, alive, stand_ins
    cdef tuple reported  # the arrays of the Stats to return
    cdef PyThreadState *released
    cdef char detail[c.FASTNORM_DETAIL_BYTES]

    cdef c.A describe(self, cnp.ndarray a) except NULL:
        cdef c.Array *array = &self.arrays[self.array_count]
        self.array_count += 1
        array[0] = c.Array(
            a.data, type_code(a.descr), a.ndim, <int64_t *>a.shape, <int64_t *>a.strides)
        return array

    cdef cnp.ndarray keep(self, cnp.ndarray a):
        if self.alive is None:
            self.alive = []
        self.alive.append(a)
        return a

    cdef bint meets_output(self, cnp.ndarray a, bint may_coincide) except -1:
        if self.output is None:
            return False
        if collide(a, self.output, may_coincide):
            return True
        if self.more_outputs is not None:
            for output in self.more_outputs:
                if collide(a, <cnp.ndarray>output, may_coincide):
                    return True
        return False

    cdef inline bint takes(self, cnp.ndarray a) noexcept:
        return lies_well(a, self.x, self.axes, self.sums_slices)

    cdef int reduce(self, uint64_t axes) except -1:
        self.axes = axes
        if not self.takes(self.x):
            # Order K would make a broadcast axis the innermost.
            order = "C" if 0 in (<object>self.x).strides else "K"
            self.x = self.x.astype(native_type(self.x), order=order)
        return 0

    cdef c.A writes(self, cnp.ndarray out, str name, cnp.ndarray stand_in) except NULL:
        """Registers one of the caller's outputs, and the array that is copied into it, if any."""
        if self.meets_output(out, False):
            raise ValueError(f"{name} must not overlap another output")
        if self.output is None:
            self.output = out
        else:
            self.more_outputs = [*(self.more_outputs or ()), out]
        if stand_in is None:
            return self.describe(out)
        self.stand_ins = [*(self.stand_ins or ()), (out, stand_in)]
        return self.describe(stand_in)

    cdef cnp.ndarray produce(self, out, cnp.dtype dtype, str name, c.A *described):
        """A result of x's shape."""
        cdef cnp.ndarray y
        if out is None:
            y = new_like(self.x, dtype)
            described[0] = self.describe(y)
            return y
        y = checked_output(out, name)
        check_shape(y, self.x, name)
        check_type(y, dtype, name)
        direct = self.takes(y)
        described[0] = self.writes(y, name, None if direct else new_like(self.x, dtype))
        return y

    cdef int begin(self, uint64_t axes, out) except -1:
        self.reduce(axes)
        self.y = self.produce(out, result_type(self.x), "out", &self.result)
        return 0

    cdef c.A source(self) except NULL:
        if self.meets_output(self.x, True):
            self.x = copy_like(self.x, self.x)
        return self.describe(self.x)

    cdef c.A companion(self, value, str name) except NULL:
        """An input of x's shape."""
        cdef cnp.ndarray a = real_array(value, name)
        check_shape(a, self.x, name)
        if not self.takes(a) or self.meets_output(a, True):
            a = copy_like(a, self.x)
        return self.describe(a if a is value else self.keep(a))

    cdef c.A parameter(self, value, str name) except? NULL:
        """An optional input of any strides. The C core checks its shape."""
        if value is None:
            return NULL
        cdef cnp.ndarray a = real_array(value, name)
        if not is_native(a) or self.meets_output(a, False):
            a = copy_like(a, a)
        return self.describe(a if a is value else self.keep(a))

    cdef c.A required(self, value, str name) except NULL:
        if value is None:
            raise TypeError(f"{name} must be an array, got None")
        return self.parameter(value, name)

    cdef object gradient(self, parameter, c.A *described):
        described[0] = NULL
        if parameter is None:
            return None
        cdef cnp.ndarray a = real_array(parameter, "")
        cdef cnp.dtype dtype = result_type(a)
        Py_INCREF(dtype)
        gradient = PyArray_NewLikeArray(a, cnp.NPY_CORDER, dtype, 0)
        described[0] = self.describe(gradient)
        return gradient

    cdef double *doubles(self, value, tuple shape, str name) except NULL:
        """A dense float64 input."""
        cdef cnp.ndarray a = real_array(value, name)
        if not has_shape(a, shape):
            raise ValueError(f"{name} must have shape {shape}, got {shape_of(a)}")
        if a.descr is not FLOAT64 or not cnp.PyArray_ISCARRAY_RO(a) or self.meets_output(a, False):
            a = np.array(a, FLOAT64, order="C")
        return <double *>self.keep(a).data

    cdef c.CStats *report(self, tuple shape, int saved) except NULL:
        """Room for the statistics of a forward call, with `saved` more values for each slice."""
        cdef cnp.ndarray mean = new_doubles(shape), var = new_doubles(shape)
        cdef cnp.ndarray rstd = new_doubles(shape), more = new_doubles(shape, saved)
        self.stats = c.CStats(<double *>mean.data, <double *>var.data, <double *>rstd.data, NULL)
        if saved:
            self.stats.saved = <double *>more.data
        self.reported = mean, var, rstd, more
        return &self.stats

    cdef c.CStats *recall(self, stats, tuple shape, int saved) except? NULL:
        if stats is None:
            return NULL
        if not isinstance(stats, Stats):
            raise TypeError(
                f"stats must be what return_stats=True gave, got {type(stats).__name__}")
        self.stats.mean = self.doubles(stats.mean, shape, "stats.mean")
        self.stats.rstd = self.doubles(stats.rstd, shape, "stats.rstd")
        if len(stats._saved) != saved:
            raise ValueError("stats must come from the same norm's forward call")
        if saved:
            self.stats.saved = self.doubles(stats._saved, (saved, *shape), "stats")
        return &self.stats

    cdef inline c.Options *enter(self) noexcept:
        """Nothing between this and `leave` may touch Python."""
        self.options.detail = self.detail
        if self.x is not None and cnp.PyArray_SIZE(self.x) >= TINY:
            use_borrowed_threads(&self.options)
            self.released = PyEval_SaveThread()
        return &self.options

    cdef int leave(self, c.Status status, int stacklevel=1) except -1:
        if self.released != NULL:
            PyEval_RestoreThread(self.released)
        if status < 0:
            error = (MemoryError if status == c.FASTNORM_ERROR_MEMORY
                     else TypeError if status == c.FASTNORM_ERROR_TYPE else ValueError)
            raise error(self.detail.decode())
        if self.stand_ins is not None:
            for out, stand_in in self.stand_ins:
                cnp.PyArray_CopyInto(out, stand_in)
        if status > 0:
            warnings.warn(c.fastnorm_status_message(status).decode(), RuntimeWarning, stacklevel)
        return 0

    cdef object finish(self, c.Status status):
        """What a forward call returns."""
        self.leave(status)
        if self.reported is None:
            return self.y
        return self.y, new_stats(self.reported)


cdef bint collide(cnp.ndarray a, cnp.ndarray output, bint may_coincide) except -1:
    if may_coincide and cnp.PyArray_SAMESHAPE(a, output) and coincide(a, output):
        return False
    return overlap(a, output)


cdef Call new_call(x, str name, activation):
    cdef Call call = Call.__new__(Call)
    call.x = real_array(x, name)
    if activation is not None:
        call.options.activation = choice(activation, ACTIVATIONS, "activation")
    return call
