/* From the plan's blocks and tiles to the kernels' panels. */
#include "worker.h"

static void step(int64_t *offset, const fn_axis *axis, int64_t count) {
    for (int k = 0; k < FN_OPERANDS; k++) offset[k] += count * axis->stride[k];
}

void fn_locate_block(const fn_job *job, int64_t index, double *rows, fn_block *block) {
    const fn_plan *plan = &job->plan;
    const int64_t start = fn_next_digit(&index, plan->across_pieces) * plan->across_piece;
    block->slices = fn_min(plan->across_piece, plan->across.extent - start);
    for (int k = 0; k < FN_OPERANDS; k++) block->offset[k] = start * plan->across.stride[k];
    if (index) fn_advance(block->offset, &job->view, false, index);
    block->record = fn_slice_stats_at(rows, job->slice_pitch);
    const int64_t pitch = job->slice_pitch;
    rows += FASTNORM_MOMENT_ROWS * pitch;
    block->gain = fn_carve_doubles(&rows, pitch);
    block->dx_slope = fn_carve_doubles(&rows, pitch);
    block->dx_intercept = fn_carve_doubles(&rows, pitch);
    block->transform_scale = fn_carve_doubles(&rows, pitch);
    block->transform_shift = fn_carve_doubles(&rows, pitch);
    block->var = fn_carve_doubles(&rows, pitch);
    block->std = fn_carve_doubles(&rows, pitch);
    block->overflowed = (atomic_bool *)fn_carve_doubles(&rows, pitch);
    block->warning = FASTNORM_OK;
}

void fn_locate_tile(const fn_job *job, const fn_block *block, int64_t index, fn_tile_place *place) {
    const fn_plan *plan = &job->plan;
    const int64_t extent =
        plan->concatenated == 1 ? plan->along.extent : plan->along.extent / plan->concatenated;
    const int64_t start =
        fn_min(fn_next_digit(&index, plan->along_pieces) * plan->along_piece, extent);
    const int64_t inner_start = fn_next_digit(&index, plan->inner_pieces) * plan->inner_piece;
    const bool leftover = start == extent;
    place->block = block;
    place->concatenated = leftover ? 1 : plan->concatenated;
    place->inner = fn_min(plan->inner_piece, plan->inner.extent - inner_start);
    place->segments = place->concatenated * block->slices * place->inner;
    place->length = leftover ? plan->along.extent - extent * plan->concatenated
                             : fn_min(plan->along_piece, extent - start);
    for (int k = 0; k < FN_OPERANDS; k++) place->offset[k] = block->offset[k];
    if (start) step(place->offset, &plan->along, start * plan->concatenated);
    if (inner_start) step(place->offset, &plan->inner, inner_start);
    if (index) fn_advance(place->offset, &job->view, true, index);
}

bool fn_next_row(const fn_job *job, fn_tile_place *rest, fn_tile_place *row) {
    if (!rest->length) return false;
    *row = *rest;
    row->length = 1;
    rest->length--;
    step(rest->offset, &job->plan.along, 1);
    return true;
}

static fn_matrix matrix(const fn_job *job, const fn_tile_place *place, int operand) {
    const fn_plan *plan = &job->plan;
    const fn_axis *segments = plan->inner.extent > 1 ? &plan->inner : &plan->across;
    const fn_axis *rows = plan->by_row ? segments : &plan->along;
    return fn_matrix_in(&job->view.arrays, &job->view, operand, place->offset[operand],
                        rows->stride[operand] * place->concatenated);
}

void fn_describe_tile(fn_worker *w, const fn_tile_place *place, fn_operation operation,
                      fn_tile *p) {
    const fn_job *job = w->job;
    p->operation = operation;
    p->by_row = job->plan.by_row;
    p->rows = p->by_row ? place->segments : place->length;
    p->width = p->by_row ? place->length : place->segments;
    p->x = matrix(job, place, job->passes.adds_residual && operation != FN_ADD ? FN_SUM : FN_X);
    p->dy = matrix(job, place, FN_DY);
    p->residual = matrix(job, place, FN_RESIDUAL);
    p->y = matrix(job, place, operation == FN_ADD ? FN_SUM : FN_Y);
    p->where = matrix(job, place, FN_WHERE);
    const bool weighs =
        !fn_stores(operation) && !(operation == FN_EXTREMES && job->passes.unweighted_extremes);
    p->weights = weighs ? matrix(job, place, FN_FREQUENCIES) : (fn_matrix){0};
    p->transform = &job->passes.transform;
    p->coefficients = (const char *)w->coefficients;
    p->pitch = job->segment_pitch * (int64_t)sizeof(double);
    p->weight = p->bias = p->factors = NULL;
    p->first = w->first;
    p->second = w->second;
    p->count = w->count;
    p->next = job->next;
    p->prefetched.data = NULL;
    p->saves_activation_gradient = false;
    p->cache_policy =
        job->cache_policy == FN_STREAM && operation == FN_ADD ? FN_PREFETCH_ALL : job->cache_policy;
}

