# The C declarations for Cython. tools/write_pxd.py writes this file from the headers, which also
# hold the documentation. A type such as fastnorm_array is called Array here.

from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t


cdef extern from "fastnorm.h" nogil:
    enum:
        FASTNORM_MAX_RANK
        FASTNORM_DETAIL_BYTES
        FASTNORM_OK
        FASTNORM_WARNING_NOT_FINITE
        FASTNORM_WARNING_TOO_FEW
        FASTNORM_WARNING_EMPTY
        FASTNORM_ERROR_NULL
        FASTNORM_ERROR_TYPE
        FASTNORM_ERROR_SHAPE
        FASTNORM_ERROR_VALUE
        FASTNORM_ERROR_NAN
        FASTNORM_ERROR_WORKSPACE
        FASTNORM_ERROR_MEMORY
        FASTNORM_ERROR_ISA
        FASTNORM_F32
        FASTNORM_F64
        FASTNORM_F16
        FASTNORM_BF16
        FASTNORM_U8
        FASTNORM_I8
        FASTNORM_U16
        FASTNORM_I16
        FASTNORM_U32
        FASTNORM_I32
        FASTNORM_U64
        FASTNORM_I64
        FASTNORM_BOOL
        FASTNORM_SWAPPED
        FASTNORM_NCHW
        FASTNORM_NHWC
        FASTNORM_IDENTITY
        FASTNORM_RELU
        FASTNORM_SILU
        FASTNORM_GELU
        FASTNORM_GELU_TANH
        FASTNORM_LEAKY_RELU
        FASTNORM_NAN_PROPAGATE
        FASTNORM_NAN_OMIT
        FASTNORM_NAN_RAISE
        FASTNORM_GATE_SILU
        FASTNORM_GATE_SIGMOID
        FASTNORM_MOMENT_COUNT
        FASTNORM_MOMENT_MEAN
        FASTNORM_MOMENT_MEAN_LOW
        FASTNORM_MOMENT_M2
        FASTNORM_MOMENT_M2_LOW
        FASTNORM_MOMENT_MIN
        FASTNORM_MOMENT_MAX
        FASTNORM_MOMENT_ROWS
        FASTNORM_ZSCORE
        FASTNORM_MINMAX
        FASTNORM_LOG
        FASTNORM_LOGISTIC
        FASTNORM_ARCTAN
        FASTNORM_LINEAR
        FASTNORM_LOWER
        FASTNORM_HIGHER
        FASTNORM_NEAREST
        FASTNORM_MIDPOINT
        FASTNORM_IQR
        FASTNORM_MAD
        FASTNORM_TRAILING
        FASTNORM_CENTRED
        FASTNORM_HALFLIFE
        FASTNORM_SPAN
        FASTNORM_ALPHA
    ctypedef int32_t Status "fastnorm_status"
    const char *fastnorm_status_message(Status status)
    ctypedef int32_t Type "fastnorm_type"
    ctypedef struct Array "fastnorm_array":
        void *data
        Type type
        int32_t rank
        const int64_t *shape
        const int64_t *strides
    ctypedef void (*Task "fastnorm_task")(void *argument, int32_t index)
    ctypedef void (*ParallelFor "fastnorm_parallel_for")(
        void *pool, Task task, void *argument, int32_t count)
    ctypedef struct Options "fastnorm_options":
        size_t size
        int32_t layout
        int32_t activation
        int32_t nan_policy
        int32_t threads
        ParallelFor parallel_for
        void *pool
        void *workspace
        size_t workspace_bytes
        size_t *workspace_query
        char *detail
        const Array *where
        const Array *weights
        const Stats *sum_stats
        double negative_slope
    ctypedef struct Stats "fastnorm_stats":
        double *mean
        double *var
        double *rstd
        double *saved
    Status fastnorm_layer_norm(
        const Array *x, uint64_t axes, const Array *weight, const Array *bias, double eps,
        const Array *y, const Stats *stats, const Options *options)
    Status fastnorm_rms_norm(
        const Array *x, uint64_t axes, const Array *weight, double eps, const Array *y,
        const Stats *stats, const Options *options)
    Status fastnorm_add_layer_norm(
        const Array *x, const Array *residual, uint64_t axes, const Array *weight,
        const Array *bias, double eps, const Array *y, const Array *sum, const Options *options)
    Status fastnorm_add_rms_norm(
        const Array *x, const Array *residual, uint64_t axes, const Array *weight, double eps,
        const Array *y, const Array *sum, const Options *options)
    Status fastnorm_rms_norm_add(
        const Array *x, const Array *residual, uint64_t axes, const Array *weight, double eps,
        const Array *y, const Options *options)
    ctypedef struct Gating "fastnorm_gating":
        int32_t function
        int32_t first
    Status fastnorm_gated_rms_norm(
        const Array *x, const Array *gate, uint64_t axes, const Array *weight, double eps,
        const Gating *gating, const Array *y, const Options *options)
    Status fastnorm_softmax(
        const Array *x, uint64_t axes, double scale, const Array *y, const Options *options)
    Status fastnorm_log_softmax(
        const Array *x, uint64_t axes, double scale, const Array *y, const Options *options)
    ctypedef struct Running "fastnorm_running":
        const Array *mean
        const Array *var
        int32_t training
        double momentum
        double ddof
    Status fastnorm_batch_norm(
        const Array *x, const Running *running, const Array *weight, const Array *bias, double eps,
        const Array *y, const Stats *stats, const Options *options)
    Status fastnorm_instance_norm(
        const Array *x, const Array *weight, const Array *bias, double eps, const Array *y,
        const Stats *stats, const Options *options)
    Status fastnorm_group_norm(
        const Array *x, int64_t groups, const Array *weight, const Array *bias, double eps,
        const Array *y, const Stats *stats, const Options *options)
    Status fastnorm_switchable_norm(
        const Array *x, const Array *mean_logits, const Array *var_logits, const Running *running,
        const Array *weight, const Array *bias, double eps, const Array *y, const Stats *stats,
        const Options *options)
    ctypedef struct Window "fastnorm_window":
        int64_t before, after
        double scale
        double beta
        double k
    Status fastnorm_local_response_norm(
        const Array *x, const Window *window, const Array *y, const Options *options)
    Status fastnorm_weight_norm(
        const Array *v, uint64_t axes, const Array *g, const Array *w, const Options *options)
    Status fastnorm_lp_normalize(
        const Array *x, uint64_t axes, int32_t p, const Array *y, const Options *options)
    Status fastnorm_fold_batch_norm(
        const Array *kernel, int32_t channel_axis, const Array *kernel_bias, const Running *running,
        const Array *weight, const Array *bias, double eps, const Array *folded_kernel,
        const Array *folded_bias, const Options *options)
    ctypedef struct Quantization "fastnorm_quantization":
        float scale
        int64_t block
        float *scales
    Status fastnorm_layer_norm_int8(
        const Array *x, const Array *weight, const Array *bias, double eps,
        const Quantization *quantization, const Array *q, const Options *options)
    Status fastnorm_rms_norm_int8(
        const Array *x, const Array *weight, double eps, const Quantization *quantization,
        const Array *q, const Options *options)
    Status fastnorm_layer_norm_f32(
        const float *x, const float *weight, const float *bias, double eps, float *y, int64_t rows,
        int64_t width)
    Status fastnorm_rms_norm_f32(
        const float *x, const float *weight, double eps, float *y, int64_t rows, int64_t width)
    Status fastnorm_add_rms_norm_f32(
        const float *x, const float *residual, const float *weight, double eps, float *y,
        float *sum, int64_t rows, int64_t width)
    Status fastnorm_rms_norm_int8_f32(
        const float *x, const float *weight, double eps, int64_t block, int8_t *q, float *scales,
        int64_t rows, int64_t width)
    Status fastnorm_softmax_f32(const float *x, double scale, float *y, int64_t rows, int64_t width)
    Status fastnorm_layer_norm_backward(
        const Array *dy, const Array *x, uint64_t axes, const Array *weight, const Array *bias,
        double eps, const Stats *stats, const Array *dx, const Array *dweight, const Array *dbias,
        const Options *options)
    Status fastnorm_rms_norm_backward(
        const Array *dy, const Array *x, uint64_t axes, const Array *weight, double eps,
        const Stats *stats, const Array *dx, const Array *dweight, const Options *options)
    Status fastnorm_gated_rms_norm_backward(
        const Array *dy, const Array *x, const Array *gate, uint64_t axes, const Array *weight,
        double eps, const Gating *gating, const Array *dx, const Array *dgate, const Array *dweight,
        const Options *options)
    Status fastnorm_softmax_backward(
        const Array *dy, const Array *x, uint64_t axes, double scale, const Array *dx,
        const Options *options)
    Status fastnorm_log_softmax_backward(
        const Array *dy, const Array *x, uint64_t axes, double scale, const Array *dx,
        const Options *options)
    Status fastnorm_batch_norm_backward(
        const Array *dy, const Array *x, const Running *running, const Array *weight,
        const Array *bias, double eps, const Stats *stats, const Array *dx, const Array *dweight,
        const Array *dbias, const Options *options)
    Status fastnorm_instance_norm_backward(
        const Array *dy, const Array *x, const Array *weight, const Array *bias, double eps,
        const Stats *stats, const Array *dx, const Array *dweight, const Array *dbias,
        const Options *options)
    Status fastnorm_group_norm_backward(
        const Array *dy, const Array *x, int64_t groups, const Array *weight, const Array *bias,
        double eps, const Stats *stats, const Array *dx, const Array *dweight, const Array *dbias,
        const Options *options)
    Status fastnorm_switchable_norm_backward(
        const Array *dy, const Array *x, const Array *mean_logits, const Array *var_logits,
        const Running *running, const Array *weight, const Array *bias, double eps,
        const Stats *stats, const Array *dx, const Array *dmean_logits, const Array *dvar_logits,
        const Array *dweight, const Array *dbias, const Options *options)
    Status fastnorm_local_response_norm_backward(
        const Array *dy, const Array *x, const Window *window, const Array *dx,
        const Options *options)
    Status fastnorm_weight_norm_backward(
        const Array *dw, const Array *v, uint64_t axes, const Array *g, const Array *dv,
        const Array *dg, const Options *options)
    Status fastnorm_lp_normalize_backward(
        const Array *dy, const Array *x, uint64_t axes, int32_t p, const Array *dx,
        const Options *options)
    Status fastnorm_mean_var(
        const Array *x, uint64_t axes, double ddof, const Array *mean, const Array *var,
        const Array *std, const Options *options)
    ctypedef struct Moments "fastnorm_moments":
        double *rows
        int64_t slices
    Status fastnorm_moments_update(
        const Moments *moments, const Array *x, uint64_t axes, const Array *sample_weight,
        const Options *options)
    Status fastnorm_moments_merge(
        const Moments *moments, const Moments *other, const Options *options)
    ctypedef struct Scaling "fastnorm_scaling":
        int32_t method
        int32_t inverse
        int32_t clip
        double ddof
        double low, high
        double scale
    Status fastnorm_scale(
        const Array *x, uint64_t axes, const Scaling *scaling, const Moments *fitted,
        const Array *y, const Options *options)
    Status fastnorm_zscore(
        const Array *x, uint64_t axes, double ddof, double eps, const Moments *fitted,
        const Array *y, const Stats *stats, const Options *options)
    Status fastnorm_standardize(
        const Array *x, const Array *mean, const Array *std, const Array *y, const Options *options)
    Status fastnorm_unstandardize(
        const Array *z, const Array *mean, const Array *std, const Array *y, const Options *options)
    ctypedef struct Interval "fastnorm_interval":
        double low, high
    Status fastnorm_scale_clipped(
        const Array *x, uint64_t axes, const Scaling *scaling, const Moments *fitted,
        const Interval *clip, const Array *y, const Options *options)
    Status fastnorm_zscore_clipped(
        const Array *x, uint64_t axes, double ddof, double eps, const Moments *fitted,
        const Interval *clip, const Array *y, const Stats *stats, const Options *options)
    Status fastnorm_standardize_clipped(
        const Array *x, const Array *mean, const Array *std, const Interval *clip, const Array *y,
        const Options *options)
    Status fastnorm_normalize_images(
        const Array *images, int64_t count, const Array *mean, const Array *std, double max_value,
        int32_t result_layout, const Array *y, const Options *options)
    Status fastnorm_quantile(
        const Array *x, uint64_t axes, const double *q, int64_t count, int32_t method,
        const Array *result, const Options *options)
    Status fastnorm_percentile_scale(
        const Array *x, uint64_t axes, const Interval *percentiles, const Interval *range,
        const Interval *clip, const Array *y, const Options *options)
    Status fastnorm_robust_scale(
        const Array *x, uint64_t axes, int32_t spread, int32_t unit_variance, const Interval *clip,
        const Array *y, const Options *options)
    Status fastnorm_winsorize(
        const Array *x, uint64_t axes, const Interval *percentiles, const Array *y,
        const Options *options)
    ctypedef struct MovingWindow "fastnorm_moving_window":
        int32_t kind
        int64_t length
        double decay
        int64_t min_count
    Status fastnorm_moving_mean_var(
        const Array *x, int32_t axis, const MovingWindow *window, double ddof, const Array *mean,
        const Array *var, const Options *options)
    Status fastnorm_moving_zscore(
        const Array *x, int32_t axis, const MovingWindow *window, double ddof, double eps,
        int32_t with_std, const Interval *clip, const Array *y, const Options *options)
    const char *fastnorm_version()
    const char *fastnorm_isa()
    const char *fastnorm_available_isa(int32_t index)
    Status fastnorm_set_num_threads(int32_t threads)
    int32_t fastnorm_get_num_threads()
    int32_t fastnorm_has_openmp()


