"""Model-sized calls, and their inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import fastnorm
from fastnorm._types import Array

EPS = 1e-5
GROUPS = 32
LRN = {"size": 5, "alpha": 1e-2, "beta": 0.75, "k": 2.0}
LOGITS = np.array([0.3, -0.2, 0.5])

Inputs = dict[str, Array]


@dataclass(frozen=True)
class Workload:
    """`operation` is a function's name, with "+activation" or "/inference" where that applies."""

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
    def training(self) -> bool:
        return not self.operation.endswith("/inference")

    @property
    def shape(self) -> tuple[int, ...]:
        n, c, *space = self.nchw
        return (n, *space, c) if self.layout == "NHWC" else self.nchw

    @property
    def channel_axis(self) -> int:
        return len(self.nchw) - 1 if self.layout == "NHWC" else 1

    @property
    def passes(self) -> tuple[int, int]:
        """How many arrays of the input's size the call must read, and write."""
        adds = self.function.startswith("add_")
        return 1 + (adds or self.backward), (self.function != "mean_var") + adds

    def __str__(self) -> str:
        layout = [self.layout] * (len(self.nchw) > 2)
        dtype = [self.dtype] * (self.dtype != "float32")
        return " ".join([self.operation, "x".join(map(str, self.shape)), *layout, *dtype])

    def inputs(self) -> Inputs:
        """Each channel has its own offset and scale. `other` is dy, or the residual."""
        rng = np.random.default_rng(0)
        channels = self.nchw[0 if self.base in ("weight_norm", "fold_batch_norm") else 1]
        along = [n if axis == self.channel_axis else 1 for axis, n in enumerate(self.shape)]
        x = rng.standard_normal(self.shape, np.float32)
        x *= rng.uniform(0.5, 2, along)
        x += rng.uniform(-1, 2, along)
        arrays: Inputs = {"x": x}
        if self.passes[0] == 2:
            arrays["other"] = rng.standard_normal(self.shape, np.float32)
        for name, low in (("weight", 0.5), ("bias", -0.5), ("mean", 0), ("var", 2)):
            arrays[name] = rng.uniform(low, low + 1, channels)
        return {name: a.astype(self.dtype, copy=False) for name, a in arrays.items()}

    def call(self, a: Inputs, reuse_output: bool = False) -> Callable[[], Any]:
        """The call of fastnorm. A backward call gets the statistics of its forward call."""
        x, options = a["x"], self._options(a)
        if self.backward and self.base not in (
            "local_response_norm",
            "weight_norm",
            "lp_normalize",
        ):
            options["stats"] = getattr(fastnorm, self.base)(x, **options, return_stats=True)[1]
        if reuse_output and self.function not in ("mean_var", "fold_batch_norm"):
            outputs = tuple(np.empty_like(x) for _ in range(self.passes[1]))
            options["out"] = outputs if len(outputs) > 1 else outputs[0]
        data = [a["other"], x] if self.backward else [x, a["other"]] if "other" in a else [x]
        return partial(getattr(fastnorm, self.function), *data, **options)

    def _options(self, a: Inputs) -> dict[str, Any]:
        scale = {"weight": a["weight"], "eps": EPS}
        affine = scale | {"bias": a["bias"]}
        axis = {"axis": self.channel_axis}
        image = affine | {"layout": self.layout, "activation": self.activation}
        running = {"running_mean": a["mean"].copy(), "running_var": a["var"].copy()}
        batch = image | running | {"training": self.training}
        options: dict[str, dict[str, Any]] = {
            "layer_norm": affine | axis,
            "rms_norm": scale | axis,
            "batch_norm": batch,
            "instance_norm": image,
            "group_norm": image | {"num_groups": GROUPS},
            "switchable_norm": batch | {"mean_logits": LOGITS, "var_logits": LOGITS},
            "local_response_norm": LRN | {"layout": self.layout},
            "weight_norm": {"g": a["weight"]},
            "fold_batch_norm": affine | running | {"kernel_bias": None},
            "mean_var": {"axis": 0},
        }
        return options.get(self.base.removeprefix("add_"), {})


TOKENS, IMAGES, WEIGHTS, TABLE = (1576, 768), (8, 64, 56, 56), (512, 4608), (100_000, 32)

SHAPES = {
    "layer_norm": TOKENS,
    "rms_norm": (512, 4096),
    "add_layer_norm": TOKENS,
    "add_rms_norm": (512, 4096),
    "batch_norm/inference": IMAGES,
    "batch_norm": IMAGES,
    "batch_norm+relu": IMAGES,
    "instance_norm": IMAGES,
    "group_norm": (1, 320, 64, 64),
    "group_norm+silu": (1, 320, 64, 64),
    "switchable_norm": IMAGES,
    "local_response_norm": (4, 96, 55, 55),
    "weight_norm": WEIGHTS,
    "lp_normalize": TOKENS,
    "fold_batch_norm": WEIGHTS,
    "layer_norm_backward": TOKENS,
    "rms_norm_backward": (512, 4096),
    "batch_norm_backward": IMAGES,
    "instance_norm_backward": IMAGES,
    "group_norm_backward": (1, 320, 64, 64),
    "switchable_norm_backward": IMAGES,
    "local_response_norm_backward": (4, 96, 55, 55),
    "weight_norm_backward": WEIGHTS,
    "lp_normalize_backward": TOKENS,
    "mean_var": TABLE,
    "zscore": TABLE,
    "minmax_scale": TABLE,
    "log_scale": TABLE,
    "logistic_scale": TABLE,
    "arctan_scale": TABLE,
}


def in_each_layout(operation: str, nchw: tuple[int, ...], dtype: str = "float32") -> list[Workload]:
    layouts = ("NCHW", "NHWC") if len(nchw) > 2 else ("NCHW",)
    return [Workload(operation, nchw, layout, dtype) for layout in layouts]
