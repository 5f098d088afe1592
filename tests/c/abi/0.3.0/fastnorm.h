/* fastnorm: normalization as CPU kernels, for networks, images, tables and time series.
 *
 * This header is the whole C API. Rules for every call:
 *
 * - It is re-entrant, never aborts or prints, and leaves the floating-point mode as it was.
 *   That mode changes no result.
 * - An error (a negative status) is returned before anything is written.
 * - An argument marked "optional" may be NULL, and so may `options`.
 * - A result has the shape of `x` and any float type, to which it is rounded once. It may be the
 *   very same memory, type and strides as an input of that shape, other than a parameter.
 *   Otherwise it must overlap no other argument, nor itself.
 * - `axes` has bit i set where axis i is reduced. A "slice" is the set of elements that share one
 *   statistic. Arrays with a value for each slice are dense, in row-major order of the other axes.
 */
#ifndef FASTNORM_H
#define FASTNORM_H

#include <stddef.h>
#include <stdint.h>

#define FASTNORM_VERSION "0.3.0"
#define FASTNORM_MAX_RANK 64
#define FASTNORM_DETAIL_BYTES 256
#define FASTNORM_AXIS(i) ((uint64_t)1 << (i))

#ifdef __cplusplus
extern "C" {
#endif
/* Define FASTNORM_HIDDEN to build fastnorm into a shared library that does not export it. */
#if defined(__GNUC__) && !defined(FASTNORM_HIDDEN)
#pragma GCC visibility push(default)
#endif

/* ---- Status ---------------------------------------------------------------------------------- */

/* Zero is success, a negative value an error. A positive value is a warning: the work was done. */
typedef int32_t fastnorm_status;
enum {
    FASTNORM_OK = 0,
    FASTNORM_WARNING_NOT_FINITE = 1, /* some channels kept their running statistics */
    FASTNORM_WARNING_TOO_FEW = 2,    /* some slices had no more than ddof values, and gave NaN */
    FASTNORM_WARNING_EMPTY = 3,      /* some slices had no values for a quantile, and gave NaN */
    FASTNORM_ERROR_NULL = -1,        /* a required pointer is NULL */
    FASTNORM_ERROR_TYPE = -2,        /* an unknown element type, or an integer result */
    FASTNORM_ERROR_SHAPE = -3,       /* a wrong rank, shape or stride; an overflow */
    FASTNORM_ERROR_VALUE = -4,       /* a number or an enumeration out of its range */
    FASTNORM_ERROR_NAN = -5,         /* NaN in the input, under FASTNORM_NAN_RAISE */
    FASTNORM_ERROR_WORKSPACE = -6,   /* the caller's workspace is too short */
    FASTNORM_ERROR_MEMORY = -7,      /* an allocation failed */
    FASTNORM_ERROR_ISA = -8          /* FASTNORM_ISA names no instruction set of this processor */
};

/* A static description of any status. `fastnorm_options.detail` also names the argument. */
const char *fastnorm_status_message(fastnorm_status status);

/* ---- Arrays ---------------------------------------------------------------------------------- */

typedef int32_t fastnorm_type;
enum {
    FASTNORM_F32 = 0,
    FASTNORM_F64 = 1,
    FASTNORM_F16 = 2,
    FASTNORM_BF16 = 3,
    /* For inputs, and for the results that say so. */
    FASTNORM_U8 = 4,
    FASTNORM_I8 = 5,
    FASTNORM_U16 = 6,
    FASTNORM_I16 = 7,
    FASTNORM_U32 = 8,
    FASTNORM_I32 = 9,
    FASTNORM_U64 = 10,
    FASTNORM_I64 = 11,
    FASTNORM_BOOL = 12, /* one byte; any but 0 counts as 1 */
    /* Added to a type: the bytes of each element are in the other order. */
    FASTNORM_SWAPPED = 256
};

/* A view of the caller's memory. Any strides give the bits of a dense array in the same axis order,
 * which for an x with a stride of 0 is row-major. It may have any alignment. Only an array of
 * x's shape, and `options.weights`, may be swapped. */
typedef struct fastnorm_array {
    void *data; /* only read, where the array is an input */
    fastnorm_type type;
    int32_t rank;
    const int64_t *shape;
    const int64_t *strides; /* in bytes; NULL for dense row-major order */
} fastnorm_array;

/* ---- Options --------------------------------------------------------------------------------- */

enum { FASTNORM_NCHW = 0, FASTNORM_NHWC = 1 }; /* channels on axis 1, or on the last axis */
enum {
    FASTNORM_IDENTITY = 0,
    FASTNORM_RELU = 1,
    FASTNORM_SILU = 2,
    FASTNORM_GELU = 3,
    FASTNORM_GELU_TANH = 4,
    FASTNORM_LEAKY_RELU = 5
};
enum { FASTNORM_NAN_PROPAGATE = 0, FASTNORM_NAN_OMIT = 1, FASTNORM_NAN_RAISE = 2 };

/* Calls task(argument, i) once for each i in [0, count), in any order and on any threads, and
 * returns when all have finished. Tasks never wait for each other. */
typedef void (*fastnorm_task)(void *argument, int32_t index);
typedef void (*fastnorm_parallel_for)(void *pool, fastnorm_task task, void *argument,
                                      int32_t count);

/* All zeros is the default. Later versions add fields at the end only. */
typedef struct fastnorm_options {
    /* sizeof(fastnorm_options), or 0, which means the same. */
    size_t size;
    /* Where the channels are, for the calls that have channels. */
    int32_t layout;
    /* Follows layer, RMS, batch, instance, group and switchable norm; refused elsewhere. */
    int32_t activation;
    /* For statistics and feature scaling; refused elsewhere. */
    int32_t nan_policy;
    /* The most threads for this call, up to 1024; 0 for fastnorm_get_num_threads(). */
    int32_t threads;
    /* Replaces the library's own threads. Set `threads` to the size of the pool. */
    fastnorm_parallel_for parallel_for;
    void *pool;
    /* Scratch memory of any alignment. With it, the call allocates nothing. */
    void *workspace;
    size_t workspace_bytes;
    /* If set, the call only checks its arguments and stores here the workspace that it needs. The
     * figure holds while the shapes, strides, types, optional arguments and threads are the same.
     */
    size_t *workspace_query;
    /* If set, FASTNORM_DETAIL_BYTES bytes that receive a sentence on the cause of an error. */
    char *detail;
    /* A call that has no use for one of the next three refuses it.
     *
     * Bools that broadcast to x by NumPy's rules, for layer, RMS, batch, instance and group norm,
     * softmax, statistics, quantiles and scalings. An element outside them is left out of the
     * statistics and the parameters' gradients, and gives 0. A slice with no element has NaN for
     * its statistics, and a batch norm channel with fewer than two keeps its running ones. */
    const fastnorm_array *where;
    /* Frequency weights, finite and not negative, for statistics and the z-score. They have the
     * shape of the reduced axes, or else broadcast to x. The variance divides by their sum less
     * ddof. A weight of 0 leaves an element out of the statistics. */
    const fastnorm_array *weights;
    /* Receives the statistics of the sum in fastnorm_add_layer_norm and fastnorm_add_rms_norm. */
    const struct fastnorm_stats *sum_stats;
    /* The slope of FASTNORM_LEAKY_RELU up to and at 0. Other activations do not read it. */
    double negative_slope;
} fastnorm_options;

/* ---- Normalization --------------------------------------------------------------------------- */

/* y = activation((x - mean) / sqrt(var + eps) * weight + bias). `weight`, `bias` and `stats` are
 * optional everywhere. */

/* One value for each slice. A forward call fills the members that are not NULL. A backward call
 * needs `mean` and `rstd`, and is accurate at any offset of the data only with `saved` as well. */
typedef struct fastnorm_stats {
    double *mean;
    double *var;
    double *rstd;  /* 1 / sqrt(var + eps), or 0 where that sum is 0 */
    double *saved; /* opaque; three values for each slice in switchable norm */
} fastnorm_stats;

/* `weight` and `bias` have the shape of the reduced axes, or x's rank and broadcast to it. */
fastnorm_status fastnorm_layer_norm(const fastnorm_array *x, uint64_t axes,
                                    const fastnorm_array *weight, const fastnorm_array *bias,
                                    double eps, const fastnorm_array *y,
                                    const fastnorm_stats *stats, const fastnorm_options *options);

/* Layer norm with a mean of 0 and the mean square for the variance. */
fastnorm_status fastnorm_rms_norm(const fastnorm_array *x, uint64_t axes,
                                  const fastnorm_array *weight, double eps, const fastnorm_array *y,
                                  const fastnorm_stats *stats, const fastnorm_options *options);

/* Stores x + residual in `sum`, and normalizes what was stored into `y`. */
fastnorm_status fastnorm_add_layer_norm(const fastnorm_array *x, const fastnorm_array *residual,
                                        uint64_t axes, const fastnorm_array *weight,
                                        const fastnorm_array *bias, double eps,
                                        const fastnorm_array *y, const fastnorm_array *sum,
                                        const fastnorm_options *options);
fastnorm_status fastnorm_add_rms_norm(const fastnorm_array *x, const fastnorm_array *residual,
                                      uint64_t axes, const fastnorm_array *weight, double eps,
                                      const fastnorm_array *y, const fastnorm_array *sum,
                                      const fastnorm_options *options);

/* y = residual + rms_norm(x), rounded once. Its gradients are dy and those of fastnorm_rms_norm. */
fastnorm_status fastnorm_rms_norm_add(const fastnorm_array *x, const fastnorm_array *residual,
                                      uint64_t axes, const fastnorm_array *weight, double eps,
                                      const fastnorm_array *y, const fastnorm_options *options);

/* How a gate of x's shape acts. All zeros is the default, and so is NULL. */
enum { FASTNORM_GATE_SILU = 0, FASTNORM_GATE_SIGMOID = 1 };
typedef struct fastnorm_gating {
    int32_t function; /* f */
    int32_t first;    /* 0 for y = rms_norm(x) * f(gate), or 1 for y = rms_norm(x * f(gate)) */
} fastnorm_gating;

fastnorm_status fastnorm_gated_rms_norm(const fastnorm_array *x, const fastnorm_array *gate,
                                        uint64_t axes, const fastnorm_array *weight, double eps,
                                        const fastnorm_gating *gating, const fastnorm_array *y,
                                        const fastnorm_options *options);

/* y = exp(scale * x) over its sum along `axes`, or the logarithm of that. `scale` is finite. An
 * element that is -inf or outside `options.where` gives 0, or -inf for the logarithm, and so does a
 * slice that has no others. NaN or +inf makes its slice NaN. */
fastnorm_status fastnorm_softmax(const fastnorm_array *x, uint64_t axes, double scale,
                                 const fastnorm_array *y, const fastnorm_options *options);
fastnorm_status fastnorm_log_softmax(const fastnorm_array *x, uint64_t axes, double scale,
                                     const fastnorm_array *y, const fastnorm_options *options);

/* Where batch statistics come from. Inference reads `mean` and `var`. Training uses the batch's
 * own, and a forward call moves `mean` and `var` toward them unless both are NULL:
 * running = (1 - momentum) * running + momentum * batch. */
typedef struct fastnorm_running {
    const fastnorm_array *mean; /* shape (C), as are `weight` and `bias` in the calls below */
    const fastnorm_array *var;
    int32_t training;
    double momentum;
    double ddof; /* of the variance that batch norm stores, or of each plane in switchable norm */
} fastnorm_running;

/* A slice is a channel. */
fastnorm_status fastnorm_batch_norm(const fastnorm_array *x, const fastnorm_running *running,
                                    const fastnorm_array *weight, const fastnorm_array *bias,
                                    double eps, const fastnorm_array *y,
                                    const fastnorm_stats *stats, const fastnorm_options *options);

/* A slice is a channel of one sample. Here and in group norm, a parameter may be (N, C) too. */
fastnorm_status fastnorm_instance_norm(const fastnorm_array *x, const fastnorm_array *weight,
                                       const fastnorm_array *bias, double eps,
                                       const fastnorm_array *y, const fastnorm_stats *stats,
                                       const fastnorm_options *options);

/* A slice is C / groups neighbouring channels of one sample. */
fastnorm_status fastnorm_group_norm(const fastnorm_array *x, int64_t groups,
                                    const fastnorm_array *weight, const fastnorm_array *bias,
                                    double eps, const fastnorm_array *y,
                                    const fastnorm_stats *stats, const fastnorm_options *options);

/* Mixes instance, layer and batch statistics by the softmax of the logits, which have shape (3),
 * or (2) to leave the batch out. A slice is a channel of one sample. */
fastnorm_status fastnorm_switchable_norm(const fastnorm_array *x, const fastnorm_array *mean_logits,
                                         const fastnorm_array *var_logits,
                                         const fastnorm_running *running,
                                         const fastnorm_array *weight, const fastnorm_array *bias,
                                         double eps, const fastnorm_array *y,
                                         const fastnorm_stats *stats,
                                         const fastnorm_options *options);

/* y = x / (k + scale * sum of x^2 over the window) ^ beta, with the window cut at the edges. */
typedef struct fastnorm_window {
    int64_t before, after; /* neighbouring channels on each side */
    double scale;          /* alpha / size in PyTorch and ONNX, alpha in TensorFlow */
    double beta;
    double k;
} fastnorm_window;

fastnorm_status fastnorm_local_response_norm(const fastnorm_array *x, const fastnorm_window *window,
                                             const fastnorm_array *y,
                                             const fastnorm_options *options);

/* w = g * v / |v|, the Euclidean norm over `axes`. `g` has the shape of the other axes, or v's
 * rank and broadcasts to it. */
fastnorm_status fastnorm_weight_norm(const fastnorm_array *v, uint64_t axes,
                                     const fastnorm_array *g, const fastnorm_array *w,
                                     const fastnorm_options *options);

/* y = x / |x|, in the norm of order `p`, which is 1 or 2. */
fastnorm_status fastnorm_lp_normalize(const fastnorm_array *x, uint64_t axes, int32_t p,
                                      const fastnorm_array *y, const fastnorm_options *options);

/* Merges an inference batch norm into the convolution or linear layer before it. `channel_axis`
 * is the kernel's axis of output channels, and `kernel_bias` is optional. */
fastnorm_status fastnorm_fold_batch_norm(const fastnorm_array *kernel, int32_t channel_axis,
                                         const fastnorm_array *kernel_bias,
                                         const fastnorm_running *running,
                                         const fastnorm_array *weight, const fastnorm_array *bias,
                                         double eps, const fastnorm_array *folded_kernel,
                                         const fastnorm_array *folded_bias,
                                         const fastnorm_options *options);

/* ---- Normalization into 8 bits --------------------------------------------------------------- */

/* q = clip(rint(y / scale), -128, 127), from the float32 y of a norm over the last axis. A run with
 * a NaN has a NaN scale, and q is 0 wherever the scale is 0 or not finite. */
typedef struct fastnorm_quantization {
    float scale;   /* a fixed one, or 0 for max|y| / 127 of each run */
    int64_t block; /* elements in a run, which must divide the row; 0 for the whole row */
    float *scales; /* receives the scale of each run, in row-major order */
} fastnorm_quantization;

/* `q` is FASTNORM_I8, dense and row-major. `weight` and `bias` are as in fastnorm_layer_norm. */
fastnorm_status fastnorm_layer_norm_int8(const fastnorm_array *x, const fastnorm_array *weight,
                                         const fastnorm_array *bias, double eps,
                                         const fastnorm_quantization *quantization,
                                         const fastnorm_array *q, const fastnorm_options *options);
fastnorm_status fastnorm_rms_norm_int8(const fastnorm_array *x, const fastnorm_array *weight,
                                       double eps, const fastnorm_quantization *quantization,
                                       const fastnorm_array *q, const fastnorm_options *options);

/* ---- Flat functions -------------------------------------------------------------------------- */

/* For an inference engine's inner loop. Each takes `rows` dense rows of `width` floats, and runs on
 * the calling thread. It allocates nothing, and in an optimized build needs under 16 KiB of stack.
 * A static program that calls only these links no other kernel.
 *
 * `weight` and `bias` have `width` elements, and are optional. `y` and `sum` may each be `x` or
 * `residual`, but not the same one. The results have the bits of the general calls, but for those
 * of a NaN. Only in a float result of a norm over more than 32768 elements may the last bits
 * differ. */

fastnorm_status fastnorm_layer_norm_f32(const float *x, const float *weight, const float *bias,
                                        double eps, float *y, int64_t rows, int64_t width);
fastnorm_status fastnorm_rms_norm_f32(const float *x, const float *weight, double eps, float *y,
                                      int64_t rows, int64_t width);
fastnorm_status fastnorm_add_rms_norm_f32(const float *x, const float *residual,
                                          const float *weight, double eps, float *y, float *sum,
                                          int64_t rows, int64_t width);
/* `block` and `scales` are as in fastnorm_quantization. */
fastnorm_status fastnorm_rms_norm_int8_f32(const float *x, const float *weight, double eps,
                                           int64_t block, int8_t *q, float *scales, int64_t rows,
                                           int64_t width);
fastnorm_status fastnorm_softmax_f32(const float *x, double scale, float *y, int64_t rows,
                                     int64_t width);

/* ---- Gradients ------------------------------------------------------------------------------- */

/* Each call takes `dy`, then the arguments and options of its forward call. Statistics are computed
 * again where `stats` is NULL. `dx` may be `dy`. The gradient of a parameter is optional; it has
 * the parameter's shape, is dense and row-major, and is overwritten. */

fastnorm_status fastnorm_layer_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, uint64_t axes, const fastnorm_array *weight,
    const fastnorm_array *bias, double eps, const fastnorm_stats *stats, const fastnorm_array *dx,
    const fastnorm_array *dweight, const fastnorm_array *dbias, const fastnorm_options *options);
