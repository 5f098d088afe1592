"""The types of the compiled module: its private names first, and then the generated public ones."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, final, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastnorm import _results
from fastnorm._inputs import Input
from fastnorm._results import Stats
from fastnorm._types import Activation, Array, Axis, Clip, Entries, Float, GateActivation, Layout
from fastnorm._windows import Window

_Info: TypeAlias = dict[str, Any]

__version__: str

# For the package's own modules.
@final
class TensorNorm:
    kind: int
    order: Any
    extent: Any
    eps: float
    activation: str | None
    negative_slope: float
    training: bool
    momentum: float
    ddof: float
    axis: int | None
    stats: bytearray
    def __new__(
        cls,
        kind: int,
        order: Any,
        extent: Any,
        eps: float,
        activation: str | None = None,
        negative_slope: float = 0.01,
        training: bool = False,
        momentum: float = 0.0,
        ddof: float = 1.0,
        axis: int | None = None,
    ) -> TensorNorm: ...

def bind_torch(torch: Any) -> None: ...
def check_storage(tensor: Any) -> None: ...
def borrow_team(entry: int) -> None: ...
def tensor_forward(
    norm: TensorNorm, tensors: tuple[Any, ...], keeps_stats: bool = False, residual: Any = None
) -> Any: ...
def tensor_backward(
    norm: TensorNorm, tensors: tuple[Any, ...], upstream: Any, wanted: tuple[bool, ...]
) -> list[Any] | None: ...
def flat_addresses() -> dict[str, int]: ...
def has_streamed() -> bool | None: ...
def read(value: ArrayLike | Input, name: str) -> Input: ...
def without_mask(a: Array, value: object, name: str) -> Array: ...
def real_array(value: ArrayLike, name: str) -> Array: ...
def float_type(dtype: DTypeLike) -> np.dtype[Any]: ...
def check_nan_policy(nan_policy: str) -> None: ...
def reduced_axes(axis: Axis, rank: int) -> tuple[int, ...]: ...
def shape_without(a: Array, axes: tuple[int, ...]) -> tuple[int, ...]: ...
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
    where: ArrayLike | None,
    weights: ArrayLike | None = None,
) -> list[Any]: ...
def updated_moments(
    rows: Array,
    x: Array | Input,
    axis: Axis,
    nan_policy: str,
    where: ArrayLike | None,
    weights: ArrayLike | None,
    sample_weight: ArrayLike | None,
) -> Array: ...
def merged_moments(rows: Array, other_rows: Array) -> Array: ...
def zscore(
    x: ArrayLike | Input,
    axis: Axis,
    rows: Array | None,
    std: Array | None,
    ddof: float,
    eps: float,
    nan_policy: str,
    where: ArrayLike | None,
    weights: ArrayLike | None,
    clip: Clip | None,
    dtype: DTypeLike | None,
    out: Array | None,
    return_stats: bool,
) -> Array | tuple[Array, Stats]: ...
def scale(
    x: ArrayLike | Input,
    method: str,
    axis: Axis,
    rows: Array | None,
    nan_policy: str,
    dtype: DTypeLike | None,
    out: Array | None,
    *,
    where: ArrayLike | None = None,
    feature_range: tuple[float, float] = (0, 1),
    width: float = 1.0,
    clip: Clip | None = None,
    inverse: bool = False,
) -> Array: ...
def extremes(x: ArrayLike, nan_policy: str) -> tuple[float, float]: ...
def divide(
    x: ArrayLike, divisors: ArrayLike | None, low: float, high: float, out: Array | None
) -> Array: ...
def column_quantiles(x: ArrayLike, q: ArrayLike) -> Array: ...
def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis,
    out: Array | None,
    method: str,
    keepdims: bool,
    where: ArrayLike | None,
    nan_policy: str,
    *,
    in_percent: bool = False,
    needs_elements: bool = False,
    histograms: Array | None = None,
) -> Any: ...
def count_values(x: ArrayLike, axis: Axis, nan_policy: str, where: ArrayLike | None) -> Array: ...
def percentile_scale(
    x: ArrayLike,
    percentiles: tuple[float, float],
    feature_range: tuple[float, float],
    axis: Axis,
    clip: Clip | None,
    nan_policy: str,
    where: ArrayLike | None,
    dtype: DTypeLike | None,
    out: Array | None,
    histograms: Array | None = None,
) -> Array: ...
def robust_scale(
    x: ArrayLike,
    axis: Axis,
    spread: str,
    unit_variance: bool,
    clip: Clip | None,
    nan_policy: str,
    where: ArrayLike | None,
    dtype: DTypeLike | None,
    out: Array | None,
    histograms: Array | None = None,
) -> Array: ...
def winsorize(
    x: ArrayLike,
    percentiles: tuple[float, float],
    axis: Axis,
    nan_policy: str,
    where: ArrayLike | None,
    dtype: DTypeLike | None,
    out: Array | None,
    histograms: Array | None = None,
) -> Array: ...

@final
class ArrowColumns:
    def __new__(
        cls, values: Array, names: list[str], validity: dict[int, Array]
    ) -> ArrowColumns: ...
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...

@final
class SparseTable:
    def __new__(cls, x: Any) -> SparseTable: ...
    @property
    def has_nan(self) -> bool: ...
    @property
    def has_infinity(self) -> bool: ...
    @property
    def has_duplicates(self) -> bool: ...
    def moments(self, sample_weight: ArrayLike | None) -> Array: ...
    def quantiles(self, q: ArrayLike, skips_implicit_zeros: bool = False) -> Array: ...
    def scaled(
        self, scales: ArrayLike, multiplies: bool, limit: float, in_place: bool
    ) -> Entries: ...
    def normalized(self, p: int, in_place: bool) -> Entries: ...

@final
class QuantileMap:
    def __new__(
        cls, quantiles: ArrayLike, references: ArrayLike, is_normal: bool, inverse: bool
    ) -> QuantileMap: ...
    def dense(self, x: ArrayLike, out: Array | None) -> Array: ...
    def sparse(self, table: SparseTable, in_place: bool) -> Entries: ...

def fit_powers(x: ArrayLike, is_box_cox: bool, standardizes: bool) -> Array: ...
def apply_powers(
    x: ArrayLike, is_box_cox: bool, powers: ArrayLike, inverse: bool, out: Array | None
) -> Array: ...
def moving_mean_var(
    x: ArrayLike,
    window: Window,
    axis: int,
    ddof: float,
    dtype: DTypeLike | None,
    earlier: Array | None = None,
) -> tuple[Array, Array]: ...
def moving_zscore(
    x: ArrayLike,
    window: Window,
    axis: int,
    ddof: float,
    eps: float,
    with_std: bool,
    clip: Clip | None,
    dtype: DTypeLike | None,
    out: Array | None,
    earlier: Array | None = None,
) -> Array: ...
def measure_series(x: ArrayLike, window: Window, axis: int) -> Array: ...
def appended_series(earlier: Array, later: Array, steps: int, window: Window) -> Array: ...

# tools/write_stub.py writes all that follows.
# fmt: off
@overload
def add_layer_norm(
    x: NDArray[Float], residual: ArrayLike, weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, eps: float = 1e-05, *, axis: Axis = -1, dtype: None = None,
    out: None = None, return_stats: Literal[False] = False
) -> tuple[NDArray[Float], NDArray[Float]]:
    """Add a residual and apply `layer_norm` to the sum, in one pass over memory.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    residual : array_like
        Of `x`'s shape.
    weight, bias : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the biased variance.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    dtype : float type, optional
        Of ``y``. The default is that of its `out`, else `x`'s. The sum always has the type of
        ``x + residual``, or float64 where that is an integer.
    out : pair of ndarray or None, optional
        Receives ``(y, sum)``. Either may be None, `x` or `residual`.
    return_stats : bool
        Also return the statistics of the sum, which the plain norm's backward function takes.

    Returns
    -------
    y, sum : ndarray
        The sum is rounded to its type before it is normalized. The gradient of both
        inputs is `layer_norm_backward` at it.
    stats : object
        With `return_stats`. It has the float64 arrays ``mean``, ``var`` and ``rstd``.

    Examples
    --------
    >>> fastnorm.add_layer_norm([1.0, 2.0], [0.0, 1.0], eps=0)
    (array([-1.,  1.]), array([1., 3.]))
    """
@overload
def add_layer_norm(
    x: NDArray[Float], residual: ArrayLike, weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, eps: float = 1e-05, *, axis: Axis = -1, dtype: None = None,
    out: None = None, return_stats: Literal[True]
) -> tuple[NDArray[Float], NDArray[Float], Stats]: ...
@overload
def add_layer_norm(
    x: ArrayLike, residual: ArrayLike, weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, eps: float = 1e-05, *, axis: Axis = -1,
    dtype: DTypeLike | None = None, out: tuple[Array | None, Array | None] | None = None,
    return_stats: Literal[False] = False
) -> tuple[Array, Array]: ...
@overload
def add_layer_norm(
    x: ArrayLike, residual: ArrayLike, weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, eps: float = 1e-05, *, axis: Axis = -1,
    dtype: DTypeLike | None = None, out: tuple[Array | None, Array | None] | None = None,
    return_stats: Literal[True]
) -> tuple[Array, Array, Stats]: ...
@overload
def add_layer_norm(
    x: ArrayLike, residual: ArrayLike, weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, eps: float = 1e-05, *, axis: Axis = -1,
    dtype: DTypeLike | None = None, out: tuple[Array | None, Array | None] | None = None,
    return_stats: bool
) -> tuple[Array, Array] | tuple[Array, Array, Stats]: ...
@overload
def add_rms_norm(
    x: NDArray[Float], residual: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *,
    axis: Axis = -1, dtype: None = None, out: None = None, return_stats: Literal[False] = False
) -> tuple[NDArray[Float], NDArray[Float]]:
    """Add a residual and apply `rms_norm` to the sum, in one pass over memory.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    residual : array_like
        Of `x`'s shape.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    dtype : float type, optional
        Of ``y``. The default is that of its `out`, else `x`'s. The sum always has the type of
        ``x + residual``, or float64 where that is an integer.
    out : pair of ndarray or None, optional
        Receives ``(y, sum)``. Either may be None, `x` or `residual`.
    return_stats : bool
        Also return the statistics of the sum, which the plain norm's backward function takes.

    Returns
    -------
    y, sum : ndarray
        The sum is rounded to its type before it is normalized. The gradient of both inputs is
        `rms_norm_backward` at it.
    stats : object
        With `return_stats`. It has the float64 arrays ``mean``, ``var`` and ``rstd``.

    Examples
    --------
    >>> fastnorm.add_rms_norm([1.0, 3.0], [0.0, 4.0], eps=0)
    (array([0.2, 1.4]), array([1., 7.]))
    """
@overload
def add_rms_norm(
    x: NDArray[Float], residual: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *,
    axis: Axis = -1, dtype: None = None, out: None = None, return_stats: Literal[True]
) -> tuple[NDArray[Float], NDArray[Float], Stats]: ...
@overload
def add_rms_norm(
    x: ArrayLike, residual: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *,
    axis: Axis = -1, dtype: DTypeLike | None = None,
    out: tuple[Array | None, Array | None] | None = None, return_stats: Literal[False] = False
) -> tuple[Array, Array]: ...
@overload
def add_rms_norm(
    x: ArrayLike, residual: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *,
    axis: Axis = -1, dtype: DTypeLike | None = None,
    out: tuple[Array | None, Array | None] | None = None, return_stats: Literal[True]
) -> tuple[Array, Array, Stats]: ...
@overload
def add_rms_norm(
    x: ArrayLike, residual: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *,
    axis: Axis = -1, dtype: DTypeLike | None = None,
    out: tuple[Array | None, Array | None] | None = None, return_stats: bool
) -> tuple[Array, Array] | tuple[Array, Array, Stats]: ...
@overload
def alexnet_lrn(
    x: NDArray[Float], depth_radius: int = 2, bias: float = 2.0, alpha: float = 0.0001,
    beta: float = 0.75, *, layout: Layout, dtype: None = None, out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """LRN as in AlexNet and TensorFlow: ``x / (bias + alpha * sum(x**2)) ** beta``.

    Parameters
    ----------
    x : array_like
        Of two or more axes.
    depth_radius : int
        Channels on each side of the window's centre.
    bias : float
        Not negative.
    alpha : float
        Not negative, and not divided by the window's size. The defaults are the paper's.
    beta : float
        Any finite value; 0.75, 0.5 and 1 are the fastest.
    layout : {"NCHW", "NHWC"}
        Required, since TensorFlow's users expect NHWC and PyTorch's NCHW.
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
    >>> fastnorm.alexnet_lrn([[1.0, 2.0]], 1, bias=5, alpha=1, beta=1, layout="NHWC")
    array([[0.1, 0.2]])
    """
@overload
def alexnet_lrn(
    x: ArrayLike, depth_radius: int = 2, bias: float = 2.0, alpha: float = 0.0001,
    beta: float = 0.75, *, layout: Layout, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array: ...
@overload
def alexnet_lrn_backward(
    dy: ArrayLike, x: NDArray[Float], depth_radius: int = 2, bias: float = 2.0,
    alpha: float = 0.0001, beta: float = 0.75, *, layout: Layout, out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """The gradient of `alexnet_lrn`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    depth_radius : int
        Channels on each side of the window's centre.
    bias : float
        Not negative.
    alpha : float
        Not negative, and not divided by the window's size. The defaults are the paper's.
    beta : float
        Any finite value; 0.75, 0.5 and 1 are the fastest.
    layout : {"NCHW", "NHWC"}
        Required, since TensorFlow's users expect NHWC and PyTorch's NCHW.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx : ndarray

    Examples
    --------
    >>> fastnorm.alexnet_lrn_backward([[1.0]], [[2.0]], bias=1, alpha=1, beta=1, layout="NHWC")
    array([[-0.12]])
    """
@overload
def alexnet_lrn_backward(
    dy: ArrayLike, x: ArrayLike, depth_radius: int = 2, bias: float = 2.0, alpha: float = 0.0001,
    beta: float = 0.75, *, layout: Layout, out: Array | None = None
) -> Array: ...
@overload
def batch_norm(
    x: NDArray[Float], running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, *, running_ddof: float = 1, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: None = None, out: NDArray[Float] | None = None, return_stats: Literal[False] = False
) -> NDArray[Float]:
    """Batch normalization: one mean and variance for each channel.

    Parameters
    ----------
    x : array_like
        Of two or more axes.
    running_mean, running_var : ndarray of shape (C,), optional
        Inference needs and uses them. Training updates them in place, if given: ``running = (1 -
        momentum) * running + momentum * batch``. A channel whose batch statistics are not finite
        keeps its values, with a RuntimeWarning.
    weight, bias : array_like of shape (C,), optional
        Scale and shift each channel.
    training : bool
        Use the batch's own statistics, which needs two values for each channel.
    momentum : float
        From 0 to 1. ONNX's and Keras's momentum ``m`` is ``1 - m`` here.
    eps : float
        Added to the biased variance.
    running_ddof : float
        Of the variance that goes into `running_var`: 1 as in PyTorch, 0 as in ONNX and Keras.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0. A channel with fewer than two elements keeps its
        running values.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.
    return_stats : bool
        Also return each slice's statistics.

    Returns
    -------
    y : ndarray
    stats : object
        With `return_stats`. Its ``mean``, ``var`` and ``rstd`` are float64 of shape (C,).

    Examples
    --------
    >>> mean, var = np.zeros(1), np.ones(1)
    >>> fastnorm.batch_norm([[0.0], [4.0]], mean, var, training=True, eps=0).T
    array([[-1.,  1.]])
    >>> mean, var
    (array([0.2]), array([1.7]))
    """
@overload
def batch_norm(
    x: NDArray[Float], running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, *, running_ddof: float = 1, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: None = None, out: NDArray[Float] | None = None, return_stats: Literal[True]
) -> tuple[NDArray[Float], Stats]: ...
@overload
def batch_norm(
    x: ArrayLike, running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, *, running_ddof: float = 1, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: DTypeLike | None = None, out: Array | None = None, return_stats: Literal[False] = False
) -> Array: ...
@overload
def batch_norm(
    x: ArrayLike, running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, *, running_ddof: float = 1, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: DTypeLike | None = None, out: Array | None = None, return_stats: Literal[True]
) -> tuple[Array, Stats]: ...
@overload
def batch_norm(
    x: ArrayLike, running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, *, running_ddof: float = 1, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: DTypeLike | None = None, out: Array | None = None, return_stats: bool
) -> Array | tuple[Array, Stats]: ...
def batch_norm_backward(
    dy: ArrayLike, x: ArrayLike, running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None, weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, training: bool = False, momentum: float = 0.1,
    eps: float = 1e-05, *, running_ddof: float = 1, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    out: Array | None = None, stats: Stats | None = None
) -> _results.Gradients:
    """The gradients of `batch_norm`. Running statistics are never updated.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    running_mean, running_var : array_like of shape (C,), optional
        Needed in inference. They are only read.
    weight, bias : array_like of shape (C,), optional
        Scale and shift each channel.
    training : bool
        Use the batch's own statistics, which needs two values for each channel.
    momentum : float
        Has no effect on the gradients.
    eps : float
        Added to the biased variance.
    running_ddof : float
        Has no effect on the gradients.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        The one that followed the norm.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0 and
        adds nothing to the other gradients.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.
    stats : object, optional
        From the forward call's `return_stats`. Without it they are computed again.

    Returns
    -------
    dx, dweight, dbias : named tuple

    Examples
    --------
    >>> fastnorm.batch_norm_backward([[1.0]], [[5.0]], [0.0], [4.0], eps=0).dx
    array([[0.5]])
    """
@overload
def fold_batch_norm(
    kernel: NDArray[Float], kernel_bias: ArrayLike | None, running_mean: ArrayLike,
    running_var: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, channel_axis: int = 0
) -> tuple[NDArray[Float], NDArray[Float]]:
    """Merge an inference batch norm into the convolution or linear layer before it.

    Parameters
    ----------
    kernel : array_like
        The layer's weights.
    kernel_bias : array_like of shape (C,) or None
        The layer's bias.
    running_mean, running_var : array_like of shape (C,)
        The batch norm's statistics.
    weight, bias : array_like of shape (C,), optional
        The batch norm's parameters.
    eps : float
        Added to the biased variance.
    channel_axis : int
        The kernel's axis of output channels.

    Returns
    -------
    kernel, bias : ndarray
        Both of the kernel's float type.

    Examples
    --------
    >>> fastnorm.fold_batch_norm([[2.0, 4.0]], None, [1.0], [4.0], eps=0)
    (array([[1., 2.]]), array([-0.5]))
    """
@overload
def fold_batch_norm(
    kernel: ArrayLike, kernel_bias: ArrayLike | None, running_mean: ArrayLike,
    running_var: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, channel_axis: int = 0
) -> tuple[Array, Array]: ...
@overload
def gated_rms_norm(
    x: NDArray[Float], gate: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *,
    axis: Axis = -1, gate_first: bool = False, gate_activation: GateActivation = "silu",
    dtype: None = None, out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """``rms_norm(x, weight) * f(gate)``, as in Qwen3-Next, in one pass over memory.

    With `gate_first` it is ``rms_norm(x * f(gate), weight)``, as in Mamba-2. To normalize groups
    of channels, reshape the arguments so that each group is a row.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    gate : array_like
        Of `x`'s shape.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    gate_first : bool
        Apply the gate before the norm.
    gate_activation : {"silu", "sigmoid"}
        The function ``f``.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x` or `gate`.

    Returns
    -------
    y : ndarray

    Examples
    --------
    >>> fastnorm.gated_rms_norm([1.0, -7.0], [0.0, 0.0], eps=0, gate_activation="sigmoid")
    array([ 0.1, -0.7])
    """
@overload
def gated_rms_norm(
    x: ArrayLike, gate: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *,
    axis: Axis = -1, gate_first: bool = False, gate_activation: GateActivation = "silu",
    dtype: DTypeLike | None = None, out: Array | None = None
) -> Array: ...
def gated_rms_norm_backward(
    dy: ArrayLike, x: ArrayLike, gate: ArrayLike, weight: ArrayLike | None = None,
    eps: float = 1e-06, *, axis: Axis = -1, gate_first: bool = False,
    gate_activation: GateActivation = "silu", out: Array | None = None
) -> _results.GatedGradients:
    """The gradients of `gated_rms_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    gate : array_like
        Of `x`'s shape.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    gate_first : bool
        The gate came before the norm.
    gate_activation : {"silu", "sigmoid"}
        The function of the gate.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx, dgate, dweight : named tuple
        Each has the shape and float type of its argument. ``dweight`` is None where that was.

    Examples
    --------
    >>> fastnorm.gated_rms_norm_backward([1.0, 1.0], [1.0, -7.0], [0.0, 0.0], eps=0).dgate
    array([ 0.1, -0.7])
    """
def get_num_threads() -> int:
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
@overload
def group_norm(
    x: NDArray[Float], num_groups: int, weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, eps: float = 1e-05, *, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: None = None, out: NDArray[Float] | None = None, return_stats: Literal[False] = False
) -> NDArray[Float]:
    """Group normalization: one mean and variance for each run of channels of each sample.

    Parameters
    ----------
    x : array_like
        Of two or more axes.
    num_groups : int
        Must divide the number of channels.
    weight, bias : array_like of shape (C,) or (N, C), optional
        Scale and shift each channel, or each channel of each sample.
    eps : float
        Added to the biased variance.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.
    return_stats : bool
        Also return each slice's statistics.

    Returns
    -------
    y : ndarray
    stats : object
        With `return_stats`. Its ``mean``, ``var`` and ``rstd`` are float64 of shape
        (N, num_groups).

    Examples
    --------
    >>> fastnorm.group_norm([[1.0, 3.0, 50.0, 10.0]], 2, eps=0)
    array([[-1.,  1.,  1., -1.]])
    """
@overload
def group_norm(
    x: NDArray[Float], num_groups: int, weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, eps: float = 1e-05, *, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: None = None, out: NDArray[Float] | None = None, return_stats: Literal[True]
) -> tuple[NDArray[Float], Stats]: ...
@overload
def group_norm(
    x: ArrayLike, num_groups: int, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, layout: Layout = "NCHW", activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: Literal[False] = False
) -> Array: ...
@overload
def group_norm(
    x: ArrayLike, num_groups: int, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, layout: Layout = "NCHW", activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: Literal[True]
) -> tuple[Array, Stats]: ...
@overload
def group_norm(
    x: ArrayLike, num_groups: int, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, layout: Layout = "NCHW", activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: bool
) -> Array | tuple[Array, Stats]: ...
def group_norm_backward(
    dy: ArrayLike, x: ArrayLike, num_groups: int, weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, eps: float = 1e-05, *, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    out: Array | None = None, stats: Stats | None = None
) -> _results.Gradients:
    """The gradients of `group_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    num_groups : int
        Must divide the number of channels.
    weight, bias : array_like of shape (C,) or (N, C), optional
        Scale and shift each channel, or each channel of each sample.
    eps : float
        Added to the biased variance.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        The one that followed the norm.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0 and
        adds nothing to the other gradients.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.
    stats : object, optional
        From the forward call's `return_stats`. Without it they are computed again.

    Returns
    -------
    dx, dweight, dbias : named tuple

    Examples
    --------
    >>> x = np.array([[[1.0, 2.0], [4.0, 8.0]]])
    >>> fastnorm.group_norm_backward(np.ones_like(x), x, 1, [1.0, 3.0]).dx.ravel().round(4)
    array([-0.0519, -0.1687,  0.3438, -0.1233])
    """
def info() -> _Info:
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
@overload
def instance_norm(
    x: NDArray[Float], *, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, layout: Layout = "NCHW", activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: None = None,
    out: NDArray[Float] | None = None, return_stats: Literal[False] = False
) -> NDArray[Float]:
    """Instance normalization: one mean and variance for each channel of each sample.

    Parameters
    ----------
    x : array_like
        Of three or more axes.
    weight, bias : array_like of shape (C,) or (N, C), optional
        Scale and shift each channel, or each channel of each sample.
    eps : float
        Added to the biased variance.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.
    return_stats : bool
        Also return each slice's statistics.

    Returns
    -------
    y : ndarray
    stats : object
        With `return_stats`. Its ``mean``, ``var`` and ``rstd`` are float64 of shape (N, C).

    Examples
    --------
    >>> fastnorm.instance_norm([[[1.0, 3.0], [9.0, 5.0]]], eps=0)
    array([[[-1.,  1.],
            [ 1., -1.]]])
    """
@overload
def instance_norm(
    x: NDArray[Float], *, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, layout: Layout = "NCHW", activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: None = None,
    out: NDArray[Float] | None = None, return_stats: Literal[True]
) -> tuple[NDArray[Float], Stats]: ...
@overload
def instance_norm(
    x: ArrayLike, *, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, layout: Layout = "NCHW", activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: Literal[False] = False
) -> Array: ...
@overload
def instance_norm(
    x: ArrayLike, *, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, layout: Layout = "NCHW", activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: Literal[True]
) -> tuple[Array, Stats]: ...
@overload
def instance_norm(
    x: ArrayLike, *, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, layout: Layout = "NCHW", activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: bool
) -> Array | tuple[Array, Stats]: ...
def instance_norm_backward(
    dy: ArrayLike, x: ArrayLike, *, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, layout: Layout = "NCHW", activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, out: Array | None = None,
    stats: Stats | None = None
) -> _results.Gradients:
    """The gradients of `instance_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    weight, bias : array_like of shape (C,) or (N, C), optional
        Scale and shift each channel, or each channel of each sample.
    eps : float
        Added to the biased variance.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        The one that followed the norm.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0 and
        adds nothing to the other gradients.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.
    stats : object, optional
        From the forward call's `return_stats`. Without it they are computed again.

    Returns
    -------
    dx, dweight, dbias : named tuple

    Examples
    --------
    >>> fastnorm.instance_norm_backward([[[1.0, 2.0]]], [[[0.0, 4.0]]], bias=[0.0]).dbias
    array([3.])
    """
@overload
def layer_norm(
    x: NDArray[Float], weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, axis: Axis = -1, activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: None = None,
    out: NDArray[Float] | None = None, return_stats: Literal[False] = False
) -> NDArray[Float]:
    """Layer normalization: ``activation((x - mean) / sqrt(var + eps) * weight + bias)``.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    weight, bias : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the biased variance.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.
    return_stats : bool
        Also return each slice's statistics.

    Returns
    -------
    y : ndarray
    stats : object
        With `return_stats`. Its float64 arrays ``mean``, ``var`` and ``rstd`` have the shape of
        the other axes. `layer_norm_backward` takes it.

    Examples
    --------
    >>> fastnorm.layer_norm([[1.0, 3.0], [10.0, 50.0]], eps=0)
    array([[-1.,  1.],
           [-1.,  1.]])
    """
@overload
def layer_norm(
    x: NDArray[Float], weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, axis: Axis = -1, activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: None = None,
    out: NDArray[Float] | None = None, return_stats: Literal[True]
) -> tuple[NDArray[Float], Stats]: ...
@overload
def layer_norm(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, axis: Axis = -1, activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: Literal[False] = False
) -> Array: ...
@overload
def layer_norm(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, axis: Axis = -1, activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: Literal[True]
) -> tuple[Array, Stats]: ...
@overload
def layer_norm(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, axis: Axis = -1, activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: bool
) -> Array | tuple[Array, Stats]: ...
def layer_norm_backward(
    dy: ArrayLike, x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, axis: Axis = -1, activation: Activation = None,
    negative_slope: float = 0.01, where: ArrayLike | None = None, out: Array | None = None,
    stats: Stats | None = None
) -> _results.Gradients:
    """The gradients of `layer_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    weight, bias : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the biased variance.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        The one that followed the norm.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0 and
        adds nothing to the other gradients.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.
    stats : object, optional
        From the forward call's `return_stats`. Without it they are computed again.

    Returns
    -------
    dx, dweight, dbias : named tuple
        A parameter's gradient has its shape and float type, and is None where it was.

    Examples
    --------
    >>> fastnorm.layer_norm_backward([1.0, 2.0], [0.0, 4.0], np.ones(2), eps=0).dweight
    array([-1.,  2.])
    """
def layer_norm_int8(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None,
    eps: float = 1e-05, *, scale: float | None = None, block: int | None = None,
    out: Array | None = None
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Layer norm over the last axis, into int8: ``q = clip(rint(y / scale), -128, 127)``.

    ``y`` is the norm's float32 result, which is never stored.

    Parameters
    ----------
    x : array_like
        The data, of one or more axes.
    weight, bias : array_like, optional
        Of the last axis's length ``D``, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the biased variance.
    scale : float, optional
        A fixed positive scale. Without it, each row or block has ``max(abs(y)) / 127``.
    block : int, optional
        Gives each run of this many elements its own scale. It must divide ``D``.
    out : ndarray of int8, optional
        Receives ``q``.

    Returns
    -------
    q : ndarray of int8
        C-contiguous. It is 0 in a row with NaN.
    scale : ndarray of float32
        Of shape ``(..., D // block)``, or ``(..., 1)`` without `block` or for a fixed scale. It is
        0 for a run of zeros, and NaN for a row with NaN.

    Examples
    --------
    >>> fastnorm.layer_norm_int8([1.0, 3.0], eps=0, scale=0.01)
    (array([-100,  100], dtype=int8), array([0.01], dtype=float32))
    """
@overload
def local_response_norm(
    x: NDArray[Float], size: int | tuple[int, int], alpha: float = 0.0001, beta: float = 0.75,
    k: float = 1.0, *, layout: Layout = "NCHW", dtype: None = None,
    out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """Local response normalization as in PyTorch: ``x / (k + alpha / n * sum(x**2)) ** beta``.

    Parameters
    ----------
    x : array_like
        Of two or more axes.
    size : int or (int, int)
        The ``n`` neighbouring channels of the sum: ``size // 2`` before and ``(size - 1) // 2``
        after, or ``(before, after)`` outright. The window is cut at the edges.
    alpha : float
        Not negative.
    beta : float
        Any finite value; 0.75, 0.5 and 1 are the fastest.
    k : float
        Not negative.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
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
    >>> fastnorm.local_response_norm([[1.0, 2.0]], 2, alpha=2, beta=1).round(4)
    array([[0.5   , 0.3333]])
    """
@overload
def local_response_norm(
    x: ArrayLike, size: int | tuple[int, int], alpha: float = 0.0001, beta: float = 0.75,
    k: float = 1.0, *, layout: Layout = "NCHW", dtype: DTypeLike | None = None,
    out: Array | None = None
) -> Array: ...
@overload
def local_response_norm_backward(
    dy: ArrayLike, x: NDArray[Float], size: int | tuple[int, int], alpha: float = 0.0001,
    beta: float = 0.75, k: float = 1.0, *, layout: Layout = "NCHW",
    out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """The gradient of `local_response_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    size : int or (int, int)
        The ``n`` neighbouring channels of the sum: ``size // 2`` before and ``(size - 1) // 2``
        after, or ``(before, after)`` outright. The window is cut at the edges.
    alpha : float
        Not negative.
    beta : float
        Any finite value; 0.75, 0.5 and 1 are the fastest.
    k : float
        Not negative.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx : ndarray

    Examples
    --------
    >>> fastnorm.local_response_norm_backward([[1.0]], [[2.0]], 1, alpha=1, beta=1)
    array([[-0.12]])
    """
@overload
def local_response_norm_backward(
    dy: ArrayLike, x: ArrayLike, size: int | tuple[int, int], alpha: float = 0.0001,
    beta: float = 0.75, k: float = 1.0, *, layout: Layout = "NCHW", out: Array | None = None
) -> Array: ...
@overload
def log_softmax(
    x: NDArray[Float], axis: Axis = -1, *, scale: float = 1.0, where: ArrayLike | None = None,
    dtype: None = None, out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """The logarithm of `softmax`, which stays accurate where that underflows.

    An element of ``-inf`` gives ``-inf``, and so does a slice that has no others. NaN or ``+inf``
    makes its slice NaN.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    axis : int, tuple of int or None
        The exponentials of the results sum to 1 over exactly these axes.
    scale : float
        Any finite number, by which `x` is multiplied first.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, gives ``-inf``
        whatever it holds.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    y : ndarray

    Examples
    --------
    >>> fastnorm.log_softmax([1000.0, 0.0])
    array([    0., -1000.])
    """
@overload
def log_softmax(
    x: ArrayLike, axis: Axis = -1, *, scale: float = 1.0, where: ArrayLike | None = None,
    dtype: DTypeLike | None = None, out: Array | None = None
) -> Array: ...
@overload
def log_softmax_backward(
    dy: ArrayLike, x: NDArray[Float], axis: Axis = -1, *, scale: float = 1.0,
    where: ArrayLike | None = None, out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """The gradient of `log_softmax`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    scale : float
        The factor of `x`.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0,
        and its `dy` is ignored.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx : ndarray

    Examples
    --------
    >>> fastnorm.log_softmax_backward([1.0, 0.0], [2.0, 2.0])
    array([ 0.5, -0.5])
    """
@overload
def log_softmax_backward(
    dy: ArrayLike, x: ArrayLike, axis: Axis = -1, *, scale: float = 1.0,
    where: ArrayLike | None = None, out: Array | None = None
) -> Array: ...
@overload
def lp_normalize(
    x: NDArray[Float], p: float = 2, *, axis: Axis = -1, dtype: None = None,
    out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """Scale each slice to a length of 1. A zero vector stays zero.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    p : {1, 2}
        The order of the norm.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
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
    >>> fastnorm.lp_normalize([1.0, -3.0], p=1)
    array([ 0.25, -0.75])
    """
@overload
def lp_normalize(
    x: ArrayLike, p: float = 2, *, axis: Axis = -1, dtype: DTypeLike | None = None,
    out: Array | None = None
) -> Array: ...
@overload
def lp_normalize_backward(
    dy: ArrayLike, x: NDArray[Float], p: float = 2, *, axis: Axis = -1,
    out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """The gradient of `lp_normalize`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    p : {1, 2}
        The order of the norm.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx : ndarray

    Examples
    --------
    >>> fastnorm.lp_normalize_backward([1.0, 0.0], [3.0, 4.0])
    array([ 0.128, -0.096])
    """
@overload
def lp_normalize_backward(
    dy: ArrayLike, x: ArrayLike, p: float = 2, *, axis: Axis = -1, out: Array | None = None
) -> Array: ...
@overload
def normalize_images(
    images: ArrayLike | Sequence[ArrayLike], mean: ArrayLike, std: ArrayLike, *,
    max_value: float | None = None, layout: Layout = "NHWC", result_layout: Layout = "NCHW",
    dtype: None = None, out: None = None
) -> NDArray[np.float32]:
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
@overload
def normalize_images(
    images: ArrayLike | Sequence[ArrayLike], mean: ArrayLike, std: ArrayLike, *,
    max_value: float | None = None, layout: Layout = "NHWC", result_layout: Layout = "NCHW",
    dtype: DTypeLike | None = None, out: Array | None = None
) -> Array: ...
@overload
def rms_norm(
    x: NDArray[Float], weight: ArrayLike | None = None, eps: float = 1e-06, *, axis: Axis = -1,
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: None = None, out: NDArray[Float] | None = None, return_stats: Literal[False] = False
) -> NDArray[Float]:
    """Root mean square normalization: ``activation(x / sqrt(mean(x**2) + eps) * weight)``.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square. The default is Keras's; PyTorch's is the epsilon of float32,
        or of float64 for float64.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, is left out of the
        statistics whatever it holds, and gives 0.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.
    return_stats : bool
        Also return each slice's statistics.

    Returns
    -------
    y : ndarray
    stats : object
        With `return_stats`. Its ``mean`` is 0, and ``var`` is the mean square.

    Examples
    --------
    >>> fastnorm.rms_norm([1.0, -7.0], eps=0)
    array([ 0.2, -1.4])
    """
@overload
def rms_norm(
    x: NDArray[Float], weight: ArrayLike | None = None, eps: float = 1e-06, *, axis: Axis = -1,
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: None = None, out: NDArray[Float] | None = None, return_stats: Literal[True]
) -> tuple[NDArray[Float], Stats]: ...
@overload
def rms_norm(
    x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *, axis: Axis = -1,
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: DTypeLike | None = None, out: Array | None = None, return_stats: Literal[False] = False
) -> Array: ...
@overload
def rms_norm(
    x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *, axis: Axis = -1,
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: DTypeLike | None = None, out: Array | None = None, return_stats: Literal[True]
) -> tuple[Array, Stats]: ...
@overload
def rms_norm(
    x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *, axis: Axis = -1,
    activation: Activation = None, negative_slope: float = 0.01, where: ArrayLike | None = None,
    dtype: DTypeLike | None = None, out: Array | None = None, return_stats: bool
) -> Array | tuple[Array, Stats]: ...
@overload
def rms_norm_add(
    x: NDArray[Float], residual: NDArray[Float], weight: ArrayLike | None = None,
    eps: float = 1e-06, *, axis: Axis = -1, dtype: None = None, out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """``residual + rms_norm(x, weight)``, as in Gemma 2 and OLMo 2, in one pass over memory.

    The gradient of the residual is ``dy`` itself, and `rms_norm_backward` gives the others.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    residual : array_like
        Of `x`'s shape.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else that of
        ``x + residual``, or float64 where that is an integer.
    out : ndarray, optional
        Receives the result. It may be `x` or `residual`.

    Returns
    -------
    y : ndarray

    Examples
    --------
    >>> fastnorm.rms_norm_add([1.0, -7.0], [10.0, 20.0], eps=0)
    array([10.2, 18.6])
    """
@overload
def rms_norm_add(
    x: ArrayLike, residual: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *,
    axis: Axis = -1, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array: ...
def rms_norm_backward(
    dy: ArrayLike, x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *,
    axis: Axis = -1, activation: Activation = None, negative_slope: float = 0.01,
    where: ArrayLike | None = None, out: Array | None = None, stats: Stats | None = None
) -> _results.RMSGradients:
    """The gradients of `rms_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    weight : array_like, optional
        Of the reduced axes' shape, in ascending order, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square. The default is Keras's; PyTorch's is the epsilon of float32,
        or of float64 for float64.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        The one that followed the norm.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0 and
        adds nothing to the other gradients.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.
    stats : object, optional
        From the forward call's `return_stats`. Without it they are computed again.

    Returns
    -------
    dx, dweight : named tuple

    Examples
    --------
    >>> fastnorm.rms_norm_backward([1.0, 0.0], [3.0, 4.0], eps=0).dx.round(6)
    array([ 0.181019, -0.135765])
    """
def rms_norm_int8(
    x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-06, *,
    scale: float | None = None, block: int | None = None, out: Array | None = None
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """RMS norm over the last axis, into int8: ``q = clip(rint(y / scale), -128, 127)``.

    ``y`` is the norm's float32 result, which is never stored.

    Parameters
    ----------
    x : array_like
        The data, of one or more axes.
    weight : array_like, optional
        Of the last axis's length ``D``, or of `x`'s rank and broadcasting to it.
    eps : float
        Added to the mean square.
    scale : float, optional
        A fixed positive scale. Without it, each row or block has ``max(abs(y)) / 127``.
    block : int, optional
        Gives each run of this many elements its own scale. It must divide ``D``.
    out : ndarray of int8, optional
        Receives ``q``.

    Returns
    -------
    q : ndarray of int8
        C-contiguous. It is 0 in a row with NaN.
    scale : ndarray of float32
        Of shape ``(..., D // block)``, or ``(..., 1)`` without `block` or for a fixed scale. It is
        0 for a run of zeros, and NaN for a row with NaN.

    Examples
    --------
    >>> fastnorm.rms_norm_int8([1.0, -7.0])[0]
    array([  18, -127], dtype=int8)
    """
def set_num_threads(
    n: int | None
) -> None:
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
@overload
def softmax(
    x: NDArray[Float], axis: Axis = -1, *, scale: float = 1.0, where: ArrayLike | None = None,
    dtype: None = None, out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """The softmax of ``scale * x``: its exponentials, divided by their sum.

    An element of ``-inf`` gives 0, and so does a slice that has no others. NaN or ``+inf`` makes
    its slice NaN.

    Parameters
    ----------
    x : array_like
        Floats keep their type; integers and bools give float64.
    axis : int, tuple of int or None
        The results sum to 1 over exactly these axes.
    scale : float
        Any finite number, such as ``1 / sqrt(d)`` in attention or 1 over a temperature.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked array, gives 0 whatever it
        holds. A causal or padding mask along the last axis saves the work that it masks.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.

    Returns
    -------
    y : ndarray

    Examples
    --------
    >>> fastnorm.softmax([[3.0, 9.0], [5.0, 5.0]], where=np.tri(2, dtype=bool))
    array([[1. , 0. ],
           [0.5, 0.5]])
    """
@overload
def softmax(
    x: ArrayLike, axis: Axis = -1, *, scale: float = 1.0, where: ArrayLike | None = None,
    dtype: DTypeLike | None = None, out: Array | None = None
) -> Array: ...
@overload
def softmax_backward(
    dy: ArrayLike, x: NDArray[Float], axis: Axis = -1, *, scale: float = 1.0,
    where: ArrayLike | None = None, out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """The gradient of `softmax`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    axis : int, tuple of int or None
        Exactly these axes are reduced.
    scale : float
        The factor of `x`.
    where : array_like of bool, optional
        Broadcasts to `x`. An element outside it, or masked in a masked `x`, gets a ``dx`` of 0,
        and its `dy` is ignored.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.

    Returns
    -------
    dx : ndarray

    Examples
    --------
    >>> fastnorm.softmax_backward([1.0, 0.0], [2.0, 2.0])
    array([ 0.25, -0.25])
    """
@overload
def softmax_backward(
    dy: ArrayLike, x: ArrayLike, axis: Axis = -1, *, scale: float = 1.0,
    where: ArrayLike | None = None, out: Array | None = None
) -> Array: ...
@overload
def standardize(
    x: NDArray[Float], mean: ArrayLike, std: ArrayLike, *, clip: Clip | None = None,
    dtype: None = None, out: NDArray[Float] | None = None
) -> NDArray[Float]:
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
@overload
def standardize(
    x: ArrayLike, mean: ArrayLike, std: ArrayLike, *, clip: Clip | None = None,
    dtype: DTypeLike | None = None, out: Array | None = None
) -> Array: ...
@overload
def switchable_norm(
    x: NDArray[Float], mean_logits: ArrayLike, var_logits: ArrayLike,
    running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, *, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, ddof: float = 0, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, dtype: None = None,
    out: NDArray[Float] | None = None, return_stats: Literal[False] = False
) -> NDArray[Float]:
    """Switchable normalization (Luo et al. 2018): a mix of instance, layer and batch statistics.

    Parameters
    ----------
    x : array_like
        Of three or more axes.
    mean_logits, var_logits : array_like of shape (3,) or (2,)
        Their softmax weighs the instance, layer and batch statistics. Two leave the batch out.
    running_mean, running_var : ndarray of shape (C,), optional
        The batch part in inference. Training moves them toward the batch part.
    weight, bias : array_like of shape (C,), optional
        Scale and shift each channel.
    training : bool
        Take the batch part from this batch, not from the running statistics.
    momentum : float
        The share of this batch in the running statistics, from 0 to 1.
    eps : float
        Added to the biased variance.
    ddof : float
        Of each plane's variance. The authors' checkpoints need 1.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        Applied in the same pass.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `x`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `x`.
    return_stats : bool
        Also return each slice's statistics.

    Returns
    -------
    y : ndarray
    stats : object
        With `return_stats`. Its mixed ``mean``, ``var`` and ``rstd`` are float64 of shape (N, C).

    Examples
    --------
    >>> x = [[[0.0, 2.0], [4.0, 6.0]]]
    >>> fastnorm.switchable_norm(x, [0, 0], [0, 0], return_stats=True)[1].mean
    array([[2., 4.]])
    """
@overload
def switchable_norm(
    x: NDArray[Float], mean_logits: ArrayLike, var_logits: ArrayLike,
    running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, *, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, ddof: float = 0, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, dtype: None = None,
    out: NDArray[Float] | None = None, return_stats: Literal[True]
) -> tuple[NDArray[Float], Stats]: ...
@overload
def switchable_norm(
    x: ArrayLike, mean_logits: ArrayLike, var_logits: ArrayLike,
    running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, *, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, ddof: float = 0, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: Literal[False] = False
) -> Array: ...
@overload
def switchable_norm(
    x: ArrayLike, mean_logits: ArrayLike, var_logits: ArrayLike,
    running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, *, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, ddof: float = 0, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: Literal[True]
) -> tuple[Array, Stats]: ...
@overload
def switchable_norm(
    x: ArrayLike, mean_logits: ArrayLike, var_logits: ArrayLike,
    running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, *, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, ddof: float = 0, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, dtype: DTypeLike | None = None,
    out: Array | None = None, return_stats: bool
) -> Array | tuple[Array, Stats]: ...
def switchable_norm_backward(
    dy: ArrayLike, x: ArrayLike, mean_logits: ArrayLike, var_logits: ArrayLike,
    running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, *, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-05, ddof: float = 0, layout: Layout = "NCHW",
    activation: Activation = None, negative_slope: float = 0.01, out: Array | None = None,
    stats: Stats | None = None
) -> _results.SwitchableGradients:
    """The gradients of `switchable_norm`. Running statistics are never updated.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    x : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    mean_logits, var_logits : array_like of shape (3,) or (2,)
        Their softmax weighs the instance, layer and batch statistics. Two leave the batch out.
    running_mean, running_var : array_like of shape (C,), optional
        Needed in inference. They are only read.
    weight, bias : array_like of shape (C,), optional
        Scale and shift each channel.
    training : bool
        Take the batch part from this batch, not from the running statistics.
    momentum : float
        Has no effect on the gradients.
    eps : float
        Added to the biased variance.
    ddof : float
        Of each plane's variance. The authors' checkpoints need 1.
    layout : {"NCHW", "NHWC"}
        Channels on axis 1, or on the last axis. Memory order is read from the strides.
    activation : {None, "relu", "leaky_relu", "silu", "gelu", "gelu_tanh"}
        The one that followed the norm.
    negative_slope : float
        The slope of ``"leaky_relu"`` up to and at 0.
    out : ndarray, optional
        Receives ``dx``. It may be `dy`.
    stats : object, optional
        From the forward call's `return_stats`. Without it they are computed again.

    Returns
    -------
    dx, dmean_logits, dvar_logits, dweight, dbias : named tuple

    Examples
    --------
    >>> x = np.array([[[0.0, 2.0], [4.0, 6.0]]])
    >>> fastnorm.switchable_norm_backward(x, x, [0.0, 0.0], [0.0, 0.0]).dmean_logits.round(3)
    array([-2.309,  2.309])
    """
@overload
def unstandardize(
    z: NDArray[Float], mean: ArrayLike, std: ArrayLike, *, dtype: None = None,
    out: NDArray[Float] | None = None
) -> NDArray[Float]:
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
@overload
def unstandardize(
    z: ArrayLike, mean: ArrayLike, std: ArrayLike, *, dtype: DTypeLike | None = None,
    out: Array | None = None
) -> Array: ...
@overload
def weight_norm(
    v: NDArray[Float], g: ArrayLike, *, channel_axis: int | None = 0, dtype: None = None,
    out: NDArray[Float] | None = None
) -> NDArray[Float]:
    """Weight normalization (Salimans and Kingma 2016): ``g * v / norm(v)``.

    Parameters
    ----------
    v : array_like
        The directions. A zero vector stays zero.
    g : array_like
        One length for each output channel: flat, or shaped like ``(O, 1, 1, 1)``.
    channel_axis : int or None
        The one axis that is kept. None takes one norm of the whole array, which is what PyTorch
        means by ``dim=-1``.
    dtype : float type, optional
        Of the result, which is rounded once. The default is `out`'s, else `v`'s, and float64 for
        integers.
    out : ndarray, optional
        Receives the result. It may be `v`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> fastnorm.weight_norm([[3.0, 4.0], [0.0, 0.0]], [10.0, 1.0])
    array([[6., 8.],
           [0., 0.]])
    """
@overload
def weight_norm(
    v: ArrayLike, g: ArrayLike, *, channel_axis: int | None = 0, dtype: DTypeLike | None = None,
    out: Array | None = None
) -> Array: ...
def weight_norm_backward(
    dy: ArrayLike, v: ArrayLike, g: ArrayLike, *, channel_axis: int | None = 0,
    out: Array | None = None
) -> _results.WeightGradients:
    """The gradients of `weight_norm`.

    Parameters
    ----------
    dy : array_like
        The gradient with respect to the forward call's result.
    v : array_like
        The input of the forward pass. It and the arguments below must be those of that pass.
    g : array_like
        One length for each output channel: flat, or shaped like ``(O, 1, 1, 1)``.
    channel_axis : int or None
        The one axis that is kept. None takes one norm of the whole array, which is what PyTorch
        means by ``dim=-1``.
    out : ndarray, optional
        Receives ``dv``. It may be `dy`.

    Returns
    -------
    dv, dg : named tuple

    Examples
    --------
    >>> fastnorm.weight_norm_backward([[1.0, 0.0]], [[3.0, 4.0]], [5.0]).dv
    array([[ 0.64, -0.48]])
    """
