"""The Workload class, which describes a call to time and makes its inputs."""

import inspect
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import fastnorm
from fastnorm._types import Array

EPS = 1e-5
GROUPS = 32
LRN = {"size": 5, "alpha": 1e-2, "beta": 0.75, "k": 2.0}
DECILES = np.linspace(0.1, 0.9, 9)
STATISTICS = ("mean_var", "median", "nanmedian", "quantile")
WINDOW, ALPHA = 252, 0.02
LOGITS = np.array([0.3, -0.2, 0.5])

Inputs = dict[str, Array]


@dataclass(frozen=True)
class Workload:
    """A call to time. `operation` names a function, and may end in "+activation" or "/variant"."""

    operation: str
    nchw: tuple[int, ...]
    layout: str = "NCHW"
    dtype: str = "float32"

    @property
    def function(self) -> str:
        return self.operation.replace("/", "+").partition("+")[0]

    @property
    def base(self) -> str:
        return self.function.removesuffix("_backward")

    @property
    def backward(self) -> bool:
        return self.function != self.base

    @property
    def activation(self) -> str | None:
        return self.operation.partition("+")[2] or None

    @property
    def variant(self) -> str:
        """Empty, or "inference", "padded", "weighted", "expanding" or "to_half"."""
        return self.operation.partition("/")[2]

    @property
    def training(self) -> bool:
        return self.variant != "inference"

    @property
    def result_dtype(self) -> str:
        if self.function.endswith("_int8"):
            return "int8"
        return "float16" if self.variant == "to_half" else self.dtype.replace("uint8", "float32")

    @property
    def shape(self) -> tuple[int, ...]:
        n, c, *space = self.nchw
        return (n, *space, c) if self.layout == "NHWC" else self.nchw

    @property
    def channel_axis(self) -> int:
        return len(self.nchw) - 1 if self.layout == "NHWC" else 1

    @property
    def has_other(self) -> bool:
        """Whether the call takes dy or a residual."""
        return self.backward or "add" in self.function.split("_")

    @property
    def passes(self) -> tuple[int, int]:
        """How many arrays of the input's size the call must read, and write."""
        adds = self.function.startswith("add_")
        gated = self.base == "gated_rms_norm"
        reads = 1 + self.has_other + gated
        gives_two = adds or (gated and self.backward) or self.function.endswith("_mean_var")
        return reads, (self.function not in STATISTICS) + gives_two

    @property
    def moved_bytes(self) -> int:
        sizes = [np.dtype(dtype).itemsize for dtype in (self.dtype, self.result_dtype)]
        return int(np.prod(self.shape) * np.dot(self.passes, sizes))

    def shrunk(self) -> "Workload":
        """The same call on little data, to check a benchmark."""
        n, c, *space = self.nchw
        return replace(self, nchw=(min(n, 5), c, *(min(length, 9) for length in space)))

    def __str__(self) -> str:
        layout = [self.layout] * (len(self.nchw) > 2)
        dtype = [self.dtype] * (self.dtype != "float32")
        return " ".join([self.operation, "x".join(map(str, self.shape)), *layout, *dtype])

    def inputs(self) -> Inputs:
        """Random inputs, with an offset and a scale per channel. `other` is dy or a residual."""
        rng = np.random.default_rng(0)
        channels = self.nchw[0 if self.base in ("weight_norm", "fold_batch_norm") else 1]
        along = [n if axis == self.channel_axis else 1 for axis, n in enumerate(self.shape)]
        x = rng.standard_normal(self.shape, np.float32)
        x *= rng.uniform(0.5, 2, along)
        x += rng.uniform(-1, 2, along)
        arrays: Inputs = {"x": x}
        if self.has_other:
            arrays["other"] = rng.standard_normal(self.shape, np.float32)
        if self.base == "gated_rms_norm":
            arrays["gate"] = rng.standard_normal(self.shape, np.float32)
        for name, low in (("weight", 0.5), ("bias", -0.5), ("mean", 0), ("var", 2)):
            arrays[name] = rng.uniform(low, low + 1, channels)
        if self.variant == "weighted":
            arrays["weights"] = rng.uniform(0, 2, (len(x), 1))
        is_image = self.dtype == "uint8"
        dtype = "float32" if is_image else self.dtype
        arrays = {name: a.astype(dtype, copy=False) for name, a in arrays.items()}
        if is_image:
            arrays["x"] = rng.integers(0, 256, self.shape, np.uint8)
        if self.function == "nanmedian":
            arrays["x"][1:][rng.random(x[1:].shape) < 0.05] = np.nan
        if self.variant == "padded":
            length = self.shape[-1]
            arrays["where"] = np.arange(length) < rng.integers(length // 2, length, (len(x), 1, 1))
        return arrays

    def call(self, a: Inputs, reuse_output: bool = False) -> "partial[Any]":
        """Binds fastnorm's function to the inputs. A backward call gets its forward statistics."""
        function = getattr(fastnorm, self.function)
        accepted = inspect.signature(function).parameters
        x = a["x"]
        options = self._options(a)
        options |= {name: a[name] for name in ("where", "weights", "gate") if name in a}
        if self.variant == "to_half":
            options["dtype"] = np.float16
        if self.function == "percentile_scale":
            options["dtype"] = self.result_dtype
        if "stats" in accepted:
            options["stats"] = getattr(fastnorm, self.base)(x, **options, return_stats=True)[1]
        if reuse_output and "out" in accepted and self.function not in STATISTICS:
            shape = self.nchw if self.function == "normalize_images" else self.shape
            out = np.empty(shape, self.result_dtype)
            options["out"] = (out, np.empty_like(out)) if self.base.startswith("add_") else out
        data = [a["other"], x] if self.backward else [x, a["other"]] if "other" in a else [x]
        return partial(function, *data, **options)

    def _options(self, a: Inputs) -> dict[str, Any]:
        scale = {"weight": a["weight"], "eps": EPS}
        affine = scale | {"bias": a["bias"]}
        axis = {"axis": self.channel_axis}
        image = affine | {"layout": self.layout, "activation": self.activation}
        running = {"running_mean": a["mean"].copy(), "running_var": a["var"].copy()}
        batch = image | running | {"training": self.training}
        known = {"mean": a["mean"], "std": a["weight"]}
        rolling = {"window": None if self.variant == "expanding" else WINDOW, "min_count": 1}
        options: dict[str, dict[str, Any]] = {
            "layer_norm": affine | axis,
            "rms_norm": scale | axis,
            "rms_norm_add": scale,
            "gated_rms_norm": scale,
            "softmax": axis,
            "log_softmax": axis,
            "batch_norm": batch,
            "instance_norm": image,
            "group_norm": image | {"num_groups": GROUPS},
            "switchable_norm": batch | {"mean_logits": LOGITS, "var_logits": LOGITS},
            "local_response_norm": LRN | {"layout": self.layout},
            "weight_norm": {"g": a["weight"]},
            "fold_batch_norm": affine | running | {"kernel_bias": None},
            "mean_var": {"axis": 0},
            "median": {"axis": 0},
            "nanmedian": {"axis": 0},
            "quantile": {"q": DECILES, "axis": 0},
            "rolling_mean_var": rolling,
            "rolling_zscore": rolling | {"eps": EPS},
            "ewm_mean_var": {"alpha": ALPHA},
            "ewm_zscore": {"alpha": ALPHA, "eps": EPS},
            "layer_norm_int8": affine,
            "rms_norm_int8": scale,
            "standardize": known,
            "unstandardize": known,
            "normalize_images": known,
        }
        return options.get(self.base.removeprefix("add_"), {})
