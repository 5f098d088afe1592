/* The parallel-for of macOS, on Linux's port of Grand Central Dispatch. .ci/native builds it. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../fastnorm/csrc/runtime/threads.h"
#include "support/check.h"

enum { TASKS = 2 };
static atomic_int started;
static pthread_t threads[TASKS];

/* The first task gives another thread up to ten seconds to take the second. */
static void note_thread(void *waits, int32_t index) {
    threads[index] = pthread_self();
    started++;
    for (int i = 0; *(bool *)waits && started < TASKS && i < 10000; i++) usleep(1000);
}

static bool runs_on_two_threads(int32_t asked_for, bool waits) {
    const fn_team team = fn_claim_team(asked_for);
    started = 0;
    fn_run_team(team, note_thread, &waits, TASKS);
    fn_release_team(team);
    CHECK(started == TASKS, "%d tasks", started);
    return !pthread_equal(threads[0], threads[1]);
}

int main(void) {
    const long processors = sysconf(_SC_NPROCESSORS_ONLN);
    CHECK(fastnorm_get_num_threads() == processors && !fastnorm_has_openmp(), "the default");
    CHECK(processors == 1 || runs_on_two_threads(0, true), "by default");
    CHECK(!runs_on_two_threads(1, false), "one thread");
    CHECK(!fastnorm_set_num_threads(1) && !runs_on_two_threads(0, false), "one for the process");
    CHECK(!fastnorm_set_num_threads(0), "refused");
    /* Grand Central Dispatch would crash in a forked child. */
    if (!fork()) _exit(fastnorm_get_num_threads() != 1 || runs_on_two_threads(2, false));
    int status;
    CHECK(wait(&status) > 0 && status == 0, "the child's status is %d", status);
    return 0;
}