fastnorm_status fastnorm_rms_norm_backward(const fastnorm_array *dy, const fastnorm_array *x,
                                           uint64_t axes, const fastnorm_array *weight, double eps,
                                           const fastnorm_stats *stats, const fastnorm_array *dx,
                                           const fastnorm_array *dweight,
                                           const fastnorm_options *options);
/* `dgate` is required. It has the shape of x, and may be `gate`. */
fastnorm_status fastnorm_gated_rms_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, const fastnorm_array *gate, uint64_t axes,
    const fastnorm_array *weight, double eps, const fastnorm_gating *gating,
    const fastnorm_array *dx, const fastnorm_array *dgate, const fastnorm_array *dweight,
    const fastnorm_options *options);
fastnorm_status fastnorm_softmax_backward(const fastnorm_array *dy, const fastnorm_array *x,
                                          uint64_t axes, double scale, const fastnorm_array *dx,
                                          const fastnorm_options *options);
fastnorm_status fastnorm_log_softmax_backward(const fastnorm_array *dy, const fastnorm_array *x,
                                              uint64_t axes, double scale, const fastnorm_array *dx,
                                              const fastnorm_options *options);
fastnorm_status
fastnorm_batch_norm_backward(const fastnorm_array *dy, const fastnorm_array *x,
                             const fastnorm_running *running, const fastnorm_array *weight,
                             const fastnorm_array *bias, double eps, const fastnorm_stats *stats,
                             const fastnorm_array *dx, const fastnorm_array *dweight,
                             const fastnorm_array *dbias, const fastnorm_options *options);
