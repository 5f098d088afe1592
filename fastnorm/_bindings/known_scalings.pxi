# Scaling by a mean and a deviation that are known.

cimport numpy as cnp
from libc.stdint cimport int32_t

from fastnorm cimport _capi as c

import numpy as np

from fastnorm import _inputs


cdef object rescale(bint inverse, x, str name, mean, std, dtype, out):
    cdef Call call = new_call(x, name)
    if call.x is not x and (names := _inputs.column_names(x)) is not None:
        _inputs.check_names(_inputs.column_names(mean), names, "mean", 1)
        _inputs.check_names(_inputs.column_names(std), names, "std", 1)
    call.begin(0, out, dtype)
    cdef c.A source = call.source()
    cdef c.A centre = call.required(mean, "mean"), spread = call.required(std, "std")
    if inverse:
        return call.finish(
            c.fastnorm_unstandardize(source, centre, spread, call.result, call.enter()))
    return call.finish(c.fastnorm_standardize(source, centre, spread, call.result, call.enter()))


def standardize(x, mean, std, *, dtype=None, out=None):
    """Scale by known statistics: ``(x - mean) / std``, and 0 where `std` is 0.

    Parameters
    ----------
    x : array_like
        The data.
    mean, std : array_like
        They broadcast to `x` by NumPy's rules.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fastnorm.standardize(np.uint8([[10, 7], [30, 9]]), [20, 8], [5, 0], dtype=np.float32)
    array([[-2.,  0.],
           [ 2.,  0.]], dtype=float32)
    """
    return rescale(False, x, "x", mean, std, dtype, out)


def unstandardize(z, mean, std, *, dtype=None, out=None):
    """Undo a scaling by known statistics: ``z * std + mean``.

    Parameters
    ----------
    z : array_like
        The scaled data.
    mean, std : array_like
        They broadcast to `z` by NumPy's rules.
    dtype : float type, optional
        Of the result. The default is `out`'s, else `z`'s, and float64 for integers.
    out : ndarray, optional
        Receives the result. It may be `z`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fastnorm.unstandardize([-2.0, 2.0], 20, 5)
    array([10., 30.])
    """
    return rescale(True, z, "z", mean, std, dtype, out)


cdef list image_list(images):
    """The arrays of a list of images, or None for anything else."""
    if not isinstance(images, (list, tuple)):
        return None
    if not images:
        raise ValueError("images must not be an empty list, which has no shape")
    cdef list arrays = [real_array(image, "images") for image in images]
    if arrays[0].ndim != 3:
        return None
    for image in arrays:
        if type_code(image.dtype) != type_code(arrays[0].dtype):
            raise TypeError(f"images must have one type, got {arrays[0].dtype} and {image.dtype}")
    return arrays


cdef double full_scale(max_value, cnp.ndarray image) except? -1:
    cdef int32_t code = type_code(image.descr)
    if max_value is not None:
        return number(max_value, "max_value")
    if not is_float(code) and code != c.FASTNORM_U8 and code != c.FASTNORM_U16:
        raise ValueError(f"max_value must be given for images of {image.dtype}")
    return 255 if code == c.FASTNORM_U8 else 65535 if code == c.FASTNORM_U16 else 1


cdef cnp.ndarray result_outline(tuple shape):
    """An array of this shape that has one byte."""
    return np.ndarray(shape, np.uint8, bytes(1), 0, (0,) * len(shape))


def normalize_images(
    images, mean, std, *, max_value=None, layout="NHWC", result_layout="NCHW", dtype=None, out=None
):
    """Prepare images for a network, in one pass: ``(images / max_value - mean) / std``.

    Parameters
    ----------
    images : array_like, or list of array_like
        One image of 3 axes, a batch of 4, or a list of images of one shape and type, which is not
        stacked first. Crops, flips and ``image[..., ::-1]`` are read where they lie.
    mean, std : float or array_like of shape (C,)
        On the scale of ``images / max_value``. A channel whose `std` is 0 gives 0.
    max_value : float, optional
        The default is 255 for uint8, 65535 for uint16 and 1 for floats. Other types must give it.
    layout, result_layout : {"NHWC", "NCHW"}
        Whether the channels of `images`, and of the result, come last or first.
    dtype : float type, optional
        Of the result. The default is `out`'s, else float32.
    out : ndarray, optional
        Receives the result.

    Returns
    -------
    ndarray
        C-contiguous, with 3 axes for one image and 4 for a batch or a list.

    Examples
    --------
    >>> image = np.uint8([[[0, 255, 51]]])
    >>> fastnorm.normalize_images([image, image[..., ::-1]], 0.5, 0.25)[..., 0, 0].round(3)
    array([[-2. ,  2. , -1.2],
           [-1.2,  2. , -2. ]], dtype=float32)
    """
    cdef list arrays = image_list(images)
    cdef Call call = new_call(images if arrays is None else arrays[0], "images")
    cdef cnp.ndarray first = call.x
    shape = shape_of(first) if arrays is None else (len(arrays), *shape_of(first))
    if not 3 <= len(shape) <= 4:
        raise ValueError(
            f"images must be an image of 3 axes, a batch of 4 or a list of images, got {shape}")
    call.options.layout = layout_code(layout)
    cdef int32_t wanted = layout_code(result_layout, "result_layout")
    if wanted != call.options.layout:
        *batch, one, two, three = shape
        shape = (*batch, *((three, one, two) if wanted == c.FASTNORM_NCHW else (two, three, one)))
    call.x = result_outline(shape)
    call.begin(0, out, FLOAT32 if dtype is None and out is None else dtype)
    cdef double unit = full_scale(max_value, first)
    arrays = [first] if arrays is None else arrays
    cdef bytearray room = bytearray(len(arrays) * sizeof(c.Array))
    cdef c.Array *described = <c.Array *><char *>room
    cdef Py_ssize_t i, count = len(arrays)
    for i in range(count):
        if call.meets_output(arrays[i], wanted == call.options.layout and count == 1):
            arrays[i] = native_copy(arrays[i])
        described[i] = description(arrays[i])
    cdef c.A centre = call.required(mean, "mean"), spread = call.required(std, "std")
    return call.finish(c.fastnorm_normalize_images(
        described, count, centre, spread, unit, wanted, call.result, call.enter()))
