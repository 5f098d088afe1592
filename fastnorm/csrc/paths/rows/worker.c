/* From a block of rows to the row kernels. Types without a loop are staged: they go through scratch
 * as reals. So do the rows that a narrow kernel hands to the wide one, and those that float64
 * can take only once they are rescaled. */
#include "worker.h"

#include <string.h>

#include "../../core/cache_policy.h"
#include "../../kernels/rescaling.h"

typedef enum { MEASURE, FORWARD, BACKWARD } pass;
enum { OWN, RETRY }; /* the job's kernels, and those for the rows handed back */
enum { MEAN, MEAN_LOW, VAR, RSTD, FACTORS, DOTS, PER_ROW_ARRAYS };

/* ---- Scratch --------------------------------------------------------------------------------- */

static bool has_one_type(const fn_row_job *job) {
    const fastnorm_array *const *a = job->arrays->array;
    const fastnorm_type type = fn_type_of(a[FN_Y]);
    return fn_type_of(a[job->norm.adds_residual ? FN_SUM : FN_X]) == type &&
           (!job->norm.backward || fn_type_of(a[FN_DY]) == type);
}

static bool is_reordered(const fn_row_job *job) { return job->view && job->view->kept_rank; }

static unsigned find_packed(const fn_row_job *job) {
    unsigned packed = 0;
    for (int k = 0; job->view && k < FN_DATA_OPERANDS; k++) {
        const fn_strided *s = &job->view->sources[k];
        if (job->view->strided >> k & 1 &&
            (!s->is_readable || s->axes[0].extent % job->along.extent))
            packed |= 1u << k;
    }
    return packed;
}

static int64_t rows_within(const fn_row_job *job, int64_t elements) {
    return job->count == 1
               ? 1
               : fn_min(fn_min(fn_divide_up(elements, job->along.extent), FN_MOST_BLOCK_ROWS),
                        job->count);
}

/* Rows that were handed back sum their gradients apart, so that the order of a sum does not depend
 * on where a block ends. */
static int precision_of_retries(const fn_row_layout *l) {
    return l->job->f32 || l->has_gradients ? RETRY : OWN;
}

static int64_t per_row_pitch(const fn_row_layout *l) {
    return fn_round_up(l->block_rows, 8) + FN_PADDING;
}

void fn_lay_out_rows(fn_row_layout *l, const fn_row_job *job, const fn_target *target,
                     int32_t tasks) {
    const fastnorm_array *const *a = job->arrays->array;
    l->job = job;
    l->f64 = &target->f64->data;
    l->slices = &target->f64->slices;
    l->kernels = job->f32 ? &target->f32->data : l->f64;
    l->cache_policy =
        fn_choose_cache_policy(target, job->arrays, job->count * job->along.extent, tasks);
    l->copies =
        job->norm.backward ? fn_lay_out_copies(target, job->arrays, job->f32) : (fn_copies){0};
    l->has_factors = job->norm.is_vector_norm && a[FN_WEIGHT] && !job->along.stride[FN_WEIGHT];
    l->has_gradients = !l->has_factors && (a[FN_DWEIGHT] || a[FN_DBIAS]);
    l->measures = job->norm.backward && !job->norm.stats;
    l->keeps_stats =
        l->measures || (job->norm.stats && (is_reordered(job) || job->axes->stride[FN_SLICE] != 1));
    l->pitch = fn_round_up(job->along.extent, 16);
    const bool stages = !has_one_type(job) || !fn_is_native(l->kernels, fn_type_of(a[FN_Y])) ||
                        (job->norm.backward && job->norm.activation);
    l->adds_in_kernel = job->norm.adds_residual && !stages && job->count > 1 &&
                        fn_type_of(a[FN_X]) == fn_type_of(a[FN_Y]) &&
                        fn_type_of(a[FN_RESIDUAL]) == fn_type_of(a[FN_Y]);
    l->packed = find_packed(job);
    if (l->packed & 1 << FN_Y) l->cache_policy = fn_into_scratch(l->cache_policy);
    l->staged_rows = stages ? rows_within(job, FN_STAGED_ELEMENTS) : 1;
    l->block_rows = stages || l->packed || (job->norm.adds_residual && !l->adds_in_kernel)
                        ? rows_within(job, FN_STAGED_ELEMENTS)
                    : l->measures ? rows_within(job, FN_MEASURED_ELEMENTS)
                                  : fn_min(job->count, FN_MOST_BLOCK_ROWS);
    const int64_t parameters = l->has_factors ? 0 : a[FN_BIAS] ? 2 : a[FN_WEIGHT] != NULL;
    int64_t bytes = 0;
    for (int precision = OWN; precision <= precision_of_retries(l); precision++) {
        const int64_t row = (l->pitch + 2 * FN_PADDING) * (job->f32 && precision == OWN ? 4 : 8);
        l->parameters_at[precision] = bytes;
        bytes += parameters * row;
        l->gradients_at[precision] = bytes;
        bytes += l->has_gradients * 4 * row;
    }
    l->stage_at = bytes;
    l->stage = fn_plan_stage(target, job->arrays, job->view, l->staged_rows * l->pitch,
                             l->packed ? l->block_rows * job->along.extent : 0);
    bytes += l->stage.bytes;
    l->per_row_at = bytes;
    l->scratch_bytes =
        bytes + (l->keeps_stats || l->has_factors) * PER_ROW_ARRAYS * per_row_pitch(l) * 8;
}

