# The parts of fastnorm.h and private.h that the bindings use.

from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from "fastnorm.h" nogil:
    ctypedef int32_t Status "fastnorm_status"
    enum:
        FASTNORM_DETAIL_BYTES
        FASTNORM_MAX_RANK
        FASTNORM_ERROR_TYPE
        FASTNORM_ERROR_MEMORY
        FASTNORM_F32
        FASTNORM_F64
        FASTNORM_F16
        FASTNORM_BF16
        FASTNORM_U8
        FASTNORM_I8
        FASTNORM_U16
        FASTNORM_U32
        FASTNORM_U64
        FASTNORM_BOOL
        FASTNORM_SWAPPED
        FASTNORM_LEAKY_RELU
        FASTNORM_WARNING_TOO_FEW
        FASTNORM_NAN_OMIT
        FASTNORM_NCHW
        FASTNORM_NHWC

    ctypedef struct Array "fastnorm_array":
        void *data
        int32_t type
        int32_t rank
        const int64_t *shape
        const int64_t *strides

    ctypedef struct CStats "fastnorm_stats":
        double *mean
        double *var
        double *rstd
        double *saved

    ctypedef struct Options "fastnorm_options":
        size_t size
        int32_t layout
        int32_t activation
        int32_t nan_policy
        int32_t threads
        char *detail
        const Array *where
        const Array *weights
        const CStats *sum_stats
        double negative_slope

    ctypedef struct Quantization "fastnorm_quantization":
        float scale
        int64_t block
        float *scales

    ctypedef struct Running "fastnorm_running":
        const Array *mean
        const Array *var
        int32_t training
        double momentum
        double ddof

    ctypedef struct Window "fastnorm_window":
        int64_t before
        int64_t after
        double scale
        double beta
        double k

    ctypedef struct CMoments "fastnorm_moments":
        double *rows
        int64_t slices

    ctypedef struct Scaling "fastnorm_scaling":
        int32_t method
        int32_t inverse
        int32_t clip
        double ddof
        double low
        double high
        double scale

    ctypedef const Array *A "const fastnorm_array *"

    Status fastnorm_layer_norm(A, uint64_t, A, A, double, A, CStats *, Options *)
    Status fastnorm_rms_norm(A, uint64_t, A, double, A, CStats *, Options *)
    Status fastnorm_add_layer_norm(A, A, uint64_t, A, A, double, A, A, Options *)
    Status fastnorm_add_rms_norm(A, A, uint64_t, A, double, A, A, Options *)
    Status fastnorm_batch_norm(A, Running *, A, A, double, A, CStats *, Options *)
    Status fastnorm_instance_norm(A, A, A, double, A, CStats *, Options *)
    Status fastnorm_group_norm(A, int64_t, A, A, double, A, CStats *, Options *)
    Status fastnorm_switchable_norm(A, A, A, Running *, A, A, double, A, CStats *, Options *)
    Status fastnorm_local_response_norm(A, Window *, A, Options *)
    Status fastnorm_weight_norm(A, uint64_t, A, A, Options *)
    Status fastnorm_lp_normalize(A, uint64_t, int32_t, A, Options *)
    Status fastnorm_fold_batch_norm(A, int32_t, A, Running *, A, A, double, A, A, Options *)
    Status fastnorm_layer_norm_int8(A, A, A, double, Quantization *, A, Options *)
    Status fastnorm_rms_norm_int8(A, A, double, Quantization *, A, Options *)

    Status fastnorm_layer_norm_backward(A, A, uint64_t, A, A, double, CStats *, A, A, A, Options *)
    Status fastnorm_rms_norm_backward(A, A, uint64_t, A, double, CStats *, A, A, Options *)
    Status fastnorm_batch_norm_backward(A, A, Running *, A, A, double, CStats *, A, A, A, Options *)
    Status fastnorm_instance_norm_backward(A, A, A, A, double, CStats *, A, A, A, Options *)
    Status fastnorm_group_norm_backward(A, A, int64_t, A, A, double, CStats *, A, A, A, Options *)
    Status fastnorm_switchable_norm_backward(
        A, A, A, A, Running *, A, A, double, CStats *, A, A, A, A, A, Options *)
    Status fastnorm_local_response_norm_backward(A, A, Window *, A, Options *)
    Status fastnorm_weight_norm_backward(A, A, uint64_t, A, A, A, Options *)
    Status fastnorm_lp_normalize_backward(A, A, uint64_t, int32_t, A, Options *)

    Status fastnorm_mean_var(A, uint64_t, double, A, A, A, Options *)
    Status fastnorm_moments_update(CMoments *, A, uint64_t, A, Options *)
    Status fastnorm_moments_merge(CMoments *, CMoments *, Options *)
    Status fastnorm_scale(A, uint64_t, Scaling *, CMoments *, A, Options *)
    Status fastnorm_zscore(A, uint64_t, double, double, CMoments *, A, CStats *, Options *)
    Status fastnorm_standardize(A, A, A, A, Options *)
    Status fastnorm_unstandardize(A, A, A, A, Options *)
    Status fastnorm_normalize_images(A, int64_t, A, A, double, int32_t, A, Options *)

    const char *fastnorm_status_message(Status)
    const char *fastnorm_version()
    const char *fastnorm_isa()
    const char *fastnorm_available_isa(int32_t)
    Status fastnorm_set_num_threads(int32_t)
    int32_t fastnorm_get_num_threads()
    int32_t fastnorm_has_openmp()


cdef extern from "csrc/private.h" nogil:
    enum:
        FN_MOST_QUANTILES
        FN_HAS_NAN
        FN_HAS_INFINITY
        FN_HAS_DUPLICATES

    ctypedef struct Quantiles "fn_quantiles":
        int32_t count
        double shares[FN_MOST_QUANTILES]
        double *values

    ctypedef struct Sparse "fn_sparse":
        bint by_row
        int64_t rows
        int64_t columns
        int64_t capacity
        void *values
        const void *indices
        const void *starts
        bint has_singles
        bint has_short_indices

    ctypedef struct NewEntries "fn_new_entries":
        void *values
        void *indices

    Status fn_extremes(A, double *, double *, Options *)
    Status fn_divide(A, const double *, double, double, A, Options *)
    Status fn_dense_quantiles(A, Quantiles *, Options *)
    Status fn_survey_sparse(Sparse *, int32_t *, Options *)
    Status fn_sparse_moments(Sparse *, bint, const double *, CMoments *, Options *)
    Status fn_sparse_quantiles(Sparse *, Quantiles *, Options *)
    Status fn_scale_sparse(Sparse *, const double *, bint, double, NewEntries, Options *)
    Status fn_normalize_sparse(Sparse *, int32_t, NewEntries, Options *)
