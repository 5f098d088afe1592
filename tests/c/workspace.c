/* With the caller's workspace a call allocates nothing. Without, a failed allocation is a status.
 */
#include <string.h>

#include "support/pool.h"
#include "support/problem.h"

enum { MOST_STACK_BYTES = 29000 }; /* a small call on rows needs no allocation */

static volatile bool starved;
static volatile int refusals;

/* The linker sends the library's calls here. */
#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters {                                                               \
        return starved ? (refusals++, NULL) : __real_##name arguments;                             \
    }
WRAP(malloc, (size_t bytes), (bytes))
WRAP(calloc, (size_t count, size_t bytes), (count, bytes))
WRAP(realloc, (void *old, size_t bytes), (old, bytes))
WRAP(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))

static fastnorm_status run_starved(const problem *p) {
    refusals = 0;
    starved = true;
    const fastnorm_status status = run(p);
    starved = false;
    return status;
}

static void check(const function *f, setup s) {
    problem *p = make_problem(f, s);
    const uint64_t before = digest(p, EVERY_ROLE);
    const size_t bytes = query_workspace(p);
    CHECK(digest(p, EVERY_ROLE) == before, "%s", describe(p));
    const fastnorm_status status = run_starved(p);
    if (refusals) {
        CHECK(status == FASTNORM_ERROR_MEMORY && digest(p, EVERY_ROLE) == before, "%s",
              describe(p));
        run_successfully(p);
    } else {
        /* One row of float32 takes a flat kernel, which needs no scratch even for a retry. */
        const bool is_flat = s.type == FASTNORM_F32 && s.shape[0] * s.shape[1] == 1;
        CHECK(status == FASTNORM_OK && (is_flat || bytes <= MOST_STACK_BYTES), "%s", describe(p));
    }
    const uint64_t expected = digest(p, EVERY_ROLE);
    free_problem(p);
    /* NaN at an aligned address, and huge numbers where aligning wastes the most. */
    for (int spare = 0; spare <= 63; spare += 63) {
        p = make_problem(f, s);
        char *workspace = guarded(WORKSPACE_SLOT, bytes + spare, BEFORE_GUARD);
        p->setup.options.workspace = memset(workspace, spare ? 0x7f : 0xff, bytes + spare);
        p->setup.options.workspace_bytes = bytes;
        CHECK(run_starved(p) == FASTNORM_OK && !refusals, "%s", describe(p));
        CHECK(digest(p, EVERY_ROLE) == expected, "%s", describe(p));
        for (int i = 0; i < spare; i++) CHECK(workspace[bytes + i] == 0x7f, "%s", describe(p));
        free_problem(p);
    }
}

int main(void) {
    require_isa();
    FOR_EACH_FUNCTION(f) {
        for (int32_t layout = FASTNORM_NCHW; layout <= FASTNORM_NHWC; layout++) {
            for (fastnorm_type type = FASTNORM_F32; type <= FASTNORM_U8; type++) {
                setup s = usual_setup(type, layout, 2, 9, 35);
                check(f, s);
                s.gaps = true;
                s.omitted = BIT(MEAN) | BIT(MOMENTS);
                s.options.activation = FASTNORM_SILU;
                s.spread = type == FASTNORM_F32 ? 1e38 : 100;
                check(f, s);
            }
            setup s = usual_setup(FASTNORM_F32, layout, 2, 129, 131);
            s.options.threads = 2;
            s.options.parallel_for = run_backwards;
            check(f, s);
            s = usual_setup(FASTNORM_BF16, layout, 2, 1, 5001);
            s.spread = 1e38;
            check(f, s);
            /* A single row, which its shortcut passes on for a retry. */
            for (fastnorm_type type = FASTNORM_F32; type <= FASTNORM_F64; type++)
                for (int64_t width = 32; f->family <= RMS && width <= 3200; width *= 10) {
                    s = usual_setup(type, layout, 1, 1, width);
                    s.spread = type == FASTNORM_F32 ? 1e38 : 1e300;
                    check(f, s);
                }
        }
    }
    return 0;
}
