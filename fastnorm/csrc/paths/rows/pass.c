/* Runs the row kernels on a block, and converts the types that have no loop. Rows that the float32
 * kernels flag are retried in float64. Those that the float64 kernels flag are retried times a
 * power of two. */
#include <math.h>
#include <string.h>

#include "../../core/retry.h"
#include "../../kernels/rescaling.h"
#include "worker.h"

/* One attempt at some rows. */
typedef struct {
    fn_row_worker *worker;
    fn_row_precision *precision;
    const int64_t *offset; /* of the block */
    int64_t first;         /* the first of these rows in the block */
    bool rescales;         /* there is then a single row, of float64 */
} attempt;

static fn_matrix from_row(fn_matrix m, int64_t row) {
    if (m.data) m.data += row * m.stride;
    return m;
}

/* ---- Staging --------------------------------------------------------------------------------- */

static fastnorm_type real_of(const attempt *a) { return a->precision->kernels->real; }

static void convert_inputs(const attempt *a, fn_rows *r) {
    const fn_stage *stage = &a->worker->stage;
    r->x = fn_stage_in(stage, FN_X, r->x, real_of(a), r->count, r->width);
    if (r->dy.data) r->dy = fn_stage_in(stage, FN_DY, r->dy, real_of(a), r->count, r->width);
    if (r->term.kind)
        r->term_input =
            fn_stage_in(stage, FN_RESIDUAL, r->term_input, real_of(a), r->count, r->width);
}

static void store_into(fn_rows *r, fn_matrix y) {
    if (y.data != r->y.data) r->cache_policy = fn_policy_for_buffer(r->cache_policy);
    r->y = y;
}

/* Moves results into their array, unless they are there already. It leaves out the rows to retry,
 * whose inputs may be this very array. */
static void write_back(const attempt *a, int operand, fn_matrix to, fn_matrix from,
                       const fn_rows *r) {
    if (to.data == from.data) return;
    FN_EACH_RUN(run, r->needs_retry, r->count, false) {
        fn_write_back(&a->worker->stage, operand, from_row(to, run.first),
                      from_row(from, run.first), run.end - run.first, r->width);
        for (int64_t i = run.first; to.type == from.type && !to.strided && i < run.end; i++)
            memcpy(from_row(to, i).data, from_row(from, i).data, r->width * fn_type_size(to.type));
    }
}

static fn_matrix intermediate(const attempt *a, const fn_rows *r) {
    return fn_dense_matrix(a->worker->intermediate, r->width, real_of(a));
}

/* Returns a * f(gate), in scratch. With `b`, it also leaves a * b * f'(gate) in the gate's buffer.
 */
static fn_matrix gated(const attempt *t, const fn_rows *r, fn_matrix a, const fn_matrix *b) {
    fn_gated_rows g = {r->term.gate_function, r->count, r->width,
                       r->term_input,         a,        .y = intermediate(t, r)};
    if (b) {
        g.b = *b;
        g.dgate = fn_converted_buffer(&t->worker->stage, FN_GATE, real_of(t), r->width);
    }
    t->precision->kernels->gate(&g);
    return g.y;
}

static fn_matrix rescaled(const attempt *a, const fn_rows *r, double factor) {
    a->precision->kernels->multiply(a->worker->rescaled, r->x.data, &factor, 0, r->width);
    return fn_dense_matrix(a->worker->rescaled, r->width, FASTNORM_F64);
}

/* ---- Forward --------------------------------------------------------------------------------- */

/* Runs the kernel on one row times a power of two, and takes its statistics back from that scale.
 */
