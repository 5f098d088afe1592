/* How many threads a machine with other work on it has room for.
 *
 * A parallel loop ends with its slowest thread, so one that lost its core costs a time slice. Loops
 * that stall so are set against those that gained. When they have lost more, the team is halved for
 * a while, and then grows back. Threads may share one of these: a lost update only delays a step.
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
    atomic_int limit; /* on the team until then; 0 for none */
} fn_crowding;

int32_t fn_crowding_allows(fn_crowding *, int32_t most_threads, double (*clock)(void));

/* Of the loop's time, the calling thread `worked` for this long, and waited for the rest. */
void fn_note_loop(fn_crowding *, int32_t threads, double start, double end, double worked);
