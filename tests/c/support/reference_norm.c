/* Every norm is a mixture of sources of statistics. All but switchable norm have just one. */
#include "reference.h"

#include <math.h>

typedef struct {
    wide origin, offset; /* the mean is their sum; taking the origin off first is exact */
    wide count, var, divisor;
    wide dmean, dvar, largest_gradient;
} pool;

typedef struct {
    pool *pools;
    int64_t *pool_of; /* for each element */
    bool fixed;
    wide mean_share, var_share;
} source;

typedef struct {
    trial *t;
    const wide *x;
    source sources[3];
    int source_count;
    bool centred, by_length, by_magnitude;
} norm;

/* What the forward pass knows about one element. */
typedef struct {
    int64_t parameter;
    wide mean, var, rstd, standard, weight, y, slope, size;
} point;

static pool *pool_at(const source *s, int64_t i) { return &s->pools[s->pool_of[i]]; }
static wide deviation(const pool *pool, wide x) { return x - pool->origin - pool->offset; }

static void measure(const norm *n, source *s) {
    const int64_t count = n->t->p->count;
    for (int64_t i = 0; i < count; i++) {
        pool *pool = pool_at(s, i);
        if (!pool->count++ && n->centred) pool->origin = n->x[i];
        pool->divisor = n->by_length ? 1 : pool->count;
    }
    for (int64_t i = 0; n->centred && i < count; i++)
        pool_at(s, i)->offset += n->x[i] - pool_at(s, i)->origin;
    for (pool *pool = s->pools; pool < s->pools + count && pool->count; pool++)
        pool->offset /= pool->count;
    for (int64_t i = 0; i < count; i++) {
        const wide d = deviation(pool_at(s, i), n->x[i]);
        pool_at(s, i)->var += n->by_magnitude ? fabsl(d) : d * d;
    }
    for (pool *pool = s->pools; pool < s->pools + count && pool->count; pool++)
        pool->var = n->by_magnitude ? pool->var * pool->var : pool->var / pool->divisor;
}

static wide share(const wide *logits, int k) {
    return logits ? expl(logits[k]) / (expl(logits[0]) + expl(logits[1]) + expl(logits[2])) : 1;
}

static void add_source(norm *n, uint64_t kept_axes, int64_t members, bool fixed) {
    const problem *p = n->t->p;
    wide *const *values = n->t->values;
    const int k = n->source_count++;
    source *s = &n->sources[k];
    *s = (source){calloc(p->count, sizeof(pool)), calloc(p->count, sizeof(int64_t)), fixed,
                  share(values[MEAN_LOGITS], k), share(values[VAR_LOGITS], k)};
    for (int64_t i = 0; i < p->count; i++) s->pool_of[i] = index_along(p, kept_axes, i) / members;
    if (!fixed) measure(n, s);
    for (int64_t c = 0; fixed && c < p->buffers[RUNNING_MEAN].count; c++)
        s->pools[c] = (pool){.origin = values[RUNNING_MEAN][c], .var = values[RUNNING_VAR][c]};
}

static wide activate(const fastnorm_options *options, wide z, wide *slope) {
    const int32_t activation = options->activation;
    if (activation == FASTNORM_IDENTITY) {
        *slope = 1;
        return z;
    }
    if (activation == FASTNORM_RELU) {
        *slope = z > 0;
        return fmaxl(z, 0);
    }
    if (activation == FASTNORM_LEAKY_RELU) {
        *slope = z > 0 ? 1 : options->negative_slope;
        return z * *slope;
    }
    if (activation == FASTNORM_GELU) {
        const wide cdf = erfcl(-z / sqrtl(2)) / 2;
        *slope = cdf + z * expl(-z * z / 2) / sqrtl(2 * PI);
        return z * cdf;
    }
    const bool silu = activation == FASTNORM_SILU;
    const wide linear = silu ? 1 : sqrtl(8 / PI);
    const wide cubic = silu ? 0 : linear * 0.044715L * z * z;
    const wide gate = 1 / (1 + expl(-z * (linear + cubic)));
    *slope = gate + z * (linear + 3 * cubic) * gate * (1 - gate);
    return z * gate;
}

