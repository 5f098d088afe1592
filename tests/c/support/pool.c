#include "pool.h"

#include <pthread.h>

#include "check.h"

typedef struct {
    pthread_t thread;
    fastnorm_task task;
    void *argument;
    int32_t index;
} job;

static void *work(void *argument) {
    const job *j = argument;
    j->task(j->argument, j->index);
    return NULL;
}

void run_on_pthreads(void *pool, fastnorm_task task, void *argument, int32_t count) {
    int32_t *most_tasks = pool;
    if (count > *most_tasks) *most_tasks = count;
    job *jobs = calloc(count, sizeof(job));
    for (int32_t i = 0; i < count; i++) {
        jobs[i] = (job){.task = task, .argument = argument, .index = i};
        CHECK(!pthread_create(&jobs[i].thread, NULL, work, &jobs[i]), "no thread");
    }
    for (int32_t i = 0; i < count; i++) pthread_join(jobs[i].thread, NULL);
    free(jobs);
}

void run_backwards(void *pool, fastnorm_task task, void *argument, int32_t count) {
    (void)pool;
    while (count--) task(argument, count);
}
