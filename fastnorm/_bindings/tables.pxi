# The private functions for fastnorm.sklearn: extremes, quantiles, division and sparse matrices.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from fastnorm cimport _capi as c

import numpy as np


cdef Call matrix_call(x):
    cdef Call call = new_call(x, "X")
    if call.x.ndim != 2:
        raise ValueError(f"X must have 2 axes, got shape {shape_of(call.x)}")
    return call


cdef double *for_each_column(Call call, values, int64_t columns) except NULL:
    if np.shape(values) != (columns,):
        values = np.broadcast_to(values, columns)
    return call.doubles(values, (columns,), "scale_")


def extremes(x, nan_policy):
    cdef Call call = table_call(real_array(x, "X"), "X", nan_policy)
    cdef c.ArrayPtr source = call.add_x()
    cdef double least, greatest
    call.leave(c.fn_extremes(source, &least, &greatest, call.enter()))
    return least, greatest


def divide(x, divisors, double low, double high, out):
    """Divides each column by its divisor, and clips the result to [low, high].

    If `divisors` is None, each row is divided by its largest magnitude instead.
    """
    cdef Call call = matrix_call(x)
    call.add_result(0, out, None)
    cdef c.ArrayPtr source = call.add_x()
    cdef double *given = NULL
    if divisors is not None:
        given = for_each_column(call, divisors, call.x.shape[1])
    return call.finish(c.fn_divide(source, given, low, high, call.result, call.enter()))


def column_quantiles(x, q):
    """Returns a float64 row for each of `q`. A column with nothing but NaN gives NaN."""
    cdef Call call = matrix_call(x)
    call.options.nan_policy = c.FASTNORM_NAN_OMIT
    cdef cnp.ndarray wanted = fractions(q, False)
    cdef int64_t count = cnp.PyArray_SIZE(wanted)
    cdef cnp.ndarray values = np.empty((count, call.x.shape[1]))
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr result = call.describe(values)
    status = c.fastnorm_quantile(
        source, bit(0), <double *>wanted.data, count, c.FASTNORM_LINEAR, result, call.enter())
    call.leave(min(status, 0))
    return values


@cython.final
cdef class SparseTable:
    """A CSR or CSC matrix of float32 or float64, whose structure has been checked."""

    cdef c.Sparse matrix
    cdef cnp.ndarray values, indices, starts
    cdef int32_t findings  # the FN_HAS_* flags
    cdef bint holds_original  # whether `values` is the matrix's own array, and not a converted copy

    def __cinit__(self, x):
        self.values = np.require(x.data, FLOAT32 if x.dtype == FLOAT32 else FLOAT64, "CA")
        self.holds_original = self.values is x.data
        short = x.indices.dtype == x.indptr.dtype == np.int32
        self.indices, self.starts = [
            np.require(a, np.int32 if short else np.int64, "CA") for a in (x.indices, x.indptr)]
        rows, columns = x.shape
        by_row = x.format == "csr"
        if self.starts.size != (rows if by_row else columns) + 1:
            raise ValueError(f"X.indptr must fit the shape {x.shape}, got {self.starts.size} items")
        self.matrix = c.Sparse(
            by_row, rows, columns, min(self.values.size, self.indices.size), self.values.data,
            self.indices.data, self.starts.data, self.values.itemsize == 4, short)
        cdef Call call = self.call()
        call.leave(c.fn_survey_sparse(&self.matrix, &self.findings, call.enter()))

    cdef Call call(self):
        return new_call(self.values, "X")

    @property
    def has_nan(self):
        return self.findings & c.FN_HAS_NAN != 0

    @property
    def has_infinity(self):
        return self.findings & c.FN_HAS_INFINITY != 0

    @property
    def has_duplicates(self):
        return self.findings & c.FN_HAS_DUPLICATES != 0

    def moments(self, sample_weight):
        """Returns the rows of a Moments that has seen each column, without its NaN."""
        cdef Call call = self.call()
        cdef cnp.ndarray rows = np.empty((c.FASTNORM_MOMENT_ROWS, self.matrix.columns))
        cdef c.Moments moments = moments_in(rows)
        cdef double *weights = NULL
        if sample_weight is not None:
            weights = call.doubles(sample_weight, (self.matrix.rows,), "sample_weight")
        cdef bint has_nan = self.has_nan
        call.leave(c.fn_sparse_moments(&self.matrix, has_nan, weights, &moments, call.enter()))
        return rows

    def quantiles(self, q, bint skips_implicit_zeros=False):
        """As column_quantiles."""
        if self.matrix.by_row:
            raise ValueError("quantiles need compressed columns")
        cdef Call call = self.call()
        cdef cnp.ndarray wanted = fractions(q, False)
        cdef int64_t count = cnp.PyArray_SIZE(wanted)
        cdef cnp.ndarray values = np.empty((count, self.matrix.columns))
        status = c.fn_sparse_quantiles(
            &self.matrix, <double *>wanted.data, count, skips_implicit_zeros,
            <double *>values.data, call.enter())
        call.leave(min(status, 0))
        return values

    cdef tuple result_arrays(self, bint in_place, c.NewEntries *to):
        """Returns the result's data, indices and indptr, and points `to` at those to be written."""
        cdef cnp.ndarray values = self.values
        cdef cnp.ndarray indices = self.indices
        # A new matrix must share no indices with the old one, since SciPy sorts them in place.
        if in_place and self.holds_original and cnp.PyArray_ISWRITEABLE(values):
            to[0] = c.NewEntries(values.data, NULL)
            return values, indices, self.starts
        count = self.starts[-1]
        values = new_like(values[:count], values.descr)
        indices = new_like(indices[:count], indices.descr)
        to[0] = c.NewEntries(values.data, indices.data)
        return values, indices, self.starts.copy()

    def scaled(self, scales, bint multiplies, double limit, bint in_place):
        cdef Call call = self.call()
        cdef double *given = for_each_column(call, scales, self.matrix.columns)
        cdef c.NewEntries to
        arrays = self.result_arrays(in_place, &to)
        call.leave(c.fn_scale_sparse(&self.matrix, given, multiplies, limit, to, call.enter()))
        return arrays

    def normalized(self, int32_t p, bint in_place):
        """Divides each compressed row or column by its L1 or L2 norm, or for p=0 its max norm."""
        cdef Call call = self.call()
        cdef c.NewEntries to
        arrays = self.result_arrays(in_place, &to)
        call.leave(c.fn_normalize_sparse(&self.matrix, p, to, call.enter()))
        return arrays
