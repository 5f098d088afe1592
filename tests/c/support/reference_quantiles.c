/* Quantiles by sorting, and the scalings that are built on them. */
#include <math.h>

#include "reference.h"

typedef struct {
    wide *values; /* without NaN */
    int64_t count;
    wide low, high, median;
} slice;

static int compare(const void *a, const void *b) {
    return (*(const wide *)a > *(const wide *)b) - (*(const wide *)a < *(const wide *)b);
}

/* `method` counts linear, lower, higher, nearest and midpoint. */
static wide quantile_of(const slice *s, double q, int32_t method) {
    if (!s->count) return NAN;
    const double position = q * (double)(s->count - 1);
    const wide below = s->values[(int64_t)floor(position)];
    const wide above = s->values[(int64_t)ceil(position)];
    const wide choices[] = {below + (above - below) * (position - floor(position)), below, above,
                            s->values[(int64_t)rint(position)], (below + above) / 2};
    return choices[method];
}

static void find_ends(const problem *p, slice *s) {
    const bool is_robust = p->function->family == ROBUST_SCALE;
    s->low = quantile_of(s, is_robust ? 0.25 : p->setup.percentiles[0] / 100, 0);
    s->high = quantile_of(s, is_robust ? 0.75 : p->setup.percentiles[1] / 100, 0);
    s->median = quantile_of(s, 0.5, 0);
    if (!is_robust || p->setup.p == 1) return;
    for (int64_t i = 0; i < s->count; i++) s->values[i] = fabsl(s->values[i] - s->median);
    qsort(s->values, s->count, sizeof(wide), compare);
    s->low = 0;
    s->high = quantile_of(s, 0.5, 0);
}

static void expect_scaled(trial *t, int64_t i, const slice *s) {
    const setup *how = &t->p->setup;
    const wide x = t->values[X][i];
    const wide ends = fmaxl(fabsl(s->low), fabsl(s->high));
    if (t->p->function->family == WINSORIZE) {
        expect(t, Y, i, x < s->low ? s->low : x > s->high ? s->high : x, ends, FORWARD_BOUND);
        return;
    }
    const bool is_robust = t->p->function->family == ROBUST_SCALE;
    const wide spread = s->high == s->low ? 1 : s->high - s->low;
    const wide range = is_robust ? 1 : how->scaling.high - how->scaling.low;
    const wide z = (x - (is_robust ? s->median : s->low)) / spread;
    wide y = z * range + (is_robust ? 0 : how->scaling.low);
    if (how->scaling.clip && !isnan(y)) y = fminl(fmaxl(y, how->scaling.low), how->scaling.high);
    /* The quantiles are rounded to float64, which shows in a result of that type. */
    const bool is_float64 = t->p->arrays[Y]->type == FASTNORM_F64;
    const wide offset = is_float64 * (ends + fabsl(s->median)) / spread;
    expect(t, Y, i, y, fmaxl(1, fabsl(z)) * (1 + offset) * range, FORWARD_BOUND);
}

void expect_quantiles(trial *t) {
    const problem *p = t->p;
    const int64_t length = p->count / p->slices;
    wide *values = calloc(p->count, sizeof(wide));
    slice *slices = calloc(p->slices, sizeof(slice));
    for (int64_t k = 0; k < p->slices; k++) slices[k].values = values + k * length;
    for (int64_t i = 0; i < p->count; i++) {
        slice *s = &slices[index_along(p, p->kept_axes, i)];
        if (!isnan(t->values[X][i])) s->values[s->count++] = t->values[X][i];
    }
    for (slice *s = slices; s < slices + p->slices; s++) {
        qsort(s->values, s->count, sizeof(wide), compare);
        const wide size = s->count ? fmaxl(-s->values[0], s->values[s->count - 1]) : 0;
        const wide wanted = quantile_of(s, p->setup.percentiles[1] / 100, p->setup.scaling.method);
        expect(t, MEAN, s - slices, wanted, size, (bound){1, 2});
        find_ends(p, s);
    }
    for (int64_t i = 0; p->arrays[Y] && i < p->count; i++)
        expect_scaled(t, i, &slices[index_along(p, p->kept_axes, i)]);
    free(slices);
    free(values);
}
