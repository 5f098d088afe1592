/* Means, variances, streaming moments and feature scaling. */
#include "reference.h"

#include <math.h>

/* The mean is origin + offset. */
typedef struct {
    wide count, origin, offset, m2, min, max;
} summary;

static void merge(summary *into, summary from) {
    if (!into->count) {
        *into = from;
        return;
    }
    const wide gap = (from.origin - into->origin) + (from.offset - into->offset);
    const wide share = from.count / (into->count + from.count);
    into->m2 += from.m2 + gap * gap * into->count * share;
    into->offset += gap * share;
    into->count += from.count;
    into->min = fminl(into->min, from.min);
    into->max = fmaxl(into->max, from.max);
}

static summary given(const trial *t, role r, int64_t slice) {
    const wide *rows = t->values[r] + slice;
    const int64_t n = t->p->slices;
    return (summary){rows[FASTNORM_MOMENT_COUNT * n],
                     rows[FASTNORM_MOMENT_MEAN * n],
                     rows[FASTNORM_MOMENT_MEAN_LOW * n],
                     rows[FASTNORM_MOMENT_M2 * n] + rows[FASTNORM_MOMENT_M2_LOW * n],
                     rows[FASTNORM_MOMENT_MIN * n],
                     rows[FASTNORM_MOMENT_MAX * n]};
}

static wide variance(const trial *t, const summary *s) {
    return s->m2 / (s->count - t->p->setup.scaling.ddof);
}

static wide scaled(const fastnorm_scaling *how, const summary *s, wide std, wide x, wide *size) {
    const wide z = std ? (x - s->origin - s->offset) / std : 0;
    const wide span = s->max - s->min;
    const wide largest = fmaxl(-s->min, s->max);
    wide y;
    switch (how->method) {
    case FASTNORM_ZSCORE: *size = fmaxl(1, fabsl(z)); return z;
    case FASTNORM_LOGISTIC: *size = 1; return 1 / (1 + expl(-z));
    case FASTNORM_MINMAX:
        y = span ? (x - s->min) / span : 0;
        *size = fmaxl(1, fabsl(y)) * (how->high - how->low);
        return how->low + (how->clip ? fminl(fmaxl(y, 0), 1) : y) * (how->high - how->low);
    case FASTNORM_LOG: y = largest ? copysignl(log1pl(fabsl(x)) / log1pl(largest), x) : 0; break;
    default: y = atanl(x / how->scale) * 2 / PI;
    }
    *size = fabsl(y);
    return y;
}

/* The steep inverses are allowed the effect of rounding their argument. */
static wide unscaled(const fastnorm_scaling *how, const summary *s, wide std, wide x, wide *size) {
    wide z;
    switch (how->method) {
    case FASTNORM_MINMAX:
        z = (x - how->low) / (how->high - how->low) * (s->max - s->min);
        *size = fabsl(z) + fabsl(s->min);
        return z + s->min;
    case FASTNORM_LOG:
        z = x * log1pl(fmaxl(-s->min, s->max));
        *size = expm1l(z) * fmaxl(1, z);
        return expm1l(z);
    case FASTNORM_ARCTAN:
        z = tanl(x * PI / 2);
        *size = how->scale * x * PI / 2 * (1 + z * z);
        return how->scale * z;
    default:
        z = how->method == FASTNORM_ZSCORE ? x : logl(x / (1 - x));
        *size = fmaxl(1, fabsl(z)) * std + fabsl(s->origin);
        return z * std + s->origin + s->offset;
    }
}

static wide clipped(const problem *p, wide y) {
    return takes_clip(p) && !isnan(y) ? fminl(fmaxl(y, LEAST_CLIPPED), MOST_CLIPPED) : y;
}

static void expect_scaled(trial *t, const summary *summaries) {
    const fastnorm_scaling *how = &t->p->setup.scaling;
    const wide eps = t->p->function->family == ZSCORE ? t->p->setup.eps : 0;
    for (int64_t i = 0; i < t->p->count; i++) {
        const summary *s = &summaries[index_along(t->p, t->p->kept_axes, i)];
        wide size;
        const wide y = (how->inverse ? unscaled : scaled)(how, s, sqrtl(variance(t, s) + eps),
                                                          t->values[X][i], &size);
        expect(t, Y, i, clipped(t->p, y), size, FORWARD_BOUND);
    }
}

void expect_known_scaling(trial *t) {
    const family family = t->p->function->family;
    for (int64_t i = 0; i < t->p->count; i++) {
        const int64_t k = index_along(t->p, t->p->parameter_axes, i);
        const wide x = t->values[X][i] / (family == IMAGES ? MAX_VALUE : 1);
        const wide mean = t->values[BIAS][k];
        const wide std = t->values[WEIGHT][k];
        const wide z = (x - mean) / std;
        if (family == UNSTANDARDIZE)
            expect(t, Y, i, x * std + mean, fabsl(x * std) + fabsl(mean), FORWARD_BOUND);
        else
            expect(t, Y, i, clipped(t->p, z), fmaxl(1, fabsl(z)), FORWARD_BOUND);
    }
}

static void expect_summary(trial *t, int64_t slice, const summary *s) {
    const int64_t n = t->p->slices;
    const wide mean = s->origin + s->offset;
    const wide var = variance(t, s);
    const wide size = fabsl(mean) + sqrtl(var);
    expect(t, MEAN, slice, mean, size, FORWARD_BOUND);
    expect(t, VAR, slice, var, var, VARIANCE_BOUND);
    expect(t, STD, slice, sqrtl(var), sqrtl(var), FORWARD_BOUND);
    expect(t, MOMENTS, FASTNORM_MOMENT_COUNT * n + slice, s->count, s->count, FORWARD_BOUND);
    expect(t, MOMENTS, FASTNORM_MOMENT_MEAN * n + slice, mean, size, FORWARD_BOUND);
    expect(t, MOMENTS, FASTNORM_MOMENT_M2 * n + slice, s->m2, s->m2, VARIANCE_BOUND);
    expect(t, MOMENTS, FASTNORM_MOMENT_MIN * n + slice, s->min, 0, FORWARD_BOUND);
    expect(t, MOMENTS, FASTNORM_MOMENT_MAX * n + slice, s->max, 0, FORWARD_BOUND);
}

void expect_statistics(trial *t) {
    const problem *p = t->p;
    const bool scales = p->function->family >= ZSCORE;
    summary *summaries = calloc(p->slices, sizeof(summary));
    for (role r = MOMENTS; r <= OTHER_MOMENTS; r++)
        for (int64_t i = 0; p->arrays[r] && i < p->slices; i++)
            merge(&summaries[i], given(t, r, i));
    for (int64_t i = 0; p->arrays[X] && !(scales && p->arrays[MOMENTS]) && i < p->count; i++) {
        const wide x = t->values[X][i];
        const wide weight = value_or(t, WEIGHT, index_along(p, p->parameter_axes, i), 1);
        if (!isnan(x))
            merge(&summaries[index_along(p, p->kept_axes, i)], (summary){weight, x, 0, 0, x, x});
    }
    if (scales) expect_scaled(t, summaries);
    for (int64_t i = 0; !scales && i < p->slices; i++) expect_summary(t, i, &summaries[i]);
    free(summaries);
}
