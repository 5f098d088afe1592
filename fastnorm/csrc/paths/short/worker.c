/* One block of short slices, from the arrays to the kernels and back. If float32 does not serve
 * some slices, the whole block goes through the wide kernels too, and only those take the results.
 */
#include <math.h>
#include <string.h>

#include "../../kernels/rescaling.h"
#include "../../staging/transpose.h"
#include "kernel_arguments.h"
#include "short.h"

/* ---- Scratch --------------------------------------------------------------------------------- */

enum { CENTRE, REST, VAR, RSTD, UNFIT, FACTORS, PER_SLICE_ARRAYS };
/* RAW, RESULTS and BROUGHT have the types of arrays. Each gradient has its sums, and then their
 * excess. */
enum {
    X,
    RAW,
    RESULTS,
    PACKED,
    WEIGHT,
    BIAS,
    DY,
    DX,
    DWEIGHT,
    DBIAS = DWEIGHT + 2,
    MATRICES = DBIAS + 2
};

static int64_t elements_of(const fn_short_job *job) { return job->view->length * job->pitch; }
static int64_t matrix_doubles(const fn_short_job *job) { return elements_of(job) + FN_PADDING; }

int64_t fn_short_worker_doubles(const fn_short_job *job) {
    const int matrices = job->copies.pitch                                 ? MATRICES
                         : job->norm->backward || job->norm->adds_residual ? DWEIGHT
                                                                           : DY;
    return PER_SLICE_ARRAYS * job->pitch + matrices * matrix_doubles(job);
}

static double *per_slice(const fn_short_worker *w, int which) {
    return w->scratch + which * w->job->pitch;
}
static double *matrix(const fn_short_worker *w, int which) {
    return per_slice(w, PER_SLICE_ARRAYS) + which * matrix_doubles(w->job);
}

static double real_at(const fn_kernels *kernels, const void *reals, int64_t i) {
    return kernels->real == FASTNORM_F32 ? ((const float *)reals)[i] : ((const double *)reals)[i];
}

static bool is_unfit(const fn_short_worker *w, int64_t lane) {
    return isnan(((const float *)per_slice(w, UNFIT))[lane]);
}

/* ---- Between the arrays and the matrices ----------------------------------------------------- */

static fastnorm_type type_of(const fn_short_job *job, int operand) {
    return fn_type_of(job->view->arrays.array[operand]);
}

static fn_slice_grid grid_of(const fn_short_job *job, const fn_short_block *block, int operand) {
    return (fn_slice_grid){(char *)job->view->arrays.array[operand]->data + block->offset[operand],
                           fn_type_size(type_of(job, operand)),
                           job->positions[operand],
                           job->view->length,
                           job->runs[operand],
                           {block->counts[0], block->counts[1]},
                           {job->grid[0].stride[operand], job->grid[1].stride[operand]}};
}

/* An array with a source goes through scratch, one run of adjacent positions at a time. */
static void move_block(const fn_short_worker *w, bool inwards, const fn_short_block *block,
                       int operand, char *columns) {
    const fn_short_job *job = w->job;
    const fn_slice_grid g = grid_of(job, block, operand);
    if (!(job->view->strided >> operand & 1)) {
        inwards ? fn_to_columns(&g, columns, job->pitch) : fn_from_columns(&g, columns, job->pitch);
        return;
    }
    const fn_slice_grid runs = {
        (char *)matrix(w, PACKED),   g.element_bytes, NULL, g.run, g.run, {g.counts[0], 1},
        {g.run * g.element_bytes, 0}};
    for (int64_t outer = 0; outer < g.counts[1]; outer++)
        for (int64_t start = 0; start < g.length; start += g.run) {
            const int64_t offset =
                block->offset[operand] + outer * g.strides[1] + g.positions[start];
            const fn_matrix m =
                fn_matrix_in(&job->view->arrays, job->view, operand, offset, g.strides[0]);
            char *const at = columns + (start * job->pitch + outer * g.counts[0]) * g.element_bytes;
            if (inwards) {
                fn_bring(job->copy_kernels, &m, g.counts[0], g.run, runs.data);
                fn_to_columns(&runs, at, job->pitch);
            } else {
                fn_from_columns(&runs, at, job->pitch);
                fn_send(job->copy_kernels, &m, g.counts[0], g.run, runs.data);
            }
        }
}

/* Columns beyond the last slice are zeros, which unlike stale bytes take no longer to compute with.
 */