static const fn_kernels *kernels_of(const fn_row_worker *w, int precision) {
    return precision == OWN ? w->layout->kernels : w->layout->f64;
}

static int64_t row_bytes(const fn_row_worker *w, int precision) {
    return (w->layout->pitch + 2 * FN_PADDING) * fn_type_size(kernels_of(w, precision)->real);
}

static double *per_row(const fn_row_worker *w, int which) {
    return (double *)(w->scratch + w->layout->per_row_at) + which * per_row_pitch(w->layout);
}

/* ---- Parameters and their gradients ---------------------------------------------------------- */

/* Few rows take reals where they lie. More repay a copy that is aligned as the stores are. */
static void set_parameters(fn_row_worker *w, int precision, const int64_t *offset, fn_rows *r) {
    const fn_row_job *job = w->layout->job;
    const fn_kernels *kernels = kernels_of(w, precision);
    const void **to[] = {&r->weight, &r->bias};
    r->weight = r->bias = NULL;
    r->parameter_type = kernels->real;
    if (w->layout->has_factors) return;
    const bool few = job->axes->extent < FN_FEW_ROWS || job->axes->stride[FN_WEIGHT] ||
                     job->axes->stride[FN_BIAS];
    fn_row_state *state = &w->states[precision];
    const int64_t size = fn_type_size(r->parameter_type);
    for (int i = 0; i < 2; i++) {
        const int operand = i ? FN_BIAS : FN_WEIGHT;
        const fastnorm_array *a = job->arrays->array[operand];
        if (!a) continue;
        const char *source = *to[i] = (const char *)a->data + offset[operand];
        const bool readable = a->type == r->parameter_type && job->along.stride[operand] == size;
        if (readable && few) continue;
        const int64_t skew = -fn_row_head(r->y.data, r->width, fn_type_size(r->x.type)) * size & 63;
        if (readable && (uintptr_t)source % 64 == (uintptr_t)skew) continue;
        if (state->sources[i] != source) {
            char *copy = w->scratch + w->layout->parameters_at[precision] +
                         i * row_bytes(w, precision) + skew;
            kernels->gather(copy, source, job->along.stride[operand], a->type, r->width);
            state->sources[i] = source;
            state->parameters[i] = copy;
        }
        *to[i] = state->parameters[i];
    }
}

static fn_row_gradients *open_gradients(fn_row_worker *w, int precision, const fn_rows *r) {
    fn_row_state *state = &w->states[precision];
    if (state->has_sums) return &state->gradients;
    const fn_row_job *job = w->layout->job;
    const int64_t bytes = row_bytes(w, precision);
    const int64_t size = fn_type_size(kernels_of(w, precision)->real);
    const int64_t skew = -fn_row_head(r->y.data, r->width, fn_type_size(r->x.type)) * size & 63;
    char *start = w->scratch + w->layout->gradients_at[precision];
    state->has_sums = true;
    state->gradients = (fn_row_gradients){0};
    for (int i = 0; i < (job->norm.moments == FN_DEVIATIONS ? 2 : 1); i++, start += 2 * bytes) {
        memset(start, 0, 2 * bytes);
        state->gradients.subtotals[i] = start + skew;
        if (job->arrays->array[i ? FN_DBIAS : FN_DWEIGHT])
            state->gradients.totals[i] = start + bytes + skew;
    }
    return &state->gradients;
}