fastnorm_status fastnorm_instance_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, const fastnorm_array *weight,
    const fastnorm_array *bias, double eps, const fastnorm_stats *stats, const fastnorm_array *dx,
    const fastnorm_array *dweight, const fastnorm_array *dbias, const fastnorm_options *options);
fastnorm_status fastnorm_group_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, int64_t groups, const fastnorm_array *weight,
    const fastnorm_array *bias, double eps, const fastnorm_stats *stats, const fastnorm_array *dx,
    const fastnorm_array *dweight, const fastnorm_array *dbias, const fastnorm_options *options);
/* Uses only the member `saved` of `stats`. */
fastnorm_status fastnorm_switchable_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, const fastnorm_array *mean_logits,
    const fastnorm_array *var_logits, const fastnorm_running *running, const fastnorm_array *weight,
    const fastnorm_array *bias, double eps, const fastnorm_stats *stats, const fastnorm_array *dx,
    const fastnorm_array *dmean_logits, const fastnorm_array *dvar_logits,
    const fastnorm_array *dweight, const fastnorm_array *dbias, const fastnorm_options *options);
fastnorm_status fastnorm_local_response_norm_backward(const fastnorm_array *dy,
                                                      const fastnorm_array *x,
                                                      const fastnorm_window *window,
                                                      const fastnorm_array *dx,
                                                      const fastnorm_options *options);
