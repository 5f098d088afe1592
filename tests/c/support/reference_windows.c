/* Moving windows, each summed afresh. */
#include "reference.h"

#include <math.h>

/* 1e-12 in float64. */
static const bound WINDOW_BOUND = {1, 4500};

static wide decay_of(const setup *s) {
    switch (s->moving.kind) {
    case FASTNORM_HALFLIFE: return powl(0.5L, 1 / (wide)s->moving.decay);
    case FASTNORM_SPAN: return 1 - 2 / ((wide)s->moving.decay + 1);
    case FASTNORM_ALPHA: return 1 - (wide)s->moving.decay;
    default: return 1;
    }
}

/* The sum of the weights, times (x - origin)^power. `last` is the index of the window's end. */
static wide sum_window(const trial *t, int64_t last, int64_t step, int64_t count, wide origin,
                       wide mean, int power) {
    const wide decay = decay_of(&t->p->setup);
    wide sum = 0;
    for (int64_t i = count - 1; i >= 0; i--) {
        const wide d = (double)t->values[X][last - i * step] - origin - mean;
        sum = sum * decay + (power == 0 ? 1 : power == 1 ? d : d * d);
    }
    return sum;
}

void expect_windows(trial *t) {
    const problem *p = t->p;
    const setup *s = &p->setup;
    const int axis = __builtin_ctzll(s->axes);
    const int64_t after = s->moving.kind == FASTNORM_CENTRED ? (s->moving.length - 1) / 2 : 0;
    const int64_t length = s->moving.kind <= FASTNORM_CENTRED ? s->moving.length : INT32_MAX;
    int64_t step = 1;
    for (int i = axis + 1; i < s->rank; i++) step *= s->shape[i];
    /* Long windows are checked at some places only. */
    const int64_t skip = length > 100 && s->shape[axis] > 100 ? (p->count / 40) | 1 : 1;
    for (int64_t i = p->count - 1; i >= 0; i -= skip) {
        const int64_t position = index_along(p, s->axes, i);
        const int64_t end =
            position + after < s->shape[axis] ? position + after : s->shape[axis] - 1;
        const int64_t start = position + after < length ? 0 : position + after + 1 - length;
        const int64_t last = i + (end - position) * step;
        const int64_t count = end + 1 - start;
        const wide own = (double)t->values[X][i];
        const wide total = sum_window(t, last, step, count, 0, 0, 0);
        const wide mean = sum_window(t, last, step, count, own, 0, 1) / total;
        const wide var = sum_window(t, last, step, count, own, mean, 2) / total;
        const wide z = var + s->eps == 0 ? 0 : -mean / sqrtl(var + s->eps);
        if (p->arrays[SUM]) {
            expect(t, Y, i, own + mean, fabsl(own + mean) + sqrtl(var), WINDOW_BOUND);
            expect(t, SUM, i, var, var, WINDOW_BOUND);
        } else {
            expect(t, Y, i, z, fmaxl(1, fabsl(z)), WINDOW_BOUND);
        }
    }
}
