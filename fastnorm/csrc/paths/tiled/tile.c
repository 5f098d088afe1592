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
    block->record = fn_record_at(rows, job->slice_pitch);
    const int64_t pitch = job->slice_pitch;
    rows += FASTNORM_MOMENT_ROWS * pitch;
    block->gain = fn_carve(&rows, pitch);
    block->dx_slope = fn_carve(&rows, pitch), block->dx_intercept = fn_carve(&rows, pitch);
    block->curve_scale = fn_carve(&rows, pitch), block->curve_shift = fn_carve(&rows, pitch);
    block->var = fn_carve(&rows, pitch), block->std = fn_carve(&rows, pitch);
    block->overflowed = (atomic_bool *)fn_carve(&rows, pitch);
    block->warning = FASTNORM_OK;
}

void fn_locate_tile(const fn_job *job, const fn_block *block, int64_t index, fn_tile *tile) {
    const fn_plan *plan = &job->plan;
    const int64_t extent =
        plan->splices == 1 ? plan->along.extent : plan->along.extent / plan->splices;
    const int64_t start =
        fn_min(fn_next_digit(&index, plan->along_pieces) * plan->along_piece, extent);
    const int64_t inner_start = fn_next_digit(&index, plan->inner_pieces) * plan->inner_piece;
    const bool leftover = start == extent;
    tile->block = block;
    tile->splices = leftover ? 1 : plan->splices;
    tile->inner = fn_min(plan->inner_piece, plan->inner.extent - inner_start);
    tile->cells = tile->splices * block->slices * tile->inner;
    tile->length = leftover ? plan->along.extent - extent * plan->splices
                            : fn_min(plan->along_piece, extent - start);
    for (int k = 0; k < FN_OPERANDS; k++) tile->offset[k] = block->offset[k];
    if (start) step(tile->offset, &plan->along, start * plan->splices);
    if (inner_start) step(tile->offset, &plan->inner, inner_start);
    if (index) fn_advance(tile->offset, &job->view, true, index);
}

bool fn_next_row(const fn_job *job, fn_tile *rest, fn_tile *row) {
    if (!rest->length) return false;
    *row = *rest, row->length = 1;
    rest->length--, step(rest->offset, &job->plan.along, 1);
    return true;
}

static fn_matrix matrix(const fn_job *job, const fn_tile *tile, int operand) {
    const fn_plan *plan = &job->plan;
    const fn_axis *cells = plan->inner.extent > 1 ? &plan->inner : &plan->across;
    const fn_axis *rows = plan->by_row ? cells : &plan->along;
    return fn_matrix_in(&job->view.arrays, &job->view, operand, tile->offset[operand],
                        rows->stride[operand] * tile->splices);
}

void fn_describe_panel(fn_worker *w, const fn_tile *tile, fn_operation operation, fn_panel *p) {
    const fn_job *job = w->job;
    p->operation = operation;
    p->by_row = job->plan.by_row;
    p->rows = p->by_row ? tile->cells : tile->length;
    p->width = p->by_row ? tile->length : tile->cells;
    p->x = matrix(job, tile, job->recipe.adds_residual && operation != FN_ADD ? FN_SUM : FN_X);
    p->dy = matrix(job, tile, FN_DY);
    p->residual = matrix(job, tile, FN_RESIDUAL);
    p->y = matrix(job, tile, operation == FN_ADD ? FN_SUM : FN_Y);
    p->where = matrix(job, tile, FN_WHERE);
    const bool weighs =
        !fn_stores(operation) && !(operation == FN_EXTREMES && job->recipe.unweighted_extremes);
    p->weights = weighs ? matrix(job, tile, FN_FREQUENCIES) : (fn_matrix){0};
    p->formula = &job->recipe.formula;
    p->coefficients = (const char *)w->coefficients;
    p->pitch = job->cell_pitch * (int64_t)sizeof(double);
    p->weight = p->bias = p->factors = NULL;
    p->first = w->first, p->second = w->second, p->count = w->count;
    p->next = job->next, p->fetched.data = NULL, p->keeps_upstream = false;
    p->traffic = job->traffic == FN_STREAM && operation == FN_ADD ? FN_FETCH_ALL : job->traffic;
}

