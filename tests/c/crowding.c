/* The size of a team, on simulated machines with a simulated clock. */
#include <stdbool.h>

#include "../../fastnorm/csrc/runtime/crowding.h"
#include "support/check.h"

static const double TIME_SLICE = 8e-3;
static double now = 100;
static double read_clock(void) { return now; }

typedef struct {
    int32_t cores, free_cores;
    double work;            /* of a loop, on one thread */
    double between_hiccups; /* each of which takes a core for a time slice; 0 for none */
} machine;

/* Returns the mean time of a loop. */
static double run_for(double seconds, fn_crowding *crowding, machine m) {
    const double first = now;
    double last_hiccup = now;
    int loops = 0;
    for (; now < first + seconds; loops++) {
        const int32_t team = fn_crowding_allows(crowding, m.cores, read_clock);
        CHECK(team >= 1 && team <= m.cores, "a team of %d", team);
        const double start = now;
        const double worked = m.work / team;
        const bool hiccup = m.between_hiccups && now > last_hiccup + m.between_hiccups;
        if (hiccup) last_hiccup = now;
        now += worked + (team > m.free_cores || hiccup ? TIME_SLICE : 0);
        if (team > 1) fn_note_loop(crowding, team, start, now, worked);
    }
    return (now - first) / loops;
}

static void check(int32_t cores, double work) {
    const machine quiet = {cores, cores, work, 0};
    const machine crowded = {cores, 1, work, 0};
    const machine hiccuping = {cores, cores, work, 0.25};
    const double best = work / cores;
    fn_crowding crowding = {0};
    CHECK(run_for(1, &crowding, quiet) < 1.001 * best, "%d quiet cores", cores);
    CHECK(run_for(2, &crowding, hiccuping) < 1.05 * best, "%d cores with hiccups", cores);
    for (double load = 5; load < 6; load += 0.13) {
        const double time = run_for(load, &crowding, crowded);
        CHECK(time < 1.2 * work, "%d crowded cores: %g times one thread", cores, time / work);
        run_for(1, &crowding, quiet);
        CHECK(fn_crowding_allows(&crowding, cores, read_clock) == cores, "%d cores after load",
              cores);
    }
    if (cores < 8) return;
    const double time = run_for(5, &crowding, (machine){cores, cores / 2, work, 0});
    CHECK(time < 1.2 * work / (cores / 2), "half of %d cores: %g", cores, time / best);
}

static void check_callers(void) {
    fn_crowding crowding = {0};
    for (int32_t i = 1; i <= 4; i++)
        CHECK(fn_add_caller(&crowding, read_clock) == i, "caller %d", i);
    for (int32_t i = 0; i < 3; i++) fn_remove_caller(&crowding);
    /* Callers that take turns with their other work. */
    now += 0.01;
    CHECK(fn_add_caller(&crowding, read_clock) == 4, "two of four callers");
    fn_remove_caller(&crowding);
    /* One call goes on for long. */
    now += 1;
    CHECK(fn_add_caller(&crowding, read_clock) == 2, "beside a long call");
    fn_remove_caller(&crowding);
    fn_remove_caller(&crowding);
    now += 1;
    CHECK(fn_add_caller(&crowding, read_clock) == 1, "a second after the others");
}

int main(void) {
    check_callers();
    for (int32_t cores = 2; cores <= 128; cores *= 4) {
        check(cores, 20e-6 * cores);
        check(cores, 2e-3);
    }
    return 0;
}
