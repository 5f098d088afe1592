/* Keeps the moments of the whole blocks that a window spans.
 *
 * Blocks come in groups. `recent` merges those of the current group so far. For an expanding or
 * exponential window, `older` merges all groups before. A rolling window spans as many blocks as a
 * group has, so it also holds a suffix of the last group. `older[k]` then merges the blocks of the
 * last group from the k-th on. Once it is read, the k-th block of the current group takes its
 * place, and end_group turns those into suffixes. */
#include "../../core/series_moments.h"
#include "worker.h"

static double decay_over(const fn_windows_job *job, int64_t steps) {
    return fn_decay_over(job->target, job->windows.rate, steps);
}

void fn_start_carrying(fn_window_worker *w, bool takes_earlier) {
    const fn_windows_job *job = w->job;
    const int64_t places = fn_rolls(job) ? job->group : 1;
    for (int64_t i = 0; i < places * w->width; i++) w->older[i] = FN_NO_MOMENTS;
    for (int64_t i = 0; i < w->width; i++) {
        w->recent[i] = FN_NO_MOMENTS;
        if (takes_earlier && job->windows.earlier)
            w->older[i] = job->windows.earlier[fn_logical_slice(job->view, w->series + i)];
    }
}

void fn_carry_group(fn_window_worker *w, const fn_series_moments *group) {
    const fn_windows_job *job = w->job;
    const double decay = decay_over(job, job->group * job->block);
    for (int64_t i = 0; i < w->width; i++)
        w->older[i] = fn_join_series(w->older[i], group[i], decay, job->windows.rate);
}

static void end_group(fn_window_worker *w) {
    if (fn_rolls(w->job))
        for (int64_t i = (w->job->group - 1) * w->width - 1; i >= 0; i--)
            w->older[i] = fn_join_series(w->older[i], w->older[i + w->width], 1, 0);
    else
        fn_carry_group(w, w->recent);
    for (int64_t i = 0; i < w->width; i++) w->recent[i] = FN_NO_MOMENTS;
}

void fn_carry_blocks(fn_window_worker *w, fn_window_rows tile) {
    const fn_windows_job *job = w->job;
    const bool rolls = fn_rolls(job);
    const double rate = job->windows.rate;
    const double block_decay = decay_over(job, tile.rows);
    /* A rolling window may start before the array. */
    int64_t place = (tile.start / job->block + job->group) % job->group;
    for (int64_t run = 0; run < tile.runs; run++) {
        fn_series_moments *const older = w->older + rolls * place * w->width;
        const double recent_decay = decay_over(job, place * job->block);
        for (int64_t i = 0; i < w->width; i++) {
            const int64_t lane = i * tile.runs + run;
            w->carried[lane] = fn_join_series(older[i], w->recent[i], recent_decay, rate);
            w->recent[i] = fn_join_series(w->recent[i], w->measured[lane], block_decay, rate);
            if (rolls) older[i] = w->measured[lane];
        }
        if (++place < job->group || tile.rows < job->block) continue;
        end_group(w);
        place = 0;
    }
}

fn_series_moments fn_carried_total(const fn_window_worker *w, int64_t series, int64_t end) {
    const fn_windows_job *job = w->job;
    const double decay = decay_over(job, end % (job->group * job->block));
    return fn_join_series(w->older[series], w->recent[series], decay, job->windows.rate);
}
