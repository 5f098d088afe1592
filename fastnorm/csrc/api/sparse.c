/* Checks, moments and scalings of sparse matrices. */
#include "../dispatch.h"

static bool check_starts(fn_call *call, const fn_sparse *m) {
    bool ascend = fn_start(m, 0) == 0 && fn_entries(m) <= m->capacity;
    for (int64_t i = 0; i < fn_segments(m); i++) ascend &= fn_start(m, i) <= fn_start(m, i + 1);
    return ascend || fn_fail(call, FASTNORM_ERROR_VALUE,
                             "X.indptr must ascend from 0 to at most the length of X.data");
}

fastnorm_status fn_survey_sparse(const fn_sparse *m, int32_t *findings,
                                 const fastnorm_options *options) {
    const fn_sparse_operation survey = {.kind = FN_SPARSE_SURVEY, .findings = findings};
    fn_call call;
    *findings = 0;
    if (fn_begin_call(&call, options, FN_TAKES_NONE) && check_starts(&call, m))
        fn_dispatch(&call, &(fn_work){.matrix = m, .sparse = &survey});
    if (*findings & FN_HAS_BAD_INDEX)
        fn_fail(&call, FASTNORM_ERROR_VALUE, "X.indices must lie within the shape of X");
    return fn_end_call(&call);
}

static bool check_weights(fn_call *call, const double *weights, int64_t rows, double *total) {
    for (int64_t row = 0; weights && row < rows; row++) {
        if (!fn_check_not_negative(call, weights[row], "sample_weight")) return false;
        *total += weights[row];
    }
    return *total < 0x1p1020 ||
           fn_fail(call, FASTNORM_ERROR_VALUE, "sample_weight must sum to less than 1e307, got %g",
                   *total);
}

fastnorm_status fn_sparse_moments(const fn_sparse *m, bool has_nan, const double *weights,
                                  const fastnorm_moments *moments,
                                  const fastnorm_options *options) {
    fn_sparse_operation operation = {
        .kind = FN_SPARSE_MOMENTS, .moments = moments, .has_nan = has_nan, .weights = weights};
    fn_call call;
    if (fn_begin_call(&call, options, FN_TAKES_NONE) &&
        check_weights(&call, weights, m->rows, &operation.total_weight))
        fn_dispatch(&call, &(fn_work){.matrix = m, .sparse = &operation});
    return fn_end_call(&call);
}

static fastnorm_status scale(const fn_sparse *m, const fn_sparse_operation *scaling,
                             const fastnorm_options *options) {
    fn_call call;
    if (fn_begin_call(&call, options, FN_TAKES_NONE))
        fn_dispatch(&call, &(fn_work){.matrix = m, .sparse = scaling});
    return fn_end_call(&call);
}

fastnorm_status fn_scale_sparse(const fn_sparse *m, const double *scales, bool multiplies,
                                double limit, fn_new_entries to, const fastnorm_options *options) {
    const fn_sparse_operation scaling = {.kind = FN_SPARSE_SCALING,
                                         .to = to,
                                         .scales = scales,
                                         .multiplies = multiplies,
                                         .limit = limit};
    return scale(m, &scaling, options);
}

fastnorm_status fn_normalize_sparse(const fn_sparse *m, int32_t p, fn_new_entries to,
                                    const fastnorm_options *options) {
    return scale(m, &(fn_sparse_operation){.kind = FN_SPARSE_SCALING, .to = to, .p = p}, options);
}
