/* Calls a row kernel on a block, and converts the types that have no loop. Rows that the float32
 * kernel flags are retried in float64. Those that the float64 kernel flags are retried times a
 * power of two. */
#include <math.h>
#include <string.h>

#include "../../core/retry.h"
#include "../../kernels/rescaling.h"
#include "worker.h"

static fn_matrix from_row(fn_matrix m, int64_t row) {
    m.data += row * m.stride;
    return m;
}

/* Writes back all rows but those to retry, whose x may be this very y. */
static void write_back(const fn_stage *stage, fn_matrix y, const fn_rows *r) {
    FN_EACH_RUN(run, r->needs_retry, r->count, false)
        fn_write_back(stage, FN_Y, from_row(y, run.first), from_row(r->y, run.first),
                      run.end - run.first, r->width);
}

/* Returns whether any row needs a retry. If x has been rescaled by a `factor` other than 1, dx is
 * multiplied by it too. */
static bool run_kernel(fn_row_worker *w, fn_row_precision *precision, fn_row_pass pass,
                       const int64_t *offset, fn_rows *r, double factor) {
    const fn_kernels *kernels = precision->kernels;
    const fn_stage *stage = &w->stage;
    const fn_matrix x = r->x;
    const fn_matrix dy = r->dy;
    const fn_matrix y = r->y;
    const fn_cache_policy cache_policy = r->cache_policy;
    const bool backward = pass == FN_BACKWARD_ROWS;
    const bool stores = pass != FN_MEASURE_ROWS;
    const bool converts = !fn_is_native(kernels, x.type) || (stores && y.type != x.type) ||
                          (backward && (dy.type != x.type || r->activation));
    const bool converts_y = converts && stores && y.type != kernels->real;
    if (converts) r->x = fn_stage_in(stage, FN_X, x, kernels->real, r->count, r->width);
    if (converts && backward)
        r->dy = fn_stage_in(stage, FN_DY, dy, kernels->real, r->count, r->width);
    if (converts_y) {
        r->y = fn_result_buffer(stage, FN_Y, y, kernels->real, r->count, r->width);
        r->cache_policy = fn_policy_for_buffer(cache_policy);
    }
    r->parameter_type = kernels->real;
    if (stores)
        fn_set_row_parameters(w->job, precision, offset, r);
    else
        r->y.data = NULL;
    /* The backward kernel knows no activations, so dy is first multiplied by their derivative. */
    if (backward && r->activation) {
        fn_rows activated = *r;
        r->dy = activated.y = fn_converted_buffer(stage, FN_DY, kernels->real, r->width);
        kernels->rows_through_activation(&activated);
    }
    r->gradients = backward && w->job->has_elementwise_gradients
                       ? fn_open_row_gradients(w->job, precision, r)
                       : NULL;
    const bool any_needs_retry = (backward ? kernels->rows_backward : kernels->rows_forward)(r);
    if (backward && factor != 1) kernels->multiply(r->y.data, r->y.data, &factor, 0, r->width);
    if (converts_y) write_back(stage, y, r);
    r->x = x;
    r->dy = dy;
    r->y = y;
    r->cache_policy = cache_policy;
    return any_needs_retry;
}

/* Runs one row times a power of two, and converts its statistics to and from that scale. */
static void run_rescaled(fn_row_worker *w, fn_row_pass pass, const int64_t *offset, fn_rows *r) {
    const fn_kernels *f64 = w->job->f64;
    const fn_row_stats callers = r->stats;
    const fn_matrix x = fn_stage_in(&w->stage, FN_X, r->x, FASTNORM_F64, 1, r->width);
    const double eps = r->eps;
    double factors[FN_PADDING], spare[FN_PADDING];
    if (pass == FN_BACKWARD_ROWS)
        factors[0] = fn_factor_for(1 / *callers.rstd);
    else
        fn_find_rescaling(f64, x, true, 1, r->width, eps, factors, spare);
    const double factor = factors[0];
    r->x = fn_converted_buffer(&w->stage, FN_X, FASTNORM_F64, r->width);
    f64->multiply(r->x.data, x.data, &factor, 0, r->width);
    double mean = 0;
    double mean_low = 0;
    double var = 0;
    double rstd = 0;
    if (pass == FN_BACKWARD_ROWS) {
        if (callers.mean) mean = *callers.mean * factor;
        if (callers.mean_low) mean_low = *callers.mean_low * factor;
        rstd = *callers.rstd / factor;
    }
    r->eps = eps * factor * factor;
    r->stats = (fn_row_stats){&mean, &mean_low, &var, &rstd};
    run_kernel(w, fn_retries_apart(w->job) ? &w->retry : &w->first_try, pass, offset, r, factor);
    if (pass == FN_BACKWARD_ROWS) return;
    if (callers.mean) *callers.mean = mean / factor;
    if (callers.mean_low) *callers.mean_low = mean_low / factor;
    if (callers.var) *callers.var = var / factor / factor;
    /* The factor may have taken eps to 0, which matters only for a constant row. */
    if (callers.rstd) *callers.rstd = var == 0 && eps > 0 ? 1 / sqrt(eps) : rstd * factor;
}

static __attribute__((noinline)) void retry_row(fn_row_worker *w, fn_row_pass pass,
                                                const int64_t *offset, const fn_rows *block,
                                                int64_t row) {
    fn_rows r = *block;
    r.count = 1;
    r.x = from_row(r.x, row);
    r.y = from_row(r.y, row);
    if (pass == FN_BACKWARD_ROWS) r.dy = from_row(r.dy, row);
    r.addends[0].data = NULL; /* the first try has stored the sum */
    r.stats = fn_row_stats_from(r.stats, row);
    r.row_weights = fn_optional_at(r.row_weights, row);
    r.row_weight_gradients = fn_optional_at(r.row_weight_gradients, row);
    r.cache_policy = FN_NO_PREFETCH;
    r.is_last_try = true;
    r.needs_retry = &(bool){false};
    if (w->job->kernels == w->job->f64)
        run_rescaled(w, pass, offset, &r);
    else
        run_kernel(w, &w->retry, pass, offset, &r, 1);
}

void fn_run_row_pass(fn_row_worker *w, fn_row_pass pass, const int64_t *offset, fn_rows *r) {
    bool needs_retry[FN_MOST_BLOCK_ROWS];
    memset(needs_retry, false, r->count);
    r->needs_retry = needs_retry;
    if (run_kernel(w, &w->first_try, pass, offset, r, 1))
        FN_EACH_RUN(run, needs_retry, r->count, true)
            for (int64_t row = run.first; row < run.end; row++) retry_row(w, pass, offset, r, row);
    r->needs_retry = NULL;
}