static void load(const fn_short_worker *w, const fn_kernels *kernels, const fn_short_block *block,
                 int operand, int which) {
    const fn_short_job *job = w->job;
    const fastnorm_type type = type_of(job, operand);
    double *const to = matrix(w, type == kernels->real ? which : RAW);
    if (block->counts[0] * block->counts[1] < job->pitch)
        memset(to, 0, elements_of(job) * fn_type_size(type));
    move_block(w, true, block, operand, (char *)to);
    if (type != kernels->real)
        kernels->gather(matrix(w, which), (char *)to, fn_type_size(type), type, elements_of(job));
}

static void store(const fn_short_worker *w, const fn_short_block *block, int operand) {
    move_block(w, false, block, operand, (char *)matrix(w, RESULTS));
}

static void round_into(const fn_short_worker *w, const fn_kernels *kernels, int operand, int which,
                       const void *reals) {
    const fastnorm_type type = type_of(w->job, operand);
    if (reals != matrix(w, which))
        kernels->scatter((char *)matrix(w, which), fn_type_size(type), type, reals,
                         elements_of(w->job));
}

static void add_residual(const fn_short_worker *w, const fn_short_block *block) {
    static const fn_transform none;
    const fn_kernels *kernels = w->job->kernels;
    const fn_matrix x = fn_adjoining((char *)matrix(w, X), 0, kernels->real);
    const fn_matrix residual = fn_adjoining((char *)matrix(w, DY), 0, kernels->real);
    load(w, kernels, block, FN_X, X);
    load(w, kernels, block, FN_RESIDUAL, DY);
    kernels->map(&(fn_tile){.operation = FN_ADD,
                            .by_row = true,
                            .rows = 1,
                            .width = elements_of(w->job),
                            .x = x,
                            .residual = residual,
                            .y = x,
                            .transform = &none});
    round_into(w, kernels, FN_SUM, RESULTS, x.data);
    store(w, block, FN_SUM);
}

static bool agree_in(const fn_short_block *a, const fn_short_block *b, int first, int second) {
    return a->counts[0] == b->counts[0] && a->counts[1] == b->counts[1] &&
           a->offset[first] == b->offset[first] && a->offset[second] == b->offset[second];
}

static void load_parameters(fn_short_worker *w, const fn_kernels *kernels,
                            const fn_short_block *block, fn_short_slices *s) {
    const fn_view *view = w->job->view;
    const bool own = kernels == w->job->kernels;
    s->weight = fn_has(view, FN_WEIGHT) ? matrix(w, WEIGHT) : NULL;
    s->bias = fn_has(view, FN_BIAS) ? matrix(w, BIAS) : NULL;
    if (own && agree_in(&w->parameters_of, block, FN_WEIGHT, FN_BIAS)) return;
    if (s->weight) load(w, kernels, block, FN_WEIGHT, WEIGHT);
    if (s->bias) load(w, kernels, block, FN_BIAS, BIAS);
    w->parameters_of = own ? *block : (fn_short_block){0};
}

/* ---- Statistics ------------------------------------------------------------------------------ */

static int64_t slice_in(const fn_short_job *job, const fn_short_block *block, int64_t inner,
                        int64_t outer) {
    const int64_t slice = block->offset[FN_SLICE] + inner * job->grid[0].stride[FN_SLICE] +
                          outer * job->grid[1].stride[FN_SLICE];
    return job->view->kept_rank ? fn_logical_slice(job->view, slice) : slice;
}

#define EACH_SLICE(block, lane, inner, outer)                                                      \
    for (int64_t outer = 0, lane = 0; outer < (block)->counts[1]; outer++)                         \
        for (int64_t inner = 0; inner < (block)->counts[0]; inner++, lane++)

/* True if float32 cannot hold some of them. */
static bool read_stats(const fn_short_job *job, const fn_kernels *kernels,
                       const fn_short_block *block, const fn_short_slices *s) {
    const fastnorm_stats *stats = job->norm->stats;
    const bool centred = s->moments == FN_DEVIATIONS;
    bool any_needs_f64 = false;
    memset(s->centre, 0, UNFIT * job->pitch * sizeof(double));
    EACH_SLICE(block, lane, inner, outer) {
        const int64_t slice = slice_in(job, block, inner, outer);
        const double mean = centred ? stats->mean[slice] : 0;
        const double low = centred && stats->saved ? stats->saved[slice] : 0;
        const double rstd = stats->rstd[slice];
        if (kernels->real == FASTNORM_F64) {
            ((double *)s->centre)[lane] = mean;
            ((double *)s->rest)[lane] = low;
            ((double *)s->rstd)[lane] = rstd;
        } else if (fabs(mean) < 0x1p102 && (rstd == 0 || (rstd > 0x1p-64 && rstd < 0x1p56))) {
            const float centre = ((float *)s->centre)[lane] = (float)mean;
            ((float *)s->rest)[lane] = (float)((mean - centre) + low);
            ((float *)s->rstd)[lane] = (float)rstd;
        } else {
            memset((float *)s->needs_f64 + lane, 0xff, sizeof(float));
            any_needs_f64 = true;
        }
    }
    return any_needs_f64;
}