fastnorm_status fastnorm_weight_norm_backward(const fastnorm_array *dw, const fastnorm_array *v,
                                              uint64_t axes, const fastnorm_array *g,
                                              const fastnorm_array *dv, const fastnorm_array *dg,
                                              const fastnorm_options *options);
fastnorm_status fastnorm_lp_normalize_backward(const fastnorm_array *dy, const fastnorm_array *x,
                                               uint64_t axes, int32_t p, const fastnorm_array *dx,
                                               const fastnorm_options *options);

/* ---- Statistics and feature scaling ---------------------------------------------------------- */

/* Sums in float64. Each result is optional, dense, and has one element for each slice. */
fastnorm_status fastnorm_mean_var(const fastnorm_array *x, uint64_t axes, double ddof,
                                  const fastnorm_array *mean, const fastnorm_array *var,
                                  const fastnorm_array *std, const fastnorm_options *options);

/* Streaming statistics are FASTNORM_MOMENT_ROWS rows of `slices` doubles, one after the other.
 * All zeros is the empty state. The rows of a slice whose count is 0 mean nothing.
 *
 * A double cannot hold the squares of deviations beyond about 1e-145 or 1e150. For such a slice M2
 * is negative: it is minus the biased standard deviation, and M2_LOW is what rounding left of that.
 */
