/* RMS norm with a gate before or after it, or with a residual after it. */
#include "reference.h"

#include <math.h>

typedef struct {
    wide squares, rstd;
    wide dot, largest; /* the mean of g * z, and the largest |g| */
} slice;

/* The norm's input is x * before, and its result is multiplied by `after`. */
typedef struct {
    slice *slice;
    int64_t parameter;
    wide weight, before, after;
    wide slope, slope_size; /* of the gate's function */
    wide z, g;              /* the normalized input, and the gradient with respect to it */
} point;

static void set_gate(const trial *t, int64_t i, point *at) {
    const wide gate = t->values[GATE][i];
    const wide logistic = 1 / (1 + expl(-gate));
    const wide rise = logistic / (1 + expl(gate));
    const bool is_sigmoid = t->p->setup.gate_function;
    *(t->p->setup.gate_first ? &at->before : &at->after) = is_sigmoid ? logistic : gate * logistic;
    at->slope = is_sigmoid ? rise : logistic + gate * rise;
    at->slope_size = is_sigmoid ? rise : logistic + fabsl(gate) * rise;
}

static void expect_gradients(trial *t, point *points) {
    const problem *p = t->p;
    const wide *dy = t->values[DY];
    const wide length = (wide)p->count / p->slices;
    wide *dweight = calloc(2 * p->count, sizeof(wide));
    wide *dweight_size = dweight + p->count;
    for (int64_t i = 0; i < p->count; i++) {
        point *at = &points[i];
        at->g = dy[i] * at->after * at->weight;
        at->slice->dot += at->g * at->z / length;
        at->slice->largest = fmaxl(at->slice->largest, fabsl(at->g));
        dweight[at->parameter] += dy[i] * at->after * at->z;
        dweight_size[at->parameter] += fabsl(dy[i] * at->after) * fmaxl(1, fabsl(at->z));
    }
    for (int64_t i = 0; i < p->count; i++) {
        const point at = points[i];
        const wide x = t->values[X][i];
        const wide spread = fmaxl(1, fabsl(at.z));
        const wide du = at.slice->rstd * (at.g - at.z * at.slice->dot);
        const wide du_size = at.slice->rstd * at.slice->largest * spread * spread;
        const wide factor = p->setup.gate_first ? du * x : dy[i] * at.weight * at.z;
        const wide size = p->setup.gate_first ? du_size * x : dy[i] * at.weight * spread;
        expect(t, Y, i, du * at.before, du_size * fabsl(at.before), GRADIENT_BOUND);
        expect(t, SUM, i, factor * at.slope, fabsl(size) * at.slope_size, GRADIENT_BOUND);
    }
    for (int64_t i = 0; i < p->buffers[DWEIGHT].count; i++)
        expect(t, DWEIGHT, i, dweight[i], dweight_size[i], GRADIENT_BOUND);
    free(dweight);
}

void expect_gated(trial *t) {
    const problem *p = t->p;
    const bool is_gated = p->function->family == GATED;
    slice *slices = calloc(p->slices, sizeof *slices);
    point *points = calloc(p->count, sizeof *points);
    for (int64_t i = 0; i < p->count; i++) {
        point *at = &points[i];
        at->slice = &slices[index_along(p, p->kept_axes, i)];
        at->parameter = index_along(p, p->parameter_axes, i);
        at->weight = value_or(t, WEIGHT, at->parameter, 1);
        at->before = at->after = 1;
        if (is_gated) set_gate(t, i, at);
        at->slice->squares += powl(t->values[X][i] * at->before, 2);
    }
    for (slice *s = slices; s < slices + p->slices; s++) {
        const wide total = s->squares * p->slices / p->count + p->setup.eps;
        s->rstd = total ? 1 / sqrtl(total) : 0;
    }
    for (int64_t i = 0; i < p->count; i++)
        points[i].z = t->values[X][i] * points[i].before * points[i].slice->rstd;
    if (p->function->backward) expect_gradients(t, points);
    for (int64_t i = 0; !p->function->backward && i < p->count; i++) {
        const point at = points[i];
        const wide residual = is_gated ? 0 : t->values[DY][i];
        const wide size = fabsl(at.weight * at.after) * fmaxl(1, fabsl(at.z)) + fabsl(residual);
        expect(t, Y, i, at.z * at.weight * at.after + residual, size,
               is_gated ? ACTIVATED_BOUND : FORWARD_BOUND);
    }
    free(slices);
    free(points);
}