static void run_rescaled_forward(const attempt *a, fn_rows r) {
    const fn_kernels *f64 = a->precision->kernels;
    const fn_row_stats to = r.stats;
    const double eps = r.eps;
    if (r.term.kind == FN_GATE_FIRST) {
        r.x = gated(a, &r, r.x, NULL);
        r.term.kind = FN_NO_TERM;
    }
    double factors[FN_PADDING], spare[FN_PADDING];
    fn_find_rescaling(f64, r.x, true, 1, r.width, eps, factors, spare);
    const double factor = factors[0];
    double mean, mean_low, var, rstd;
    r.x = rescaled(a, &r, factor);
    r.eps = eps * factor * factor;
    r.stats = (fn_row_stats){&mean, &mean_low, &var, &rstd};
    f64->rows_forward(&r);
    if (to.mean) *to.mean = mean / factor;
    if (to.mean_low) *to.mean_low = mean_low / factor;
    if (to.var && a->worker->job->passes)
        *to.var = fn_unscaled_m2(var, (double)r.width, factor);
    else if (to.var)
        *to.var = var / factor / factor;
    /* The factor may have taken eps to 0, which matters only for a constant row. */
    if (to.rstd) *to.rstd = var == 0 && eps > 0 ? 1 / sqrt(eps) : rstd * factor;
}

/* Says where the kernel puts the int8 rows of y. */
static fn_quantized_runs quantized_runs(const fn_rows *r) {
    const fn_strided *s = r->y.strided;
    const fastnorm_quantization *q = &s->quantizer->settings;
    const int64_t index = (r->y.data - s->data) / (int64_t)sizeof(float);
    return (fn_quantized_runs){.q = (int8_t *)s->data + index,
                               .scales = q->scales + index / q->block,
                               .block = q->block,
                               .fixed_scale = q->scale};
}

/* Returns whether any row needs a retry. */
static bool run_forward(const attempt *a, fn_rows *r) {
    const fn_kernels *kernels = a->precision->kernels;
    const fn_matrix y = r->y;
    fn_quantized_runs runs;
    if (y.strided && kernels->real == FASTNORM_F32) {
        runs = quantized_runs(r);
        r->quantized = &runs;
        r->y = (fn_matrix){.type = FASTNORM_F32};
    }
    if (a->rescales || !fn_has_row_loops(kernels, r, false)) {
        convert_inputs(a, r);
        if (r->y.data)
            store_into(
                r, fn_result_buffer(&a->worker->stage, FN_Y, y, kernels->real, r->count, r->width));
    }
    fn_set_row_parameters(a->worker->job, a->precision, a->offset, a->first, r);
    bool any_needs_retry = false;
    if (a->rescales)
        run_rescaled_forward(a, *r);
    else
        any_needs_retry = kernels->rows_forward(r);
    if (r->y.data) write_back(a, FN_Y, y, r->y, r);
    return any_needs_retry;
}

/* ---- Backward -------------------------------------------------------------------------------- */

/* Finds the statistics that a backward call was not given. With an optional `y`, it also stores the
 * norm there. */
static bool measure(const attempt *a, fn_rows r, fn_matrix y) {
    r.y = y;
    r.dy.data = NULL;
    r.term.kind = FN_NO_TERM;
    r.transform = &FN_NO_TRANSFORM;
    r.cache_policy = fn_policy_for_buffer(r.cache_policy);
    return run_forward(a, &r);
}

/* Runs the backward kernel, which knows no activation, so dy is first multiplied by its derivative.
 * A rescaled row has its statistics converted to that scale, and dx from it. */
static bool differentiate(const attempt *a, fn_rows r) {
    const fn_rows_job *job = a->worker->job;
    const fn_kernels *kernels = a->precision->kernels;
    /* The 1-norm's gradient takes only the signs of x, which rescaling could lose. */
    const bool rescales = a->rescales && r.moments != FN_MAGNITUDES;
    const double factor = rescales ? fn_factor_for(1 / *r.stats.rstd) : 1;
    double mean, mean_low, rstd;
    if (rescales) {
        mean = r.stats.mean ? *r.stats.mean * factor : 0;
        mean_low = r.stats.mean_low ? *r.stats.mean_low * factor : 0;
        rstd = *r.stats.rstd / factor;
        r.stats = (fn_row_stats){&mean, &mean_low, NULL, &rstd};
        r.x = rescaled(a, &r, factor);
    }
    fn_set_row_parameters(job, a->precision, a->offset, a->first, &r);
    if (r.transform->function) {
        fn_rows activated = r;
        activated.y = fn_converted_buffer(&a->worker->stage, FN_DY, kernels->real, r.width);
        kernels->rows_through_activation(&activated);
        r.dy = activated.y;
    }
    if (job->has_elementwise_gradients) r.gradients = fn_open_row_gradients(job, a->precision, &r);
    const bool any_needs_retry = kernels->rows_backward(&r);
    if (rescales) kernels->multiply(r.y.data, r.y.data, &factor, 0, r.width);
    return any_needs_retry;
}

