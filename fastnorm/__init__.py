"""The normalization methods of deep learning, as fast and accurate CPU kernels for NumPy."""

from importlib.util import find_spec as _find_spec

if _find_spec("fastnorm._core") is None:
    raise ImportError(
        f"{__path__[0]} is fastnorm's source folder, which is not built and hides any installed "
        "copy. Run Python from another directory, or build it in place with `pip install -e .`"
    )

from fastnorm import nn
from fastnorm._core import (
    __version__,
    add_layer_norm,
    add_rms_norm,
    alexnet_lrn,
    alexnet_lrn_backward,
    batch_norm,
    batch_norm_backward,
    fold_batch_norm,
    get_num_threads,
    group_norm,
    group_norm_backward,
    info,
    instance_norm,
    instance_norm_backward,
    layer_norm,
    layer_norm_backward,
    layer_norm_int8,
    local_response_norm,
    local_response_norm_backward,
    lp_normalize,
    lp_normalize_backward,
    normalize_images,
    rms_norm,
    rms_norm_backward,
    rms_norm_int8,
    set_num_threads,
    standardize,
    switchable_norm,
    switchable_norm_backward,
    unstandardize,
    weight_norm,
    weight_norm_backward,
)
from fastnorm._moments import Moments
from fastnorm._scaling import arctan_scale, log_scale, logistic_scale, minmax_scale, zscore
from fastnorm._statistics import mean, mean_var, nanmean, nanstd, nanvar, std, var

__all__ = [
    "Moments",
    "__version__",
    "add_layer_norm",
    "add_rms_norm",
    "alexnet_lrn",
    "alexnet_lrn_backward",
    "arctan_scale",
    "batch_norm",
    "batch_norm_backward",
    "fold_batch_norm",
    "get_num_threads",
    "group_norm",
    "group_norm_backward",
    "info",
    "instance_norm",
    "instance_norm_backward",
    "layer_norm",
    "layer_norm_backward",
    "layer_norm_int8",
    "local_response_norm",
    "local_response_norm_backward",
    "log_scale",
    "logistic_scale",
    "lp_normalize",
    "lp_normalize_backward",
    "mean",
    "mean_var",
    "minmax_scale",
    "nanmean",
    "nanstd",
    "nanvar",
    "nn",
    "normalize_images",
    "rms_norm",
    "rms_norm_backward",
    "rms_norm_int8",
    "set_num_threads",
    "standardize",
    "std",
    "switchable_norm",
    "switchable_norm_backward",
    "unstandardize",
    "var",
    "weight_norm",
    "weight_norm_backward",
    "zscore",
]
