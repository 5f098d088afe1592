"""The list of calls that the benchmarks time, with shapes from real models."""

from fastnorm._bench.workloads import Workload


def _in_each_layout(
    operation: str, nchw: tuple[int, ...], dtype: str = "float32"
) -> list[Workload]:
    return [Workload(operation, nchw, layout, dtype) for layout in ("NCHW", "NHWC")]


VIT = (1576, 768)
LLAMA = (512, 4096)
SCORES = (6144, 512)  # 12 heads of 512 tokens
LOGITS = (64, 32_000)
WEIGHTS = (512, 4608)
TABLE = (500_000, 32)
PRICES = (5000, 1000)  # days and stocks
RESNET = (32, 64, 56, 56)
SMALL_RESNET = (8, 64, 56, 56)
UNET = (2, 320, 64, 64)
ALEXNET = (8, 96, 55, 55)
STYLE = (1, 64, 256, 256)

FAMILIES = {
    "layer and RMS norm": [
        *(
            Workload("layer_norm", shape)
            for shape in (VIT, (1, 768), (128, 768), (4096, 4096), (25088, 96))
        ),
        Workload("rms_norm", LLAMA),
        Workload("rms_norm", (1, 4096)),
    ],
    "layer and RMS norm, backward": [
        Workload("layer_norm_backward", VIT),
        Workload("rms_norm_backward", LLAMA),
    ],
    "batch, instance and group norm": [
        *_in_each_layout("batch_norm/inference", (1, 64, 112, 112)),
        *_in_each_layout("batch_norm", RESNET),
        *_in_each_layout("batch_norm", (32, 512, 7, 7)),
        *_in_each_layout("instance_norm", STYLE),
        *_in_each_layout("group_norm", UNET),
    ],
    "batch, instance and group norm, backward": [
        *_in_each_layout("batch_norm_backward", RESNET),
        *_in_each_layout("instance_norm_backward", SMALL_RESNET),
        *_in_each_layout("group_norm_backward", UNET),
    ],
    "half types": [
        Workload("layer_norm", VIT, dtype="bfloat16"),
        Workload("rms_norm", LLAMA, dtype="float16"),
        *_in_each_layout("group_norm", UNET, "float16"),
    ],
    "with a sum, a gate, an activation or int8": [
        Workload("add_layer_norm", VIT),
        Workload("add_rms_norm", LLAMA),
        Workload("rms_norm_add", LLAMA),
        Workload("gated_rms_norm", LLAMA),
        Workload("gated_rms_norm_backward", LLAMA),
        *_in_each_layout("batch_norm+relu", SMALL_RESNET),
        *_in_each_layout("group_norm+silu", UNET),
        Workload("layer_norm_int8", VIT),
        Workload("rms_norm_int8", LLAMA),
    ],
    "softmax": [
        Workload("softmax", SCORES),
        Workload("softmax", (8, 21, 128, 128)),
        Workload("softmax_backward", SCORES),
        Workload("log_softmax", LOGITS),
        Workload("log_softmax_backward", LOGITS),
    ],
    "other norms": [
        *_in_each_layout("local_response_norm", ALEXNET),
        *_in_each_layout("local_response_norm_backward", ALEXNET),
        *_in_each_layout("switchable_norm", SMALL_RESNET),
        *_in_each_layout("switchable_norm_backward", SMALL_RESNET),
        Workload("weight_norm", WEIGHTS),
        Workload("weight_norm_backward", WEIGHTS),
        Workload("lp_normalize", VIT),
        Workload("lp_normalize_backward", VIT),
        Workload("fold_batch_norm", WEIGHTS),
    ],
    "input pipelines": [
        Workload("normalize_images", (32, 3, 224, 224), "NHWC", "uint8"),
        Workload("normalize_images", (1, 3, 224, 224), "NHWC", "uint8"),
        Workload("standardize", TABLE),
        Workload("unstandardize", TABLE),
        Workload("instance_norm/padded", (32, 80, 1000)),
        Workload("lp_normalize/to_half", (50_000, 384)),
    ],
    "tables": [
        Workload("mean_var", TABLE),
        Workload("mean_var/weighted", TABLE),
        Workload("zscore", TABLE),
        Workload("zscore", (2_000_000, 3)),
        *(Workload(f"{name}_scale", TABLE) for name in ("minmax", "log", "logistic", "arctan")),
    ],
    "quantiles": [
        Workload("nanmedian", (46, 100_000)),  # a year of satellite scenes
        Workload("median", (2000, 2000)),
        Workload("quantile", (4_000_000, 1)),
        Workload("percentile_scale", (1_000_000, 3), dtype="uint8"),  # a photograph
        Workload("percentile_scale", (4_000_000, 1)),
        Workload("robust_scale", (200_000, 20)),
        Workload("winsorize", (2000, 2000)),
    ],
    "moving windows": [
        Workload("rolling_zscore", PRICES),
        Workload("rolling_zscore", (60_000, 80)),  # ten minutes of filter banks
        Workload("rolling_zscore", (4_000_000, 1)),
        Workload("rolling_zscore/expanding", PRICES),
        Workload("rolling_mean_var", PRICES),
        Workload("ewm_zscore", PRICES),
        Workload("ewm_mean_var", PRICES),
    ],
}
WORKLOADS = [workload for family in FAMILIES.values() for workload in family]


def _first_of_each() -> list[Workload]:
    first: dict[tuple[str, str], Workload] = {}
    for workload in WORKLOADS:
        first.setdefault((workload.operation, workload.layout), workload)
    return list(first.values())


# This has one workload for each operation and layout. None of them needs ml_dtypes.
TYPICAL = _first_of_each()


def typical(operation: str, layout: str = "") -> Workload:
    return next(w for w in TYPICAL if w.operation == operation and layout in ("", w.layout))