void fn_flush_row_gradients(fn_row_worker *w, double *const *to) {
    const fn_row_layout *l = w->layout;
    const fn_axis *along = &l->job->along;
    for (int precision = OWN; precision <= RETRY; precision++) {
        fn_row_state *state = &w->states[precision];
        if (!state->has_sums) continue;
        const fn_kernels *kernels = kernels_of(w, precision);
        state->has_sums = false;
        if (state->gradients.pending_rows)
            kernels->accumulate_row_gradients(&state->gradients, along->extent);
        for (int i = 0; i < 2; i++) {
            if (!state->gradients.totals[i]) continue;
            fn_add_reals(&l->copies, to[i], along->stride[i ? FN_DBIAS : FN_DWEIGHT],
                         l->copies.to_compensation, kernels->real, state->gradients.totals[i],
                         along->extent);
        }
    }
}

/* ---- Staging --------------------------------------------------------------------------------- */

static fn_matrix stage(const fn_row_worker *w, const fn_kernels *kernels, int buffer) {
    return fn_adjoining(fn_buffer(&w->stage, buffer), w->layout->pitch, kernels->real);
}

static fn_matrix as_reals(const fn_row_worker *w, const fn_kernels *kernels, int buffer,
                          const fn_rows *r, fn_matrix from) {
    if (from.type == kernels->real) return from;
    const fn_matrix to = stage(w, kernels, buffer);
    fn_to_reals(kernels, to, from, r->count, r->width);
    return to;
}

static void unstage(const fn_kernels *kernels, const fn_rows *r, int64_t to_retry, fn_matrix to) {
    for (int64_t i = 0, row = 0, end; i <= to_retry; i++, row = end + 1) {
        fn_matrix into = to;
        fn_matrix reals = r->y;
        end = i < to_retry ? r->to_retry[i] : r->count;
        if (end <= row) continue;
        into.data += row * to.stride;
        reals.data += row * reals.stride;
        fn_from_reals(kernels, into, reals, end - row, r->width);
    }
}

/* Returns how many rows were handed back. A single row's x may have been multiplied by `factor`,
 * and then so is its dx. */
static int64_t run_kernel(fn_row_worker *w, int precision, pass now, const int64_t *offset,
                          fn_rows *r, double factor) {
    const fn_kernels *kernels = kernels_of(w, precision);
    const fn_matrix x = r->x;
    const fn_matrix dy = r->dy;
    const fn_matrix y = r->y;
    const bool weighs = now == BACKWARD && r->activation;
    const bool stages = weighs || !fn_is_native(kernels, x.type) ||
                        (now != MEASURE && y.type != x.type) ||
                        (now == BACKWARD && dy.type != x.type);
    const fn_cache_policy cache_policy = r->cache_policy;
    const bool unstages = stages && now != MEASURE && y.type != kernels->real;
    if (stages) r->x = as_reals(w, kernels, FN_REAL_X, r, x);
    if (stages && now == BACKWARD) r->dy = as_reals(w, kernels, FN_REAL_OTHER, r, dy);
    if (unstages) {
        r->y = stage(w, kernels, FN_REAL_X);
        r->cache_policy = fn_into_scratch(cache_policy);
    }
    if (now == MEASURE) {
        r->y.data = NULL;
        r->parameter_type = kernels->real;
    } else
        set_parameters(w, precision, offset, r);
    if (weighs) {
        fn_rows slopes = *r;
        r->dy = slopes.y = stage(w, kernels, FN_REAL_OTHER);
        kernels->rows_through_activation(&slopes);
    }
    r->gradients =
        now == BACKWARD && w->layout->has_gradients ? open_gradients(w, precision, r) : NULL;
    const int64_t to_retry = (now == BACKWARD ? kernels->rows_backward : kernels->rows_forward)(r);
    if (now == BACKWARD && factor != 1)
        kernels->multiply(r->y.data, r->y.data, &factor, 0, r->width);
    if (unstages) unstage(kernels, r, to_retry, y);
    r->x = x;
    r->dy = dy;
    r->y = y;
    r->cache_policy = cache_policy;
    return to_retry;
}