static void write_stats(const fn_short_worker *w, const fn_kernels *kernels,
                        const fn_short_block *block, const fn_short_slices *s) {
    const fastnorm_stats *stats = w->job->norm->stats;
    EACH_SLICE(block, lane, inner, outer) {
        if (kernels != w->job->kernels && !is_unfit(w, lane)) continue;
        const int64_t slice = slice_in(w->job, block, inner, outer);
        const double centre = real_at(kernels, s->centre, lane);
        const double rest = real_at(kernels, s->rest, lane);
        const double mean = centre + rest;
        const double factor = s->factors ? per_slice(w, FACTORS)[lane] : 1;
        const double inverse = s->factors ? 1 / factor : 1;
        if (stats->mean) stats->mean[slice] = mean * inverse;
        if (stats->saved) stats->saved[slice] = ((centre - mean) + rest) * inverse;
        if (stats->var) stats->var[slice] = real_at(kernels, s->var, lane) * inverse * inverse;
        if (stats->rstd) stats->rstd[slice] = real_at(kernels, s->rstd, lane) * factor;
    }
}

static void multiply_slices(const fn_kernels *f64, const fn_short_slices *s, double *values) {
    for (double *row = values; row < values + s->length * s->pitch; row += s->pitch)
        f64->multiply(row, row, s->factors, 1, s->count);
}

/* Measures again, with a factor for each slice that is out of float64's range: see range.h. */
static void measure_rescaled(const fn_short_worker *w, fn_short_slices *s) {
    static const fn_transform none;
    const fn_kernels *f64 = w->job->f64;
    double *least = per_slice(w, CENTRE);
    double *most = per_slice(w, REST);
    double *factors = per_slice(w, FACTORS);
    f64->sums(&(fn_tile){.operation = FN_EXTREMES,
                         .rows = s->length,
                         .width = s->count,
                         .x = fn_adjoining(s->x, s->pitch, FASTNORM_F64),
                         .transform = &none,
                         .first = least,
                         .second = most});
    for (int64_t i = 0; i < s->pitch; i++) {
        const bool is_beyond = i < s->count && isnan(per_slice(w, RSTD)[i]);
        factors[i] = is_beyond ? fn_factor_for_values(least[i], most[i], s->eps) : 1;
    }
    s->factors = factors;
    multiply_slices(f64, s, s->x);
    f64->measure_shorts(s);
}

/* ---- Gradients of the parameters ------------------------------------------------------------- */

void fn_flush_short_gradients(fn_short_worker *w) {
    const fn_short_job *job = w->job;
    const fn_short_block *block = &w->gradients_of;
    if (!block->counts[0]) return;
    double *starts[2];
    fn_locate_gradients(&job->view->arrays, w->copy, starts);
    for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++)
        for (int64_t position = 0; fn_has(job->view, k) && position < job->view->length; position++)
            for (int64_t outer = 0; outer < block->counts[1]; outer++)
                job->copies.f64->slices.accumulate(
                    starts[k == FN_DBIAS] + block->offset[k] + job->positions[k][position] +
                        outer * job->grid[1].stride[k],
                    job->grid[0].stride[k], job->copies.to_compensation,
                    matrix(w, k == FN_DBIAS ? DBIAS : DWEIGHT) + position * job->pitch +
                        outer * block->counts[0],
                    block->counts[0]);
    w->gradients_of.counts[0] = 0;
}