static point forward(const norm *n, int64_t i, wide x) {
    const problem *p = n->t->p;
    point at = {.parameter = index_along(p, p->parameter_axes, i)};
    wide d = 0;
    for (const source *s = n->sources; s < n->sources + n->source_count; s++) {
        d += s->mean_share * deviation(pool_at(s, i), x);
        at.mean += s->mean_share * (pool_at(s, i)->origin + pool_at(s, i)->offset);
        at.var += s->var_share * pool_at(s, i)->var;
    }
    const wide total = at.var + (n->by_length ? 0 : p->setup.eps);
    const wide bias = value_or(n->t, BIAS, at.parameter, 0);
    at.rstd = total ? 1 / sqrtl(total) : 0;
    at.standard = d * at.rstd;
    at.weight = value_or(n->t, WEIGHT, at.parameter, 1);
    at.y = activate(&p->setup.options, at.standard * at.weight + bias, &at.slope);
    at.size =
        n->by_length ? fabsl(at.y) : fabsl(at.weight) * fmaxl(1, fabsl(at.standard)) + fabsl(bias);
    return at;
}

static void expect_running(const norm *n) {
    trial *t = n->t;
    const source *batch = &n->sources[n->source_count - 1];
    const fastnorm_running *r = &t->p->setup.running;
    for (int64_t c = 0; !batch->fixed && c < t->p->buffers[RUNNING_MEAN].count; c++) {
        const pool *pool = &batch->pools[c];
        const wide old = (1 - r->momentum) * t->values[RUNNING_MEAN][c];
        const wide mean = pool->origin + pool->offset;
        const wide var = (1 - r->momentum) * t->values[RUNNING_VAR][c] +
                         r->momentum * pool->var * pool->count / (pool->count - r->ddof);
        expect(t, RUNNING_MEAN, c, old + r->momentum * mean,
               fabsl(old) + fabsl(mean) + sqrtl(pool->var), FORWARD_BOUND);
        expect(t, RUNNING_VAR, c, var, var, VARIANCE_BOUND);
    }
}

/* A row's scale comes from its largest result, and each value is within half a step. */
static void expect_quantized(const norm *n) {
    trial *t = n->t;
    const problem *p = t->p;
    const int64_t width = p->count / p->slices;
    for (int64_t row = 0; row < p->slices; row++) {
        const wide scale = load_element(element(p, SAVED, row), FASTNORM_F32);
        wide largest = 0;
        wide size = 0;
        for (int64_t i = row * width; i < (row + 1) * width; i++) {
            const point at = forward(n, i, n->x[i]);
            const wide error = load_element(element(p, Y, i), FASTNORM_I8) * scale - at.y;
            const wide rounding = ACTIVATED_BOUND.in_float32 * LIMITS[FASTNORM_F32].eps * at.size;
            CHECK(fabsl(error) <= scale / 2 + rounding, "%s: element %d", describe(p), (int)i);
            largest = fmaxl(largest, fabsl(at.y));
            size = fmaxl(size, at.size);
        }
        expect(t, SAVED, row, largest / 127, size / 127, ACTIVATED_BOUND);
    }
}

static void expect_forward(const norm *n) {
    trial *t = n->t;
    for (int64_t i = 0; i < t->p->count; i++) {
        const point at = forward(n, i, n->x[i]);
        const int64_t slice = n->sources[0].pool_of[i];
        expect(t, Y, i, at.y, at.size,
               t->p->setup.options.activation ? ACTIVATED_BOUND : FORWARD_BOUND);
        expect(t, MEAN, slice, at.mean, fabsl(at.mean) + sqrtl(at.var), FORWARD_BOUND);
        expect(t, VAR, slice, at.var, at.var, VARIANCE_BOUND);
        expect(t, RSTD, slice, at.rstd, at.rstd, FORWARD_BOUND);
    }
    expect_running(n);
}

static void expect_folded(const norm *n) {
    for (int64_t i = 0; i < n->t->p->count; i++) {
        const int64_t channel = n->sources[0].pool_of[i];
        const point at = forward(n, i, value_or(n->t, KERNEL_BIAS, channel, 0));
        const wide scaled = n->x[i] * at.rstd * at.weight;
        expect(n->t, Y, i, scaled, fabsl(scaled), FORWARD_BOUND);
        expect(n->t, FOLDED_BIAS, channel, at.y, at.size, FORWARD_BOUND);
    }
}

/* A sum, and the sum of its terms' sizes. */
typedef struct {
    wide value, size;
} total;

static void add(total *to, wide value, wide size) {
    to->value += value;
    to->size += size;
}

