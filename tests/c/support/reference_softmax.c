/* Softmax and its logarithm. */
#include "reference.h"

#include <float.h>
#include <math.h>

typedef struct {
    bool has_maximum;
    wide maximum, total;
    wide of_dy, of_dy_size; /* the sum of dy, or of dy * y, and that of its terms' sizes */
} slice;

typedef struct {
    wide log, y;
    wide size; /* of y */
} point;

static wide exponent(const trial *t, const slice *s, int64_t i) {
    const wide scale = t->p->setup.scale;
    return (t->values[X][i] * (scale < 0 ? -1 : 1) - s->maximum) * fabsl(scale);
}

static point point_at(const trial *t, const slice *s, int64_t i) {
    const wide log = exponent(t, s, i) - logl(s->total);
    return (point){log, expl(log), expl(log) * fmaxl(1, -exponent(t, s, i))};
}

static void expect_gradients(trial *t, slice *const *slices) {
    const problem *p = t->p;
    const bool logarithm = p->function->family == LOG_SOFTMAX;
    const wide least = p->setup.result_type == FASTNORM_F64 ? DBL_MIN : FLT_MIN;
    const wide *dy = t->values[DY];
    for (int64_t i = 0; i < p->count; i++) {
        const point at = point_at(t, slices[i], i);
        slices[i]->of_dy += dy[i] * (logarithm ? 1 : at.y);
        slices[i]->of_dy_size += fabsl(dy[i]) * (logarithm ? 1 : fmaxl(at.size, least));
    }
    for (int64_t i = 0; i < p->count; i++) {
        const point at = point_at(t, slices[i], i);
        const wide reach = fmaxl(at.size, least);
        const wide dx = dy[i] * (logarithm ? 1 : at.y) - at.y * slices[i]->of_dy;
        const wide size = fabsl(dy[i]) * (logarithm ? 1 : reach) + reach * slices[i]->of_dy_size;
        expect(t, Y, i, dx * p->setup.scale, size * fabs(p->setup.scale), GRADIENT_BOUND);
    }
}

void expect_softmax(trial *t) {
    const problem *p = t->p;
    slice *all = calloc(p->slices, sizeof *all);
    slice **slices = calloc(p->count, sizeof *slices); /* of each element */
    for (int64_t i = 0; i < p->count; i++) {
        slice *s = slices[i] = &all[index_along(p, p->kept_axes, i)];
        const wide u = t->values[X][i] * (p->setup.scale < 0 ? -1 : 1);
        s->maximum = s->has_maximum ? fmaxl(s->maximum, u) : u;
        s->has_maximum = true;
    }
    for (int64_t i = 0; i < p->count; i++) slices[i]->total += expl(exponent(t, slices[i], i));
    if (p->function->backward) expect_gradients(t, slices);
    for (int64_t i = 0; !p->function->backward && i < p->count; i++) {
        const point at = point_at(t, slices[i], i);
        if (p->function->family == LOG_SOFTMAX)
            expect(t, Y, i, at.log, fmaxl(1, -at.log), FORWARD_BOUND);
        else
            expect(t, Y, i, at.y, at.size, FORWARD_BOUND);
    }
    free(all);
    free(slices);
}
