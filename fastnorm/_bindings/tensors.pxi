# Describes PyTorch's tensors to the C API, and runs kernels on PyTorch's threads.
#
# Nothing here is compiled against PyTorch. Tensors are read through DLPack's C exchange table and
# two functions of PyTorch's stable C API, all of which are looked up at run time.

from cpython.exc cimport PyErr_Clear
from cpython.long cimport PyLong_AsVoidPtr
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from fastnorm cimport _capi as c


cdef extern from "_bindings/borrowed_threads.h":
    ctypedef struct borrowed_team:
        uintptr_t entry
        int32_t threads

    void use_borrowed_team(c.Options *, borrowed_team *)

cdef extern from "_bindings/dlpack.h":
    enum:
        DL_MAJOR_VERSION
        DL_CPU
        DL_FLOAT
        DL_BFLOAT

    ctypedef struct dl_tensor:
        char *data
        int32_t device_type, rank
        uint8_t code, bits
        const int64_t *shape
        const int64_t *strides
        uint64_t byte_offset

    ctypedef struct dl_exchange:
        uint32_t major
        int (*describe)(void *, dl_tensor *) noexcept

cdef enum:
    MOST_TENSORS = 16
    MOST_THREADS = 1024

# A getter of PyTorch's stable C API. It takes an at::Tensor, which is one pointer to a TensorImpl.
ctypedef int32_t (*TensorGetter)(void **, int64_t *) noexcept

cdef dl_exchange *exchange
cdef TensorGetter get_storage_size, get_storage_offset
cdef uintptr_t team_entry
cdef object Tensor, Parameter, is_negated, empty_like, torch_threads, ROW_MAJOR


cdef TensorGetter find_getter(torch, str name) except NULL:
    import ctypes
    function = ctypes.CDLL(torch._C.__file__)[name]
    return <TensorGetter>PyLong_AsVoidPtr(ctypes.cast(function, ctypes.c_void_p).value)


cdef inline void **handle(tensor) noexcept:
    """The address of the at::Tensor, which follows the object header in a THPVariable."""
    return <void **>(<PyObject *>tensor + 1)


def bind_torch(torch):
    """Looks up what is needed from PyTorch. It must be called before any function on tensors."""
    global exchange, Tensor, Parameter, is_negated, empty_like, torch_threads, ROW_MAJOR
    global get_storage_size, get_storage_offset
    capsule = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    if capsule is not None:
        exchange = <dl_exchange *>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
    if exchange == NULL or exchange.major != DL_MAJOR_VERSION:
        raise ImportError(
            f"fastnorm.torch needs the DLPack 1 table of PyTorch 2.13, got {torch.__version__}")
    probe = torch.Tensor()
    if handle(probe)[0] != PyLong_AsVoidPtr(probe._cdata):
        raise ImportError(
            f"fastnorm.torch needs the tensor objects of PyTorch 2.13, got {torch.__version__}")
    Tensor = torch.Tensor
    Parameter = torch.nn.Parameter
    is_negated = torch.Tensor.is_neg
    empty_like, torch_threads = torch.empty_like, torch.get_num_threads
    ROW_MAJOR = torch.contiguous_format
    # Getting these two values through Python methods would slow a small call down.
    get_storage_size = find_getter(torch, "aoti_torch_get_storage_size")
    get_storage_offset = find_getter(torch, "aoti_torch_get_storage_offset")


def borrow_team(uintptr_t entry):
    """Makes calls on tensors use the GOMP_parallel at this address, or fastnorm's own for 0."""
    global team_entry
    team_entry = entry


# Owns everything that the arguments of one C call point to. Shapes and strides are copied into
# `numbers`, because resizing a tensor may free its own.
cdef struct TensorCall:
    c.Options options
    borrowed_team team
    bint is_refused
    int array_count, number_count
    c.Array arrays[MOST_TENSORS]
    int64_t numbers[MOST_TENSORS * 2 * c.FASTNORM_MAX_RANK]


cdef inline void start(TensorCall *call) noexcept:
    memset(&call.options, 0, sizeof(c.Options))
    call.options.size = sizeof(c.Options)
    call.is_refused = call.array_count = call.number_count = 0


cdef inline c.ArrayPtr refuse(TensorCall *call) noexcept:
    call.is_refused = True
    return NULL


