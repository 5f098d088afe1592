/* The layout of a task's scratch memory. */
#include "worker.h"

/* The coefficients of streamed columns may start anywhere within a page. */
static int64_t coefficient_slack(const fn_job *job) {
    return fn_streams_columns(job) ? FN_PAGE_BYTES / 8 : 0;
}

int64_t fn_worker_doubles(const fn_job *job) {
    return ((1 + job->overlaps) * FN_BLOCK_ROWS + 5 * FASTNORM_MOMENT_ROWS + 3) * job->slice_pitch +
           ((4 + job->overlaps) * FN_COEFFICIENTS + 5) * job->segment_pitch + 6 * job->sums_pitch +
           coefficient_slack(job) + job->stage.bytes / 8;
}

void fn_set_up_worker(fn_worker *w, const fn_job *job, double *next) {
    const int64_t slices = job->slice_pitch;
    const int64_t segments = job->segment_pitch;
    const int64_t sums = job->sums_pitch;
    w->job = job;
    w->block_rows = fn_carve_doubles(&next, (1 + job->overlaps) * FN_BLOCK_ROWS * slices);
    w->pivots = fn_carve_doubles(&next, slices);
    w->beyond = (int64_t *)fn_carve_doubles(&next, slices);
    w->redo_beyond = (int64_t *)fn_carve_doubles(&next, slices);
    w->needs_f64 = (int64_t *)fn_carve_doubles(&next, segments);
    w->f64_unfit = (int64_t *)fn_carve_doubles(&next, segments);
    w->coefficients = fn_carve_doubles(&next, FN_COEFFICIENTS * segments + coefficient_slack(job));
    w->first = fn_carve_doubles(&next, sums);
    w->second = fn_carve_doubles(&next, sums);
    w->count = fn_carve_doubles(&next, segments);
    w->saved_first = fn_carve_doubles(&next, sums);
    w->saved_second = fn_carve_doubles(&next, sums);
    for (int i = 0; i < 2; i++)
        w->parameters[i] = (fn_gathered){.values = fn_carve_doubles(&next, sums)};
    w->unspread = fn_carve_doubles(&next, FN_COEFFICIENTS * segments);
    w->spread_coefficients = fn_carve_doubles(&next, FN_COEFFICIENTS * segments);
    w->f64_coefficients = fn_carve_doubles(&next, FN_COEFFICIENTS * segments);
    w->deferred_coefficients = fn_carve_doubles(&next, job->overlaps * FN_COEFFICIENTS * segments);
    w->deferred.rows = 0;
    w->tile_record =
        fn_slice_stats_at(fn_carve_doubles(&next, FASTNORM_MOMENT_ROWS * slices), slices);
    w->row_record =
        fn_slice_stats_at(fn_carve_doubles(&next, FASTNORM_MOMENT_ROWS * slices), slices);
    w->group_record =
        fn_slice_stats_at(fn_carve_doubles(&next, FASTNORM_MOMENT_ROWS * slices), slices);
    w->part_record =
        fn_slice_stats_at(fn_carve_doubles(&next, FASTNORM_MOMENT_ROWS * slices), slices);
    w->redo_record =
        fn_slice_stats_at(fn_carve_doubles(&next, FASTNORM_MOMENT_ROWS * slices), slices);
    w->factors = fn_carve_doubles(&next, segments);
    w->unspread_factors = fn_carve_doubles(&next, segments);
    w->stage = job->stage;
    w->stage.scratch = (char *)next;
}