enum {
    FASTNORM_MOMENT_COUNT = 0,    /* the number of values, or the sum of their weights */
    FASTNORM_MOMENT_MEAN = 1,     /* the mean, rounded */
    FASTNORM_MOMENT_MEAN_LOW = 2, /* what that rounding left */
    FASTNORM_MOMENT_M2 = 3,       /* the sum of squared deviations, rounded */
    FASTNORM_MOMENT_M2_LOW = 4,   /* what that rounding left */
    FASTNORM_MOMENT_MIN = 5,
    FASTNORM_MOMENT_MAX = 6,
    FASTNORM_MOMENT_ROWS = 7
};
typedef struct fastnorm_moments {
    double *rows;
    int64_t slices;
} fastnorm_moments;

/* Adds `x` to `moments`. `sample_weight` is optional, shaped like layer norm's weight, and must
 * not be negative. It does not affect the minimum and maximum. */
fastnorm_status fastnorm_moments_update(const fastnorm_moments *moments, const fastnorm_array *x,
                                        uint64_t axes, const fastnorm_array *sample_weight,
                                        const fastnorm_options *options);

/* Adds `other` to `moments`. */
fastnorm_status fastnorm_moments_merge(const fastnorm_moments *moments,
                                       const fastnorm_moments *other,
                                       const fastnorm_options *options);

