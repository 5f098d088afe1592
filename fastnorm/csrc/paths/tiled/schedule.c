/* Who does which tile, and when. Neither changes a result.
 *
 * Fused: each task takes whole blocks through every step while they are in its cache.
 * Phased: with too few blocks for that, the tasks share their parts, one step at a time. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "../../core/queue.h"
#include "worker.h"

typedef enum { MEASURE, SUM_GRADIENTS, EMIT } pass;
enum { REDUCTIONS = 2 };
static const pass REDUCTION[REDUCTIONS] = {MEASURE, SUM_GRADIENTS};

/* What the tasks of one job share. */
typedef struct {
    const fn_job *job;
    double *scratch, *gradients, *block_rows, *part_rows;
    fn_cursor *cursors;
    atomic_llong *done; /* phased: for each shard, the parts of each group, and then its groups */
    fn_queue queue;
    pass pass;
    atomic_int warning;
} schedule;

/* ---- Steps ----------------------------------------------------------------------------------- */

static int contents_of(const fn_job *job, pass now) {
    return now == MEASURE ? job->passes.measures : job->passes.sums_gradients * FN_HAS_GRADIENTS;
}

/* Emits the same part of the optional `earlier` block meanwhile. */
static void sweep_part(fn_worker *w, const schedule *s, pass now, const fn_block *block,
                       const fn_block *earlier, int64_t chunk, int64_t part,
                       const fn_slice_stats *record) {
    const fn_job *job = w->job;
    const fn_plan *plan = &job->plan;
    if (now == SUM_GRADIENTS) {
        const int64_t copy = chunk / plan->strands % plan->chunk_copies * plan->part_copies +
                             part % plan->part_copies;
        fn_locate_gradients(&job->view.arrays, s->gradients + copy * job->copies.pitch,
                            w->gradients);
    }
    fn_sweep *sweep = now == MEASURE ? fn_measure_tile : fn_sum_tile_gradients;
    const int64_t first = fn_share(plan->tiles, plan->parts, part);
    for (int64_t i = first, end = fn_share(plan->tiles, plan->parts, part + 1); i < end; i++) {
        fn_tile_place place;
        if (earlier) {
            fn_locate_tile(job, earlier, i, &place);
            fn_emit_tile(w, &place, true);
        }
        fn_locate_tile(job, block, i, &place);
        sweep(w, &place, i > first ? record : NULL, i > first ? &w->tile_record : record);
        if (i > first)
            job->slices->merge(record, &w->tile_record, contents_of(job, now), block->slices);
    }
}

static void finalize(schedule *s, pass now, fn_block *block) {
    const fn_passes *passes = &s->job->passes;
    fn_finalizer *finalizer = now == MEASURE ? passes->finalize : passes->finalize_gradients;
    if (finalizer) finalizer(s->job, block);
    if (now == MEASURE && passes->sums_gradients)
        memset((void *)block->overflowed, false, block->slices * sizeof *block->overflowed);
    if (block->warning) s->warning = block->warning;
}

/* Results go backwards, since what was summed last is still in the cache. */
static void emit_part(fn_worker *w, const fn_block *block, int64_t part) {
    const fn_plan *plan = &w->job->plan;
    const int64_t first = fn_share(plan->tiles, plan->parts, part);
    for (int64_t i = fn_share(plan->tiles, plan->parts, part + 1); i-- > first;) {
        fn_tile_place place;
        fn_locate_tile(w->job, block, i, &place);
        fn_emit_tile(w, &place, false);
    }
}

static int64_t first_block(const fn_plan *plan, int64_t chunk) {
    if (plan->chunks == plan->blocks) return chunk;
    const int64_t n = plan->strands;
    return fn_share(plan->blocks / n, plan->chunks / n, chunk / n) * n + chunk % n;
}

#define EACH_BLOCK(plan, chunk, i)                                                                 \
    for (int64_t i = first_block(plan, chunk),                                                     \
                 end_ = first_block(plan, (chunk) + (plan)->strands);                              \
         i < end_; i += (plan)->strands)

static int64_t end_of_group(const fn_plan *plan, int64_t first_part) {
    return fn_min(first_part + FN_GROUPED_PARTS, plan->parts);
}
static int64_t count_groups(const fn_plan *plan) {
    return fn_divide_up(plan->parts, FN_GROUPED_PARTS);
}

static void run_units(const fn_call *call, schedule *s, fastnorm_task task, int64_t units) {
    s->queue = fn_new_queue(s->cursors, s->job->tasks, units, s->pass == EMIT);
    fn_run_tasks(call, task, s, s->job->tasks);
}

/* ---- Fused ----------------------------------------------------------------------------------- */

