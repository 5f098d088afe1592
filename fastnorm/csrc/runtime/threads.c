/* The thread count, and the parallel-for: on OpenMP, or else on Grand Central Dispatch under macOS.
 * A test defines FN_DISPATCH to run the latter on Linux's port of it. */
#include "threads.h"

#include <stdatomic.h>

#if defined(__APPLE__) && !defined(_OPENMP)
#define FN_DISPATCH
#endif

static atomic_int chosen_threads __attribute__((unused)); /* by a build without threads */

fastnorm_status fastnorm_set_num_threads(int32_t threads) {
    if (threads < 0 || threads > FN_MAX_THREADS) return FASTNORM_ERROR_VALUE;
    chosen_threads = threads;
    return FASTNORM_OK;
}

static void run_alone(fastnorm_task task, void *argument, int32_t count) {
    for (int32_t i = 0; i < count; i++) task(argument, i);
}

#if defined(_OPENMP) || defined(FN_DISPATCH)
#include <pthread.h>

static bool forked;

static int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }

/* Another library may have started a pool too, whose threads are gone after a fork. So a forked
 * child runs on one thread. */
static inline void note_fork(void) { forked = true; }
#endif

#ifdef _OPENMP
#include <omp.h>

#include "crowding.h"
#include "process.h"

static fn_crowding crowding;
static int32_t quota = INT32_MAX;
/* OpenMP keeps a pool for each thread that starts a team, as large as its last team was. */
static _Thread_local int32_t pool_size = 1;

#ifndef _WIN32
/* After a fork, libgomp waits for ever for pool threads that the child does not have. So the pool
 * that we started is ended before a fork, or it would hang any other user of OpenMP in the
 * child. */
static void end_pool(void) {
    if (pool_size > 1) omp_pause_resource_all(omp_pause_soft);
    pool_size = 1;
}

__attribute__((constructor)) static void watch_process(void) {
    pthread_atfork(end_pool, NULL, note_fork);
    /* The fork may have come before this library was loaded. */
    forked = fn_forked_with_library((uintptr_t)omp_get_max_threads);
    quota = fn_cgroup_quota("/proc/self/cgroup", "/proc/self/mountinfo");
}
#endif

int32_t fastnorm_get_num_threads(void) {
    if (forked) return 1;
    const int32_t chosen = chosen_threads;
    if (chosen) return chosen;
    return least(least(omp_get_max_threads(), omp_get_num_procs()), least(quota, FN_MAX_THREADS));
}

int32_t fastnorm_has_openmp(void) { return 1; }

fn_team fn_claim_team(int32_t threads) {
    const int32_t ceiling = threads ? threads : fastnorm_get_num_threads();
    fn_team team = {1, ceiling, threads || chosen_threads};
    if (ceiling == 1) return team;
    const int32_t share = ceiling / fn_add_caller(&crowding, omp_get_wtime);
    if (share > 1 && !forked && !omp_in_parallel())
        team.size = fn_crowding_allows(&crowding, share, omp_get_wtime);
    return team;
}

void fn_release_team(fn_team team) {
    if (team.ceiling > 1) fn_remove_caller(&crowding);
}

void fn_run_team(fn_team team, fastnorm_task task, void *argument, int32_t count) {
    /* OpenMP ends the process if it cannot start a thread. */
    if (team.size > pool_size) team.size = pool_size + fn_startable_threads(team.size - pool_size);
    if (team.size == 1) {
        run_alone(task, argument, count);
        return;
    }
    pool_size = team.size;
    const double start = omp_get_wtime();
    double worked = 0;
    /* Uses the whole team even for fewer tasks: libgomp rebuilds its pool when the size changes. */
#pragma omp parallel num_threads(team.size)
    {
        const int32_t member = omp_get_thread_num();
        const double begun = member == 0 ? omp_get_wtime() : 0;
        for (int32_t i = member; i < count; i += omp_get_num_threads()) task(argument, i);
        if (member == 0) worked = omp_get_wtime() - begun;
    }
    fn_note_loop(&crowding, team.size, start, omp_get_wtime(), worked);
}
#else
int32_t fastnorm_has_openmp(void) { return 0; }
void fn_release_team(fn_team team) { (void)team; }

#ifdef FN_DISPATCH
#include <dispatch/dispatch.h>
#include <unistd.h>

static int32_t processors;

__attribute__((constructor)) static void watch_process(void) {
    pthread_atfork(NULL, NULL, note_fork);
    processors = least((int32_t)sysconf(_SC_NPROCESSORS_ONLN), FN_MAX_THREADS);
}

int32_t fastnorm_get_num_threads(void) {
    const int32_t chosen = chosen_threads;
    return forked ? 1 : chosen ? chosen : processors > 1 ? processors : 1;
}

/* The system shares the cores among all callers, so a team never has to shrink. */
fn_team fn_claim_team(int32_t threads) {
    const int32_t ceiling = threads ? threads : fastnorm_get_num_threads();
    return (fn_team){forked ? 1 : ceiling, ceiling, true};
}

typedef struct {
    fastnorm_task task;
    void *argument;
} dispatched_loop;

static void run_iteration(void *shared, size_t index) {
    const dispatched_loop *loop = shared;
    loop->task(loop->argument, (int32_t)index);
}

/* No loop has more tasks than the team's ceiling, so that bounds the threads too. */
void fn_run_team(fn_team team, fastnorm_task task, void *argument, int32_t count) {
    if (team.size == 1)
        run_alone(task, argument, count);
    else
        dispatch_apply_f(count, DISPATCH_APPLY_AUTO, &(dispatched_loop){task, argument},
                         run_iteration);
}
#else
int32_t fastnorm_get_num_threads(void) { return 1; }
fn_team fn_claim_team(int32_t threads) { return (fn_team){1, threads ? threads : 1, true}; }

void fn_run_team(fn_team team, fastnorm_task task, void *argument, int32_t count) {
    (void)team;
    run_alone(task, argument, count);
}
#endif
#endif
