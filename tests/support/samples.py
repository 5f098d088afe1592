"""Data that is hard to normalize, and arrays as users really have them."""

import ml_dtypes
import numpy as np

KINDS = ("noise", "offset", "sorted", "outlier", "sparse", "signs", "huge", "tiny", "near_constant")


def noise(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def data(kind, shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    info = ml_dtypes.finfo(dtype)
    eps, x = float(info.eps), rng.standard_normal(shape)
    if kind == "noise":
        for axis, length in enumerate(shape):  # each sample and channel has its own scale and place
            own = [length if i == axis else 1 for i in range(len(shape))]
            x = x * rng.uniform(0.7, 1.4, own) + rng.uniform(-1, 1, own)
    elif kind == "offset":
        x += eps**-0.6
    elif kind == "sorted":
        x = np.sort(x * 30, axis=None).reshape(shape)
    elif kind == "outlier":
        x.flat[:: max(x.size // 3, 1)] = 3e3
    elif kind == "sparse":
        x = np.maximum(x - 2.5, 0)
    elif kind == "signs":
        x = np.sign(x) * 1.7
    elif kind == "huge":  # float64 promises nothing once its squares leave its range
        x = np.tanh(x) * min(float(info.max), 1e140)
    elif kind == "tiny":
        x *= max(float(info.smallest_subnormal) * 300, 1e-140)
    elif kind == "near_constant":
        x = 1000 * (1 + eps * (x > 1.5))
    return x.astype(dtype)


def parameters(shape, dtype=np.float32, seed=1):
    rng = np.random.default_rng(seed)
    weight = rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape)
    return np.asarray(weight).astype(dtype), rng.uniform(-1, 1, shape).astype(dtype)


def to_layout(x, layout):
    """From NCHW, dense."""
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if layout == "NHWC" else x


def from_layout(x, layout):
    return np.moveaxis(x, -1, 1) if layout == "NHWC" else x


def placed(x, byte_offset):
    """A dense copy that starts this many bytes after a page does."""
    raw = np.empty(x.nbytes + 8192, np.uint8)
    start = -raw.ctypes.data % 4096 + byte_offset
    copy = raw[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def spaced(x, axis, step=1, padding=0):
    shape = list(x.shape)
    shape[axis] = shape[axis] * abs(step) + padding
    view = np.zeros(shape, x.dtype).swapaxes(axis, 0)[::step][: x.shape[axis]].swapaxes(axis, 0)
    view[...] = x
    return view


def spaced_everywhere(x, step, padding):
    """With this step on the last axis, and padding on all."""
    steps = [1] * (x.ndim - 1) + [step]
    whole = np.zeros([n * abs(s) + padding for n, s in zip(x.shape, steps, strict=True)], x.dtype)
    view = whole[tuple(slice(None, None, s) for s in steps)][tuple(map(slice, x.shape))]
    view[...] = x
    return view


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


# Each has the values and the axis order of x.
def in_records(x):
    """A field of packed records, whose strides are no multiple of its item size."""
    field = np.zeros(x.shape, [("flag", np.uint8), ("value", x.dtype)])["value"]
    field[...] = x
    return field


DISGUISES = {
    "misaligned": lambda x: placed(x, 1),
    "in_records": in_records,
    "off_line": lambda x: placed(x, 24),
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "reversed_first": lambda x: spaced(x, 0, -1),
    "reversed_last": lambda x: spaced(x, -1, -1),
    "every_other": lambda x: spaced(x, -1, 2),
    "padded": lambda x: spaced(x, -1, padding=3),
    "spaced_first": lambda x: spaced(x, 0, 3),
    "cropped": lambda x: spaced_everywhere(x, 1, 2),
    "scattered": lambda x: spaced_everywhere(x.astype(x.dtype.newbyteorder()), -3, 1),
}
