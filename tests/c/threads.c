/* Every result has the same bits for any number of threads, the host's or the library's. */
#include <string.h>

#include "support/pool.h"
#include "support/problem.h"

/* Runs `p` from the state of `fresh`, which takes far less time than making it again. */
static uint64_t bits(problem *p, const problem *fresh, int32_t threads,
                     fastnorm_parallel_for parallel_for) {
    for (role r = 0; r < ROLES; r++)
        if (p->buffers[r].bytes)
            memcpy(p->buffers[r].memory, fresh->buffers[r].memory, p->buffers[r].bytes);
    p->setup.options.threads = threads;
    p->setup.options.parallel_for = parallel_for;
    run_successfully(p);
    return digest(p, written_roles(p));
}

/* Returns the most tasks that ran at once. */
static int32_t check(const function *f, setup s) {
    static const int32_t counts[] = {2, 3, 16};
    int32_t most_tasks = 0;
    s.omitted = f->backward ? BIT(MEAN) : BIT(MOMENTS); /* so that the call measures x itself */
    s.options.pool = &most_tasks;
    problem *p = make_problem(f, s);
    problem *fresh = make_problem(f, s);
    const uint64_t expected = bits(p, fresh, 1, run_on_pthreads);
    for (int i = 0; i < COUNT(counts); i++) {
        CHECK(bits(p, fresh, counts[i], run_on_pthreads) == expected, "%s, %d threads", f->name,
              counts[i]);
        CHECK(most_tasks <= counts[i], "%s, %d tasks", f->name, most_tasks);
    }
    CHECK(bits(p, fresh, 3, NULL) == expected, "%s", f->name);
    free_problem(p);
    free_problem(fresh);
    return most_tasks;
}

int main(void) {
    require_isa();
    /* Many slices, then few long ones, in each layout. Then short ones. */
    const setup setups[] = {usual_setup(FASTNORM_F32, FASTNORM_NCHW, 9, 99, 301),
                            usual_setup(FASTNORM_F64, FASTNORM_NCHW, 1, 1, 100003),
                            usual_setup(FASTNORM_BF16, FASTNORM_NHWC, 20, 70, 51),
                            usual_setup(FASTNORM_F64, FASTNORM_NHWC, 1, 2003, 51),
                            usual_setup(FASTNORM_F32, FASTNORM_NCHW, 901, 33, 5)};
    FOR_EACH_FUNCTION(f) {
        bool was_shared = false;
        for (int i = 0; i < COUNT(setups); i++) was_shared |= check(f, setups[i]) > 3;
        CHECK(was_shared || f->family == MERGE, "%s never used many threads", f->name);
    }
    return 0;
}
