# The private functions behind QuantileTransformer and PowerTransformer in fastnorm.sklearn.
#
# `powers` is a float64 array with a row for each column: the four members of fn_power.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from fastnorm cimport _capi as c

import warnings

import numpy as np


@cython.final
cdef class QuantileMap:
    """A copy of fitted quantiles, which have a column for each feature, and of their references."""

    cdef c.QuantileMap described
    cdef cnp.ndarray quantiles, references

    def __cinit__(self, quantiles, references, bint is_normal, bint inverse):
        self.quantiles = np.array(np.transpose(quantiles), FLOAT64, order="C")
        self.references = np.array(references, FLOAT64)
        if (self.quantiles.ndim != 2 or self.references.ndim != 1
                or not 0 < len(self.references) == self.quantiles.shape[1]):
            raise ValueError(
                f"quantiles_ must have a row for each of references_, got shapes "
                f"{np.shape(quantiles)} and {np.shape(references)}")
        self.described = c.QuantileMap(
            <double *>self.quantiles.data, <double *>self.references.data, len(self.references),
            is_normal, inverse)

    cdef int check_columns(self, int64_t columns) except -1:
        if len(self.quantiles) != columns:
            raise ValueError(
                f"quantiles_ must have {columns} columns, as X has, got {len(self.quantiles)}")
        return 0

    def dense(self, x, out):
        cdef Call call = matrix_call(x)
        self.check_columns(call.x.shape[1])
        call.add_result(0, out, None)
        cdef c.ArrayPtr source = call.add_x()
        return call.finish(c.fn_map_quantiles(source, &self.described, call.result, call.enter()))

    def sparse(self, SparseTable table, bint in_place):
        if table.matrix.by_row:
            raise ValueError("quantiles need compressed columns")
        self.check_columns(table.matrix.columns)
        cdef Call call = table.call()
        cdef c.NewEntries to
        arrays = table.result_arrays(in_place, &to)
        call.leave(c.fn_map_sparse_quantiles(&table.matrix, &self.described, to, call.enter()))
        return arrays


def fit_powers(x, bint is_box_cox, bint standardizes):
    cdef Call call = matrix_call(x)
    cdef cnp.ndarray powers = np.empty((call.x.shape[1], 4))
    cdef c.ArrayPtr source = call.add_x()
    cdef c.Power *fitted = <c.Power *>powers.data
    call.leave(c.fn_fit_powers(source, is_box_cox, standardizes, fitted, call.enter()))
    return powers


def apply_powers(x, bint is_box_cox, powers, bint inverse, out):
    cdef Call call = matrix_call(x)
    call.add_result(0, out, None)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.Power *given = <c.Power *>call.doubles(powers, (call.x.shape[1], 4), "lambdas_")
    status = c.fn_apply_powers(source, is_box_cox, given, inverse, call.result, call.enter())
    call.leave(min(status, 0))
    if status > 0:
        warnings.warn(
            "Some values of the inverse-transformed data are NaN, since X has values that the "
            "transform never gives", UserWarning)
    return call.y
