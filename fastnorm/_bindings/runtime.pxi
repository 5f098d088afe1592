# The public functions that set the thread count and describe the build and the processor.

from libc.stdint cimport int64_t

from fastnorm cimport _capi as c

import os

cdef extern from "csrc/core/cache_policy.h":
    bint fn_can_stream()
    bint fn_take_streaming_flag()

__version__ = c.fastnorm_version().decode()


def set_num_threads(n):
    """Set the most threads that later calls use, in the whole process. Results do not change.

    Parameters
    ----------
    n : int or None
        From 1 to 1024. None restores the default, which honours the affinity mask, the cgroup's
        quota, ``OMP_NUM_THREADS`` and threadpoolctl. Either is a ceiling: calls that run at once
        share it, and they use fewer threads while other work holds the cores. On macOS without
        OpenMP, the default is the number of processors.

    Examples
    --------
    >>> fastnorm.set_num_threads(1)
    >>> fastnorm.get_num_threads()
    1
    >>> fastnorm.set_num_threads(None)
    """
    cdef int64_t threads = 0 if n is None else integer(n, "n")
    if n is not None and not 1 <= threads <= 1024:
        raise ValueError(f"n must be from 1 to 1024 threads, got {n}")
    c.fastnorm_set_num_threads(threads)


def get_num_threads():
    """The threads that a large call would use on a quiet machine.

    Returns
    -------
    int
        1 in a forked child, and in a build without OpenMP for a system other than macOS.

    Examples
    --------
    >>> fastnorm.get_num_threads() >= 1
    True
    """
    return c.fastnorm_get_num_threads()


def has_streamed():
    """For tests: whether a kernel has used non-temporal stores since this was last called.

    Returns None on a processor where the kernels never use them.
    """
    return fn_take_streaming_flag() if fn_can_stream() else None


def flat_addresses():
    """For fastnorm.lowlevel. The module exports no C symbol that ctypes could look up."""
    return {
        "layer_norm_f32": <size_t>c.fastnorm_layer_norm_f32,
        "rms_norm_f32": <size_t>c.fastnorm_rms_norm_f32,
        "add_rms_norm_f32": <size_t>c.fastnorm_add_rms_norm_f32,
        "rms_norm_int8_f32": <size_t>c.fastnorm_rms_norm_int8_f32,
        "softmax_f32": <size_t>c.fastnorm_softmax_f32,
    }


cdef list available_isas():
    names = []
    while c.fastnorm_available_isa(len(names)) != NULL:
        names.append(c.fastnorm_available_isa(len(names)).decode())
    return names


def info():
    """Describe this build and this processor.

    Returns
    -------
    dict
        ``isa`` is the instruction set in use, and ``isas`` lists those that this processor can
        run; the environment variable ``FASTNORM_ISA`` forces one of them at import. Also
        ``threads``, ``openmp`` and ``version``.

    Examples
    --------
    >>> fastnorm.info()["isa"] in fastnorm.info()["isas"]
    True
    """
    return {
        "isa": c.fastnorm_isa().decode(),
        "isas": available_isas(),
        "threads": get_num_threads(),
        "openmp": bool(c.fastnorm_has_openmp()),
        "version": __version__,
    }


if c.fastnorm_isa() == NULL:
    raise ValueError(
        f"FASTNORM_ISA must be one of {', '.join(available_isas())} on this processor, "
        f"got {os.environ.get('FASTNORM_ISA')!r}")
