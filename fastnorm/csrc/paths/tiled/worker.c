/* The layout of a task's scratch memory. */
#include "worker.h"

/* The coefficients of streamed columns may start anywhere within a page. */
static int64_t coefficient_slack(const fn_job *job) {
    return fn_streams_columns(job) ? FN_PAGE_BYTES / 8 : 0;
}

int64_t fn_worker_doubles(const fn_job *job) {
    return ((1 + job->overlaps) * FN_BLOCK_ROWS + 5 * FASTNORM_MOMENT_ROWS + 3) * job->slice_pitch +
           ((4 + job->overlaps) * FN_COEFFICIENTS + 5) * job->cell_pitch + 6 * job->sums_pitch +
           coefficient_slack(job) + job->stage.bytes / 8;
}

void fn_set_up_worker(fn_worker *w, const fn_job *job, double *next) {
    const int64_t slices = job->slice_pitch, cells = job->cell_pitch, sums = job->sums_pitch;
    w->job = job;
    w->block_rows = fn_carve(&next, (1 + job->overlaps) * FN_BLOCK_ROWS * slices);
    w->pivots = fn_carve(&next, slices);
    w->beyond = (int64_t *)fn_carve(&next, slices);
    w->redo_beyond = (int64_t *)fn_carve(&next, slices);
    w->unfit = (int64_t *)fn_carve(&next, cells);
    w->wide_unfit = (int64_t *)fn_carve(&next, cells);
    w->coefficients = fn_carve(&next, FN_COEFFICIENTS * cells + coefficient_slack(job));
    w->first = fn_carve(&next, sums), w->second = fn_carve(&next, sums);
    w->count = fn_carve(&next, cells);
    w->saved_first = fn_carve(&next, sums), w->saved_second = fn_carve(&next, sums);
    for (int i = 0; i < 2; i++) w->parameters[i] = (fn_gathered){.values = fn_carve(&next, sums)};
    w->unspread = fn_carve(&next, FN_COEFFICIENTS * cells);
    w->spread_lines = fn_carve(&next, FN_COEFFICIENTS * cells);
    w->wide_coefficients = fn_carve(&next, FN_COEFFICIENTS * cells);
    w->deferred_coefficients = fn_carve(&next, job->overlaps * FN_COEFFICIENTS * cells),
    w->deferred.rows = 0;
    w->tile_record = fn_record_at(fn_carve(&next, FASTNORM_MOMENT_ROWS * slices), slices);
    w->row_record = fn_record_at(fn_carve(&next, FASTNORM_MOMENT_ROWS * slices), slices);
    w->group_record = fn_record_at(fn_carve(&next, FASTNORM_MOMENT_ROWS * slices), slices);
    w->part_record = fn_record_at(fn_carve(&next, FASTNORM_MOMENT_ROWS * slices), slices);
    w->redo_record = fn_record_at(fn_carve(&next, FASTNORM_MOMENT_ROWS * slices), slices);
    w->factors = fn_carve(&next, cells);
    w->unspread_factors = fn_carve(&next, cells);
    w->stage = job->stage, w->stage.scratch = (char *)next;
}