static void move_to_segment(fn_matrix *m, bool by_row, int64_t concatenated, int64_t splice,
                            int64_t segment) {
    if (m->data)
        m->data += m->stride / concatenated * splice +
                   segment * (by_row ? m->stride : fn_type_size(m->type));
}

void fn_run_segments(fn_worker *w, const fn_tile_place *place, const fn_tile *whole,
                     const fn_kernels *kernels, int64_t first_segment, int64_t segments) {
    const bool unbroken = place->concatenated == 1 || w->job->plan.concatenated_adjoin;
    if (unbroken && segments == place->segments) {
        fn_run_tile(kernels, whole, &w->stage);
        return;
    }
    /* Rows with other blocks between them are spliced all the same, one splice at a time. */
    const int64_t splice_segments =
        unbroken ? place->segments : place->segments / place->concatenated;
    for (int64_t segment = first_segment, run; segment < first_segment + segments; segment += run) {
        const int64_t splice = segment / splice_segments;
        const int64_t within = segment % splice_segments;
        fn_tile p = *whole;
        run = fn_min(splice_segments - within, first_segment + segments - segment);
        *(p.by_row ? &p.rows : &p.width) = run;
        fn_matrix *const matrices[] = FN_MATRICES_OF(&p);
        for (int i = 0; i < FN_TILE_MATRICES; i++)
            move_to_segment(matrices[i], p.by_row, place->concatenated, splice, within);
        p.prefetched.data = NULL;
        p.coefficients += segment * fn_type_size(kernels->real);
        if (p.factors) p.factors += segment;
        p.first += segment;
        p.second += segment;
        p.count += segment;
        fn_run_tile(kernels, &p, &w->stage);
    }
}

void fn_use_kept_upstream(const fn_job *job, fn_tile *p) {
    static const fn_transform plain = {.function = FASTNORM_IDENTITY,
                                       .dx_term = FN_DX_BY_DEVIATION};
    if (!job->saves_activation_gradient) return;
    p->dy = p->y;
    p->transform = &plain;
    if (p->cache_policy == FN_STREAM) p->cache_policy = FN_PREFETCH_INPUTS;
}

/* A block in the cache leaves memory idle while it is summed: time to fetch what comes next. */
static void fetch_meanwhile(const fn_job *job, fn_tile *p) {
    if (!job->next || p->by_row) return;
    if (job->passes.emits == FN_EMITS_NOTHING) {
        p->prefetched = p->x;
        p->prefetched.data = (char *)((uintptr_t)p->x.data + job->next);
    } else if (p->cache_policy == FN_PREFETCH_ALL && p->y.type == p->x.type && !p->y.strided)
        p->prefetched = p->y;
}

void fn_run_sums(fn_worker *w, const fn_tile_place *place, fn_tile *p, const fn_kernels *kernels) {
    fetch_meanwhile(w->job, p);
    if (w->deferred.rows && !p->factors && fn_run_overlapped(kernels, p, &w->deferred, &w->stage))
        w->deferred.rows = 0;
    else {
        fn_flush_emission(w);
        fn_run_segments(w, place, p, kernels, 0, place->segments);
    }
}

static void join(fn_worker *w, fn_operation operation, double *values, bool by_row, int64_t rows,
                 int64_t width) {
    const bool maximum = operation == FN_EXTREMES && values != w->first;
    const fn_tile p = {.operation = operation,
                       .by_row = by_row,
                       .rows = rows,
                       .width = width,
                       .x = {(char *)values, width * (int64_t)sizeof(double), FASTNORM_F64, NULL},
                       .transform = &w->job->passes.transform,
                       .first = maximum ? w->count : values,
                       .second = maximum ? values : w->count};
    w->job->f64->sums(&p);
}

void fn_join_concatenated(fn_worker *w, const fn_tile_place *place, fn_operation operation,
                          double *values) {
    if (place->concatenated > 1)
        join(w, operation, values, false, place->concatenated, place->block->slices * place->inner);
}

void fn_join_inner(fn_worker *w, const fn_tile_place *place, fn_operation operation,
                   double *values) {
    if (place->inner > 1) join(w, operation, values, true, place->block->slices, place->inner);
}
