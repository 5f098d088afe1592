/* Switchable norm, which mixes the statistics of instance, layer and batch norm. One pass finds the
 * moments of each plane, and mixture.c pools and mixes them. The last pass stores the result. A
 * backward call has a pass for the gradients' sums before that. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "../core/running.h"
#include "../kernels/rescaling.h"
#include "mixture.h"
#include "norm.h"

/* `stats.saved` holds each plane's own mean, its low part, and its variance. */
enum { SAVED_ARRAYS = 3 };
/* From this many planes on, mixing is worth two parallel loops, with so many planes for each task.
 */
enum { PARALLEL_PLANES = 256, PLANES_PER_TASK = 16 };

typedef struct {
    fn_norm norm;
    const fastnorm_array *logits[2], *dlogits[2]; /* of the means, of the variances */
    fn_mixture mixture;
    const fn_table *f64;
    int32_t tasks; /* that share the mixture */
} switchable;

static bool check_logits(fn_call *call, switchable *s) {
    static const char *const names[] = {"mean_logits", "var_logits", "dmean_logits", "dvar_logits"};
    if (!fn_check_array(call, s->logits[0], names[0], FN_INPUT)) return false;
    const int64_t all = FN_SOURCES;
    const int64_t sources = s->logits[0]->rank == 1 ? s->logits[0]->shape[0] : 0;
    if (sources != 2 && sources != 3)
        return fn_fail_shape(call, s->logits[0], names[0], 1, &all, " or (2,)");
    s->mixture.sources = (int)sources;
    for (int k = 0; k < 2; k++)
        if (s->dlogits[k] &&
            !fn_check_vector(call, s->dlogits[k], names[2 + k], FN_DENSE_RESULT, sources))
            return false;
    return fn_check_vector(call, s->logits[1], names[1], FN_INPUT, sources);
}

static bool check_statistics(fn_call *call, const switchable *s, int64_t length) {
    const fastnorm_running *running = s->norm.running;
    if (!fn_check_not_negative(call, running->ddof, "ddof")) return false;
    if (length && running->ddof >= (double)length)
        return fn_fail(call, FASTNORM_ERROR_VALUE,
                       "ddof must be below the %" PRId64 " values of each plane, got %g", length,
                       running->ddof);
    return s->mixture.sources <= FN_BATCH ||
           fn_check_running(call, running, s->mixture.channels, s->norm.backward);
}

/* ---- The callbacks, between blocks and the mixture ------------------------------------------- */

static void keep_moments(fn_block *block, const void *context) {
    const fn_mixture *m = context;
    const double divisor = m->length - m->ddof;
    const double root_ratio = sqrt(m->length / divisor);
    for (int64_t i = 0; i < block->slices; i++) {
        const double m2 = block->stats.m2[i];
        /* A negative m2 is minus a standard deviation: see kernels/rescaling.h. */
        block->var[i] = m2 < 0 ? m2 * root_ratio : m2 / divisor;
    }
    fn_write_slices(block, fn_doubles(m->own_mean), block->stats.mean);
    fn_write_slices(block, fn_doubles(m->own_mean_low), block->stats.mean_low);
    fn_write_slices(block, fn_doubles(m->own_var), block->var);
}

static void use_mixture(fn_block *block, const void *context) {
    const fn_mixture *m = context;
    fn_read_slices(block, block->stats.mean, fn_doubles(m->mean));
    fn_read_slices(block, block->stats.mean_low, fn_doubles(m->mean_low));
    fn_read_slices(block, block->gain, fn_doubles(m->rstd));
}

static void keep_sums(fn_block *block, const void *context) {
    const fn_mixture *m = context;
    fn_write_slices(block, fn_doubles(m->sum), block->stats.sum);
    fn_write_slices(block, fn_doubles(m->dot), block->stats.dot);
}

