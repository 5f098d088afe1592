/* Decides which task does which tile, and merges the statistics of tiles.
 *
 * There are two schedules. In the fused one, each task takes whole blocks through every step while
 * they are in its cache. With too few blocks for that, the phased one shares out the parts of each
 * block, and every step is a parallel loop of its own.
 *
 * Both merge in the same order: the tiles of a part, then the parts of a group of FN_GROUPED_PARTS,
 * then the groups, each from first to last. So neither the schedule nor the threads change a
 * result. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "worker.h"

typedef enum { MEASURE, SUM_GRADIENTS, STORE } pass;
enum { REDUCTIONS = 2 };
static const pass REDUCTION[REDUCTIONS] = {MEASURE, SUM_GRADIENTS};

/* What the tasks of one job share. */
typedef struct {
    const fn_tiled_job *job;
    fn_queue queue;
    pass pass;
    atomic_int status;
} schedule;

/* ---- Steps ----------------------------------------------------------------------------------- */

static int contents_of(const fn_tiled_job *job, pass now) {
    return now == MEASURE ? job->passes.measures : job->passes.sums_gradients * FN_HAS_GRADIENTS;
}

/* Reduces the tiles of one part into `stats`. If there is an `earlier` block, each tile of its same
 * part is stored in the same loop. */
static void reduce_part(fn_tile_worker *w, pass now, const fn_block *block, const fn_block *earlier,
                        int64_t chunk, int64_t part, const fn_slice_stats *stats) {
    const fn_tiled_job *job = w->job;
    const fn_tiling *tiling = &job->tiling;
    if (now == SUM_GRADIENTS) {
        const int64_t copy =
            chunk / tiling->block_stride % tiling->chunk_copies * tiling->part_copies +
            part % tiling->part_copies;
        fn_locate_gradients(&job->gradients, fn_gradient_copy(&job->gradients, copy), w->gradients);
    }
    fn_reduction *reduce = now == MEASURE ? fn_measure_tile : fn_sum_tile_gradients;
    const int64_t first = fn_split_point(tiling->tiles, tiling->parts, part);
    for (int64_t i = first, end = fn_split_point(tiling->tiles, tiling->parts, part + 1); i < end;
         i++) {
        fn_tile_place place;
        if (earlier) {
            fn_locate_tile(job, earlier, i, &place);
            fn_store_tile(w, &place, true);
        }
        fn_locate_tile(job, block, i, &place);
        reduce(w, &place, i > first ? stats : NULL, i > first ? &w->tile_stats : stats);
        if (i > first)
            job->statistics->merge(stats, &w->tile_stats, contents_of(job, now), block->slices);
    }
}

static void finalize(schedule *s, pass now, fn_block *block) {
    const fn_passes *passes = &s->job->passes;
    fn_finalizer *finalizer = now == MEASURE ? passes->finalize : passes->finalize_gradients;
    if (finalizer) finalizer(block, passes->context);
    if (now == MEASURE && passes->sums_gradients)
        memset((void *)block->overflowed, false, block->slices * sizeof *block->overflowed);
    if (block->status) s->status = block->status;
}

/* Tiles are stored last to first, since those that were summed last are still in the cache. */
static void store_part(fn_tile_worker *w, const fn_block *block, int64_t part) {
    const fn_tiling *tiling = &w->job->tiling;
    const int64_t first = fn_split_point(tiling->tiles, tiling->parts, part);
    for (int64_t i = fn_split_point(tiling->tiles, tiling->parts, part + 1); i-- > first;) {
        fn_tile_place place;
        fn_locate_tile(w->job, block, i, &place);
        fn_store_tile(w, &place, false);
    }
}

static int64_t first_block(const fn_tiling *tiling, int64_t chunk) {
    if (tiling->chunks == tiling->blocks) return chunk;
    const int64_t n = tiling->block_stride;
    return fn_split_point(tiling->blocks / n, tiling->chunks / n, chunk / n) * n + chunk % n;
}

#define EACH_BLOCK(tiling, chunk, i)                                                               \
    for (int64_t i = first_block(tiling, chunk),                                                   \
                 end_ = first_block(tiling, (chunk) + (tiling)->block_stride);                     \
         i < end_; i += (tiling)->block_stride)

static int64_t end_of_group(const fn_tiling *tiling, int64_t first_part) {
    return fn_min(first_part + FN_GROUPED_PARTS, tiling->parts);
}
static int64_t count_groups(const fn_tiling *tiling) {
    return fn_divide_up(tiling->parts, FN_GROUPED_PARTS);
}