/* With unfit slices in the block, each precision adds only its own. */
static void add_terms(fn_short_worker *w, const fn_kernels *kernels, const fn_short_block *block,
                      bool has_unfit) {
    const fn_short_job *job = w->job;
    const bool opens = !agree_in(&w->gradients_of, block, FN_DWEIGHT, FN_DBIAS);
    if (opens) {
        fn_flush_short_gradients(w);
        w->gradients_of = *block;
    }
    for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++) {
        if (!fn_has(job->view, k)) continue;
        double *terms = matrix(w, k == FN_DBIAS ? DY : X);
        double *const sums = matrix(w, k == FN_DBIAS ? DBIAS : DWEIGHT);
        const int64_t to_compensation = job->copies.to_compensation ? matrix_doubles(job) : 0;
        if (opens) memset(sums, 0, (to_compensation + elements_of(job)) * sizeof(double));
        const int64_t size = fn_type_size(kernels->real);
        for (int64_t lane = 0; has_unfit && lane < job->pitch; lane++)
            if (is_unfit(w, lane) == (kernels == job->kernels))
                for (int64_t at = lane; at < elements_of(job); at += job->pitch)
                    memset((char *)terms + at * size, 0, size);
        fn_add_reals(&job->copies, sums, 1, to_compensation, kernels->real, terms,
                     elements_of(job));
    }
}

/* ---- A block --------------------------------------------------------------------------------- */

static uintptr_t address_of(const fn_short_job *job, const fn_short_block *block, int operand,
                            int64_t blocks_on) {
    const int k = job->pieces[1] > 1;
    return (uintptr_t)job->view->arrays.array[operand]->data + block->offset[operand] +
           blocks_on * job->piece[k] * job->grid[k].stride[operand];
}

/* Leaves the results in RESULTS, or for the second precision in RAW. True if a slice is unfit. */
static bool run_kernels(fn_short_worker *w, const fn_kernels *kernels,
                        const fn_short_block *block) {
    const fn_short_job *job = w->job;
    const fn_slice_norm *norm = job->norm;
    const bool own = kernels == job->kernels;
    fn_short_slices s = {.moments = norm->moments,
                         .activation = norm->activation,
                         .negative_slope = norm->negative_slope,
                         .is_vector_norm = norm->is_vector_norm,
                         .share = norm->is_vector_norm ? 1 : 1 / (double)job->view->length,
                         .eps = norm->eps,
                         .length = job->view->length,
                         .count = block->counts[0] * block->counts[1],
                         .pitch = job->pitch,
                         .x = matrix(w, X),
                         .dy = norm->backward ? matrix(w, DY) : NULL,
                         .y = matrix(w, own && type_of(job, FN_Y) == kernels->real ? RESULTS
                                        : norm->backward                           ? DX
                                                                                   : X),
                         .centre = per_slice(w, CENTRE),
                         .rest = per_slice(w, REST),
                         .var = per_slice(w, VAR),
                         .rstd = per_slice(w, RSTD),
                         .needs_f64 = per_slice(w, UNFIT),
                         .prefetched_y = address_of(job, block, FN_Y, 0),
                         .prefetched_x = address_of(job, block, FN_X, 1),
                         .prefetched_dy = norm->backward ? address_of(job, block, FN_DY, 1) : 0,
                         .prefetched_bytes = fn_type_size(type_of(job, FN_X))};
    if (own) memset(s.needs_f64, 0, job->pitch * sizeof(float));
    load(w, kernels, block, norm->adds_residual ? FN_SUM : FN_X, X);
    if (norm->backward) load(w, kernels, block, FN_DY, DY);
    load_parameters(w, kernels, block, &s);
    bool has_unfit = norm->backward && norm->stats ? read_stats(job, kernels, block, &s)
                                                   : kernels->measure_shorts(&s);
    if (has_unfit && kernels == job->f64) {
        if (own) measure_rescaled(w, &s);
        has_unfit = false;
    }
    has_unfit |= (norm->backward ? kernels->shorts_backward : kernels->shorts_forward)(&s);
    if (norm->backward && s.factors) multiply_slices(kernels, &s, s.y);
    if (norm->stats && !norm->backward) write_stats(w, kernels, block, &s);
    if (job->copies.pitch) add_terms(w, kernels, block, has_unfit || !own);
    round_into(w, kernels, FN_Y, own ? RESULTS : RAW, s.y);
    return has_unfit;
}

void fn_run_short_block(fn_short_worker *w, const fn_short_block *block) {
    const fn_short_job *job = w->job;
    if (job->norm->adds_residual) add_residual(w, block);
    if (run_kernels(w, job->kernels, block)) {
        run_kernels(w, job->f64, block);
        const int64_t size = fn_type_size(type_of(job, FN_Y));
        for (int64_t lane = 0; lane < job->pitch; lane++)
            for (int64_t at = lane; is_unfit(w, lane) && at < elements_of(job); at += job->pitch)
                memcpy((char *)matrix(w, RESULTS) + at * size, (char *)matrix(w, RAW) + at * size,
                       size);
    }
    store(w, block, FN_Y);
}