static void use_mixed_gradients(fn_block *block, const void *context) {
    const fn_mixture *m = context;
    fn_read_slices(block, block->dx_intercept, fn_doubles(m->dx_intercept));
    fn_read_slices(block, block->dx_slope, fn_doubles(m->dx_slope));
}

/* ---- The mixture ----------------------------------------------------------------------------- */

static void lay_out_mixture(fn_mixture *m, fn_scratch *scratch) {
    const int64_t planes = m->samples * m->channels;
    double **const arrays[] = {&m->own_mean, &m->own_mean_low, &m->own_var, &m->mean, &m->mean_low,
                               &m->var,      &m->rstd,         &m->sum,     &m->dot};
    if (!planes) return;
    for (size_t k = 0; k < sizeof arrays / sizeof *arrays; k++)
        *arrays[k] = FN_CARVE(scratch, double, planes + FN_PADDING);
    m->layers = FN_CARVE(scratch, fn_pool, m->samples);
    m->batches = FN_CARVE(scratch, fn_pool, m->channels);
}

static double *saved_array(const fn_mixture *m, int index) {
    double *const arrays[SAVED_ARRAYS] = {m->own_mean, m->own_mean_low, m->own_var};
    return arrays[index];
}

static void read_vector(const switchable *s, double *to, const fastnorm_array *from) {
    s->f64->data.gather(to, from->data, fn_stride(from, 0), from->type, from->shape[0]);
}

static void fill_pools(void *shared, int32_t task) {
    const switchable *s = shared;
    const int64_t samples = s->mixture.samples;
    const int64_t counts[] = {samples, fn_count_pools(&s->mixture) - samples};
    for (int k = 0; k < 2; k++)
        for (int64_t i = fn_split_point(counts[k], s->tasks, task);
             i < fn_split_point(counts[k], s->tasks, task + 1); i++)
            fn_fill_pool(&s->mixture, k * samples + i);
}

/* Each task takes a multiple of 8 planes, since the rstd kernel stores whole vectors. */
static void mix_planes(void *shared, int32_t task) {
    const switchable *s = shared;
    const fn_mixture *m = &s->mixture;
    const int64_t planes = m->samples * m->channels;
    const int64_t vectors = fn_divide_up(planes, 8);
    const int64_t first = 8 * fn_split_point(vectors, s->tasks, task);
    const int64_t end = fn_min(8 * fn_split_point(vectors, s->tasks, task + 1), planes);
    fn_mix_statistics(m, first, end);
    if (!s->f64->statistics.rstd(m->rstd + first, m->var + first, 1, NULL, s->norm.eps,
                                 end - first))
        return;
    for (int64_t i = first; i < end; i++) {
        if (!(m->var[i] < 0)) continue;
        m->rstd[i] = fn_invert_spread(fn_spread_of_m2(m->var[i], 1, 1, s->norm.eps));
        m->var[i] = fn_variance_of_m2(m->var[i], 1, 1);
    }
}

static void softmax(const fn_statistics_kernels *statistics, double *values, int count) {
    double largest = values[0];
    double total = 0;
    for (int k = 1; k < count; k++) largest = fmax(largest, values[k]);
    for (int k = 0; k < count; k++) values[k] -= largest;
    statistics->exponentiate(values, count);
    for (int k = 0; k < count; k++) total += values[k];
    for (int k = 0; k < count; k++) values[k] /= total;
}

static void mix(const fn_call *call, switchable *s) {
    fn_mixture *m = &s->mixture;
    for (int k = 0; k < 2; k++) {
        double shares[FN_SOURCES + FN_PADDING] = {0};
        read_vector(s, shares, s->logits[k]);
        softmax(&s->f64->statistics, shares, m->sources);
        memcpy(k ? m->var_share : m->mean_share, shares, m->sources * sizeof(double));
    }
    if (m->fixed_batch) {
        read_vector(s, m->mean, s->norm.running->mean);
        read_vector(s, m->var, s->norm.running->var);
        for (int64_t c = 0; c < m->channels; c++)
            m->batches[c] = (fn_pool){.origin = m->mean[c], .var = m->var[c] < 0 ? NAN : m->var[c]};
    }
    fn_run_tasks(call, fill_pools, s, s->tasks);
    fn_run_tasks(call, mix_planes, s, s->tasks);
}

