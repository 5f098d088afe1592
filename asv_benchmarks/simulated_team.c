/* A team that runs a call's tasks one after another, and times each. For many_cores.py. */
#include <time.h>

#include "../fastnorm/_bindings/borrowed_threads.h"

enum { MOST_LOOPS = 16, MOST_TASKS = 64 };

int loops, most_run; /* the tasks after the first `most_run` are skipped */
double seconds[MOST_LOOPS][MOST_TASKS];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void run_in_turn(void (*body)(void *), void *data, unsigned threads, unsigned flags) {
    (void)body;
    (void)threads;
    (void)flags;
    const task_queue *queue = data;
    double *times = seconds[loops++ % MOST_LOOPS];
    double start = now();
    for (int32_t i = 0; i < queue->count && i < most_run; i++) {
        queue->task(queue->argument, i);
        const double end = now();
        times[i] = end - start;
        start = end;
    }
}
