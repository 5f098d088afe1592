/* Runs a call's tasks on the team of another library's OpenMP runtime. */
#include <stdatomic.h>

#include "fastnorm.h"

/* GOMP_parallel of that runtime. */
typedef void team_entry(void (*body)(void *), void *data, unsigned threads, unsigned flags);

typedef struct {
    uintptr_t entry;
    int32_t threads;
} borrowed_team;

typedef struct {
    fastnorm_task task;
    void *argument;
    int32_t count;
    atomic_int next;
} task_queue;

static void drain_queue(void *shared) {
    task_queue *queue = shared;
    for (int32_t i; (i = queue->next++) < queue->count;) queue->task(queue->argument, i);
}

static void run_on_borrowed_team(void *pool, fastnorm_task task, void *argument, int32_t count) {
    const borrowed_team *team = pool;
    task_queue queue = {task, argument, count, 0};
    ((team_entry *)team->entry)(drain_queue, &queue, (unsigned)team->threads, 0);
}

/* Without an entry, the call takes only the number of threads. */
static void use_borrowed_team(fastnorm_options *options, borrowed_team *team) {
    options->threads = team->threads;
    if (team->entry) {
        options->parallel_for = run_on_borrowed_team;
        options->pool = team;
    }
}
