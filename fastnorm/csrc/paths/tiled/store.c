/* Stores the results of one tile. */
#include <string.h>

#include "../../core/retry.h"
#include "worker.h"

static void map_rectangle(fn_tile_worker *w, const fn_tile *whole, int64_t row, int64_t column,
                          int64_t rows, int64_t width) {
    fn_tile tile = *whole;
    fn_skip_data(&tile, row, column);
    tile.rows = rows;
    tile.width = width;
    fn_run_tile(w->job->kernels, &tile, &w->stage);
}

/* Stores a tile of columns so that nearly all stores are aligned. If its rows have no gaps, each
 * may as well start on y's next cache line and run on into the row below. Returns false, with
 * nothing done, if that does not apply. */
static bool store_from_cache_line_starts(fn_tile_worker *w, const fn_tile_place *place,
                                         const fn_tile *tile) {
    const fn_tiled_job *job = w->job;
    const int64_t size = fn_type_size(job->kernels->real);
    const int64_t head = -(uintptr_t)tile->y.data % 64 / size;
    if (tile->by_row || job->view->strided || !job->tiling.concatenated_adjoin ||
        tile->y.type != job->kernels->real || tile->y.stride != tile->width * size ||
        tile->y.stride % 64 || !head || place->length < 16)
        return false;
    map_rectangle(w, tile, 0, 0, 1, head);
    /* The coefficients are rotated to match, and so stay aligned too. */
    for (int i = 0; i < FN_COEFFICIENTS; i++) {
        char *coefficients = (char *)tile->coefficients + i * tile->pitch;
        memcpy(coefficients + tile->width * size, coefficients, 64);
        memmove(coefficients, coefficients + head * size, tile->width * size);
    }
    map_rectangle(w, tile, 0, head, tile->rows - 1, tile->width);
    map_rectangle(w, tile, tile->rows - 1, head, 1, tile->width - head);
    return true;
}

/* The waiting tile keeps its coefficients, so the next one gets the spare buffer. */
static void defer(fn_tile_worker *w, const fn_tile *tile) {
    double *const spare = w->deferred_coefficients;
    w->deferred = *tile;
    w->deferred_coefficients = w->coefficients;
    w->coefficients = spare;
}

void fn_store_tile(fn_tile_worker *w, const fn_tile_place *place, bool may_defer) {
    const fn_tiled_job *job = w->job;
    fn_tile tile;
    const fn_operation operation = job->passes.stores == FN_STORES_DX ? FN_DX : FN_APPLY;
    fn_describe_tile(w, place, operation, &tile);
    fn_use_activation_gradient(job, &tile);
    if (!fn_set_coefficients(w, place, job->kernels, &tile)) {
        if (may_defer && !tile.factors)
            defer(w, &tile);
        else if (tile.factors || !store_from_cache_line_starts(w, place, &tile))
            fn_run_segments(w, place, &tile, job->kernels, 0, place->segments);
        return;
    }
    const bool *needs_f64 = fn_flags_of_segments(w, place);
    FN_EACH_RUN(run, needs_f64, place->segments, false)
        fn_run_segments(w, place, &tile, job->f32, run.first, run.end - run.first);
    fn_describe_tile(w, place, operation, &tile);
    fn_set_coefficients(w, place, job->f64, &tile);
    FN_EACH_RUN(run, needs_f64, place->segments, true)
        fn_run_segments(w, place, &tile, job->f64, run.first, run.end - run.first);
}
