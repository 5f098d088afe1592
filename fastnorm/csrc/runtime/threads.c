/* The thread count, and the parallel-for on OpenMP. */
#include "threads.h"

#include <stdatomic.h>

static atomic_int chosen_threads;

fastnorm_status fastnorm_set_num_threads(int32_t threads) {
    if (threads < 0 || threads > FN_MAX_THREADS) return FASTNORM_ERROR_VALUE;
    chosen_threads = threads;
    return FASTNORM_OK;
}

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

#include "process.h"

static bool forked;
static int32_t quota = INT32_MAX;

static void note_fork(void) { forked = true; }

/* libgomp waits for ever for threads that a fork did not copy. Another library may have started
 * them, even before this one was loaded. */
__attribute__((constructor)) static void watch_process(void) {
    pthread_atfork(NULL, NULL, note_fork);
    forked = fn_forked_with_library((uintptr_t)omp_get_max_threads);
    quota = fn_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup");
}

static int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }

int32_t fastnorm_get_num_threads(void) {
    if (forked) return 1;
    const int32_t chosen = chosen_threads;
    if (chosen) return chosen;
    return least(least(omp_get_max_threads(), omp_get_num_procs()), least(quota, FN_MAX_THREADS));
}

int32_t fastnorm_has_openmp(void) { return 1; }
#else
int32_t fastnorm_get_num_threads(void) { return 1; }
int32_t fastnorm_has_openmp(void) { return 0; }
#endif

void fn_run_team(int32_t threads, fastnorm_task task, void *argument, int32_t count) {
#ifdef _OPENMP
    if (!forked) {
        /* The whole team even for fewer tasks: libgomp rebuilds its pool when the size changes. */
#pragma omp parallel num_threads(threads)
        for (int32_t i = omp_get_thread_num(); i < count; i += omp_get_num_threads())
            task(argument, i);
        return;
    }
#endif
    (void)threads;
    for (int32_t i = 0; i < count; i++) task(argument, i);
}
