# Scaling by a mean and a standard deviation that the caller gives, for tables and for images.

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from fastnorm cimport _capi as c

import numpy as np

from fastnorm import _inputs

cdef enum:
    # More channels than this suggest that `layout` is wrong.
    MOST_COLOURS = 4
    # A larger std suggests that it was meant for raw pixels, and not for values from 0 to 1.
    LARGEST_UNIT_STD = 8


cdef object statistic(Call call, value, str name):
    """Reads `mean` or `std`. Where it is masked, the result will be masked too."""
    if value is None:
        return None
    cdef cnp.ndarray a = call.take(value, name, 0)
    if cnp.PyArray_CheckExact(a):
        return a
    if is_really_masked(a, value):
        data = call.x if call.masked is None else call.masked
        call.masked = _inputs.also_masked_by(data, a, name)
    return np.asarray(a)


cdef object rescale(bint inverse, x, str name, mean, std, clip, dtype, out):
    cdef Call call = maskable_call(x, name)
    if call.masked is not None and not is_really_masked(call.masked, x):
        call.masked = None
    mean = statistic(call, mean, "mean")
    std = statistic(call, std, "std")
    call.add_scaled_result(0, out, dtype)
    cdef c.ArrayPtr source = call.add_x()
    cdef c.ArrayPtr centre = call.required(mean, "mean")
    cdef c.ArrayPtr spread = call.required(std, "std")
    if inverse:
        return call.finish(
            c.fastnorm_unstandardize(source, centre, spread, call.result, call.enter()))
    cdef c.Interval limits
    cdef c.Interval *given = limits_of(clip, &limits)
    return call.finish(
        c.fastnorm_standardize_clipped(source, centre, spread, given, call.result, call.enter()))


def standardize(x, mean, std, *, clip=None, dtype=None, out=None):
    """Scale by known statistics: ``(x - mean) / std``.

    Parameters
    ----------
    x : array_like
        The data.
    mean, std : array_like
        They broadcast to `x` by NumPy's rules. A `std` of 0 counts as 1. The result is masked
        wherever one of the three is.
    clip : (float, float), optional
        Limits for the result, of which one may be None. NaN stays NaN.
    dtype : float type, uint8 or uint16, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers. An integer result is rounded to even and saturates, and NaN gives 0.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fastnorm.standardize(np.uint8([[10, 7], [30, 9]]), [20, 8], [5, 0], dtype=np.float32)
    array([[-2., -1.],
           [ 2.,  1.]], dtype=float32)
    """
    return rescale(False, x, "x", mean, std, clip, dtype, out)


