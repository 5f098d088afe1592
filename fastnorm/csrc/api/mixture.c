/* Pools and mixes the moments of planes, and takes gradients back through both steps. This is
 * scalar, since it has only a few operations for each plane. */
#include "mixture.h"

#include <math.h>

#include "../kernels/rescaling.h"

/* A pool's mean minus a plane's. Means only ever meet as differences, so equal means give exactly
 * 0. */
static double gap(const fn_mixture *m, const fn_pool *pool, int64_t plane) {
    return (pool->origin - m->own_mean[plane]) + (pool->origin_low - m->own_mean_low[plane]) +
           pool->offset;
}

/* Compensated summation by Knuth's two-sum. The compensation is ignored once the sum is not
 * finite. */
static void add(fn_total *total, double term) {
    const double sum = total->sum + term;
    const double taken = sum - total->sum;
    total->lost += (total->sum - (sum - taken)) + (term - taken);
    total->sum = sum;
}
static double value_of(fn_total total) {
    return isfinite(total.sum) ? total.sum + total.lost : total.sum;
}

/* The variance of the data times `factor`. */
static double scaled_var(double var, double factor) {
    return var < 0 ? (var * factor) * (var * factor) : var * factor * factor;
}

/* Undoes scaled_var. */
static double unscaled_var(double var, double factor) {
    return fn_m2_of_std(sqrt(var) / factor, 1);
}

/* For a pool whose squares leave float64's range: see rescaling.h. */
static double rescaled_pool_var(const fn_mixture *m, const fn_pool *pool, int64_t first,
                                int64_t count, int64_t step) {
    double largest = 0;
    for (int64_t i = 0, plane = first; i < count; i++, plane += step)
        largest =
            fmax(largest, fmax(fn_std_of_m2(m->own_var[plane], 1), fabs(gap(m, pool, plane))));
    const double factor = fn_factor_for(largest);
    fn_total squares = {0};
    for (int64_t i = 0, plane = first; i < count; i++, plane += step) {
        const double distance = gap(m, pool, plane) * factor;
        add(&squares, scaled_var(m->own_var[plane], factor) + distance * distance);
    }
    return isfinite(squares.sum) ? unscaled_var(value_of(squares) / (double)count, factor) : NAN;
}

/* The corrected two-pass algorithm. A rough mean comes first, since the first plane's may lie far
 * from it. */
static fn_pool pooled(const fn_mixture *m, int64_t first, int64_t count, int64_t step) {
    fn_pool pool = {.origin = m->own_mean[first], .origin_low = m->own_mean_low[first]};
    double rough = 0;
    for (int64_t i = 0; i < count; i++) rough += gap(m, &pool, first + i * step);
    if (rough != 0) {
        pool.origin -= rough / (double)count;
        pool.origin_low = 0;
    }
    fn_total gaps = {0};
    fn_total squares = {0};
    for (int64_t i = 0; i < count; i++) add(&gaps, gap(m, &pool, first + i * step));
    pool.offset = -value_of(gaps) / (double)count;
    bool has_negated_std = false;
    for (int64_t i = 0; i < count; i++) {
        const double distance = gap(m, &pool, first + i * step);
        has_negated_std |= m->own_var[first + i * step] < 0;
        add(&squares, m->own_var[first + i * step] + distance * distance);
    }
    pool.var = value_of(squares) / (double)count;
    if (has_negated_std || !fn_squares_fit(pool.var, 1))
        pool.var = rescaled_pool_var(m, &pool, first, count, step);
    return pool;
}

static fn_pool *pool_of(const fn_mixture *m, int source, int64_t sample, int64_t channel) {
    return source == FN_LAYER ? &m->layers[sample] : &m->batches[channel];
}

int64_t fn_count_pools(const fn_mixture *m) {
    return m->samples + (m->sources > FN_BATCH && !m->fixed_batch ? m->channels : 0);
}

void fn_fill_pool(const fn_mixture *m, int64_t index) {
    if (index < m->samples)
        m->layers[index] = pooled(m, index * m->channels, m->channels, 1);
    else
        m->batches[index - m->samples] = pooled(m, index - m->samples, m->samples, m->channels);
}

/* For a plane with a variance that is out of range among its sources. */
static double rescaled_mixed_var(const fn_mixture *m, int64_t plane, int64_t n, int64_t c) {
    double std = 0;
    for (int k = 0; k < m->sources; k++) {
        const double var = k == FN_INSTANCE ? m->own_var[plane] : pool_of(m, k, n, c)->var;
        std = fn_hypot(std, sqrt(m->var_share[k]) * fn_std_of_m2(var, 1));
    }
    return isinf(std) ? std : fn_m2_of_std(std, 1);
}

