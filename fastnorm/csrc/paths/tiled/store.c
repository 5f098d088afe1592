/* The results of one tile. */
#include <string.h>

#include "worker.h"

static void map_rectangle(fn_worker *w, const fn_tile *whole, int64_t row, int64_t column,
                          int64_t rows, int64_t width) {
    fn_tile p = *whole;
    fn_skip_data(&p, row, column);
    p.rows = rows;
    p.width = width;
    fn_run_tile(w->job->kernels, &p, &w->stage);
}

/* Where the rows of a panel of columns adjoin, each may as well start on y's next cache line and
 * run into the row below. Then only the panel's two ends have partial cache lines. */
static bool emit_from_cache_line_starts(fn_worker *w, const fn_tile_place *place,
                                        const fn_tile *p) {
    const fn_job *job = w->job;
    const int64_t size = fn_type_size(job->kernels->real);
    const int64_t head = -(uintptr_t)p->y.data % 64 / size;
    if (p->by_row || job->view.strided || job->plan.elementwise || !job->plan.concatenated_adjoin ||
        p->y.type != job->kernels->real || p->y.stride != p->width * size || p->y.stride % 64 ||
        !head || place->length < 16)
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
    if (w->deferred.rows) fn_run_tile(w->job->kernels, &w->deferred, &w->stage);
    w->deferred.rows = 0;
}

static void defer(fn_worker *w, const fn_tile *p) {
    double *const spare = w->deferred_coefficients;
    w->deferred = *p;
    w->deferred_coefficients = w->coefficients;
    w->coefficients = spare;
}

static void emit(fn_worker *w, const fn_tile_place *place, bool may_defer) {
    const fn_job *job = w->job;
    fn_tile tile;
    const fn_operation operation = job->passes.emits == FN_EMITS_DX ? FN_DX : FN_APPLY;
    fn_describe_tile(w, place, operation, &tile);
    fn_use_kept_upstream(job, &tile);
    if (!fn_set_coefficients(w, place, job->kernels, &tile)) {
        if (may_defer && !tile.factors)
            defer(w, &tile);
        else if (tile.factors || !emit_from_cache_line_starts(w, place, &tile))
            fn_run_segments(w, place, &tile, job->kernels, 0, place->segments);
        return;
    }
    /* First the runs of cells that float32 can take, then the others. */
    for (int f64 = 0; f64 < 2; f64++) {
        if (f64) {
            fn_describe_tile(w, place, operation, &tile);
            fn_set_coefficients(w, place, job->f64, &tile);
        }
        for (int64_t start = 0, end; start < place->segments; start = end + 1) {
            for (end = start; end < place->segments && fn_needs_f64(w, place, end) == f64;) end++;
            if (end > start)
                fn_run_segments(w, place, &tile, f64 ? job->f64 : job->kernels, start, end - start);
        }
    }
}

void fn_emit_tile(fn_worker *w, const fn_tile_place *place, bool may_defer) {
    if (!w->job->plan.row_by_row) {
        emit(w, place, may_defer);
        return;
    }
    for (fn_tile_place rest = *place, row; fn_next_row(w->job, &rest, &row);) emit(w, &row, false);
}
