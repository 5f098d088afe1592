/* Calls stay within the stack that the docs state. Each runs on a thread whose stack was filled
 * with a pattern, and the deepest byte that has changed shows what it used. */
#include <pthread.h>
#include <string.h>

#include "support/flat_problem.h"

enum {
    FLAT_LIMIT = 16 << 10,
    GENERAL_LIMIT = 96 << 10,
    SWITCHABLE_LIMIT = 128 << 10,
    PATTERN = 0xa5
};
static _Alignas(4096) unsigned char stack[1 << 18];

typedef struct {
    const problem *general;
    const flat_problem *flat;
    uintptr_t start;
} job;

static void *run_job(void *argument) {
    job *j = argument;
    j->start = (uintptr_t)__builtin_frame_address(0);
    const fastnorm_status status = j->flat ? run_flat(j->flat) : run(j->general);
    CHECK(status >= 0, "status %d", status);
    return NULL;
}

static size_t stack_used_by(job j) {
    pthread_attr_t attributes;
    pthread_t thread;
    memset(stack, PATTERN, sizeof stack);
    pthread_attr_init(&attributes);
    CHECK(!pthread_attr_setstack(&attributes, stack, sizeof stack) &&
              !pthread_create(&thread, &attributes, run_job, &j) && !pthread_join(thread, NULL),
          "no thread");
    pthread_attr_destroy(&attributes);
    const unsigned char *deepest = stack;
    while (*deepest == PATTERN) deepest++;
    return j.start - (uintptr_t)deepest;
}

static size_t deepest_flat_call(void) {
    static const int64_t widths[] = {31, 100, 4100, 70001};
    size_t most = 0;
    for (flat_kind kind = 0; kind < FLAT_KINDS; kind++)
        for (int i = 0; i < COUNT(widths); i++)
            for (int variant = 0; variant < 4; variant++) {
                const bool needs_f64 = variant & 1;
                flat_problem p = make_flat_problem(kind, 2, widths[i], variant / 2, 0,
                                                   needs_f64 ? 1e30 : 1, BEFORE_GUARD);
                p.scale = needs_f64 ? 1e-40 : 1;
                const size_t used = stack_used_by((job){.flat = &p});
                CHECK(used <= FLAT_LIMIT, "kind %d used %zu bytes", kind, used);
                if (used > most) most = used;
            }
    return most;
}

/* The smaller shapes have their scratch on the stack, and the largest starts a team. */
static size_t deepest_general_call(const function *f) {
    static const int64_t lengths[] = {3, 9, 35, 70, 150, 300, 450, 600, 3000};
    size_t most = 0;
    for (int i = 0; i < COUNT(lengths); i++)
        for (int variant = 0; variant < 8; variant++) {
            const fastnorm_type type = variant & 1 ? FASTNORM_F64 : FASTNORM_F32;
            setup s = usual_setup(type, variant >> 1 & 1, 2, i % 2 ? 3 : 9, lengths[i]);
            s.gaps = variant & 4;
            if (s.gaps) s.spread = type == FASTNORM_F32 ? 1e37 : 1e300;
            problem *p = make_problem(f, s);
            const size_t used = stack_used_by((job){.general = p});
            CHECK(used <= (f->family == SWITCHABLE ? SWITCHABLE_LIMIT : GENERAL_LIMIT),
                  "%s used %zu bytes", describe(p), used);
            if (used > most) most = used;
            free_problem(p);
        }
    return most;
}

int main(void) {
    require_isa();
    printf("%6zu bytes: the flat functions\n", deepest_flat_call());
    FOR_EACH_FUNCTION(f) printf("%6zu bytes: %s\n", deepest_general_call(f), f->name);
    return 0;
}
