"""Time and peak memory by operation, layout, type and threads, beside NumPy and PyTorch."""

import os
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import ml_dtypes  # noqa: F401 (gives NumPy the name "bfloat16")

import fastnorm
from fastnorm._bench.catalogue import TYPICAL
from fastnorm._bench.formulas import relative_error, with_numpy

from .with_torch import torch_call

CORES = os.cpu_count() or 1
CASES = {f"{w.operation} {w.layout}" if len(w.shape) > 2 else w.operation: w for w in TYPICAL}
COMMON = ["layer_norm", "rms_norm", "batch_norm NCHW", "group_norm NHWC", "layer_norm_backward"]


class _Measured:
    """asv skips a combination whose setup raises NotImplementedError."""

    def prepare(self, case: str, engine: str, dtype: str = "", threads: int = CORES) -> None:
        self.workload = replace(CASES[case], dtype=dtype or CASES[case].dtype)
        self.inputs = self.workload.inputs()
        fastnorm.set_num_threads(threads)
        if engine == "numpy":
            self.call = partial(with_numpy, self.workload, self.inputs)
        elif engine == "torch":
            self.call = find_spec("torch") and torch_call(self.workload, self.inputs, threads)
        else:
            self.call = self.workload.call(self.inputs, reuse_output=engine == "fastnorm, out=")
        if not self.call:
            raise NotImplementedError

    def time_call(self, *_: object) -> None:
        self.call()

    def peakmem_call(self, *_: object) -> None:
        self.call()


class Operations(_Measured):
    param_names = ("operation", "engine")
    params = (list(CASES), ["fastnorm", "fastnorm, out=", "numpy", "torch"])

    def setup(self, case: str, engine: str) -> None:
        self.prepare(case, engine)


class Types(_Measured):
    param_names = ("operation", "type", "engine")
    params = (COMMON, ["float16", "bfloat16", "float64"], ["fastnorm", "torch"])

    def setup(self, case: str, dtype: str, engine: str) -> None:
        self.prepare(case, engine, dtype)


class Threads(_Measured):
    param_names = ("operation", "threads")
    params = (COMMON, sorted({1, (CORES + 1) // 2, CORES}))

    def setup(self, case: str, threads: int) -> None:
        self.prepare(case, "fastnorm", threads=threads)

    def track_error(self, *_: object) -> float:
        return relative_error(self.workload, self.inputs, self.call())