static void run_units(const fn_call *call, schedule *s, fastnorm_task task, int64_t units) {
    s->queue = fn_new_queue(&s->job->tasks, units, s->pass == STORE);
    fn_run_tasks(call, task, s, s->job->tasks.count);
}

/* ---- Fused ----------------------------------------------------------------------------------- */

static void reduce_block(fn_tile_worker *w, schedule *s, int64_t chunk, fn_block *block,
                         const fn_block *earlier) {
    const fn_tiled_job *job = w->job;
    const pass overlapped = job->passes.sums_gradients ? SUM_GRADIENTS : MEASURE;
    for (int step = 0; step < REDUCTIONS; step++) {
        const pass now = REDUCTION[step];
        const int contents = contents_of(job, now);
        for (int64_t first = 0; contents && first < job->tiling.parts; first += FN_GROUPED_PARTS) {
            const fn_slice_stats *group = first ? &w->group_stats : &block->stats;
            for (int64_t part = first; part < end_of_group(&job->tiling, first); part++) {
                reduce_part(w, now, block, now == overlapped ? earlier : NULL, chunk, part,
                            part > first ? &w->part_stats : group);
                if (part > first)
                    job->statistics->merge(group, &w->part_stats, contents, block->slices);
            }
            if (first) job->statistics->merge(&block->stats, group, contents, block->slices);
        }
        finalize(s, now, block);
    }
}

static void store_block(fn_tile_worker *w, const fn_block *block) {
    for (int64_t part = w->job->tiling.parts; w->job->passes.stores != FN_STORES_NOTHING && part--;)
        store_part(w, block, part);
}

/* If the job overlaps, a block is stored while the next is reduced, so two blocks take turns. */
static void run_fused(void *shared, int32_t task) {
    schedule *s = shared;
    const fn_tiled_job *job = s->job;
    const fn_tiling *tiling = &job->tiling;
    fn_tile_worker w;
    fn_start_tile_worker(&w, job, task);
    fn_queue_reader reader = {.queue = &s->queue, .task = task};
    fn_block blocks[2];
    fn_block *earlier = NULL;
    for (int64_t chunk; fn_next_unit(&reader, &chunk);)
        EACH_BLOCK(tiling, chunk, i) {
            const int side = earlier == blocks;
            fn_locate_block(job, i, w.blocks + side * job->block_bytes, &blocks[side]);
            reduce_block(&w, s, chunk, &blocks[side], earlier);
            if (job->overlaps)
                earlier = &blocks[side];
            else
                store_block(&w, &blocks[side]);
        }
    if (earlier) store_block(&w, earlier);
    if (job->cache_policy == FN_STREAM) job->kernels->finish_streaming();
}

/* ---- Phased ---------------------------------------------------------------------------------- */

static void locate_shared_block(const schedule *s, int64_t index, fn_block *block) {
    fn_locate_block(s->job, index, s->job->shared_blocks + index * s->job->block_bytes, block);
}

static fn_slice_stats shared_part_stats(const schedule *s, int64_t block, int64_t part) {
    const int64_t pitch = s->job->slice_pitch;
    const int64_t index = block * s->job->tiling.parts + part;
    return fn_slice_stats_at(s->job->part_stats + index * FASTNORM_MOMENT_ROWS * pitch, pitch);
}

/* In each block of a chunk, merges the parts that are `step` apart into the first of them. */
static void merge_parts(const schedule *s, int64_t chunk, int64_t first, int64_t end,
                        int64_t step) {
    const fn_tiled_job *job = s->job;
    EACH_BLOCK(&job->tiling, chunk, i) {
        fn_block block;
        locate_shared_block(s, i, &block);
        const fn_slice_stats into = first ? shared_part_stats(s, i, first) : block.stats;
        for (int64_t part = first + step; part < end; part += step) {
            const fn_slice_stats stats = shared_part_stats(s, i, part);
            job->statistics->merge(&into, &stats, contents_of(job, s->pass), block.slices);
        }
    }
}

static void finalize_chunk(schedule *s, int64_t chunk) {
    EACH_BLOCK(&s->job->tiling, chunk, i) {
        fn_block block;
        locate_shared_block(s, i, &block);
        finalize(s, s->pass, &block);
    }
}

/* The task that finishes the last part of a group merges that group. The one that finishes the last
 * group merges the groups, and finalizes. So no task ever waits. */
