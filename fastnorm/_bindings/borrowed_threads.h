/* Runs a call's tasks on the threads of another library's OpenMP runtime, such as PyTorch's. */
#include <stdatomic.h>

#include "fastnorm.h"

/* This is the type of GOMP_parallel, which runs `body` on each thread of a team. */
typedef void team_entry(void (*body)(void *), void *data, unsigned threads, unsigned flags);

typedef struct {
    uintptr_t entry; /* the address of that runtime's GOMP_parallel, or 0 */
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

/* Without an entry, the call runs on fastnorm's own runtime with the team's number of threads. */
static void use_borrowed_team(fastnorm_options *options, borrowed_team *team) {
    options->threads = team->threads;
    if (team->entry) {
        options->parallel_for = run_on_borrowed_team;
        options->pool = team;
    }
}
