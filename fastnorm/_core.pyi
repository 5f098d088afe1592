from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastnorm._results import Gradients, RMSGradients, Stats, SwitchableGradients, WeightGradients
from fastnorm._types import Activation, Array, Axis

__version__: str
RAW_BFLOAT16: np.dtype[np.void]

def add_layer_norm(
    x: ArrayLike,
    residual: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    *,
    axis: Axis = -1,
    out: tuple[Array | None, Array | None] | None = None,
) -> tuple[Array, Array]: ...
def add_rms_norm(
    x: ArrayLike,
    residual: ArrayLike,
    weight: ArrayLike | None = None,
    eps: float = 1e-06,
    *,
    axis: Axis = -1,
    out: tuple[Array | None, Array | None] | None = None,
) -> tuple[Array, Array]: ...
def alexnet_lrn(
    x: ArrayLike,
    depth_radius: int = 2,
    bias: float = 2.0,
    alpha: float = 0.0001,
    beta: float = 0.75,
    *,
    layout: str,
    out: Array | None = None,
) -> Array: ...
def alexnet_lrn_backward(
    dy: ArrayLike,
    x: ArrayLike,
    depth_radius: int = 2,
    bias: float = 2.0,
    alpha: float = 0.0001,
    beta: float = 0.75,
    *,
    layout: str,
    out: Array | None = None,
) -> Array: ...
@overload
def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
    *,
    running_ddof: float = 1,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[False] = False,
) -> Array: ...
@overload
def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
    *,
    running_ddof: float = 1,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[True],
) -> tuple[Array, Stats]: ...
@overload
def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
    *,
    running_ddof: float = 1,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: bool,
) -> Array | tuple[Array, Stats]: ...
def batch_norm_backward(
    dy: ArrayLike,
    x: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
    *,
    running_ddof: float = 1,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    stats: Stats | None = None,
) -> Gradients: ...
def fold_batch_norm(
    kernel: ArrayLike,
    kernel_bias: ArrayLike | None,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    *,
    channel_axis: int = 0,
) -> tuple[Array, Array]: ...
def get_num_threads() -> int: ...
@overload
def group_norm(
    x: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    *,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[False] = False,
) -> Array: ...
@overload
def group_norm(
    x: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    *,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[True],
) -> tuple[Array, Stats]: ...
@overload
def group_norm(
    x: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    *,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: bool,
) -> Array | tuple[Array, Stats]: ...
def group_norm_backward(
    dy: ArrayLike,
    x: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    *,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    stats: Stats | None = None,
) -> Gradients: ...
def info() -> dict[str, Any]: ...
@overload
def instance_norm(
    x: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[False] = False,
) -> Array: ...
@overload
def instance_norm(
    x: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[True],
) -> tuple[Array, Stats]: ...
@overload
def instance_norm(
    x: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: bool,
) -> Array | tuple[Array, Stats]: ...
def instance_norm_backward(
    dy: ArrayLike,
    x: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    stats: Stats | None = None,
) -> Gradients: ...
@overload
def layer_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    *,
    axis: Axis = -1,
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[False] = False,
) -> Array: ...
@overload
def layer_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    *,
    axis: Axis = -1,
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[True],
) -> tuple[Array, Stats]: ...
@overload
def layer_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    *,
    axis: Axis = -1,
    activation: Activation = None,
    out: Array | None = None,
    return_stats: bool,
) -> Array | tuple[Array, Stats]: ...
def layer_norm_backward(
    dy: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-05,
    *,
    axis: Axis = -1,
    activation: Activation = None,
    out: Array | None = None,
    stats: Stats | None = None,
) -> Gradients: ...
def local_response_norm(
    x: ArrayLike,
    size: int | tuple[int, int],
    alpha: float = 0.0001,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    layout: str = "NCHW",
    out: Array | None = None,
) -> Array: ...
def local_response_norm_backward(
    dy: ArrayLike,
    x: ArrayLike,
    size: int | tuple[int, int],
    alpha: float = 0.0001,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    layout: str = "NCHW",
    out: Array | None = None,
) -> Array: ...
def lp_normalize(
    x: ArrayLike, p: float = 2, *, axis: Axis = -1, out: Array | None = None
) -> Array: ...
def lp_normalize_backward(
    dy: ArrayLike, x: ArrayLike, p: float = 2, *, axis: Axis = -1, out: Array | None = None
) -> Array: ...
@overload
def rms_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    eps: float = 1e-06,
    *,
    axis: Axis = -1,
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[False] = False,
) -> Array: ...
@overload
def rms_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    eps: float = 1e-06,
    *,
    axis: Axis = -1,
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[True],
) -> tuple[Array, Stats]: ...
@overload
def rms_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    eps: float = 1e-06,
    *,
    axis: Axis = -1,
    activation: Activation = None,
    out: Array | None = None,
    return_stats: bool,
) -> Array | tuple[Array, Stats]: ...
def rms_norm_backward(
    dy: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike | None = None,
    eps: float = 1e-06,
    *,
    axis: Axis = -1,
    activation: Activation = None,
    out: Array | None = None,
    stats: Stats | None = None,
) -> RMSGradients: ...
def set_num_threads(n: int | None) -> None: ...
@overload
def switchable_norm(
    x: ArrayLike,
    mean_logits: ArrayLike,
    var_logits: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
    ddof: float = 0,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[False] = False,
) -> Array: ...
@overload
def switchable_norm(
    x: ArrayLike,
    mean_logits: ArrayLike,
    var_logits: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
    ddof: float = 0,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: Literal[True],
) -> tuple[Array, Stats]: ...
@overload
def switchable_norm(
    x: ArrayLike,
    mean_logits: ArrayLike,
    var_logits: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
    ddof: float = 0,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    return_stats: bool,
) -> Array | tuple[Array, Stats]: ...
def switchable_norm_backward(
    dy: ArrayLike,
    x: ArrayLike,
    mean_logits: ArrayLike,
    var_logits: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
    ddof: float = 0,
    layout: str = "NCHW",
    activation: Activation = None,
    out: Array | None = None,
    stats: Stats | None = None,
) -> SwitchableGradients: ...
def weight_norm(
    v: ArrayLike, g: ArrayLike, *, channel_axis: int | None = 0, out: Array | None = None
) -> Array: ...
def weight_norm_backward(
    dy: ArrayLike,
    v: ArrayLike,
    g: ArrayLike,
    *,
    channel_axis: int | None = 0,
    out: Array | None = None,
) -> WeightGradients: ...

# For the package's own modules.
def borrow_threads(threads: int, team: int) -> None: ...
def real_array(value: ArrayLike, name: str) -> Array: ...
def float_type(dtype: DTypeLike) -> np.dtype[Any]: ...
def check_nan_policy(nan_policy: str) -> None: ...
def reduced_axes(axis: Axis, rank: int) -> tuple[int, ...]: ...
def summarize(
    x: ArrayLike,
    name: str,
    wanted: tuple[str, ...],
    axis: Axis,
    ddof: float,
    keepdims: bool,
    nan_policy: str,
    dtype: DTypeLike | None,
    out: Array | None,
) -> list[Any]: ...
def update_moments(
    rows: Array, x: ArrayLike, axis: Axis, sample_weight: ArrayLike | None, nan_policy: str
) -> None: ...
def merge_moments(rows: Array, other_rows: Array) -> None: ...
def scale(
    x: ArrayLike,
    method: str,
    axis: Axis,
    rows: Array | None,
    nan_policy: str,
    dtype: DTypeLike | None,
    out: Array | None,
    *,
    ddof: float = 0,
    feature_range: tuple[float, float] = (0, 1),
    width: float = 1.0,
    clip: bool = False,
    inverse: bool = False,
) -> Array: ...
