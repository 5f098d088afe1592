/* Lets one Python thread's calls follow another library's thread count, and run on its team. */
#include <stdatomic.h>

#include "fastnorm.h"

/* GOMP_parallel of the other library's OpenMP runtime. */
typedef void team_entry(void (*body)(void *), void *data, unsigned threads, unsigned flags);

static _Thread_local struct {
    int32_t threads;
    team_entry *team;
} borrowed;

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
    (void)pool;
    task_queue queue = {task, argument, count, 0};
    borrowed.team(drain_queue, &queue, (unsigned)borrowed.threads, 0);
}

static void set_borrowed_threads(int32_t threads, uintptr_t team) {
    borrowed.threads = threads;
    borrowed.team = (team_entry *)team;
}

static void use_borrowed_threads(fastnorm_options *options) {
    options->threads = borrowed.threads;
    options->parallel_for = borrowed.team ? run_on_borrowed_team : NULL;
}
