"""Each engine turns a workload into a call and a way to read its result, or into None."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import fastnorm
from fastnorm._bench.formulas import with_numpy
from fastnorm._bench.timing import median_seconds
from fastnorm._bench.workloads import EPS, GROUPS, LRN, Inputs, Workload

from ..benchmarks.with_torch import torch_call
from .columns import bottleneck_call, polars_call

Prepared = tuple[Callable[[], Any], Callable[[Any], Any] | None] | None


def _itself(result: Any) -> Any:
    return result


def _ours(w: Workload, a: Inputs, threads: int, reuse_output: bool) -> Prepared:
    fastnorm.set_num_threads(threads)
    return w.call(a, reuse_output), _itself


def _numpy(w: Workload, a: Inputs, threads: int) -> Prepared:
    return (partial(with_numpy, w, a), _itself) if not w.dtype.endswith("float16") else None


def _torch(w: Workload, a: Inputs, threads: int, compiled: bool = False) -> Prepared:
    call = torch_call(w, a, threads, compiled)
    channels = 1 if w.function == "normalize_images" else w.channel_axis
    return call and (call, lambda y: y.double().movedim(1, channels).numpy())


def _opencv(w: Workload, a: Inputs, threads: int) -> Prepared:
    import cv2

    if w.function != "normalize_images":
        return None
    cv2.setNumThreads(threads)
    y = np.empty(w.nchw, np.float32)
    lines = [(1 / (255 * s), -m / s) for m, s in np.column_stack([a["mean"], a["weight"]]).tolist()]

    def call() -> None:
        for n, image in enumerate(a["x"]):
            for plane, out, (gain, shift) in zip(cv2.split(image), y[n], lines, strict=True):
                cv2.addWeighted(plane, gain, plane, 0, shift, dst=out, dtype=cv2.CV_32F)

    return call, lambda _: y


def _onnxruntime(w: Workload, a: Inputs, threads: int) -> Prepared:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnx import helper, numpy_helper

    scale, affine, eps = ["weight"], ["weight", "bias"], {"epsilon": EPS}
    window = {"size": LRN["size"], "alpha": LRN["alpha"], "beta": LRN["beta"], "bias": LRN["k"]}
    operator = {
        "layer_norm": ("LayerNormalization", affine, eps) if len(w.shape) == 2 else None,
        "rms_norm": ("RMSNormalization", scale, eps),
        "batch_norm/inference": ("BatchNormalization", [*affine, "mean", "var"], eps),
        "instance_norm": ("InstanceNormalization", affine, eps),
        "group_norm": ("GroupNormalization", affine, eps | {"num_groups": GROUPS}),
        "local_response_norm": ("LRN", [], window),
        "softmax": ("Softmax", [], {"axis": 1}),
        "log_softmax": ("LogSoftmax", [], {"axis": 1}),
    }.get(w.operation)
    if not operator or w.layout != "NCHW" or w.dtype == "bfloat16":
        return None
    name, parameters, attributes = operator
    element = helper.np_dtype_to_tensor_dtype(a["x"].dtype)
    graph = helper.make_graph(
        [helper.make_node(name, ["x", *parameters], ["y"], **attributes)],
        name,
        *([helper.make_tensor_value_info(value, element, w.shape)] for value in "xy"),
        [numpy_helper.from_array(a[key], key) for key in parameters],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    y, bound = np.empty_like(a["x"]), session.io_binding()
    bound.bind_cpu_input("x", a["x"])
    bound.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    return partial(session.run_with_iobinding, bound), lambda _: y


@cache
def _library(name: str, *flags: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name(f"{name}.c"), f"{folder}/{name}.so"
        subprocess.run(
            [
                "cc",
                "-O3",
                "-march=native",
                "-fopenmp",
                "-shared",
                "-fPIC",
                source,
                "-o",
                built,
                *flags,
            ],
            check=True,
        )
        return ctypes.CDLL(built)


def _pointer(a: np.ndarray | None) -> ctypes.c_void_p | None:
    """Keeps the array alive."""
    return None if a is None else a.ctypes.data_as(ctypes.c_void_p)


def _onednn(w: Workload, a: Inputs, threads: int) -> Prepared:
    prefix = os.environ.get("ONEDNN_PREFIX")
    is_wrong = w.function == "rms_norm_backward"  # in oneDNN 3.13
    if not prefix or is_wrong or w.variant == "padded" or w.activation not in (None, "relu"):
        return None
    library = _library(
        "onednn", f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ldnnl"
    )
    x, y = np.moveaxis(a["x"], w.channel_axis, 1), np.empty_like(a["x"])
    parameters = (a[key].astype(np.float32) for key in ("weight", "bias", "mean", "var"))
    arrays = [x, y, *parameters, a.get("other", x)]
    is_planned = library.plan(
        w.base.encode(), w.training, w.backward, bool(w.activation), w.dtype.encode(), x.ndim,
        _pointer(np.array(x.shape)), _pointer(np.array(x.strides) // x.itemsize),
        _pointer(np.array([array.ctypes.data for array in arrays])),
        GROUPS, ctypes.c_float(EPS), _pointer(np.float32(list(LRN.values()))),
    )  # fmt: skip
    return (library.run, lambda _: arrays[1]) if is_planned else None


def _bottleneck(w: Workload, a: Inputs, threads: int) -> Prepared:
    call = bottleneck_call(w, a["x"])
    return (call, _itself) if call else None


def _polars(w: Workload, a: Inputs, threads: int) -> Prepared:
    call = polars_call(w, a["x"])
    return (call, lambda frames: np.array([frame.to_numpy() for frame in frames])) if call else None


def _copy(w: Workload, a: Inputs, threads: int) -> Prepared:
    """The fastest of cached and streaming stores, on one thread and on all."""
    if w.result_dtype != w.dtype or w.passes[0] > 2:
        return None
    size = a["x"].nbytes
    spaces = [np.empty(size + 64, np.uint8) for _ in range(w.passes[1])]
    outputs = [space[-space.ctypes.data % 64 :] for space in spaces] + [None, None]
    move = partial(
        _library("copy").move,
        *map(_pointer, [a["x"], a.get("other", a.get("gate")), *outputs[:2]]),
        ctypes.c_size_t(size),
    )
    return min(
        (partial(move, team, stream) for team in {1, threads} for stream in (0, 1)),
        key=median_seconds,
    ), None


ENGINES: dict[str, Callable[[Workload, Inputs, int], Prepared]] = {
    "fastnorm": partial(_ours, reuse_output=False),
    "out=": partial(_ours, reuse_output=True),
    "copy": _copy,
    "PyTorch": _torch,
    "torch.compile": partial(_torch, compiled=True),
    "ONNX Runtime": _onnxruntime,
    "oneDNN": _onednn,
    "OpenCV": _opencv,
    "polars": _polars,
    "bottleneck": _bottleneck,
    "NumPy": _numpy,
}
PEERS = list(ENGINES)[3:]
# These two compose many operations from several passes, which makes them easy to beat.
COMPOSING = ("PyTorch", "NumPy")
