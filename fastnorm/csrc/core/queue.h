/* Shares units of work among tasks.
 *
 * Each task starts on a range of its own, the same in every call, so that it finds the data in its
 * own cache. When that is done it helps its neighbours, since cores rarely run at one speed. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "integers.h"
#include "thresholds.h"

typedef struct {
    _Alignas(64) atomic_llong taken;
} fn_cursor;

typedef struct {
    fn_cursor *cursors; /* one for each task */
    int64_t units, run; /* in all, and taken at a time */
    int32_t tasks;
    bool backwards; /* through each range */
} fn_queue;

/* One task's place. It starts as {queue, task}. */
typedef struct {
    const fn_queue *queue;
    int32_t task, helped;
    int64_t next, end;
} fn_queue_reader;

static inline fn_queue fn_new_queue(fn_cursor *cursors, int32_t tasks, int64_t units,
                                    bool backwards) {
    for (int32_t i = 0; i < tasks; i++) atomic_init(&cursors[i].taken, 0);
    const int64_t run = tasks == 1 ? units : fn_divide_up(units, tasks * FN_RUNS_IN_A_RANGE);
    return (fn_queue){cursors, units, run, tasks, backwards};
}

/* Sets the units from `next` to `end`. False when none is left. */
static inline bool fn_next_run(fn_queue_reader *reader) {
    const fn_queue *q = reader->queue;
    while (reader->helped < q->tasks && reader->helped <= FN_MOST_HELPED) {
        const int32_t owner = q->tasks == 1 ? 0 : (reader->task + reader->helped) % q->tasks;
        const int64_t first = fn_share(q->units, q->tasks, owner);
        const int64_t size = fn_share(q->units, q->tasks, owner + 1) - first;
        /* A range of one run is left to its owner, which spares both a trip between the caches.
         * So is one that it has not begun: a host's pool may have fewer threads than tasks. */
        atomic_llong *cursor = &q->cursors[owner].taken;
        const bool is_open = size > q->run && (!reader->helped ||
                                               atomic_load_explicit(cursor, memory_order_relaxed));
        const int64_t taken = is_open
                                  ? atomic_fetch_add_explicit(cursor, q->run, memory_order_relaxed)
                              : reader->helped ? size
                                               : 0;
        const int64_t count = fn_min(q->run, size - taken);
        reader->helped += taken + count >= size;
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
