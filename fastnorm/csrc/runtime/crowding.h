/* How many threads a machine with other work on it has room for.
 *
 * A parallel loop ends with its slowest thread, so one that lost its core costs a time slice. Loops
 * that stall so are set against those that gained. When they have lost more, the team is halved for
 * a while, and then grows back. Threads of the host that call at once divide the cores among them.
 * They may share one of these: a lost update only delays a step.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "../names.h"

/* Starts as zeros. Times are in seconds. */
typedef struct {
    _Atomic double debt;  /* what stalls have cost, less what later loops have gained */
    _Atomic double pause; /* how long the team was last held back for; 0 once that debt is paid */
    _Atomic double until;
    atomic_int limit;        /* on the team until then; 0 for none */
    atomic_int callers;      /* threads that are in a large call now */
    atomic_int peak_callers; /* the most that were lately */
    _Atomic double peak_time;
} fn_crowding;

/* Returns how many callers share the cores, this one included. */
int32_t fn_add_caller(fn_crowding *, double (*clock)(void));
static inline void fn_remove_caller(fn_crowding *crowding) { crowding->callers--; }

int32_t fn_crowding_allows(fn_crowding *, int32_t most_threads, double (*clock)(void));

/* Of the loop's time, the calling thread `worked` for this long, and waited for the rest. */
void fn_note_loop(fn_crowding *, int32_t threads, double start, double end, double worked);
