/* The results of one tile. */
#include <string.h>

#include "worker.h"

static void map_rectangle(fn_worker *w, const fn_panel *whole, int64_t row, int64_t column,
                          int64_t rows, int64_t width) {
    fn_panel p = *whole;
    fn_skip_data(&p, row, column), p.rows = rows, p.width = width;
    fn_run_panel(w->job->kernels, &p, &w->stage);
}

/* Where the rows of a panel of columns adjoin, each may as well start on y's next cache line and
 * run into the row below. Then only the panel's two ends have partial cache lines. */
static bool emit_from_cache_line_starts(fn_worker *w, const fn_tile *tile, const fn_panel *p) {
    const fn_job *job = w->job;
    const int64_t size = fn_type_size(job->kernels->real), head = -(uintptr_t)p->y.data % 64 / size;
    if (p->by_row || job->view.sourced || job->plan.crossed || !job->plan.splices_adjoin ||
        p->y.type != job->kernels->real || p->y.stride != p->width * size || p->y.stride % 64 ||
        !head || tile->length < 16)
        return false;
    map_rectangle(w, p, 0, 0, 1, head);
    /* The coefficients turn with the rows, and so stay on whole cache lines too. */
    for (int i = 0; i < FN_COEFFICIENTS; i++) {
        char *coefficients = (char *)p->coefficients + i * p->pitch;
        memcpy(coefficients + p->width * size, coefficients, 64);
        memmove(coefficients, coefficients + head * size, p->width * size);
    }
    map_rectangle(w, p, 0, head, p->rows - 1, p->width);
    map_rectangle(w, p, p->rows - 1, head, 1, p->width - head);
    return true;
}

void fn_flush_emission(fn_worker *w) {
    if (w->deferred.rows) fn_run_panel(w->job->kernels, &w->deferred, &w->stage);
    w->deferred.rows = 0;
}

static void defer(fn_worker *w, const fn_panel *p) {
    double *const spare = w->deferred_coefficients;
    w->deferred = *p, w->deferred_coefficients = w->coefficients, w->coefficients = spare;
}

static void emit(fn_worker *w, const fn_tile *tile, bool may_defer) {
    const fn_job *job = w->job;
    fn_panel panel;
    const fn_operation operation = job->recipe.emits == FN_EMITS_DX ? FN_DX : FN_APPLY;
    fn_describe_panel(w, tile, operation, &panel), fn_use_kept_upstream(job, &panel);
    if (!fn_set_lines(w, tile, job->kernels, &panel)) {
        if (may_defer && !panel.factors)
            defer(w, &panel);
        else if (panel.factors || !emit_from_cache_line_starts(w, tile, &panel))
            fn_run_cells(w, tile, &panel, job->kernels, 0, tile->cells);
        return;
    }
    /* First the runs of cells that float32 can take, then the others. */
    for (int wide = 0; wide < 2; wide++) {
        if (wide)
            fn_describe_panel(w, tile, operation, &panel), fn_set_lines(w, tile, job->wide, &panel);
        for (int64_t start = 0, end; start < tile->cells; start = end + 1) {
            for (end = start; end < tile->cells && fn_needs_wide(w, tile, end) == wide;) end++;
            if (end > start)
                fn_run_cells(w, tile, &panel, wide ? job->wide : job->kernels, start, end - start);
        }
    }
}

void fn_emit_tile(fn_worker *w, const fn_tile *tile, bool may_defer) {
    if (!w->job->plan.row_by_row) {
        emit(w, tile, may_defer);
        return;
    }
    for (fn_tile rest = *tile, row; fn_next_row(w->job, &rest, &row);) emit(w, &row, false);
}
