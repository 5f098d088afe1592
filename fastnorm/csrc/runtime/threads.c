/* The thread count, and the parallel-for on OpenMP. */
#include "threads.h"

#include <stdatomic.h>

#ifdef _OPENMP
static atomic_int chosen_threads;
#endif

fastnorm_status fastnorm_set_num_threads(int32_t threads) {
    if (threads < 0 || threads > FN_MAX_THREADS) return FASTNORM_ERROR_VALUE;
#ifdef _OPENMP
    chosen_threads = threads;
#endif
    return FASTNORM_OK;
}

static void run_alone(fastnorm_task task, void *argument, int32_t count) {
    for (int32_t i = 0; i < count; i++) task(argument, i);
}

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

#include "crowding.h"
#include "process.h"

static fn_crowding crowding;
static bool forked;
static int32_t quota = INT32_MAX;

#ifndef _WIN32
static void note_fork(void) { forked = true; }

/* libgomp waits for ever for threads that a fork did not copy. Another library may have started
 * them, even before this one was loaded. */
__attribute__((constructor)) static void watch_process(void) {
    pthread_atfork(NULL, NULL, note_fork);
    forked = fn_forked_with_library((uintptr_t)omp_get_max_threads);
    quota = fn_cgroup_quota("/proc/self/cgroup", "/proc/self/mountinfo");
}
#endif

static int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }

int32_t fastnorm_get_num_threads(void) {
    if (forked) return 1;
    const int32_t chosen = chosen_threads;
    if (chosen) return chosen;
    return least(least(omp_get_max_threads(), omp_get_num_procs()), least(quota, FN_MAX_THREADS));
}

int32_t fastnorm_has_openmp(void) { return 1; }

fn_team fn_default_team(void) {
    const int32_t most = fastnorm_get_num_threads();
    if (chosen_threads || most == 1) return (fn_team){most, most, false};
    return (fn_team){fn_crowding_allows(&crowding, most, omp_get_wtime), most, true};
}

void fn_run_team(fn_team team, fastnorm_task task, void *argument, int32_t count) {
    if (forked || team.size == 1) {
        run_alone(task, argument, count);
        return;
    }
    const double start = team.gives_way ? omp_get_wtime() : 0;
    double worked = 0;
    /* The whole team even for fewer tasks: libgomp rebuilds its pool when the size changes. */
#pragma omp parallel num_threads(team.size)
    {
        const int32_t member = omp_get_thread_num();
        const bool is_timed = member == 0 && team.gives_way;
        const double begun = is_timed ? omp_get_wtime() : 0;
        for (int32_t i = member; i < count; i += omp_get_num_threads()) task(argument, i);
        if (is_timed) worked = omp_get_wtime() - begun;
    }
    if (team.gives_way) fn_note_loop(&crowding, team.size, start, omp_get_wtime(), worked);
}
#else
int32_t fastnorm_get_num_threads(void) { return 1; }
int32_t fastnorm_has_openmp(void) { return 0; }
fn_team fn_default_team(void) { return (fn_team){1, 1, false}; }

void fn_run_team(fn_team team, fastnorm_task task, void *argument, int32_t count) {
    (void)team, run_alone(task, argument, count);
}
#endif