cdef extern from "csrc/private.h" nogil:
    enum:
        FN_HAS_NAN
        FN_HAS_INFINITY
        FN_HAS_DUPLICATES
    Status fn_extremes(const Array *x, double *least, double *greatest, const Options *)
    Status fn_divide(
        const Array *x, const double *divisors, double low, double high, const Array *y,
        const Options *)
    Status fn_zscore_by_std(
        const Array *x, uint64_t axes, const Moments *, const double *std, const Interval *clip,
        const Array *y, const Options *)
    ctypedef struct Sparse "fn_sparse":
        bint by_row
        int64_t rows, columns, capacity
        void *values
        const void *indices
        const void *starts
        bint has_float32, has_int32_indices
    Status fn_survey_sparse(const Sparse *, int32_t *findings, const Options *)
    Status fn_sparse_moments(
        const Sparse *, bint has_nan, const double *weights, const Moments *, const Options *)
    Status fn_sparse_quantiles(
        const Sparse *, const double *q, int64_t count, bint skips_implicit_zeros, double *result,
        const Options *)
    ctypedef struct NewEntries "fn_new_entries":
        void *values
        void *indices
    Status fn_scale_sparse(
        const Sparse *, const double *scales, bint multiplies, double limit, NewEntries to,
        const Options *)
    Status fn_normalize_sparse(const Sparse *, int32_t p, NewEntries to, const Options *)
    ctypedef struct QuantileMap "fn_quantile_map":
        const double *quantiles
        const double *references
        int64_t count
        bint is_normal
        bint inverse
    Status fn_map_quantiles(const Array *x, const QuantileMap *, const Array *y, const Options *)
    Status fn_map_sparse_quantiles(
        const Sparse *, const QuantileMap *, NewEntries to, const Options *)
    ctypedef struct Power "fn_power":
        double exponent, pivot, mean, scale
    Status fn_fit_powers(
        const Array *x, bint is_box_cox, bint standardizes, Power *powers, const Options *)
    Status fn_apply_powers(
        const Array *x, bint is_box_cox, const Power *powers, bint inverse, const Array *y,
        const Options *)
    Status fn_count_values(const Array *x, uint64_t axes, int64_t *histograms, const Options *)
    Status fn_quantile(
        const int64_t *histograms, const Array *x, uint64_t axes, const double *q, int64_t count,
        int32_t method, const Array *result, const Options *)
    Status fn_percentile_scale(
        const int64_t *histograms, const Array *x, uint64_t axes, const Interval *percentiles,
        const Interval *range, const Interval *clip, const Array *y, const Options *)
    Status fn_robust_scale(
        const int64_t *histograms, const Array *x, uint64_t axes, int32_t spread,
        int32_t unit_variance, const Interval *clip, const Array *y, const Options *)
    Status fn_winsorize(
        const int64_t *histograms, const Array *x, uint64_t axes, const Interval *percentiles,
        const Array *y, const Options *)
    ctypedef struct SeriesMoments "fn_series_moments":
        double count, weight
        double earlier_ratio
        double unbiased_divisor
        double mean, mean_low
        double std
    Status fn_measure_series(
        const Array *x, int32_t axis, const MovingWindow *, SeriesMoments *totals, const Options *)
    Status fn_append_series(
        SeriesMoments *earlier, const SeriesMoments *later, int64_t series, int64_t steps,
        const MovingWindow *, const Options *)
    Status fn_continue_mean_var(
        const SeriesMoments *earlier, const Array *x, int32_t axis, const MovingWindow *,
        double ddof, const Array *mean, const Array *var, const Options *)
    Status fn_continue_zscore(
        const SeriesMoments *earlier, const Array *x, int32_t axis, const MovingWindow *,
        double ddof, double eps, int32_t with_std, const Interval *clip, const Array *y,
        const Options *)


cdef extern from *:
    ctypedef const Array *ArrayPtr "const fastnorm_array *"