static void reduce_block(fn_worker *w, schedule *s, int64_t chunk, fn_block *block,
                         const fn_block *earlier) {
    const fn_job *job = w->job;
    const pass overlapped = job->passes.sums_gradients ? SUM_GRADIENTS : MEASURE;
    for (int step = 0; step < REDUCTIONS; step++) {
        const pass now = REDUCTION[step];
        const int contents = contents_of(job, now);
        for (int64_t first = 0; contents && first < job->plan.parts; first += FN_GROUPED_PARTS) {
            const fn_slice_stats *group = first ? &w->group_record : &block->record;
            for (int64_t part = first; part < end_of_group(&job->plan, first); part++) {
                sweep_part(w, s, now, block, now == overlapped ? earlier : NULL, chunk, part,
                           part > first ? &w->part_record : group);
                if (part > first)
                    job->slices->merge(group, &w->part_record, contents, block->slices);
            }
            if (first) job->slices->merge(&block->record, group, contents, block->slices);
        }
        finalize(s, now, block);
    }
}

static void emit_block(fn_worker *w, const fn_block *block) {
    for (int64_t part = w->job->plan.parts; w->job->passes.emits != FN_EMITS_NOTHING && part--;)
        emit_part(w, block, part);
}

static void run_fused(void *shared, int32_t task) {
    schedule *s = shared;
    const fn_job *job = s->job;
    const fn_plan *plan = &job->plan;
    fn_worker w;
    fn_set_up_worker(&w, job, s->scratch + task * fn_worker_doubles(job));
    fn_queue_reader reader = {.queue = &s->queue, .task = task};
    fn_block blocks[2];
    fn_block *earlier = NULL;
    for (int64_t chunk; fn_next_unit(&reader, &chunk);)
        EACH_BLOCK(plan, chunk, i) {
            const int side = earlier == blocks;
            fn_locate_block(job, i, w.block_rows + side * FN_BLOCK_ROWS * job->slice_pitch,
                            &blocks[side]);
            reduce_block(&w, s, chunk, &blocks[side], earlier);
            if (job->overlaps)
                earlier = &blocks[side];
            else
                emit_block(&w, &blocks[side]);
        }
    if (earlier) emit_block(&w, earlier);
    if (job->cache_policy == FN_STREAM) job->kernels->finish_streaming();
}

/* ---- Phased ---------------------------------------------------------------------------------- */

static void locate_shared_block(const schedule *s, int64_t index, fn_block *block) {
    fn_locate_block(s->job, index, s->block_rows + index * FN_BLOCK_ROWS * s->job->slice_pitch,
                    block);
}

static fn_slice_stats shared_part_record(const schedule *s, int64_t block, int64_t part) {
    const int64_t pitch = s->job->slice_pitch;
    const int64_t index = block * s->job->plan.parts + part;
    return fn_slice_stats_at(s->part_rows + index * FASTNORM_MOMENT_ROWS * pitch, pitch);
}

/* In each of the shard's blocks, merges the parts that are `step` apart into the first. */
static void merge_parts(const schedule *s, int64_t chunk, int64_t first, int64_t end,
                        int64_t step) {
    const fn_job *job = s->job;
    EACH_BLOCK(&job->plan, chunk, i) {
        fn_block block;
        locate_shared_block(s, i, &block);
        const fn_slice_stats into = first ? shared_part_record(s, i, first) : block.record;
        for (int64_t part = first + step; part < end; part += step) {
            const fn_slice_stats record = shared_part_record(s, i, part);
            job->slices->merge(&into, &record, contents_of(job, s->pass), block.slices);
        }
    }
}

static void finalize_chunk(schedule *s, int64_t chunk) {
    EACH_BLOCK(&s->job->plan, chunk, i) {
        fn_block block;
        locate_shared_block(s, i, &block);
        finalize(s, s->pass, &block);
    }
}

/* The task that ends a group's last part merges the group, and the one that ends the last group
 * merges those. So none waits. */
static void hand_in_part(schedule *s, int64_t chunk, int64_t part) {
    const fn_plan *plan = &s->job->plan;
    const int64_t groups = count_groups(plan);
    const int64_t group = part / FN_GROUPED_PARTS;
    const int64_t first = group * FN_GROUPED_PARTS;
    const int64_t end = end_of_group(plan, first);
    atomic_llong *done = s->done + chunk * (groups + 1);
    if (++done[group] < end - first) return;
    merge_parts(s, chunk, first, end, 1);
    if (++done[groups] < groups) return;
    merge_parts(s, chunk, 0, plan->parts, FN_GROUPED_PARTS);
    finalize_chunk(s, chunk);
}

