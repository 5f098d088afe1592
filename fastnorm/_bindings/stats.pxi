# Builds the Stats object that a forward call returns.
#
# This uses the C APIs of NumPy and Python, because calling `np.empty` and the dataclass's
# constructor would take longer than normalizing one token does.

cimport numpy as cnp
from cpython.object cimport PyObject_GenericSetAttr

from fastnorm cimport _capi as c

from fastnorm._results import Stats


cdef extern from "Python.h":
    object PyType_GenericAlloc(type, Py_ssize_t)


cdef cnp.ndarray new_doubles(tuple shape, int leading=-1):
    """Allocates float64 of `shape`, with an extra first axis of length `leading` if given."""
    cdef cnp.npy_intp lengths[c.FASTNORM_MAX_RANK + 1]
    cdef int rank = leading >= 0
    lengths[0] = leading
    for length in shape:
        lengths[rank] = length
        rank += 1
    return cnp.PyArray_SimpleNew(rank, lengths, cnp.NPY_DOUBLE)


cdef bint has_shape(cnp.ndarray a, tuple shape) except -1:
    cdef int axis
    if a.ndim != len(shape):
        return False
    for axis in range(a.ndim):
        if a.shape[axis] != <cnp.npy_intp>shape[axis]:
            return False
    return True


cdef object new_stats(tuple arrays):
    """Makes a Stats from its fields' arrays. The statistics of a single slice become scalars."""
    cdef cnp.ndarray a
    cdef int i
    stats = PyType_GenericAlloc(Stats, 0)
    for i, name in enumerate(("mean", "var", "rstd", "_saved")):
        a = <cnp.ndarray>arrays[i]
        PyObject_GenericSetAttr(stats, name, a if a.ndim else cnp.PyArray_ToScalar(a.data, a))
    return stats