static void report(fn_call *call, const switchable *s) {
    const fn_mixture *m = &s->mixture;
    const fastnorm_stats *stats = s->norm.stats;
    const int64_t planes = m->samples * m->channels;
    if (stats && stats->mean) memcpy(stats->mean, m->mean, planes * sizeof(double));
    if (stats && stats->var) memcpy(stats->var, m->var, planes * sizeof(double));
    if (stats && stats->rstd) memcpy(stats->rstd, m->rstd, planes * sizeof(double));
    for (int k = 0; stats && stats->saved && k < SAVED_ARRAYS; k++)
        memcpy(stats->saved + k * planes, saved_array(m, k), planes * sizeof(double));
    if (m->sources <= FN_BATCH || m->fixed_batch || !s->norm.running->mean || !m->length) return;
    for (int64_t c = 0; c < m->channels; c++) {
        const fn_pool *batch = &m->batches[c];
        m->batch_mean[c] = batch->origin + (batch->origin_low + batch->offset);
        m->batch_var[c] = fn_variance_of_m2(batch->var, 1, 1);
    }
    call->status = fn_update_running(s->f64, s->norm.running, 0, m->channels, m->batch_mean,
                                     m->batch_var, NULL);
}

/* ---- The call -------------------------------------------------------------------------------- */

/* One pass over the data, on the call's axes but with only some of its arrays. */
typedef struct {
    fn_view view;
    fn_plan plan;
} step;

static int64_t plan_step(fn_call *call, step *s, const fn_view *view, unsigned operands,
                         const fn_passes *passes) {
    s->view = *view;
    fn_view_keep(&s->view, operands);
    return fn_plan_work(&s->plan, call, &(fn_work){.view = &s->view, .passes = passes});
}

typedef struct {
    step measure, sum_gradients, store;
} steps;

/* Returns the bytes of scratch that the steps share. */
static int64_t plan_steps(fn_call *call, steps *to, const switchable *s, const fn_view *view) {
    enum { X = 1 << FN_X, Y = 1 << FN_Y, GRADIENTS = 1 << FN_DWEIGHT | 1 << FN_DBIAS };
    const bool backward = s->norm.backward;
    const fn_transform transform = {.function = call->options.activation,
                                    .negative_slope = call->options.negative_slope};
    const fn_passes measure = {.measures = FN_HAS_MOMENTS,
                               .moments = FN_DEVIATIONS,
                               .finalizes_empty_slices = true,
                               .in_float64 = !fn_fits_f32(view),
                               .finalize = keep_moments,
                               .context = &s->mixture};
    const fn_passes sum_gradients = {.sums_gradients = true,
                                     .in_float64 = !fn_fits_f32(view),
                                     .transform = transform,
                                     .finalize = use_mixture,
                                     .finalize_gradients = keep_sums,
                                     .context = &s->mixture};
    const fn_passes store = {.stores = backward ? FN_STORES_DX : FN_STORES_Y,
                             .transform = transform,
                             .finalize = use_mixture,
                             .finalize_gradients = backward ? use_mixed_gradients : NULL,
                             .context = &s->mixture};
    int64_t bytes = plan_step(call, &to->measure, view, X, &measure);
    bytes = fn_max(bytes, plan_step(call, &to->store, view, ~(unsigned)GRADIENTS, &store));
    if (!backward) return bytes;
    return fn_max(bytes, plan_step(call, &to->sum_gradients, view, ~(unsigned)Y, &sum_gradients));
}

