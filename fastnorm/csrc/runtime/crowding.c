/* The backoff that crowding.h describes. Times are in seconds. */
#include "crowding.h"

#include <math.h>

#include "threads.h"

/* A loss counts as a stall from here on: longer than waking a thread, shorter than a time slice. */
static const double SHORTEST_STALL = 0.5e-3;
/* The net loss at which the team is halved. Even a quiet machine has a few stalls in a row. */
static const double MOST_DEBT = 12e-3;
/* The first pause is short, in case of a false alarm. Each further one is longer, since trying the
 * whole team again costs a stall. */
static const double FIRST_PAUSE = 0.01;
static const double LONGEST_PAUSE = 0.64;
static const double PAUSE_GROWTH = 4;
/* After a pause the limit doubles at this interval. Even with the longest pause, a team of 1024 is
 * then back within a second. */
static const double DOUBLING = 0.035;
/* A caller that is between two calls still needs its core, so a peak counts for this long. */
static const double PEAK_LIFETIME = 0.25;

#define GET(field) atomic_load_explicit(&crowding->field, memory_order_relaxed)
#define SET(field, value) atomic_store_explicit(&crowding->field, value, memory_order_relaxed)

int32_t fn_add_caller(fn_crowding *crowding, double (*clock)(void)) {
    const int32_t callers = ++crowding->callers;
    const int32_t peak = GET(peak_callers);
    if (callers == 1 && peak <= 1) return 1;
    const double now = clock();
    if (callers < peak && now < GET(peak_time) + PEAK_LIFETIME) return peak;
    SET(peak_callers, callers);
    SET(peak_time, now);
    return callers;
}

int32_t fn_crowding_allows(fn_crowding *crowding, int32_t most_threads, double (*clock)(void)) {
    int32_t limit = GET(limit);
    if (!limit) return most_threads;
    for (double since = clock() - GET(until); since >= 0 && limit < FN_MAX_THREADS;
         since -= DOUBLING)
        limit *= 2;
    if (limit >= FN_MAX_THREADS) SET(limit, 0);
    return limit < most_threads ? limit : most_threads;
}

void fn_note_loop(fn_crowding *crowding, int32_t threads, double start, double end, double worked) {
    /* Half the team would have taken twice as long as this thread worked. */
    const double loss = end - start - 2 * worked;
    const double debt = GET(debt);
    if (loss < SHORTEST_STALL) {
        if (debt == 0 || loss > 0) return;
        /* Only a quarter of a gain counts. If this thread was descheduled, that time was measured
         * as work, which overstates the gain. */
        SET(debt, fmax(0, debt + loss / 4));
        if (GET(debt) == 0) SET(pause, 0);
    } else if (debt + loss < MOST_DEBT) {
        SET(debt, debt + loss);
    } else {
        const double pause = fmin(fmax(PAUSE_GROWTH * GET(pause), FIRST_PAUSE), LONGEST_PAUSE);
        SET(debt, MOST_DEBT);
        SET(pause, pause);
        SET(until, end + pause);
        SET(limit, threads / 2);
    }
}