static void expect_totals(trial *t, role r, const total *totals) {
    for (int64_t i = 0; i < t->p->buffers[r].count; i++)
        expect(t, r, i, totals[i].value, totals[i].size, GRADIENT_BOUND);
}

static void expect_backward(const norm *n) {
    trial *t = n->t;
    const int64_t count = t->p->count;
    point *points = calloc(count, sizeof(point));
    total *dweight = calloc(2 * count, sizeof(total));
    total *dbias = dweight + count;
    total dmean_logits[3] = {{0}};
    total dvar_logits[3] = {{0}};
    for (int64_t i = 0; i < count; i++) {
        const point at = points[i] = forward(n, i, n->x[i]);
        const wide dy = t->values[DY][i];
        const wide g = dy * at.slope;
        const wide spread = fmaxl(1, fabsl(at.standard));
        /* An activation's slope inherits the rounding of its input. */
        const wide reach = fabsl(dy) * (t->p->setup.options.activation ? fmaxl(1, at.size) : 1);
        const wide dmean = -g * at.weight * at.rstd;
        const wide dvar = dmean * at.standard * at.rstd / 2;
        add(&dweight[at.parameter], g * at.standard, reach * spread);
        add(&dbias[at.parameter], g, reach);
        for (int k = 0; k < n->source_count; k++) {
            const source *s = &n->sources[k];
            pool *pool = pool_at(s, i);
            const wide size = reach * fabsl(at.weight);
            pool->dmean += dmean;
            pool->dvar += dvar;
            pool->largest_gradient = fmaxl(pool->largest_gradient, size);
            add(&dmean_logits[k],
                s->mean_share * g * at.weight * (deviation(pool, n->x[i]) * at.rstd - at.standard),
                size * spread);
            add(&dvar_logits[k], s->var_share * dvar * (pool->var - at.var), size * spread);
        }
    }
    for (int64_t i = 0; i < count; i++) {
        const point at = points[i];
        wide dx = t->values[DY][i] * at.slope * at.weight * at.rstd;
        wide largest = 0;
        for (const source *s = n->sources; s < n->sources + n->source_count; s++) {
            const pool *pool = pool_at(s, i);
            const wide d = deviation(pool, n->x[i]);
            largest = fmaxl(largest, pool->largest_gradient);
            if (s->fixed) continue;
            if (n->centred) dx += s->mean_share * pool->dmean / pool->count;
            dx += s->var_share * pool->dvar * 2 *
                  (n->by_magnitude ? sqrtl(pool->var) * ((d > 0) - (d < 0)) : d / pool->divisor);
        }
        expect(t, Y, i, dx, at.rstd * largest * fmaxl(1, at.standard * at.standard),
               GRADIENT_BOUND);
    }
    expect_totals(t, DWEIGHT, dweight);
    expect_totals(t, DBIAS, dbias);
    expect_totals(t, DMEAN_LOGITS, dmean_logits);
    expect_totals(t, DVAR_LOGITS, dvar_logits);
    free(points);
    free(dweight);
}

void expect_norm(trial *t) {
    const problem *p = t->p;
    const family family = p->function->family;
    wide *x = t->values[X];
    for (int64_t i = 0; p->arrays[SUM] && i < p->count; i++) {
        const wide sum = x[i] + t->values[DY][i];
        expect(t, SUM, i, sum, fabsl(sum), (bound){1, 1});
        x[i] = load_element(element(p, SUM, i), p->arrays[SUM]->type);
    }
    norm n = {.t = t,
              .x = x,
              .by_length = family == WEIGHT_NORM || family == LP,
              .by_magnitude = family == LP && p->setup.p == 1};
    n.centred =
        family == QUANTIZED ? p->function->optional & BIT(BIAS) : !n.by_length && family != RMS;
    const bool inference = !p->setup.running.training;
    add_source(&n, p->kept_axes,
               family == GROUP ? p->setup.shape[p->channel_axis] / p->setup.groups : 1,
               family == FOLD || (family == BATCH && inference));
    if (family == SWITCHABLE) {
        add_source(&n, FASTNORM_AXIS(0), 1, false);
        add_source(&n, p->parameter_axes, 1, inference);
    }
    (family == FOLD          ? expect_folded
     : family == QUANTIZED   ? expect_quantized
     : p->function->backward ? expect_backward
                             : expect_forward)(&n);
    for (int k = 0; k < n.source_count; k++) {
        free(n.sources[k].pools);
        free(n.sources[k].pool_of);
    }
}