static int64_t counters(const fn_job *job) {
    return job->phased ? job->plan.chunks * (count_groups(&job->plan) + 1) : 0;
}

static void run_phase(void *shared, int32_t task) {
    schedule *s = shared;
    const fn_job *job = s->job;
    const fn_plan *plan = &job->plan;
    fn_worker w;
    fn_set_up_worker(&w, job, s->scratch + task * fn_worker_doubles(job));
    fn_queue_reader reader = {.queue = &s->queue, .task = task};
    for (int64_t unit; fn_next_unit(&reader, &unit);) {
        const int64_t chunk = unit / plan->parts;
        const int64_t part = unit % plan->parts;
        EACH_BLOCK(plan, chunk, i) {
            fn_block block;
            locate_shared_block(s, i, &block);
            const fn_slice_stats record = part ? shared_part_record(s, i, part) : block.record;
            if (s->pass == EMIT)
                emit_part(&w, &block, part);
            else
                sweep_part(&w, s, s->pass, &block, NULL, chunk, part, &record);
        }
        if (s->pass != EMIT) hand_in_part(s, chunk, part);
    }
    if (job->cache_policy == FN_STREAM) job->kernels->finish_streaming();
}

static void run_phased(const fn_call *call, schedule *s) {
    const fn_job *job = s->job;
    const int64_t units = job->plan.chunks * job->plan.parts;
    for (int step = 0; step < REDUCTIONS; step++) {
        s->pass = REDUCTION[step];
        const int contents = contents_of(job, s->pass);
        for (int64_t i = 0; i < counters(job); i++) atomic_init(&s->done[i], 0);
        if (contents) run_units(call, s, run_phase, units);
        for (int64_t chunk = 0; !contents && chunk < job->plan.chunks; chunk++)
            finalize_chunk(s, chunk);
    }
    s->pass = EMIT;
    if (job->passes.emits != FN_EMITS_NOTHING) run_units(call, s, run_phase, units);
}

/* ---- Jobs ------------------------------------------------------------------------------------ */

/* Slices without elements have a count of 0, and NaN for all else. */
static void report_empty_slices(schedule *s) {
    const fn_job *job = s->job;
    for (int64_t i = 0; i < job->plan.blocks; i++) {
        fn_block block;
        fn_locate_block(job, i, s->scratch, &block);
        fn_fill(s->scratch, NAN, FN_BLOCK_ROWS * job->slice_pitch);
        fn_fill(block.record.count, 0, block.slices);
        finalize(s, MEASURE, &block);
    }
}

static int64_t gradient_copies(const fn_job *job) {
    return job->plan.chunk_copies * job->plan.part_copies;
}

static int64_t gradient_doubles(const fn_job *job) {
    return gradient_copies(job) * job->copies.pitch;
}

/* One scratch array for each block that the tasks share. */
static int64_t shared_row_doubles(const fn_job *job) {
    return job->phased ? job->plan.blocks * job->slice_pitch : 0;
}

int64_t fn_workspace_bytes(const fn_job *job) {
    const int64_t shared_rows = FN_BLOCK_ROWS + job->plan.parts * FASTNORM_MOMENT_ROWS;
    return job->tasks * (int64_t)sizeof(fn_cursor) +
           (int64_t)sizeof(double) *
               (job->tasks * fn_worker_doubles(job) + gradient_doubles(job) +
                fn_round_up(counters(job), 8) + shared_rows * shared_row_doubles(job));
}

void fn_run(fn_call *call, const fn_job *job, char *workspace) {
    schedule s = {.job = job, .cursors = (fn_cursor *)workspace};
    double *next = (double *)(s.cursors + job->tasks);
    s.scratch = fn_carve_doubles(&next, job->tasks * fn_worker_doubles(job));
    s.gradients = fn_carve_doubles(&next, gradient_doubles(job));
    s.done = (atomic_llong *)fn_carve_doubles(&next, fn_round_up(counters(job), 8));
    s.block_rows = fn_carve_doubles(&next, FN_BLOCK_ROWS * shared_row_doubles(job));
    s.part_rows = next;
    if (job->copies.pitch)
        fn_clear_copies(call, &job->copies, s.gradients, gradient_copies(job), job->tasks);
    if (job->view.length == 0) {
        if (job->passes.reports) report_empty_slices(&s);
    } else if (job->phased)
        run_phased(call, &s);
    else
        run_units(call, &s, run_fused, job->plan.chunks);
    if (job->copies.pitch)
        fn_store_gradients(call, &job->copies, s.gradients, gradient_copies(job), job->tasks);
    if (s.warning) call->status = s.warning;
}