def unstandardize(z, mean, std, *, dtype=None, out=None):
    """Undo a scaling by known statistics: ``z * std + mean``.

    Parameters
    ----------
    z : array_like
        The scaled data.
    mean, std : array_like
        They broadcast to `z` by NumPy's rules. A `std` of 0 counts as 1. The result is masked
        wherever one of the three is.
    dtype : float type, uint8 or uint16, optional
        Of the result. The default is `out`'s, else `z`'s, and float64 for integers. An integer
        result is rounded to even and saturates, and NaN gives 0.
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
    return rescale(True, z, "z", mean, std, None, dtype, out)


cdef tuple read_images(images):
    """Returns the arrays, whether they came as a list of images, and their shared labels."""
    if isinstance(images, (list, tuple)) and not images:
        raise ValueError("images must not be an empty list, which has no shape")
    # Lists within a list are the rows or the images of one array.
    is_list = isinstance(images, (list, tuple)) and not isinstance(images[0], (list, tuple))
    cdef list arrays = []
    cdef list labelled = []
    cdef cnp.ndarray image, first
    for item in images if is_list else [images]:
        if not is_plain(item):
            labelled.append(read(item, "images"))
            item = without_mask(labelled[-1].array, item, "images")
        arrays.append(item)
        image, first = item, arrays[0]
        if type_code(image.descr) != type_code(first.descr):
            raise TypeError(f"images must have one type, got {first.descr} and {image.descr}")
        if image.ndim != first.ndim:
            raise ValueError(
                f"each image must have shape {shape_of(first)}, as the first has, "
                f"got {shape_of(image)}")
    return arrays, is_list, _inputs.stacked_labels(labelled, "images") if labelled else None


cdef double full_scale(max_value, cnp.ndarray image) except? -1:
    cdef int32_t code = type_code(image.descr)
    if max_value is not None:
        return number(max_value, "max_value")
    if not is_float(code) and code != c.FASTNORM_U8 and code != c.FASTNORM_U16:
        raise ValueError(f"max_value must be given for images of {image.dtype}")
    return 255 if code == c.FASTNORM_U8 else 65535 if code == c.FASTNORM_U16 else 1


cdef int check_scale(cnp.ndarray a, str name, double limit, int64_t channels, int full) except -1:
    """Refuses a `mean` or `std` above `limit`, which was probably meant for raw pixels."""
    cdef double value
    if a.ndim > 1 or cnp.PyArray_SIZE(a) not in (1, channels):
        return 0  # the C core reports the wrong shape
    values = cnp.PyArray_ToList(a)
    for value in values if a.ndim else [values]:
        if limit < abs(value) <= full + 1:
            raise ValueError(
                f"{name} of {values} is on the scale of the pixels, but the images would be "
                f"divided by {full} first; pass max_value=1, or to divide, max_value={full}")
    return 0


cdef int check_channels(tuple shape, int64_t channels, cnp.ndarray mean, cnp.ndarray std) except -1:
    """Refuses a suspicious channel count if `mean` and `std` are scalars.

    A scalar fits any axis, so the usual shape check would not reveal a wrong `layout`.
    """
    if channels > MOST_COLOURS and mean.size == 1 and std.size == 1:
        raise ValueError(
            f"images of shape {shape} would have {channels} channels in this layout. For grey "
            "images pass images[..., None]; for channels elsewhere pass layout='NCHW' or 'NHWC'; "
            f"and if it is right, pass a mean for each channel, as in np.full({channels}, mean)")
    return 0


cdef cnp.ndarray channel_statistic(Call call, value, str name):
    if value is None:
        raise TypeError(f"{name} must be an array, got None")
    return without_mask(call.take(value, name, call.parameter_axes), value, name)


cdef cnp.ndarray result_outline(tuple shape):
    """An array of this shape with strides of 0, which serves as a template for the result."""
    return np.ndarray(shape, np.uint8, bytes(1), 0, (0,) * len(shape))


def normalize_images(
    images, mean, std, *, max_value=None, layout="NHWC", result_layout="NCHW", dtype=None, out=None
):
    """Prepare images for a network, in one pass: ``(images / max_value - mean) / std``.

    Parameters
    ----------
    images : array_like, or list of array_like
        One image of 3 axes, a batch of 4, or a list of images of one shape and type, which is not
        stacked first. An image of 2 axes is grey. Crops, flips and ``image[..., ::-1]`` are read
        where they lie.
    mean, std : float or array_like of shape (C,)
        On the scale of ``images / max_value``. A `std` of 0 counts as 1. To change the layout of
        over 4 channels, give a mean for each, which confirms where they are.
    max_value : float, optional
        The default is 255 for uint8, 65535 for uint16 and 1 for floats. Other types must give it,
        and so must a `mean` or `std` on the scale of the pixels, such as 123.7: pass 1.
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
    cdef int32_t given = layout_code(layout)
    cdef int32_t wanted = layout_code(result_layout, "result_layout")
    arrays, is_list, labels = read_images(images)
    cdef cnp.ndarray first = arrays[0]
    shape = (len(arrays), *shape_of(first)) if is_list else shape_of(first)
    if not 2 <= first.ndim <= 4 - is_list:
        raise ValueError(
            "images must be an image of 2 or 3 axes, a batch of 4 or a list of images, "
            f"got {shape}")
    cdef Call call = new_call(first, "images")
    call.options.layout = given
    call.agree(labels, "images", 0)
    if first.ndim == 2:
        arrays = [image[None] if given == c.FASTNORM_NCHW else image[..., None] for image in arrays]
        call.x, call.agreement = arrays[0], None
        shape = (*shape[:-2], *shape_of(call.x))
    cdef int channel_axis = call.x.ndim - (3 if given == c.FASTNORM_NCHW else 1)
    cdef int64_t channels = call.x.shape[channel_axis]
    call.parameter_axes = bit(channel_axis)
    mean = channel_statistic(call, mean, "mean")
    std = channel_statistic(call, std, "std")
    cdef double unit = full_scale(max_value, first)
    if max_value is None and unit > 1:
        check_scale(mean, "mean", 1, channels, <int>unit)
        check_scale(std, "std", LARGEST_UNIT_STD, channels, <int>unit)
    if wanted != given:
        check_channels(shape, channels, mean, std)
        *batch, one, two, three = shape
        shape = (*batch, *((three, one, two) if wanted == c.FASTNORM_NCHW else (two, three, one)))
    call.x = result_outline(shape)
    call.add_result(0, out, FLOAT32 if dtype is None and out is None else dtype)
    cdef bytearray storage = bytearray(len(arrays) * sizeof(c.Array))
    cdef c.Array *described = <c.Array *><char *>storage
    cdef Py_ssize_t count = len(arrays)
    cdef Py_ssize_t i
    for i in range(count):
        if call.meets_output(arrays[i], wanted == given and count == 1):
            arrays[i] = native_copy(arrays[i])
        described[i] = description(arrays[i])
    cdef c.ArrayPtr centre = call.required(mean, "mean")
    cdef c.ArrayPtr spread = call.required(std, "std")
    return call.finish(c.fastnorm_normalize_images(
        described, count, centre, spread, unit, wanted, call.result, call.enter()))