enum {
    FASTNORM_ZSCORE = 0,   /* (x - mean) / std */
    FASTNORM_MINMAX = 1,   /* minimum to `low`, maximum to `high` */
    FASTNORM_LOG = 2,      /* sign(x) log1p|x| / log1p(max|x|) */
    FASTNORM_LOGISTIC = 3, /* 1 / (1 + exp(-zscore)) */
    FASTNORM_ARCTAN = 4    /* 2/pi arctan(x / scale); needs no statistics */
};
typedef struct fastnorm_scaling {
    int32_t method;
    int32_t inverse;  /* undo the scaling; needs `fitted`, except for arctan */
    int32_t clip;     /* min-max: keep the result within [low, high] */
    double ddof;      /* z-score and logistic */
    double low, high; /* min-max */
    double scale;     /* arctan */
} fastnorm_scaling;

/* Scales each slice by its own statistics, or by the optional `fitted` ones. A deviation, a range
 * or a logarithm of 0 counts as 1, so data that departs from a constant is not erased.
 *
 * The result of min-max scaling may also be FASTNORM_U8 or FASTNORM_U16, and so may those of
 * fastnorm_standardize, fastnorm_unstandardize and fastnorm_percentile_scale. It is then rounded to
 * even and saturates, and NaN gives 0. */