static void move_to_cell(fn_matrix *m, bool by_row, int64_t splices, int64_t splice, int64_t cell) {
    if (m->data)
        m->data +=
            m->stride / splices * splice + cell * (by_row ? m->stride : fn_type_size(m->type));
}

void fn_run_cells(fn_worker *w, const fn_tile *tile, const fn_panel *whole,
                  const fn_kernels *kernels, int64_t first_cell, int64_t cells) {
    const bool unbroken = tile->splices == 1 || w->job->plan.splices_adjoin;
    if (unbroken && cells == tile->cells) {
        fn_run_panel(kernels, whole, &w->stage);
        return;
    }
    /* Rows with other blocks between them are spliced all the same, one splice at a time. */
    const int64_t splice_cells = unbroken ? tile->cells : tile->cells / tile->splices;
    for (int64_t cell = first_cell, run; cell < first_cell + cells; cell += run) {
        const int64_t splice = cell / splice_cells, within = cell % splice_cells;
        fn_panel p = *whole;
        run = fn_min(splice_cells - within, first_cell + cells - cell);
        *(p.by_row ? &p.rows : &p.width) = run;
        fn_matrix *const matrices[] = FN_MATRICES_OF(&p);
        for (int i = 0; i < FN_PANEL_MATRICES; i++)
            move_to_cell(matrices[i], p.by_row, tile->splices, splice, within);
        p.fetched.data = NULL;
        p.coefficients += cell * fn_type_size(kernels->real);
        if (p.factors) p.factors += cell;
        p.first += cell, p.second += cell, p.count += cell;
        fn_run_panel(kernels, &p, &w->stage);
    }
}

void fn_use_kept_upstream(const fn_job *job, fn_panel *p) {
    static const fn_formula plain = {.curve = FASTNORM_IDENTITY, .feedback = FN_BY_DEVIATION};
    if (!job->keeps_upstream) return;
    p->dy = p->y, p->formula = &plain;
    if (p->traffic == FN_STREAM) p->traffic = FN_FETCH_INPUTS;
}

/* A block in the cache leaves memory idle while it is summed: time to fetch what comes next. */
static void fetch_meanwhile(const fn_job *job, fn_panel *p) {
    if (!job->next || p->by_row) return;
    if (job->recipe.emits == FN_EMITS_NOTHING)
        p->fetched = p->x, p->fetched.data = (char *)((uintptr_t)p->x.data + job->next);
    else if (p->traffic == FN_FETCH_ALL && p->y.type == p->x.type && !p->y.source)
        p->fetched = p->y;
}

void fn_run_sums(fn_worker *w, const fn_tile *tile, fn_panel *p, const fn_kernels *kernels) {
    fetch_meanwhile(w->job, p);
    if (w->deferred.rows && !p->factors && fn_run_overlapped(kernels, p, &w->deferred, &w->stage))
        w->deferred.rows = 0;
    else
        fn_flush_emission(w), fn_run_cells(w, tile, p, kernels, 0, tile->cells);
}

static void join(fn_worker *w, fn_operation operation, double *values, bool by_row, int64_t rows,
                 int64_t width) {
    const bool maximum = operation == FN_EXTREMES && values != w->first;
    const fn_panel p = {.operation = operation,
                        .by_row = by_row,
                        .rows = rows,
                        .width = width,
                        .x = {(char *)values, width * (int64_t)sizeof(double), FASTNORM_F64, NULL},
                        .formula = &w->job->recipe.formula,
                        .first = maximum ? w->count : values,
                        .second = maximum ? values : w->count};
    w->job->wide->sums(&p);
}

void fn_join_splices(fn_worker *w, const fn_tile *tile, fn_operation operation, double *values) {
    if (tile->splices > 1)
        join(w, operation, values, false, tile->splices, tile->block->slices * tile->inner);
}

void fn_join_inner(fn_worker *w, const fn_tile *tile, fn_operation operation, double *values) {
    if (tile->inner > 1) join(w, operation, values, true, tile->block->slices, tile->inner);
}
