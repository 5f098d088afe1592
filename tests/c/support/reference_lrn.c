#include "reference.h"

#include <math.h>

/* Over the channels from `before` below element i to `after` above it. */
static wide window_sum(const problem *p, const wide *terms, int64_t i, int64_t before,
                       int64_t after) {
    const int64_t channel = index_along(p, FASTNORM_AXIS(p->channel_axis), i);
    const int64_t step = p->buffers[X].strides[p->channel_axis] / p->buffers[X].step;
    wide sum = 0;
    for (int64_t k = -before; k <= after; k++)
        if (channel + k >= 0 && channel + k < p->setup.shape[p->channel_axis])
            sum += terms[i + k * step];
    return sum;
}

void expect_lrn(trial *t) {
    const problem *p = t->p;
    const fastnorm_window *w = &p->setup.window;
    const wide *x = t->values[X];
    wide *squares = calloc(4 * p->count, sizeof(wide));
    wide *direct = squares + p->count;
    wide *terms = direct + p->count;
    wide *sizes = terms + p->count;
    for (int64_t i = 0; i < p->count; i++) squares[i] = x[i] * x[i];
    for (int64_t i = 0; i < p->count; i++) {
        const wide base = w->k + w->scale * window_sum(p, squares, i, w->before, w->after);
        direct[i] = value_or(t, DY, i, x[i]) * powl(base, -w->beta);
        terms[i] = 2 * direct[i] * w->scale * w->beta * x[i] / base;
        sizes[i] = fabsl(terms[i]);
    }
    for (int64_t i = 0; i < p->count; i++)
        if (p->function->backward)
            expect(t, Y, i, direct[i] - x[i] * window_sum(p, terms, i, w->after, w->before),
                   fabsl(direct[i]) + fabsl(x[i]) * window_sum(p, sizes, i, w->after, w->before),
                   GRADIENT_BOUND);
        else
            expect(t, Y, i, direct[i], fabsl(direct[i]), FORWARD_BOUND);
    free(squares);
}