fastnorm_status fastnorm_scale(const fastnorm_array *x, uint64_t axes,
                               const fastnorm_scaling *scaling, const fastnorm_moments *fitted,
                               const fastnorm_array *y, const fastnorm_options *options);

/* y = (x - mean) / sqrt(var + eps), as FASTNORM_ZSCORE with an `eps` and optional `stats`. */
fastnorm_status fastnorm_zscore(const fastnorm_array *x, uint64_t axes, double ddof, double eps,
                                const fastnorm_moments *fitted, const fastnorm_array *y,
                                const fastnorm_stats *stats, const fastnorm_options *options);

/* y = (x - mean) / std. Both broadcast to x by NumPy's rules. Here and in the next two, a std of 0
 * counts as 1. */
fastnorm_status fastnorm_standardize(const fastnorm_array *x, const fastnorm_array *mean,
                                     const fastnorm_array *std, const fastnorm_array *y,
                                     const fastnorm_options *options);

/* y = z * std + mean. */
fastnorm_status fastnorm_unstandardize(const fastnorm_array *z, const fastnorm_array *mean,
                                       const fastnorm_array *std, const fastnorm_array *y,
                                       const fastnorm_options *options);

typedef struct fastnorm_interval {
    double low, high;
} fastnorm_interval;

/* These three also keep the result within the optional `clip`, whose ends may be infinite. NaN
 * stays NaN. The first takes it for FASTNORM_ZSCORE and FASTNORM_MINMAX, without `inverse`. */
fastnorm_status fastnorm_scale_clipped(const fastnorm_array *x, uint64_t axes,
                                       const fastnorm_scaling *scaling,
                                       const fastnorm_moments *fitted,
                                       const fastnorm_interval *clip, const fastnorm_array *y,
                                       const fastnorm_options *options);
fastnorm_status fastnorm_zscore_clipped(const fastnorm_array *x, uint64_t axes, double ddof,
                                        double eps, const fastnorm_moments *fitted,
                                        const fastnorm_interval *clip, const fastnorm_array *y,
                                        const fastnorm_stats *stats,
                                        const fastnorm_options *options);
fastnorm_status fastnorm_standardize_clipped(const fastnorm_array *x, const fastnorm_array *mean,
                                             const fastnorm_array *std,
                                             const fastnorm_interval *clip, const fastnorm_array *y,
                                             const fastnorm_options *options);

/* y = (images / max_value - mean) / std. `images` is one array of rank 3 or
 * 4, or `count` of rank 3 and one shape, in `options.layout`. `y` has their shape in
 * `result_layout`, with rank 4 unless there is a single image. `mean` and `std` have one element,
 * or one for each channel. */
fastnorm_status fastnorm_normalize_images(const fastnorm_array *images, int64_t count,
                                          const fastnorm_array *mean, const fastnorm_array *std,
                                          double max_value, int32_t result_layout,
                                          const fastnorm_array *y, const fastnorm_options *options);

/* ---- Quantiles ------------------------------------------------------------------------------- */

/* These calls take `options.nan_policy` and `options.where`. Their quantiles are exact. */

/* What a quantile is if it falls between two values, as in NumPy. */
enum {
    FASTNORM_LINEAR = 0,
    FASTNORM_LOWER = 1,
    FASTNORM_HIGHER = 2,
    FASTNORM_NEAREST = 3,
    FASTNORM_MIDPOINT = 4
};

/* `q` has `count` fractions from 0 to 1, in any order. `result` is dense, and has a row for each of
 * them, with an element for each slice. A slice with no values gives NaN and a warning. */
fastnorm_status fastnorm_quantile(const fastnorm_array *x, uint64_t axes, const double *q,
                                  int64_t count, int32_t method, const fastnorm_array *result,
                                  const fastnorm_options *options);

/* Maps two percentiles of each slice to the ends of `range`. Here and in the next call, a spread of
 * 0 counts as 1, and `clip` is optional. */