/* With n = norm(x): the norm's dy is dy * f(gate), and dgate = dy * n * f'(gate). */
static bool differentiate_gate_last(const attempt *a, fn_rows *r) {
    const fn_matrix n = intermediate(a, r);
    const bool any_needs_retry = measure(a, *r, n);
    r->dy = gated(a, r, r->dy, &n);
    return differentiate(a, *r) | any_needs_retry;
}

/* With du as the gradient of u = x * f(gate): dx = du * f(gate), and dgate = du * x * f'(gate). */
static bool differentiate_gate_first(const attempt *a, fn_rows *r) {
    const fn_matrix x = r->x;
    r->x = gated(a, r, x, NULL);
    store_into(r, r->x);
    bool any_needs_retry = measure(a, *r, (fn_matrix){0});
    any_needs_retry |= differentiate(a, *r);
    gated(a, r, r->y, &x);
    return any_needs_retry;
}

/* Returns whether any row needs a retry. */
static bool run_backward(const attempt *a, fn_rows *r) {
    const fn_stage *stage = &a->worker->stage;
    const fn_matrix dx = r->y;
    if (a->rescales || !fn_has_row_loops(a->precision->kernels, r, true)) {
        convert_inputs(a, r);
        store_into(r, fn_result_buffer(stage, FN_Y, dx, real_of(a), r->count, r->width));
    }
    bool any_needs_retry = false;
    if (r->term.kind) {
        any_needs_retry = r->term.kind == FN_GATE_LAST ? differentiate_gate_last(a, r)
                                                       : differentiate_gate_first(a, r);
        write_back(a, FN_DGATE, r->sum, fn_converted_buffer(stage, FN_GATE, real_of(a), r->width),
                   r);
    } else {
        if (a->worker->job->measures_first) any_needs_retry = measure(a, *r, (fn_matrix){0});
        any_needs_retry |= differentiate(a, *r);
    }
    write_back(a, FN_Y, dx, r->y, r);
    return any_needs_retry;
}

/* ---- The first attempt, and the retries ------------------------------------------------------ */

static bool run_attempt(const attempt *a, fn_rows *r) {
    return a->worker->job->norm->backward ? run_backward(a, r) : run_forward(a, r);
}

static __attribute__((noinline)) void retry_row(fn_row_worker *w, const int64_t *offset,
                                                const fn_rows *block, int64_t row) {
    const fn_rows_job *job = w->job;
    fn_rows r = *block;
    r.count = 1;
    r.x = from_row(r.x, row);
    r.dy = from_row(r.dy, row);
    r.y = from_row(r.y, row);
    r.term_input = from_row(r.term_input, row);
    r.sum = from_row(r.sum, row);
    if (r.term.kind == FN_RESIDUAL_FIRST) { /* the first attempt has stored the sum */
        r.x = r.sum;
        r.term.kind = FN_NO_TERM;
    }
    r.stats = fn_row_stats_from(r.stats, row);
    r.row_weights = fn_optional_at(r.row_weights, row);
    r.row_weight_gradients = fn_optional_at(r.row_weight_gradients, row);
    r.cache_policy = FN_NO_PREFETCH;
    r.streams_sum = false;
    r.is_last_try = true;
    r.needs_retry = &(bool){false};
    fn_row_precision *precision = fn_retries_apart(job) ? &w->retry : &w->first_try;
    run_attempt(&(attempt){w, precision, offset, row, job->kernels == job->f64}, &r);
}

void fn_run_rows(fn_row_worker *w, const int64_t *offset, const fn_rows *block) {
    bool needs_retry[FN_MOST_BLOCK_ROWS];
    memset(needs_retry, false, block->count);
    fn_rows r = *block;
    r.needs_retry = needs_retry;
    if (!run_attempt(&(attempt){w, &w->first_try, offset, 0, false}, &r)) return;
    FN_EACH_RUN(run, needs_retry, block->count, true)
        for (int64_t row = run.first; row < run.end; row++) retry_row(w, offset, block, row);
}
