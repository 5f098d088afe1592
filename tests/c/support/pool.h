/* Two parallel-fors of a host. */
#pragma once

#include <fastnorm.h>

/* A thread for each task. `pool` is an int32_t that keeps the largest count so far. */
void run_on_pthreads(void *pool, fastnorm_task, void *argument, int32_t count);

/* On the calling thread, the last task first. */
void run_backwards(void *pool, fastnorm_task, void *argument, int32_t count);
