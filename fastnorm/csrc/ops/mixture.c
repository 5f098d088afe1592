#include "mixture.h"

#include <math.h>

/* From a plane's mean to its pool's. Means meet only as differences, so equal ones stay exact. */
static double gap(const fn_mixture *m, const fn_pool *pool, int64_t plane) {
    return (pool->origin - m->own_mean[plane]) + (pool->origin_low - m->own_mean_low[plane]) +
           pool->offset;
}

/* Keeps what each addition rounds away, unless the sum is no longer finite. */
static void add(fn_total *total, double term) {
    const double sum = total->sum + term, taken = sum - total->sum;
    total->lost += (total->sum - (sum - taken)) + (term - taken), total->sum = sum;
}
static double value_of(fn_total total) {
    return isfinite(total.sum) ? total.sum + total.lost : total.sum;
}

/* The second pass is about the mean of the first, which may lie far from the first plane's. */
static fn_pool pooled(const fn_mixture *m, int64_t first, int64_t count, int64_t step) {
    fn_pool pool = {.origin = m->own_mean[first], .origin_low = m->own_mean_low[first]};
    double rough = 0;
    for (int64_t i = 0; i < count; i++) rough += gap(m, &pool, first + i * step);
    if (rough != 0) pool.origin -= rough / (double)count, pool.origin_low = 0;
    fn_total gaps = {0}, squares = {0};
    for (int64_t i = 0; i < count; i++) add(&gaps, gap(m, &pool, first + i * step));
    pool.offset = -value_of(gaps) / (double)count;
    for (int64_t i = 0; i < count; i++) {
        const double distance = gap(m, &pool, first + i * step);
        add(&squares, m->own_var[first + i * step] + distance * distance);
    }
    pool.var = value_of(squares) / (double)count;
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

void fn_mix(const fn_mixture *m, int64_t first, int64_t end) {
    for (int64_t i = first, n = first / m->channels, c = first % m->channels; i < end; i++) {
        double offset = m->own_mean_low[i], var = m->var_share[FN_INSTANCE] * m->own_var[i];
        for (int k = FN_LAYER; k < m->sources; k++) {
            offset += m->mean_share[k] * gap(m, pool_of(m, k, n, c), i);
            var += m->var_share[k] * pool_of(m, k, n, c)->var;
        }
        const double mean = m->own_mean[i] + offset, taken = mean - m->own_mean[i];
        m->mean[i] = mean, m->var[i] = var;
        m->mean_low[i] = (m->own_mean[i] - (mean - taken)) + (offset - taken);
        if (++c == m->channels) c = 0, n++;
    }
}

static void softmax_backward(double *gradients, const double *shares, int count) {
    double mean = 0;
    for (int k = 0; k < count; k++) mean += shares[k] * gradients[k];
    for (int k = 0; k < count; k++) gradients[k] = shares[k] * (gradients[k] - mean);
}

/* Leaves the gradients of each plane's mixed mean and variance in place of its sums. */
static void gather_gradients(const fn_mixture *m, double *dmean_shares, double *dvar_shares) {
    fn_total of_means[FN_SOURCES] = {{0}}, of_variances[FN_SOURCES] = {{0}};
    for (int64_t n = 0, i = 0; n < m->samples; n++)
        for (int64_t c = 0; c < m->channels; c++, i++) {
            const double dmean = m->dmean[i] = m->sum[i] * -m->rstd[i];
            const double dvar = m->dvar[i] = -0.5 * m->dot[i] * m->rstd[i] * m->rstd[i];
            for (int k = FN_LAYER; k < m->sources; k++) {
                fn_pool *pool = pool_of(m, k, n, c);
                const double planes = (double)(k == FN_LAYER ? m->channels : m->samples);
                add(&of_means[k], dmean * gap(m, pool, i));
                add(&of_variances[k], dvar * (pool->var - m->own_var[i]));
                add(&pool->dmean, dmean / planes), add(&pool->dvar, dvar / planes);
            }
        }
    for (int k = 0; k < m->sources; k++)
        dmean_shares[k] = value_of(of_means[k]), dvar_shares[k] = value_of(of_variances[k]);
}

void fn_mix_backward(const fn_mixture *m, double *dmean_logits, double *dvar_logits) {
    gather_gradients(m, dmean_logits, dvar_logits);
    softmax_backward(dmean_logits, m->mean_share, m->sources);
    softmax_backward(dvar_logits, m->var_share, m->sources);
    const int live_sources = m->fixed_batch ? FN_BATCH : m->sources;
    for (int64_t n = 0, i = 0; n < m->samples; n++)
        for (int64_t c = 0; c < m->channels; c++, i++) {
            double dmean = m->mean_share[FN_INSTANCE] * m->dmean[i];
            double dvar = m->var_share[FN_INSTANCE] * m->dvar[i];
            for (int k = FN_LAYER; k < live_sources; k++) {
                const fn_pool *pool = pool_of(m, k, n, c);
                dmean += m->mean_share[k] * value_of(pool->dmean) -
                         2 * m->var_share[k] * value_of(pool->dvar) * gap(m, pool, i);
                dvar += m->var_share[k] * value_of(pool->dvar);
            }
            const double slope = 2 * dvar / (m->length - m->ddof);
            const double to_mixed =
                (m->mean[i] - m->own_mean[i]) + (m->mean_low[i] - m->own_mean_low[i]);
            const bool flat = m->rstd[i] == 0;
            m->dx_slope[i] = flat ? 0 : slope;
            m->dx_intercept[i] = flat ? 0 : dmean / m->length + slope * to_mixed;
        }
}
