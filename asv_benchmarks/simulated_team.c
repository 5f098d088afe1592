/* Stands in for GCC's OpenMP runtime, for many_cores.py. The members of a team run one after
 * another on the calling thread, and each is timed. fastnorm gives each member at most one task. */
#include <time.h>

enum { MOST_LOOPS = 16, MOST_MEMBERS = 64 };

int loops, most_run; /* the members after the first `most_run` are skipped */
double seconds[MOST_LOOPS][MOST_MEMBERS];

static int member;
static int team_size = 1;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void GOMP_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags) {
    (void)flags;
    double *times = seconds[loops++ % MOST_LOOPS];
    double start = now();
    team_size = (int)threads;
    for (member = 0; member < team_size && member < most_run; member++) {
        body(data);
        const double end = now();
        times[member] = end - start;
        start = end;
    }
    member = 0;
    team_size = 1;
}

int omp_get_thread_num(void) { return member; }
int omp_get_num_threads(void) { return team_size; }

/* With a real clock, fastnorm would take the slow loops for a busy machine, and shrink the team. */
double omp_get_wtime(void) { return 0; }