/* ---- A block --------------------------------------------------------------------------------- */

static double *entry(const double *optional, int64_t index) {
    return optional ? (double *)optional + index : NULL;
}

static fn_row_stats stats_from(fn_row_stats s, int64_t row) {
    return (fn_row_stats){entry(s.mean, row), entry(s.mean_low, row), entry(s.var, row),
                          entry(s.rstd, row)};
}

static double factor_for_row(const fn_kernels *f64, const fn_rows *r) {
    static const fn_transform none;
    double least[FN_PADDING], most[FN_PADDING];
    f64->sums(&(fn_tile){.operation = FN_EXTREMES,
                         .by_row = true,
                         .rows = 1,
                         .width = r->width,
                         .x = r->x,
                         .transform = &none,
                         .first = least,
                         .second = most});
    return fn_factor_for_values(*least, *most, r->eps);
}

/* One row that is out of float64's range: see range.h. */
static void run_rescaled(fn_row_worker *w, pass now, const int64_t *offset, fn_rows *r) {
    const fn_kernels *f64 = w->layout->f64;
    const fn_row_stats callers = r->stats;
    const fn_matrix scaled = stage(w, f64, FN_REAL_X);
    const double eps = r->eps;
    r->x = as_reals(w, f64, FN_REAL_X, r, r->x);
    const double factor =
        now == BACKWARD ? fn_factor_for(1 / *callers.rstd) : factor_for_row(f64, r);
    f64->multiply(scaled.data, r->x.data, &factor, 0, r->width);
    double mean = 0;
    double mean_low = 0;
    double var = 0;
    double rstd = 0;
    if (now == BACKWARD) {
        if (callers.mean) mean = *callers.mean * factor;
        if (callers.mean_low) mean_low = *callers.mean_low * factor;
        rstd = *callers.rstd / factor;
    }
    r->x = scaled;
    r->eps = eps * factor * factor;
    r->stats = (fn_row_stats){&mean, &mean_low, &var, &rstd};
    run_kernel(w, precision_of_retries(w->layout), now, offset, r, factor);
    if (now == BACKWARD) return;
    if (callers.mean) *callers.mean = mean / factor;
    if (callers.mean_low) *callers.mean_low = mean_low / factor;
    if (callers.var) *callers.var = var / factor / factor;
    /* Only a constant row shows an eps that the factor took to 0. */
    if (callers.rstd) *callers.rstd = var == 0 && eps > 0 ? 1 / sqrt(eps) : rstd * factor;
}

static __attribute__((noinline)) void run_again(fn_row_worker *w, pass now, const int64_t *offset,
                                                const fn_rows *block, int64_t row) {
    fn_rows r = *block;
    r.count = 1;
    r.cache_policy = FN_NO_PREFETCH;
    r.addends[0].data = NULL;
    r.stats = stats_from(r.stats, row);
    r.factors = entry(r.factors, row);
    r.dots = entry(r.dots, row);
    r.x.data += row * r.x.stride;
    r.y.data += row * r.y.stride;
    if (now == BACKWARD) r.dy.data += row * r.dy.stride;
    r.takes_all = true;
    if (w->layout->job->f32)
        run_kernel(w, RETRY, now, offset, &r, 1);
    else
        run_rescaled(w, now, offset, &r);
}

/* False if the rows are not one that the token kernel takes. */
static bool run_one_row(const fn_row_layout *l, const int64_t *offset, fn_rows *r) {
    const fn_row_job *job = l->job;
    const fastnorm_array *const *a = job->arrays->array;
    if (r->count > 1 || l->adds_in_kernel || job->norm.backward || job->norm.activation ||
        job->norm.is_vector_norm || r->x.type != r->y.type || !fn_is_native(l->kernels, r->x.type))
        return false;
    for (int k = FN_WEIGHT; k <= FN_BIAS; k++)
        if (a[k] && job->along.stride[k] != fn_type_size(a[k]->type)) return false;
    return fn_set_one_row_parameters(r, l->kernels->real, a[FN_WEIGHT], offset[FN_WEIGHT],
                                     a[FN_BIAS], offset[FN_BIAS]) &&
           l->kernels->one_row(r);
}

