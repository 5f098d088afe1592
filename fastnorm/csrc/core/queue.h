/* The tasks of a job, their scratch, and a work-stealing queue that shares units of work among
 * them.
 *
 * Each task starts on a range of units of its own. The range is the same in every call, so a task
 * finds the data in its own cache. When it is done it steals from its neighbours, since cores
 * rarely run at one speed. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "scratch.h"
#include "thresholds.h"

/* How many units have been taken from one task's range. */
typedef struct {
    _Alignas(FN_CACHE_LINE) atomic_llong taken;
} fn_cursor;

typedef struct {
    int32_t count;
    int64_t bytes_each; /* of scratch that only one task uses */
    fn_cursor *cursors;
    char *scratch;
} fn_tasks;

static inline void fn_lay_out_tasks(fn_tasks *tasks, fn_scratch *scratch) {
    tasks->cursors = FN_CARVE(scratch, fn_cursor, tasks->count);
    tasks->scratch = fn_carve(scratch, tasks->count * tasks->bytes_each);
}

static inline fn_scratch fn_scratch_of_task(const fn_tasks *tasks, int32_t task) {
    return (fn_scratch){tasks->scratch + task * tasks->bytes_each, 0};
}

typedef struct {
    fn_cursor *cursors;
    int64_t units;
    int64_t run; /* the units that a task takes at a time */
    int32_t tasks;
    bool backwards; /* each range is taken from its end */
} fn_queue;

/* One task's position in a queue. Set `queue` and `task`, and leave the rest 0. */
typedef struct {
    const fn_queue *queue;
    int32_t task;
    int32_t ranges_done; /* its own first, and then its neighbours' */
    int64_t next, end;
} fn_queue_reader;

static inline fn_queue fn_new_queue(const fn_tasks *tasks, int64_t units, bool backwards) {
    const int32_t count = tasks->count;
    for (int32_t i = 0; i < count; i++) atomic_init(&tasks->cursors[i].taken, 0);
    const int64_t run = count == 1 ? units : fn_divide_up(units, count * FN_RUNS_IN_A_RANGE);
    return (fn_queue){tasks->cursors, units, run, count, backwards};
}

/* For kernels that are slow to start and stop. `elements` is the total of all units. */
static inline void fn_take_long_runs(fn_queue *queue, int64_t elements) {
    if (queue->tasks > 1)
        queue->run = fn_max(queue->run, FN_LONG_RUN_ELEMENTS / (elements / queue->units));
}

/* Takes the units from `next` to `end`. Returns false when none is left. */
static inline bool fn_next_run(fn_queue_reader *reader) {
    const fn_queue *q = reader->queue;
    while (reader->ranges_done < q->tasks && reader->ranges_done <= FN_MOST_HELPED) {
        const bool is_own = reader->ranges_done == 0;
        const int32_t owner = q->tasks == 1 ? 0 : (reader->task + reader->ranges_done) % q->tasks;
        const int64_t first = fn_split_point(q->units, q->tasks, owner);
        const int64_t size = fn_split_point(q->units, q->tasks, owner + 1) - first;
        /* Nothing is stolen from a range of one run, which then needs no atomic operation. Nor is
         * anything stolen before the owner has begun: a host's pool may run the tasks in turn. */
        atomic_llong *cursor = &q->cursors[owner].taken;
        const bool is_shared =
            size > q->run && (is_own || atomic_load_explicit(cursor, memory_order_relaxed));
        int64_t taken = is_own ? 0 : size;
        if (is_shared) taken = atomic_fetch_add_explicit(cursor, q->run, memory_order_relaxed);
        const int64_t count = fn_min(q->run, size - taken);
        reader->ranges_done += taken + count >= size;
        if (count <= 0) continue;
        reader->next = q->backwards ? first + size - 1 - taken : first + taken;
        reader->end = reader->next + (q->backwards ? -count : count);
        return true;
    }
    return false;
}

static inline bool fn_next_unit(fn_queue_reader *reader, int64_t *unit) {
    if (reader->next == reader->end && !fn_next_run(reader)) return false;
    *unit = reader->next;
    reader->next += reader->queue->backwards ? -1 : 1;
    return true;
}
