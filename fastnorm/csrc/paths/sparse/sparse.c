/* Plans the tasks and the scratch of an operation on a sparse matrix. */
#include "sparse.h"

#include "../../core/gradient_sums.h"
#include "operations.h"
#include "thresholds.h"

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    return work->sparse;
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_sparse_job *job = state;
    const fn_sparse *m = work->matrix;
    *job = (fn_sparse_job){.matrix = m, .operation = work->sparse};
    if (work->sparse->kind == FN_SPARSE_MOMENTS && m->by_row) {
        const int64_t affordable =
            fn_entries(m) / fn_max(FN_ENTRIES_PER_TALLY * m->columns, FN_PARALLEL_ELEMENTS);
        job->chunks = fn_count_chunks(FN_MOST_CHUNKS, fn_max(affordable, 1));
        job->tallied_columns =
            fn_min(m->columns, fn_max(fn_entries(m) + m->rows, FN_LEAST_TALLIED_COLUMNS));
    }
    job->tasks.count =
        fn_task_count(call, job->chunks ? job->chunks : fn_segments(m), fn_entries(m));
    if (work->sparse->kind == FN_SPARSE_SURVEY) fn_plan_survey(job);
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_sparse_job *job = state;
    fn_lay_out_tasks(&job->tasks, scratch);
    job->tallies = fn_carve(scratch, job->chunks * job->tallied_columns * FN_TALLY_BYTES);
}

static void run(void *state, fn_call *call) {
    const fn_sparse_job *job = state;
    switch (job->operation->kind) {
    case FN_SPARSE_SURVEY: fn_run_survey(job, call); break;
    case FN_SPARSE_MOMENTS: fn_run_sparse_moments(job, call); break;
    case FN_SPARSE_SCALING: fn_run_sparse_scaling(job, call); break;
    }
}

const fn_path fn_sparse_path = {"sparse", accepts, plan, lay_out, run};
