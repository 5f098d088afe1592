/* Finds the exponent of a power transform by maximum likelihood, in the terms of kernel_power.h.
 *
 * The negated log-likelihood is log(variance of w) - 2 * exponent * (mean of u - pivot), but for a
 * factor and a constant. That is convex, and Brent's method finds its minimum. Each step is one
 * pass over the logarithms. */
#pragma once

#include "../../kernels/lanes.h"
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
    double mean_log, log_range;
} likelihood;

/* Returns the power that standardizes the column at this exponent. The sums are of w less its value
 * at the mean logarithm, over the range of the logarithms. So they neither cancel nor underflow. */
NOINLINE fn_power standardizing(const likelihood *l, double exponent) {
    const fn_power_column *c = l->column;
    fn_power p = {exponent, l->has_one_sign ? l->mean_log : 0, 0, 1};
    power_map m = map_of(p, c->is_box_cox);
    p.mean = transformed(&m, splat(l->mean_log))[0];
    p.scale = l->log_range;
    m = map_of(p, c->is_box_cox);
    if (p.pivot < 0) m.positive = m.negative;
    const mean_and_variance found = l->has_one_sign ? measure(c, &m, true) : measure(c, &m, false);
    p.mean += found.mean * p.scale;
    p.scale *= sqrt(found.variance);
    return p;
}

/* Half the function above. An exponent that overflows is worse than any other. */
static double cost(const likelihood *l, double exponent) {
    const fn_power p = standardizing(l, exponent);
    const double value =
        logarithm(splat(p.scale / l->log_range))[0] - exponent * (l->mean_log - p.pivot);
    return isfinite(value) ? value : INFINITY;
}

/* ---- The search ------------------------------------------------------------------------------ */

typedef struct {
    double at, cost;
} trial;

/* The step from the best of three trials to the vertex of their parabola. */
static double parabolic_step(trial best, trial second, trial third) {
    const double r = (best.at - second.at) * (best.cost - third.cost);
    const double q = (best.at - third.at) * (best.cost - second.cost);
    return ((best.at - third.at) * q - (best.at - second.at) * r) / (2 * (r - q));
}

/* Brent's method steps to the vertex of a parabola while that converges, and otherwise by the
 * golden section. The cost is flat at its minimum, so only half the digits of the exponent can be
 * found. */
static double minimize(const likelihood *l, fastnorm_interval bounds) {
    enum { MOST_STEPS = 200 };
    const double start = bounds.low < 1 && 1 < bounds.high ? 1 : bounds.low / 2 + bounds.high / 2;
    trial best = {start, cost(l, start)};
    trial second = best;
    trial third = best;
    double step = 0;
    double step_before = 0;
    for (int i = 0; i < MOST_STEPS; i++) {
        const double tolerance = 0x1p-24 * (fabs(best.at) + 1 / l->log_range);
        const double below = bounds.low - best.at;
        const double above = bounds.high - best.at;
        if (-below <= 2 * tolerance && above <= 2 * tolerance) break;
        const double longer_side = above > -below ? above : below;
        const double vertex = parabolic_step(best, second, third);
        if (fabs(vertex) < fabs(step_before) / 2 && fabs(step_before) > tolerance &&
            vertex > below && vertex < above) {
            const bool is_near_bound =
                vertex - below < 2 * tolerance || above - vertex < 2 * tolerance;
            step_before = step;
            step = is_near_bound ? copysign(tolerance, longer_side) : vertex;
        } else {
            step_before = longer_side;
            step = 0.3819660112501051 * longer_side;
        }
        const double at = best.at + (fabs(step) < tolerance ? copysign(tolerance, step) : step);
        const trial next = {at, cost(l, at)};
        const bool is_best = next.cost <= best.cost;
        const trial loser = is_best ? best : next;
        if (is_best) best = next;
        *(loser.at < best.at ? &bounds.low : &bounds.high) = loser.at;
        if (is_best || loser.cost <= second.cost || second.at == best.at) {
            third = second;
            second = loser;
        } else if (loser.cost <= third.cost || third.at == best.at || third.at == second.at) {
            third = loser;
        }
    }
    return best.at;
}

/* As in SciPy, Yeo-Johnson keeps values of up to 20 times the largest within half the exponents of
 * their type, and Box-Cox keeps the values themselves within the type. */
static fastnorm_interval find_bounds(const fn_power_column *c, double least_log, double mean_log,
                                     double greatest_log) {
    const double log_eps = c->is_float32 ? -15.942385152878742 : -36.04365338911715;
    const double log_max = c->is_float32 ? 88.72283905206835 : 709.782712893384;
    const double log_tiny = c->is_float32 ? -87.3365447505531 : -708.3964185322641;
    if (c->is_box_cox) {
        const double reach = log_max - 9.210340371976184; /* less a factor of 10,000 */
        /* These keep the squares of w within float64. */
        const double least_gap = (greatest_log - least_log) / (double)c->count;
        const double low = -336 / fmax(mean_log - least_log, least_gap);
        const double high = 336 / fmax(greatest_log - mean_log, least_gap);
        return (fastnorm_interval){least_log < 0 ? fmax(reach / least_log, low) : low,
                                   greatest_log > 0 ? fmin(reach / greatest_log, high) : high};
    }
    const double size = log_one_plus(splat(fmin(20 * fmax(-c->least, c->greatest), DBL_MAX)))[0];
    const double low = (log_tiny - log_eps) / 2 / size;
    const double high = (log_max + log_eps) / 2 / size;
    if (c->least >= 0) return (fastnorm_interval){low, high};
    if (c->greatest < 0) return (fastnorm_interval){2 - high, 2 - low};
    /* For huge values of both signs the two ranges part, and 1 lies between them. */
    return high > 1 ? (fastnorm_interval){fmax(2 - high, low), fmin(2 - low, high)}
                    : (fastnorm_interval){1, 1};
}

/* A column that is constant but for rounding gets an exponent of 1, and is only centred. */
static fn_power fit_power(const fn_power_column *c) {
    if (!c->count) return (fn_power){1, 0, NAN, 1};
    const double least_log = logarithm_for(c->is_box_cox, splat(c->least))[0];
    const double greatest_log = logarithm_for(c->is_box_cox, splat(c->greatest))[0];
    const likelihood l = {c, c->is_box_cox || c->least >= 0 || c->greatest <= 0,
                          measure(c, NULL, true).mean, greatest_log - least_log};
    const double rounding = 0x1p-44 * fmax(-c->least, c->greatest);
    if (c->greatest - c->least <= rounding || l.log_range < 0x1p-1000) {
        const power_map m = map_of((fn_power){1, 0, 0, 1}, c->is_box_cox);
        return (fn_power){1, 0, transformed(&m, splat(least_log))[0], 1};
    }
    return standardizing(&l, minimize(&l, find_bounds(c, least_log, l.mean_log, greatest_log)));
}
