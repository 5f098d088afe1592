/* Finds the exponent of a power transform by maximum likelihood, in the terms of kernel_power.h.
 *
 * The negated log-likelihood is log(variance of w) - 2 * exponent * (mean of u - pivot), but for a
 * factor and a constant. That is convex, and Brent's method finds its minimum. Each step is one
 * pass over the logarithms. */
#pragma once

#include "../../kernels/lanes.h"
#include "kernel_brent.h"
#include "kernel_power.h"

static void add_logarithms(fn_power_column *c, const char *values, int64_t total) {
    vec least = splat(c->least);
    vec greatest = splat(c->greatest);
    real *to = c->logs + c->count;
    for (int64_t i = 0; i < total; i += LANES) {
        const int count = (int)at_most(total - i, LANES);
        const vec x =
            vselect(first_lanes(count), load_at(REAL_TYPE, (address)values, i, count), splat(NAN));
        least = vmin(x, least);
        greatest = vmax(x, greatest);
        to = append(to, logarithm_for(c->is_box_cox, x), lanes_at_most(x, x));
    }
    c->count = to - c->logs;
    EACH_OF(LANES, i) {
        c->least = least[i] < c->least ? least[i] : c->least;
        c->greatest = greatest[i] > c->greatest ? greatest[i] : c->greatest;
    }
}

/* ---- The likelihood -------------------------------------------------------------------------- */

typedef struct {
    double mean, variance;
} mean_and_variance;

/* Of transformed logarithms, or without a map of the logarithms themselves. This is Kahan summation
 * over short subtotals, in the lanes of 512 bits. */
INLINE mean_and_variance measure(const fn_power_column *c, const power_map *m, bool has_one_sign) {
    enum { SUBTOTAL = 16 * LANES_512 };
    vec512 sums[2] = {0};
    vec512 compensations[2] = {0};
    for (int64_t start = 0; start < c->count; start += SUBTOTAL)
        EACH_IN_512(k) {
            const int64_t end = at_most(start + SUBTOTAL, c->count);
            vec sum = {0};
            vec squares = {0};
            for (int64_t i = start + k * LANES; i < end; i += LANES_512) {
                vec w = vload(c->logs + i);
                if (m) w = has_one_sign ? along_branch(m->positive, w) : transformed(m, w);
                if (end - i < LANES) w = zero_unless(first_lanes(end - i), w);
                sum += w;
                squares = vfma(w, w, squares);
            }
            add_compensated(sums[0].part + k, compensations[0].part + k, sum);
            add_compensated(sums[1].part + k, compensations[1].part + k, squares);
        }
    double totals[2];
    reduce_lanes(BY_SUM, totals, sums);
    const double mean = totals[0] / (double)c->count;
    return (mean_and_variance){mean, totals[1] / (double)c->count - mean * mean};
}

typedef struct {
    const fn_power_column *column;
    bool has_one_sign;
    double least_log, mean_log, greatest_log;
} likelihood;

INLINE double log_range(const likelihood *l) { return l->greatest_log - l->least_log; }

/* Returns the power that standardizes the column at this exponent. The sums are of w less its value
 * at the mean logarithm, over its range. So they do not cancel, underflow or overflow. */
NOINLINE fn_power standardizing(const likelihood *l, double exponent) {
    const fn_power_column *c = l->column;
    fn_power p = {exponent, l->has_one_sign ? l->mean_log : 0, 0, 1};
    power_map m = map_of(p, c->is_box_cox);
    const vec ends = transformed(&m, (vec){l->least_log, l->greatest_log});
    p.mean = transformed(&m, splat(l->mean_log))[0];
    p.scale = ends[1] / 2 - ends[0] / 2;
    m = map_of(p, c->is_box_cox);
    /* The loop for one sign reads only the positive branch. */
    if (p.pivot < 0) m.positive = m.negative;
    const mean_and_variance found = l->has_one_sign ? measure(c, &m, true) : measure(c, &m, false);
    p.mean += found.mean * p.scale;
    p.scale *= sqrt(found.variance);
    return p;
}

/* Half the negated log-likelihood. An exponent that overflows is worse than any other. */
static double cost_of_exponent(const void *context, double exponent) {
    const likelihood *l = context;
    const fn_power p = standardizing(l, exponent);
    const double value =
        logarithm(splat(p.scale / log_range(l)))[0] - exponent * (l->mean_log - p.pivot);
    return isfinite(value) ? value : INFINITY;
}