static void finish_part(schedule *s, int64_t chunk, int64_t part) {
    const fn_tiling *tiling = &s->job->tiling;
    const int64_t groups = count_groups(tiling);
    const int64_t group = part / FN_GROUPED_PARTS;
    const int64_t first = group * FN_GROUPED_PARTS;
    const int64_t end = end_of_group(tiling, first);
    atomic_llong *finished = s->job->finished + chunk * (groups + 1);
    if (++finished[group] < end - first) return;
    merge_parts(s, chunk, first, end, 1);
    if (++finished[groups] < groups) return;
    merge_parts(s, chunk, 0, tiling->parts, FN_GROUPED_PARTS);
    finalize_chunk(s, chunk);
}

static int64_t count_counters(const fn_tiled_job *job) {
    return job->phased ? job->tiling.chunks * (count_groups(&job->tiling) + 1) : 0;
}

static void run_phase(void *shared, int32_t task) {
    schedule *s = shared;
    const fn_tiled_job *job = s->job;
    const fn_tiling *tiling = &job->tiling;
    fn_tile_worker w;
    fn_start_tile_worker(&w, job, task);
    fn_queue_reader reader = {.queue = &s->queue, .task = task};
    for (int64_t unit; fn_next_unit(&reader, &unit);) {
        const int64_t chunk = unit / tiling->parts;
        const int64_t part = unit % tiling->parts;
        EACH_BLOCK(tiling, chunk, i) {
            fn_block block;
            locate_shared_block(s, i, &block);
            const fn_slice_stats stats = part ? shared_part_stats(s, i, part) : block.stats;
            if (s->pass == STORE)
                store_part(&w, &block, part);
            else
                reduce_part(&w, s->pass, &block, NULL, chunk, part, &stats);
        }
        if (s->pass != STORE) finish_part(s, chunk, part);
    }
    if (job->cache_policy == FN_STREAM) job->kernels->finish_streaming();
}

static void run_phased(const fn_call *call, schedule *s) {
    const fn_tiled_job *job = s->job;
    const int64_t units = job->tiling.chunks * job->tiling.parts;
    for (int step = 0; step < REDUCTIONS; step++) {
        s->pass = REDUCTION[step];
        const int contents = contents_of(job, s->pass);
        for (int64_t i = 0; i < count_counters(job); i++) atomic_init(&s->job->finished[i], 0);
        if (contents) run_units(call, s, run_phase, units);
        for (int64_t chunk = 0; !contents && chunk < job->tiling.chunks; chunk++)
            finalize_chunk(s, chunk);
    }
    s->pass = STORE;
    if (job->passes.stores != FN_STORES_NOTHING) run_units(call, s, run_phase, units);
}

/* ---- Jobs ------------------------------------------------------------------------------------ */

/* A slice without elements has a count of 0, and NaN for all else. */
static void finalize_empty_slices(schedule *s) {
    const fn_tiled_job *job = s->job;
    char *const arrays = fn_scratch_of_task(&job->tasks, 0).base;
    for (int64_t i = 0; i < job->tiling.blocks; i++) {
        fn_block block;
        fn_locate_block(job, i, arrays, &block);
        fn_fill((double *)arrays, NAN, job->block_bytes / sizeof(double));
        fn_fill(block.stats.count, 0, block.slices);
        finalize(s, MEASURE, &block);
    }
}

void fn_lay_out_schedule(void *state, fn_scratch *scratch) {
    fn_tiled_job *job = state;
    const int64_t shared_blocks = job->phased ? job->tiling.blocks : 0;
    const int64_t stats_doubles = FASTNORM_MOMENT_ROWS * job->slice_pitch;
    fn_lay_out_tasks(&job->tasks, scratch);
    fn_lay_out_gradients(&job->gradients, scratch, job->tasks.count);
    job->finished = FN_CARVE(scratch, atomic_llong, count_counters(job));
    job->shared_blocks = fn_carve(scratch, shared_blocks * job->block_bytes);
    job->part_stats = FN_CARVE(scratch, double, shared_blocks * job->tiling.parts * stats_doubles);
}

void fn_run_schedule(void *state, fn_call *call) {
    const fn_tiled_job *job = state;
    schedule s = {.job = job};
    fn_clear_gradients(call, &job->gradients, job->tasks.count);
    if (job->view->length == 0) {
        if (job->passes.finalizes_empty_slices) finalize_empty_slices(&s);
    } else if (job->phased) {
        run_phased(call, &s);
    } else {
        run_units(call, &s, run_fused, job->tiling.chunks);
    }
    fn_store_gradients(call, &job->gradients, job->tasks.count);
    if (s.status) call->status = s.status;
}