static void run(fn_call *call, switchable *s, const fn_view *view) {
    fn_mixture *m = &s->mixture;
    const bool backward = s->norm.backward;
    const int64_t planes = view->slices;
    const double *saved = backward && s->norm.stats ? s->norm.stats->saved : NULL;
    steps planned;
    /* The mixture lies after the steps' scratch, since it must outlast each of them. */
    const int64_t step_bytes = plan_steps(call, &planned, s, view);
    fn_scratch measured = {NULL, step_bytes};
    lay_out_mixture(m, &measured);
    if (!fn_reserve_workspace(call, measured.bytes)) return;
    lay_out_mixture(m, &(fn_scratch){call->workspace, step_bytes});
    if (planes) {
        for (int k = 0; saved && k < SAVED_ARRAYS; k++)
            memcpy(saved_array(m, k), saved + k * planes, planes * sizeof(double));
        if (!saved) fn_run_plan(&planned.measure.plan, call, call->workspace);

        s->tasks = planes < PARALLEL_PLANES
                       ? 1
                       : fn_task_count(call, planes / PLANES_PER_TASK,
                                       planes * (view->length + FN_ELEMENTS_PER_SLICE));
        mix(call, s);
    }
    double dlogits[2][FN_SOURCES] = {{0}};
    if (backward) fn_run_plan(&planned.sum_gradients.plan, call, call->workspace);
    if (backward && planes && view->length) fn_mix_backward(m, dlogits[0], dlogits[1]);
    fn_run_plan(&planned.store.plan, call, call->workspace);
    if (!backward && planes) report(call, s);
    for (int k = 0; k < 2; k++) {
        const fastnorm_array *to = s->dlogits[k];
        if (to)
            s->f64->data.scatter(to->data, fn_type_size(to->type), to->type, dlogits[k],
                                 m->sources);
    }
}

static fastnorm_status switchable_norm(switchable s, const fastnorm_running *running,
                                       const fastnorm_options *options) {
    fn_call call;
    fn_view view;
    int32_t channel_axis;
    if (!fn_begin_call(&call, options, FN_TAKES_ACTIVATION) ||
        !fn_require(&call, running, "running") ||
        !fn_view_channels(&call, &view, &s.norm, 3, true, &channel_axis) ||
        !check_logits(&call, &s))
        return fn_end_call(&call);
    fn_mixture *m = &s.mixture;
    s.norm.running = running;
    s.f64 = call.target->f64;
    m->samples = view.axes[0].extent;
    m->channels = view.axes[channel_axis].extent;
    m->length = (double)view.length;
    m->ddof = running->ddof;
    m->fixed_batch = m->sources > FN_BATCH && !running->training;
    if (check_statistics(&call, &s, view.length)) run(&call, &s, &view);
    return fn_end_call(&call);
}

fastnorm_status fastnorm_switchable_norm(const fastnorm_array *x, const fastnorm_array *mean_logits,
                                         const fastnorm_array *var_logits,
                                         const fastnorm_running *running,
                                         const fastnorm_array *weight, const fastnorm_array *bias,
                                         double eps, const fastnorm_array *y,
                                         const fastnorm_stats *stats,
                                         const fastnorm_options *options) {
    const switchable s = {.norm = fn_forward_norm(x, weight, bias, eps, y, stats),
                          .logits = {mean_logits, var_logits}};
    return switchable_norm(s, running, options);
}

fastnorm_status fastnorm_switchable_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, const fastnorm_array *mean_logits,
    const fastnorm_array *var_logits, const fastnorm_running *running, const fastnorm_array *weight,
    const fastnorm_array *bias, double eps, const fastnorm_stats *stats, const fastnorm_array *dx,
    const fastnorm_array *dmean_logits, const fastnorm_array *dvar_logits,
    const fastnorm_array *dweight, const fastnorm_array *dbias, const fastnorm_options *options) {
    const switchable s = {.norm =
                              fn_backward_norm(dy, x, weight, bias, eps, stats, dx, dweight, dbias),
                          .logits = {mean_logits, var_logits},
                          .dlogits = {dmean_logits, dvar_logits}};
    return switchable_norm(s, running, options);
}