/* ---- The exponents that are allowed ---------------------------------------------------------- */

/* The logarithms of a float type's limits. */
typedef struct {
    double eps, tiny, max;
} log_limits;

/* Standardized results fit float16 at any exponent, so its narrow range need not bind them. */
static log_limits limits_of_result(const fn_power_column *c) {
    if (c->type == FASTNORM_F16 && !c->standardizes)
        return (log_limits){-6.931471805599453, -9.704060527839234, 11.089866488461016};
    if (fn_is_float(c->type) && c->type != FASTNORM_F64)
        return (log_limits){-15.942385152878742, -87.3365447505531, 88.72283905206835};
    return (log_limits){-36.04365338911715, -708.3964185322641, 709.782712893384};
}

/* As in SciPy, the transformed values stay a factor of 10,000 within their type. Besides, w must
 * stay far within float64. A gap of 0 between the mean and an end can only be a rounding error. */
static fastnorm_interval box_cox_bounds(const likelihood *l, log_limits limits) {
    const double reach = limits.max - 9.210340371976184;
    const double reach_of_w = 336;
    const double least_gap = log_range(l) / (double)l->column->count;
    const double low = -reach_of_w / fmax(l->mean_log - l->least_log, least_gap);
    const double high = reach_of_w / fmax(l->greatest_log - l->mean_log, least_gap);
    return (fastnorm_interval){l->least_log < 0 ? fmax(reach / l->least_log, low) : low,
                               l->greatest_log > 0 ? fmin(reach / l->greatest_log, high) : high};
}

/* As in SciPy, values of up to 20 times the largest stay within half the exponents of their type.
 */
static fastnorm_interval yeo_johnson_bounds(const fn_power_column *c, log_limits limits) {
    const double size = log_one_plus(splat(fmin(20 * fmax(-c->least, c->greatest), DBL_MAX)))[0];
    const double low = (limits.tiny - limits.eps) / 2 / size;
    const double high = (limits.max + limits.eps) / 2 / size;
    if (c->least >= 0) return (fastnorm_interval){low, high};
    if (c->greatest < 0) return (fastnorm_interval){2 - high, 2 - low};
    /* For huge values of both signs the two ranges part, and 1 lies between them. */
    if (high <= 1) return (fastnorm_interval){1, 1};
    return (fastnorm_interval){fmax(2 - high, low), fmin(2 - low, high)};
}

/* A result that is not standardized has no pivot, so all its values may round to -1 / k. The value
 * nearest to u = 0 must then keep half its digits. */
static fastnorm_interval find_bounds(const likelihood *l) {
    const fn_power_column *c = l->column;
    const log_limits limits = limits_of_result(c);
    fastnorm_interval bounds =
        c->is_box_cox ? box_cox_bounds(l, limits) : yeo_johnson_bounds(c, limits);
    if (!c->standardizes && l->least_log > 0)
        bounds.low = fmax(bounds.low, limits.eps / 2 / l->least_log);
    if (!c->standardizes && l->greatest_log < 0)
        bounds.high = fmin(bounds.high, limits.eps / 2 / l->greatest_log + (c->is_box_cox ? 0 : 2));
    return bounds;
}

/* A column that is constant but for rounding gets an exponent of 1, and is only centred. */
static fn_power fit_power(const fn_power_column *c) {
    if (!c->count) return (fn_power){1, 0, NAN, 1};
    const likelihood l = {c, c->is_box_cox || c->least >= 0 || c->greatest <= 0,
                          logarithm_for(c->is_box_cox, splat(c->least))[0],
                          measure(c, NULL, true).mean,
                          logarithm_for(c->is_box_cox, splat(c->greatest))[0]};
    const double rounding = 0x1p-44 * fmax(-c->least, c->greatest);
    if (c->greatest - c->least <= rounding || log_range(&l) < 0x1p-1000) {
        const power_map m = map_of((fn_power){1, 0, 0, 1}, c->is_box_cox);
        return (fn_power){1, 0, transformed(&m, splat(l.least_log))[0], 1};
    }
    return standardizing(&l, minimize(cost_of_exponent, &l, find_bounds(&l), 1, 1 / log_range(&l)));
}