void fn_mix_statistics(const fn_mixture *m, int64_t first, int64_t end) {
    for (int64_t i = first, n = first / m->channels, c = first % m->channels; i < end; i++) {
        double offset = m->own_mean_low[i];
        double var = m->var_share[FN_INSTANCE] * m->own_var[i];
        bool has_negated_std = m->own_var[i] < 0;
        for (int k = FN_LAYER; k < m->sources; k++) {
            has_negated_std |= pool_of(m, k, n, c)->var < 0;
            offset += m->mean_share[k] * gap(m, pool_of(m, k, n, c), i);
            var += m->var_share[k] * pool_of(m, k, n, c)->var;
        }
        const double mean = m->own_mean[i] + offset;
        const double taken = mean - m->own_mean[i];
        m->mean[i] = mean;
        m->var[i] = has_negated_std || (var > 0 && var < FN_LEAST_SQUARES)
                        ? rescaled_mixed_var(m, i, n, c)
                        : var;
        m->mean_low[i] = (m->own_mean[i] - (mean - taken)) + (offset - taken);
        if (++c == m->channels) {
            c = 0;
            n++;
        }
    }
}

static void softmax_backward(double *gradients, const double *shares, int count) {
    double mean = 0;
    for (int k = 0; k < count; k++) mean += shares[k] * gradients[k];
    for (int k = 0; k < count; k++) gradients[k] = shares[k] * (gradients[k] - mean);
}

static void find_largest_rstds(const fn_mixture *m) {
    for (int64_t n = 0, i = 0; n < m->samples; n++)
        for (int64_t c = 0; c < m->channels; c++, i++)
            for (int k = FN_LAYER; k < m->sources; k++) {
                fn_pool *pool = pool_of(m, k, n, c);
                if (m->rstd[i] > pool->largest_rstd) pool->largest_rstd = m->rstd[i];
            }
    for (int64_t i = 0; i < m->samples + (m->sources > FN_BATCH ? m->channels : 0); i++) {
        fn_pool *pool = i < m->samples ? &m->layers[i] : &m->batches[i - m->samples];
        pool->least_std = pool->largest_rstd > 0 ? 1 / pool->largest_rstd : 0;
    }
}

/* Leaves the gradients of each plane's mixed mean and variance in place of its sums.
 *
 * That of a variance has the size of dy * rstd^2, which may leave float64's range though dx does
 * not. So a plane's is kept divided by its rstd, and a pool's by the largest rstd of its planes. */
static void gather_gradients(const fn_mixture *m, double *dmean_shares, double *dvar_shares) {
    fn_total of_means[FN_SOURCES] = {{0}};
    fn_total of_variances[FN_SOURCES] = {{0}};
    const double per_plane[FN_SOURCES] = {1, 1 / (double)m->channels, 1 / (double)m->samples};
    find_largest_rstds(m);
    for (int64_t n = 0, i = 0; n < m->samples; n++)
        for (int64_t c = 0; c < m->channels; c++, i++) {
            const double rstd = m->rstd[i];
            const double half_dot = -0.5 * m->dot[i];
            const double dmean = m->dmean[i] = m->sum[i] * -rstd;
            const double dvar = m->dvar[i] = half_dot * rstd;
            for (int k = FN_LAYER; rstd != 0 && k < m->sources; k++) {
                fn_pool *pool = pool_of(m, k, n, c);
                add(&of_means[k], dmean * gap(m, pool, i));
                add(&of_variances[k],
                    half_dot * (scaled_var(pool->var, rstd) - scaled_var(m->own_var[i], rstd)));
                add(&pool->dmean, dmean * per_plane[k]);
                add(&pool->dvar, dvar * (rstd * pool->least_std) * per_plane[k]);
            }
        }
    for (int k = 0; k < m->sources; k++) {
        dmean_shares[k] = value_of(of_means[k]);
        dvar_shares[k] = value_of(of_variances[k]);
    }
}

void fn_mix_backward(const fn_mixture *m, double *dmean_logits, double *dvar_logits) {
    gather_gradients(m, dmean_logits, dvar_logits);
    softmax_backward(dmean_logits, m->mean_share, m->sources);
    softmax_backward(dvar_logits, m->var_share, m->sources);
    const int live_sources = m->fixed_batch ? FN_BATCH : m->sources;
    const double into_mean = 1 / m->length;
    const double into_var = 2 / (m->length - m->ddof);
    for (int64_t n = 0, i = 0; n < m->samples; n++)
        for (int64_t c = 0; c < m->channels; c++, i++) {
            const double rstd = m->rstd[i];
            const double std = 1 / rstd;
            double dmean = m->mean_share[FN_INSTANCE] * m->dmean[i];
            double dvar = m->var_share[FN_INSTANCE] * m->dvar[i];
            for (int k = FN_LAYER; k < live_sources; k++) {
                const fn_pool *pool = pool_of(m, k, n, c);
                const double pooled_dvar = m->var_share[k] * value_of(pool->dvar);
                dmean += m->mean_share[k] * value_of(pool->dmean) -
                         2 * pooled_dvar * (pool->largest_rstd * gap(m, pool, i));
                dvar += pooled_dvar * (pool->largest_rstd * std);
            }
            const double slope = dvar * into_var * std;
            const double to_mixed =
                (m->mean[i] - m->own_mean[i]) + (m->mean_low[i] - m->own_mean_low[i]);
            m->dx_slope[i] = rstd == 0 ? 0 : slope;
            m->dx_intercept[i] =
                rstd == 0 ? 0 : dmean * into_mean * std + slope * (to_mixed * rstd);
        }
}