cdef c.ArrayPtr own_tensor(TensorCall *call, tensor) noexcept:
    """Describes a tensor. Refuses the call unless it is a non-empty strided CPU float tensor.

    It is called directly only on tensors that we allocated, which need no further checks.
    """
    cdef dl_tensor t
    if exchange.describe(<void *>tensor, &t):
        PyErr_Clear()
        return refuse(call)
    cdef int32_t code = -1
    cdef int32_t axis
    if t.code == DL_FLOAT:
        code = (
            c.FASTNORM_F32 if t.bits == 32 else c.FASTNORM_F64 if t.bits == 64 else c.FASTNORM_F16)
    elif t.code == DL_BFLOAT:
        code = c.FASTNORM_BF16
    if code < 0 or t.device_type != DL_CPU or t.rank > c.FASTNORM_MAX_RANK:
        return refuse(call)
    cdef int64_t *shape = &call.numbers[call.number_count]
    cdef int64_t *strides = shape + t.rank
    for axis in range(t.rank):
        if t.shape[axis] == 0:
            return refuse(call)
        shape[axis], strides[axis] = t.shape[axis], t.strides[axis] * (t.bits // 8)
    cdef c.Array *array = &call.arrays[call.array_count]
    array[0] = c.Array(t.data + t.byte_offset, code, t.rank, shape, strides)
    call.array_count += 1
    call.number_count += 2 * t.rank
    return array


cdef c.ArrayPtr given_tensor(TensorCall *call, tensor) except? NULL:
    """Describes an optional tensor from the caller.

    DLPack reveals neither a subclass nor a lazy negation, so both are checked here, and refused.
    """
    if tensor is None:
        return NULL
    if type(tensor) is not Tensor and type(tensor) is not Parameter or is_negated(tensor):
        return refuse(call)
    cdef c.ArrayPtr a = own_tensor(call, tensor)
    return a if a != NULL and has_memory(tensor, a) else refuse(call)


cdef bint has_memory(tensor, c.ArrayPtr a) except -1:
    """False for a ZeroTensor or a functional tensor, whose address is an offset from null.

    A storage that is too short is an error, since PyTorch's operators would read past its end.
    """
    cdef int64_t size, offset
    if get_storage_size(handle(tensor), &size) or get_storage_offset(handle(tensor), &offset):
        return False
    cdef int64_t before = offset * element_bytes(a)
    cdef int64_t needed = before + (end_of(a) - <char *>a.data)
    if needed > size:
        raise RuntimeError(
            f"a tensor of shape {tuple(tensor.shape)} needs {needed} bytes of storage, but has "
            f"{size}; its storage was freed or shrunk")
    return <uintptr_t>a.data != <uintptr_t>before


def check_storage(tensor):
    """Raises a RuntimeError for a tensor that reaches past the end of its storage."""
    cdef TensorCall call
    start(&call)
    given_tensor(&call, tensor)


cdef inline int64_t element_bytes(c.ArrayPtr a) noexcept:
    return 4 if a.type == c.FASTNORM_F32 else 8 if a.type == c.FASTNORM_F64 else 2


cdef int64_t element_count(c.ArrayPtr a) noexcept:
    cdef int64_t count = 1
    cdef int axis
    for axis in range(a.rank):
        count *= a.shape[axis]
    return count


cdef bint is_row_major(c.ArrayPtr a) noexcept:
    """Whether the strides are exactly those of a dense row-major array.

    Axes of length 1 count too, since PyTorch may infer another memory format from their strides.
    """
    cdef int64_t span = element_bytes(a)
    cdef int axis
    for axis in range(a.rank - 1, -1, -1):
        if a.strides[axis] != span:
            return False
        span *= a.shape[axis]
    return True


cdef bint ends_with(c.ArrayPtr a, const int64_t *shape, int32_t rank) noexcept:
    cdef int axis
    if rank > a.rank:
        return False
    for axis in range(rank):
        if a.shape[a.rank - rank + axis] != shape[axis]:
            return False
    return True


cdef char *end_of(c.ArrayPtr a) noexcept:
    cdef char *end = <char *>a.data + element_bytes(a)
    cdef int axis
    for axis in range(a.rank):
        end += a.strides[axis] * (a.shape[axis] - 1)
    return end


cdef bint stands_alone(TensorCall *call, c.ArrayPtr a) noexcept:
    """Whether a vector overlaps neither itself nor another tensor of the call."""
    cdef int i
    cdef c.ArrayPtr other
    for i in range(call.array_count):
        other = &call.arrays[i]
        if other != a and <char *>a.data < end_of(other) and <char *>other.data < end_of(a):
            return False
    return a.shape[0] == 1 or a.strides[0] != 0


cdef PyThreadState *enter_kernel(TensorCall *call, c.ArrayPtr x) except? NULL:
    """Releases the GIL if the call is large. Nothing may touch Python until `leave_kernel`."""
    if element_count(x) < TINY:
        return NULL
    call.team = borrowed_team(team_entry, min(<int32_t>torch_threads(), MOST_THREADS))
    use_borrowed_team(&call.options, &call.team)
    return PyEval_SaveThread()


cdef bint leave_kernel(PyThreadState *released, c.Status status) except -1:
    """Takes the GIL back, and returns False if the kernel refused its arguments."""
    if released != NULL:
        PyEval_RestoreThread(released)
    if status == c.FASTNORM_ERROR_MEMORY:
        raise MemoryError(c.fastnorm_status_message(status).decode())
    if status > 0:
        warnings.warn(c.fastnorm_status_message(status).decode(), RuntimeWarning, 1)
    return status >= 0