static void run_pass(fn_row_worker *w, pass now, const int64_t *offset, fn_rows *r) {
    const int64_t to_retry = run_kernel(w, OWN, now, offset, r, 1);
    for (int64_t i = 0; i < to_retry; i++) run_again(w, now, offset, r, r->to_retry[i]);
}

/* Puts the sum in place of x. */
static void add_residual(const fn_row_worker *w, const fn_matrix *data, fn_rows *r) {
    const fn_row_layout *l = w->layout;
    static const fn_transform none;
    const fn_matrix x = r->x;
    const fn_matrix residual = data[FN_RESIDUAL];
    r->x = data[FN_SUM];
    if (l->adds_in_kernel) {
        r->addends[0] = x;
        r->addends[1] = residual;
        return;
    }
    const fn_tile p = {.operation = FN_ADD,
                       .by_row = true,
                       .rows = r->count,
                       .width = r->width,
                       .x = x,
                       .residual = residual,
                       .y = r->x,
                       .transform = &none};
    fn_run_tile(l->kernels, &p, &w->stage);
}

/* Between scratch and the caller's arrays. */
static void copy_stats(const fn_row_worker *w, fn_row_stats callers, int64_t first, int64_t count) {
    const fn_row_job *job = w->layout->job;
    double *const arrays[] = {[MEAN] = callers.mean,
                              [MEAN_LOW] = callers.mean_low,
                              [VAR] = callers.var,
                              [RSTD] = callers.rstd};
    for (int64_t row = 0; row < count; row++) {
        int64_t slice = first + row * job->axes->stride[FN_SLICE];
        if (is_reordered(job)) slice = fn_logical_slice(job->view, slice);
        for (int k = MEAN; k <= RSTD; k++) {
            if (job->norm.backward)
                per_row(w, k)[row] = arrays[k] && k != VAR ? arrays[k][slice] : 0;
            else if (arrays[k])
                arrays[k][slice] = per_row(w, k)[row];
        }
    }
}

void fn_run_readable_rows(fn_row_worker *w, const int64_t *offset, const fn_matrix *data,
                          int64_t count, double *dfactors) {
    const fn_row_layout *l = w->layout;
    const fn_row_job *job = l->job;
    const fastnorm_stats *s = job->norm.stats;
    const fn_row_stats callers = fn_row_stats_of(s);
    int32_t to_retry[FN_MOST_BLOCK_ROWS];
    fn_rows r;
    r.moments = job->norm.moments;
    r.activation = job->norm.activation;
    r.count = count;
    r.width = job->along.extent;
    r.x = data[FN_X];
    r.dy = data[FN_DY];
    r.y = data[FN_Y];
    r.negative_slope = job->norm.negative_slope;
    r.weight = r.bias = r.factors = r.dots = NULL;
    r.to_retry = to_retry;
    r.addends[0].data = NULL;
    r.takes_all = false;
    r.cache_policy = l->cache_policy;
    r.share = job->norm.is_vector_norm ? 1 : 1 / (double)r.width;
    r.eps = job->norm.eps;
    r.stats = l->keeps_stats ? (fn_row_stats){per_row(w, MEAN), per_row(w, MEAN_LOW),
                                              per_row(w, VAR), per_row(w, RSTD)}
                             : stats_from(callers, offset[FN_SLICE]);
    if (job->norm.adds_residual) add_residual(w, data, &r);
    if (l->measures) run_pass(w, MEASURE, offset, &r);
    if (l->keeps_stats && s && job->norm.backward) copy_stats(w, callers, offset[FN_SLICE], count);
    if (l->has_factors) {
        const fn_matrix factors = fn_matrix_in(job->arrays, NULL, FN_WEIGHT, offset[FN_WEIGHT],
                                               job->axes->stride[FN_WEIGHT]);
        l->f64->gather(per_row(w, FACTORS), factors.data, factors.stride, factors.type, count);
        r.factors = per_row(w, FACTORS);
        r.dots = dfactors ? per_row(w, DOTS) : NULL;
    }
    if (!run_one_row(l, offset, &r))
        run_pass(w, job->norm.backward ? BACKWARD : FORWARD, offset, &r);
    if (l->keeps_stats && !job->norm.backward) copy_stats(w, callers, offset[FN_SLICE], count);
    if (r.dots)
        l->slices->accumulate(dfactors, job->axes->stride[FN_DWEIGHT], l->copies.to_compensation,
                              r.dots, count);
}
