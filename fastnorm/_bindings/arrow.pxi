# Hands the columns of a result to polars through the Arrow C data interface, without a copy.
#
# polars' own constructor takes several microseconds for each column. In a wide frame that is
# longer than the kernels take.

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport (
    PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer, PyCapsule_New,
    PyCapsule_SetContext)
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int64_t
from libc.string cimport strcmp

import numpy as np

# The interface defines these two layouts.
cdef struct ArrowSchema:
    const char *format
    const char *name
    const char *metadata
    int64_t flags
    int64_t n_children
    ArrowSchema **children
    ArrowSchema *dictionary
    void (*release)(ArrowSchema *) noexcept nogil
    void *private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void **buffers
    ArrowArray **children
    ArrowArray *dictionary
    void (*release)(ArrowArray *) noexcept nogil
    void *private_data

ctypedef fused ArrowNode:
    ArrowSchema
    ArrowArray

cdef struct ArrowColumn:
    ArrowSchema schema
    ArrowArray array
    const void *buffers[2]  # a bit for each valid element, and the values

cdef enum:
    ARROW_NULLABLE = 2

cdef dict ARROW_FORMATS = {"e": b"e", "f": b"f", "d": b"g", "B": b"C", "H": b"S"}


cdef void release_node(ArrowNode *node) noexcept:
    """A consumer may move a child out and release it later, so each node holds the owner."""
    if node.release == NULL:
        return
    for i in range(node.n_children):
        release_node(node.children[i])
    node.release = NULL
    Py_DECREF(<object>node.private_data)


cdef void release_schema(ArrowSchema *schema) noexcept with gil:
    release_node(schema)


cdef void release_array(ArrowArray *array) noexcept with gil:
    release_node(array)


cdef void close_capsule(object capsule) noexcept:
    """Releases a node that no consumer has taken, and then the memory that it lies in."""
    cdef const char *name = PyCapsule_GetName(capsule)
    if not strcmp(name, "arrow_schema"):
        release_node(<ArrowSchema *>PyCapsule_GetPointer(capsule, name))
    else:
        release_node(<ArrowArray *>PyCapsule_GetPointer(capsule, name))
    Py_DECREF(<object>PyCapsule_GetContext(capsule))


cdef object owning_capsule(void *node, const char *name, owner):
    capsule = PyCapsule_New(node, name, close_capsule)
    Py_INCREF(owner)
    PyCapsule_SetContext(capsule, <void *>owner)
    return capsule


@cython.final
cdef class ArrowColumns:
    """The columns of a matrix as one Arrow struct array.

    `validity` maps the number of a column that has nulls to a bool for each row.
    """

    cdef cnp.ndarray values
    cdef list names
    cdef dict bitmaps
    cdef bytes format

    def __cinit__(self, values, names, dict validity):
        self.values = np.asfortranarray(values)
        if self.values.dtype.char not in ARROW_FORMATS:
            raise TypeError(f"dtype must be one that polars has, got {self.values.dtype}")
        self.format = ARROW_FORMATS[self.values.dtype.char]
        self.names = [name.encode() for name in names]
        self.bitmaps = {i: np.packbits(valid, bitorder="little") for i, valid in validity.items()}

    def __arrow_c_array__(self, requested_schema=None):
        cdef int64_t rows = self.values.shape[0]
        cdef int64_t count = self.values.shape[1]
        # The last of the columns stands for the struct.
        cdef cnp.ndarray memory = np.zeros((count + 1) * sizeof(ArrowColumn), np.uint8)
        cdef cnp.ndarray children = np.empty((2, count), np.uintp)
        cdef ArrowColumn *columns = <ArrowColumn *>memory.data
        cdef ArrowColumn *whole = columns + count
        cdef ArrowColumn *column
        cdef int64_t i
        owner = self, memory, children
        whole.schema.children = <ArrowSchema **>children.data
        whole.array.children = <ArrowArray **>children.data + count
        for i in range(count + 1):
            column = columns + i
            column.schema.private_data = column.array.private_data = <void *>owner
            Py_INCREF(owner)
            Py_INCREF(owner)
            column.schema.release = release_schema
            column.array.release = release_array
            column.array.length = rows
            column.array.buffers = column.buffers
        for i in range(count):
            column = columns + i
            column.schema.format = self.format
            column.schema.name = <bytes>self.names[i]
            column.schema.flags = ARROW_NULLABLE
            column.array.n_buffers = 2
            column.buffers[1] = self.values.data + i * rows * cnp.PyArray_ITEMSIZE(self.values)
            whole.schema.children[i] = &column.schema
            whole.array.children[i] = &column.array
        for i, bitmap in self.bitmaps.items():
            columns[i].buffers[0] = (<cnp.ndarray>bitmap).data
            columns[i].array.null_count = -1  # not counted
        whole.schema.format = "+s"
        whole.schema.name = ""
        whole.schema.n_children = whole.array.n_children = count
        whole.array.n_buffers = 1
        return (
            owning_capsule(&whole.schema, "arrow_schema", owner),
            owning_capsule(&whole.array, "arrow_array", owner))
