#include "reference.h"

#include <math.h>

void expect(trial *t, role r, int64_t index, wide exact, wide size, bound b) {
    const problem *p = t->p;
    if (!p->arrays[r] || t->wrong & BIT(r)) return;
    fastnorm_type type = p->arrays[r]->type;
    const wide got = load_element(element(p, r, index), type);
    /* The norms keep statistics as doubles, but may sum them in float32. */
    if (type == FASTNORM_F64 && p->function->family < FOLD && p->setup.result_type != type)
        type = FASTNORM_F32;
    const int allowed = type == FASTNORM_F32   ? b.in_float32
                        : type == FASTNORM_F64 ? b.in_float64
                                               : 1;
    const float_limits *stored = &LIMITS[p->arrays[r]->type];
    const wide unit = LIMITS[type].eps * size + stored->smallest;
    const bool overflowed =
        isinf(got) && (got > 0 ? exact : -exact) + allowed * unit > stored->largest;
    if (fabsl(got - exact) <= allowed * unit || overflowed || (isnan(exact) && isnan(got))) return;
    t->wrong |= BIT(r);
    fprintf(stderr, "%s: role %d [%d] is %.10Lg, not %.10Lg: %.3Lg units\n", describe(p), r,
            (int)index, got, exact, fabsl(got - exact) / unit);
}

bool is_accurate(const function *f, setup s) {
    problem *p = make_problem(f, s);
    trial t = {.p = p};
    for (role r = 0; r < ROLES; r++) {
        if (!p->arrays[r]) continue;
        t.values[r] = calloc(p->buffers[r].count, sizeof(wide));
        for (int64_t i = 0; i < p->buffers[r].count; i++)
            t.values[r][i] = load_element(element(p, r, i), p->arrays[r]->type);
    }
    const uint64_t inputs = digest(p, ~written_roles(p));
    run_successfully(p);
    CHECK(digest(p, ~written_roles(p)) == inputs, "%s", describe(p));
    (f->family == LRN                                   ? expect_lrn
     : f->family == MOVING                              ? expect_windows
     : f->family == GATED || f->family == RMS_ADD       ? expect_gated
     : f->family == SOFTMAX || f->family == LOG_SOFTMAX ? expect_softmax
     : f->family == QUANTILE || f->family > SCALE       ? expect_quantiles
     : f->family <= QUANTIZED                           ? expect_norm
     : f->family <= IMAGES                              ? expect_known_scaling
                                                        : expect_statistics)(&t);
    for (role r = 0; r < ROLES; r++) free(t.values[r]);
    free_problem(p);
    return !t.wrong;
}