fastnorm_status fastnorm_percentile_scale(const fastnorm_array *x, uint64_t axes,
                                          const fastnorm_interval *percentiles,
                                          const fastnorm_interval *range,
                                          const fastnorm_interval *clip, const fastnorm_array *y,
                                          const fastnorm_options *options);

/* y = (x - median) / spread. That is the interquartile range, or the median absolute deviation.
 * With `unit_variance` it is divided by its value for a standard normal distribution. */
enum { FASTNORM_IQR = 0, FASTNORM_MAD = 1 };
fastnorm_status fastnorm_robust_scale(const fastnorm_array *x, uint64_t axes, int32_t spread,
                                      int32_t unit_variance, const fastnorm_interval *clip,
                                      const fastnorm_array *y, const fastnorm_options *options);

/* y = x, clipped to two percentiles of its slice. */
fastnorm_status fastnorm_winsorize(const fastnorm_array *x, uint64_t axes,
                                   const fastnorm_interval *percentiles, const fastnorm_array *y,
                                   const fastnorm_options *options);

/* ---- Moving windows -------------------------------------------------------------------------- */

/* Each element has a window of its own along `axis`. NaN and elements outside `options.where` are
 * missing, and an infinity makes NaN of the windows that hold it. A result in place of x needs more
 * workspace, so query with those same two pointers. */

enum {
    FASTNORM_TRAILING = 0, /* `length` elements that end at its own; INT64_MAX takes all before */
    FASTNORM_CENTRED = 1,  /* the same, with (length - 1) / 2 of them after its own */
    /* All earlier elements. Each step multiplies their weights by: */
    FASTNORM_HALFLIFE = 2, /* 0.5^(1 / decay) */
    FASTNORM_SPAN = 3,     /* 1 - 2 / (decay + 1) */
    FASTNORM_ALPHA = 4     /* 1 - decay */
};
typedef struct fastnorm_moving_window {
    int32_t kind;
    int64_t length;    /* for the first two kinds */
    double decay;      /* for the others */
    int64_t min_count; /* a window with fewer values, or with none, gives NaN and no warning */
} fastnorm_moving_window;

/* Both results have x's shape. The variance is the biased one over 1 - ddof * sum(w^2) / sum(w)^2,
 * for the weights w, and NaN where that is not positive. */
fastnorm_status fastnorm_moving_mean_var(const fastnorm_array *x, int32_t axis,
                                         const fastnorm_moving_window *window, double ddof,
                                         const fastnorm_array *mean, const fastnorm_array *var,
                                         const fastnorm_options *options);

/* y = (x - mean) / sqrt(var + eps), or x - mean if `with_std` is 0, within the optional `clip`. It
 * is NaN for a missing element, and 0 in a constant window. */
fastnorm_status fastnorm_moving_zscore(const fastnorm_array *x, int32_t axis,
                                       const fastnorm_moving_window *window, double ddof,
                                       double eps, int32_t with_std, const fastnorm_interval *clip,
                                       const fastnorm_array *y, const fastnorm_options *options);

/* ---- Runtime --------------------------------------------------------------------------------- */

/* FASTNORM_VERSION of the library that is loaded. */
const char *fastnorm_version(void);

/* The instruction set in use: the best, or the one that the environment variable FASTNORM_ISA
 * named at the first call. NULL if that is not available; every call then fails. */
const char *fastnorm_isa(void);

/* The instruction sets that this processor can run, from index 0, the best last; then NULL. */
const char *fastnorm_available_isa(int32_t index);

/* Sets the most threads that later calls use, in the whole process. 0 restores the default:
 * OpenMP's limit for the calling thread, within the affinity mask and the cgroup's quota. Either is
 * a ceiling. Calls that run at once share it, and use fewer while other work holds the cores.
 * Under Grand Central Dispatch, the default is the number of processors. */
fastnorm_status fastnorm_set_num_threads(int32_t threads);

/* The threads that a large call would use on a quiet machine: 1 in a forked child, and in a
 * library without threads. Those come from OpenMP, or else on macOS from Grand Central Dispatch. */
int32_t fastnorm_get_num_threads(void);

/* 1 if the library was built with OpenMP, otherwise 0. */
int32_t fastnorm_has_openmp(void);

#if defined(__GNUC__) && !defined(FASTNORM_HIDDEN)
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
#endif
