/* Decides how many threads to use on a machine that has other work to do.
 *
 * A parallel loop ends with its slowest thread, so a thread that is descheduled stalls the loop for
 * a time slice. The time lost to such stalls is weighed against the time that other loops gain from
 * their threads. When the net loss passes a limit, the team is halved for a while, and then grows
 * back. This is exponential backoff: the pause lengthens as long as the stalls go on.
 *
 * Host threads that call at the same time divide the cores among them. They share one fn_crowding
 * without a lock, since a lost update only delays an adjustment. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Starts as zeros. Times are in seconds. */
typedef struct {
    _Atomic double debt;     /* what stalls have cost, less what later loops have gained */
    _Atomic double pause;    /* how long the team was last limited for; 0 once the debt is paid */
    _Atomic double until;    /* when the pause ends */
    atomic_int limit;        /* the largest team during the pause, or 0 for no limit */
    atomic_int callers;      /* threads that are in a large call now */
    atomic_int peak_callers; /* the most callers there were recently, at peak_time */
    _Atomic double peak_time;
} fn_crowding;

/* Returns how many callers share the cores, this one included. */
int32_t fn_add_caller(fn_crowding *, double (*clock)(void));
static inline void fn_remove_caller(fn_crowding *crowding) { crowding->callers--; }

/* The team size to use now, which is at most `most_threads`. */
int32_t fn_crowding_allows(fn_crowding *, int32_t most_threads, double (*clock)(void));

/* Records the timing of a parallel loop. Between `start` and `end`, the calling thread worked for
 * `worked` seconds and waited for the rest. */
void fn_note_loop(fn_crowding *, int32_t threads, double start, double end, double worked);
