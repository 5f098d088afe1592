# The Call class, which turns Python arguments into those of one C function, and its status into an
# exception or a warning.
#
# A binding makes a Call, registers the outputs (`add_result`) and then the inputs (`add_selection`,
# `add_x`, `parameter`), and calls the C function between `enter` and `leave` or `finish`.

cimport cython
cimport numpy as cnp
from cpython.pystate cimport PyThreadState
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint64_t

from fastnorm cimport _capi as c

import warnings

import numpy as np

from fastnorm import _inputs
from fastnorm._labels import Agreement
from fastnorm._results import Stats


cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *)

cdef enum:
    MOST_ARRAYS = 16
    # A call on fewer elements keeps the GIL, since releasing it could take longer than the work.
    TINY = 1 << 13

# Backward functions pass this as `dtype`: a gradient has the type of x, and `out` must match it.
cdef object OWN_TYPE = object()


cdef cnp.ndarray checked_output(value, str name, bint holds_floats=True):
    if not cnp.PyArray_CheckExact(value):
        _inputs.check_output(value, name)
    cdef cnp.ndarray a = <cnp.ndarray>value
    if holds_floats and not is_float(type_code(a.descr)):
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
    """Owns everything that the arguments of one C call point to.

    Outputs are registered first, so that an input which overlaps one can be copied.
    """

    cdef cnp.ndarray x, y
    cdef object agreement  # None until an argument has labels, dimension names or a unit
    cdef object masked, masked_out  # the masked arrays that x and `out` came as
    cdef cnp.ndarray where, weights
    cdef uint64_t axes
    cdef uint64_t parameter_axes  # the axes of x that a parameter of lower rank corresponds to
    cdef bint has_channels
    cdef c.ArrayPtr result
    cdef c.Options options
    cdef c.Stats stats
    cdef c.Running running
    cdef c.Array arrays[MOST_ARRAYS]
    cdef int array_count
    cdef cnp.ndarray output  # the first of the caller's outputs; most calls have no other
    # `alive` holds arrays that nothing else refers to. `writebacks` holds pairs of an output and
    # the temporary array that `leave` copies into it.
    cdef list more_outputs, alive, writebacks
    cdef tuple stats_arrays  # the arrays of the Stats to return
    cdef PyThreadState *released  # set while the GIL is released
    cdef char detail[c.FASTNORM_DETAIL_BYTES]

    cdef object agreement_so_far(self):
        if self.agreement is None:
            self.agreement = Agreement(shape_of(self.x))
        return self.agreement

    cdef int agree(self, labels, str name, uint64_t axes) except -1:
        """Checks an argument's labels against those of the earlier arguments.

        The argument's axes correspond to `axes` of x if there are as many. Otherwise it broadcasts.
        """
        if labels is None:
            return 0
        if self.has_channels and axes and len(labels.dims) == 2:
            axes |= bit(0)  # the parameter has shape (N, C)
        along = axes_in(axes, self.x.ndim)
        self.agreement_so_far().add(labels, name, along if len(along) == len(labels.dims) else None)
        return 0

    cdef cnp.ndarray take(self, value, str name, uint64_t axes):
        """Reads an argument and checks its labels. The array that it returns may be masked."""
        if is_plain(value):
            return <cnp.ndarray>value
        given = read(value, name)
        self.agree(given.labels, name, axes)
        return given.array

    cdef c.ArrayPtr describe(self, cnp.ndarray a) except NULL:
        cdef c.Array *array = &self.arrays[self.array_count]
        self.array_count += 1
        array[0] = description(a)
        return array

    cdef cnp.ndarray keep(self, cnp.ndarray a):
        if self.alive is None:
            self.alive = []
        self.alive.append(a)
        return a

    cdef bint meets_output(self, cnp.ndarray a, bint may_coincide) except -1:
        """Whether `a` overlaps an output. With `may_coincide`, working in place does not count."""
        if self.output is None:
            return False
        if collide(a, self.output, may_coincide):
            return True
        if self.more_outputs is not None:
            for output in self.more_outputs:
                if collide(a, <cnp.ndarray>output, may_coincide):
                    return True
        return False

    cdef c.ArrayPtr add_output(self, cnp.ndarray out, str name, cnp.ndarray temporary) except NULL:
        """Registers a caller's output. If `temporary` is given, the C core writes there first."""
        if self.meets_output(out, False):
            raise ValueError(f"{name} must not overlap another output")
        if self.output is None:
            self.output = out
        else:
            self.more_outputs = [*(self.more_outputs or ()), out]
        if temporary is None:
            return self.describe(out)
        self.writebacks = [*(self.writebacks or ()), (out, temporary)]
        return self.describe(temporary)

    cdef cnp.ndarray output_like_x(self, out, cnp.dtype dtype, str name, c.ArrayPtr *described):
        """Allocates a result of x's shape, or checks and registers `out` as that result.

        If `dtype` is None, the result has the type of `out`, or else the default for x.
        """
        cdef cnp.ndarray y
        if out is None:
            y = new_like(self.x, result_type(self.x) if dtype is None else dtype)
            described[0] = self.describe(y)
        else:
            if self.masked is not None and _inputs.is_masked(out):
                self.masked_out = out
                out = np.asarray(out)
            y = checked_output(out, name, dtype is None or is_float(type_code(dtype)))
            check_shape(y, self.x, name)
            if dtype is not None:
                check_type(y, dtype, name)
            described[0] = self.add_output(y, name, None)
        if self.masked is None:
            return y
        return _inputs.with_mask(y, self.masked) if self.masked_out is None else self.masked_out

    cdef int add_result(self, uint64_t axes, out, dtype) except -1:
        """Sets the reduced axes and the main result. `dtype` is the caller's, or OWN_TYPE."""
        self.axes = self.parameter_axes = axes
        if dtype is not None:
            dtype = result_type(self.x) if dtype is OWN_TYPE else float_type(dtype)
        self.y = self.output_like_x(out, <cnp.dtype>dtype, "out", &self.result)
        return 0

    cdef int add_scaled_result(self, uint64_t axes, out, dtype) except -1:
        """The same for a scaling that also gives uint8 and uint16.

        Only `dtype` chooses those. An integer `out` alone is more likely a mistake.
        """
        if dtype is None:
            if isinstance(out, np.ndarray) and out.dtype.char in "BH":
                raise TypeError(
                    f"out must have a float type, got {out.dtype}; to round the result to it, "
                    f"pass dtype=np.{out.dtype.name}")
            return self.add_result(axes, out, None)
        cdef cnp.dtype parsed = np.dtype(dtype)
        if not is_float(type_code(parsed)) and parsed.char not in "BH":
            raise TypeError(
                f"dtype must be float16, bfloat16, float32, float64, uint8 or uint16, got {parsed}")
        self.axes = self.parameter_axes = axes
        self.y = self.output_like_x(out, native(parsed), "out", &self.result)
        return 0

    cdef int add_selection(self, where, weights=None, axis=None) except -1:
        """Registers `where` and `weights`. Call it after the outputs are registered.

        An element is left out if it is masked in x, in `where` or in `weights`.
        """
        if where is not None:
            self.where = self.take(where, "where", 0)
            if self.where.descr.type_num != cnp.NPY_BOOL:
                _inputs.refuse_where(where, self.where)
            if not cnp.PyArray_CheckExact(self.where):
                self.where = np.asarray(self.where.filled(False))
        if self.masked is not None and np.ma.getmask(self.masked) is not np.ma.nomask:
            present = np.array(self.masked.mask)
            np.logical_not(present, out=present)
            if where is not None:
                try:
                    present &= self.where
                except ValueError:
                    present = self.where  # the C core reports the wrong shape
            self.where = present
        if self.where is not None:
            self.options.where = self.add_input(self.where, False)
        if weights is not None:
            self.weights = self.frequencies(weights, axis)
            self.options.weights = self.add_input(self.weights, False)
        return 0

    cdef cnp.ndarray frequencies(self, weights, axis):
        """Reads frequency weights, and returns them in a shape that broadcasts to x.

        As in np.average, they may have the shape of the reduced axes, in the order of `axis`.
        """
        cdef int rank = self.x.ndim
        a, labels = weights, None
        if not is_plain(weights):
            given = read(weights, "weights")
            a = np.asarray(np.ma.filled(given.array, 0))
            labels = given.labels
        along = axes_in(self.axes, rank)
        if isinstance(axis, tuple):
            along = [axis_index(each, rank, "axis") for each in axis]
        if not has_shape(a, tuple([self.x.shape[i] for i in along])):
            along = None
        if labels is not None:
            self.agreement_so_far().add(labels, "weights", along)
        if along is None:
            return a
        ascending = a.transpose([along.index(i) for i in sorted(along)])
        return ascending[(*[slice(None) if i in along else None for i in range(rank)], ...)]

    cdef c.ArrayPtr add_input(self, cnp.ndarray a, bint may_coincide) except NULL:
        """Registers an input of any alignment and byte order, copied if it overlaps an output."""
        return self.describe(self.keep(native_copy(a) if self.meets_output(a, may_coincide) else a))

    cdef c.ArrayPtr add_x(self) except NULL:
        """Registers x as an input."""
        if self.meets_output(self.x, True):
            self.x = native_copy(self.x)
        return self.describe(self.x)

    cdef c.ArrayPtr input_like_x(self, value, str name) except NULL:
        """Registers an input of x's shape. If x is masked, its own masked values count as 0."""
        cdef cnp.ndarray a = self.take(value, name, 0)
        a = without_mask(a, value, name) if self.masked is None else np.ma.filled(a, 0)
        check_shape(a, self.x, name)
        return self.add_input(a, True)

    cdef c.ArrayPtr parameter(self, value, str name) except? NULL:
        """Registers an optional input, such as a weight. The C core checks its shape."""
        if value is None:
            return NULL
        cdef cnp.ndarray a = without_mask(self.take(value, name, self.parameter_axes), value, name)
        if not cnp.PyArray_ISNOTSWAPPED(a) or self.meets_output(a, False):
            a = compact_copy(a)
        return self.describe(a if a is value else self.keep(a))

    cdef c.ArrayPtr required(self, value, str name) except NULL:
        if value is None:
            raise TypeError(f"{name} must be an array, got None")
        return self.parameter(value, name)

    cdef object gradient(self, parameter, c.ArrayPtr *described):
        """Allocates the gradient of an optional parameter, and describes it in `described`."""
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
        """Returns a pointer to an input as dense float64, converting it if necessary."""
        cdef cnp.ndarray a = real_array(value, name)
        if not has_shape(a, shape):
            raise ValueError(f"{name} must have shape {shape}, got {shape_of(a)}")
        if a.descr is not FLOAT64 or not cnp.PyArray_ISCARRAY_RO(a) or self.meets_output(a, False):
            a = np.array(a, FLOAT64, order="C")
        return <double *>self.keep(a).data

    cdef c.Stats *stats_out(self, tuple shape, int saved) except NULL:
        """Allocates a forward call's statistics, with `saved` extra values for each slice."""
        cdef cnp.ndarray mean = new_doubles(shape)
        cdef cnp.ndarray var = new_doubles(shape)
        cdef cnp.ndarray rstd = new_doubles(shape)
        cdef cnp.ndarray more = new_doubles(shape, saved)
        self.stats = c.Stats(<double *>mean.data, <double *>var.data, <double *>rstd.data, NULL)
        if saved:
            self.stats.saved = <double *>more.data
        self.stats_arrays = mean, var, rstd, more
        return &self.stats

    cdef c.Stats *stats_in(self, stats, tuple shape, int saved) except? NULL:
        """Checks the Stats that a backward call was given, and points to their arrays."""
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
        """Returns the C call's options, and releases the GIL if the call is large.

        Nothing between this and `leave` may touch Python, so it must be the call's last argument.
        """
        self.options.detail = self.detail
        if self.x is not None and cnp.PyArray_SIZE(self.x) >= TINY:
            self.released = PyEval_SaveThread()
        return &self.options

    cdef str layout_hint(self):
        """A hint for the error message, if a parameter would fit the other layout."""
        if not self.has_channels:
            return ""
        cdef bint first = self.options.layout == c.FASTNORM_NCHW
        cdef int64_t own = self.x.shape[1]
        cdef int64_t other = self.x.shape[self.x.ndim - 1]
        cdef int i
        if not first:
            own, other = other, own
        for i in range(self.array_count):
            if self.arrays[i].rank == 1 and self.arrays[i].shape[0] == other != own:
                place, layout = ("the last axis", "NHWC") if first else ("axis 1", "NCHW")
                return f"; for channels on {place}, pass layout={layout!r}"
        return ""

    cdef int leave(self, c.Status status, int stacklevel=1) except -1:
        """Takes the GIL back, raises for an error, completes the outputs, and issues warnings."""
        if self.released != NULL:
            PyEval_RestoreThread(self.released)
        if status < 0:
            error = (MemoryError if status == c.FASTNORM_ERROR_MEMORY
                     else TypeError if status == c.FASTNORM_ERROR_TYPE else ValueError)
            raise error(self.detail.decode() + self.layout_hint())
        if self.writebacks is not None:
            for out, temporary in self.writebacks:
                cnp.PyArray_CopyInto(out, temporary)
        if self.masked_out is not None and self.masked_out is not self.masked:
            self.masked_out.mask = np.ma.getmask(self.masked)
        if status > 0:
            warnings.warn(c.fastnorm_status_message(status).decode(), RuntimeWarning, stacklevel)
        return 0

    cdef object finish(self, c.Status status):
        """Calls `leave`, and returns the result, with its Stats if they were asked for."""
        self.leave(status)
        if self.stats_arrays is None:
            return self.y
        return self.y, new_stats(self.stats_arrays)


cdef bint collide(cnp.ndarray a, cnp.ndarray output, bint may_coincide) except -1:
    if may_coincide and cnp.PyArray_SAMESHAPE(a, output) and coincide(a, output):
        return False
    return overlap(a, output)


cdef Call maskable_call(x, str name):
    """Starts a call of a function that accepts a masked x."""
    cdef Call call = Call.__new__(Call)
    if is_plain(x):
        call.x = <cnp.ndarray>x
        return call
    given = read(x, name)
    call.x = np.asarray(given.array)
    call.agree(given.labels, name, 0)
    if _inputs.is_masked(given.array):
        call.masked = given.array
    return call


cdef Call new_call(x, str name):
    """Starts a call of a function that refuses a masked x."""
    cdef Call call = maskable_call(x, name)
    if call.masked is not None:
        call.x = without_mask(call.masked, x, name)
        call.masked = None
    return call


cdef inline Call activated(Call call, activation, negative_slope):
    if activation is not None:
        call.options.activation = choice(activation, ACTIVATIONS, "activation")
        call.options.negative_slope = number(negative_slope, "negative_slope")
    return call
