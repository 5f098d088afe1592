/* Checks, updates and reads running statistics. */
#include "running.h"

#include <float.h>

bool fn_check_running(fn_call *call, const fastnorm_running *running, int64_t channels,
                      bool backward) {
    if (!(running->momentum >= 0 && running->momentum <= 1))
        return fn_fail(call, FASTNORM_ERROR_VALUE, "momentum must be from 0 to 1, got %g",
                       running->momentum);
    if (running->training && !running->mean && !running->var) return true;
    if (!running->mean || !running->var)
        return fn_fail(call, FASTNORM_ERROR_NULL, "running_mean and running_var %s",
                       running->training ? "must be given together"
                                         : "are required unless training");
    const fn_role role = running->training && !backward ? FN_RESULT : FN_INPUT;
    return fn_check_vector(call, running->mean, "running_mean", role, channels) &&
           fn_check_vector(call, running->var, "running_var", role, channels);
}

fastnorm_status fn_update_running(const fn_table *f64, const fastnorm_running *running,
                                  int64_t first, int64_t count, const double *mean,
                                  const double *var, const double *counts) {
    enum { RUN = 128 };
    static const double largest[] = {FLT_MAX, DBL_MAX, 65504, 0x1.fep127};
    const fastnorm_array *arrays[] = {running->mean, running->var};
    fastnorm_status warning = FASTNORM_OK;
    for (int64_t start = 0; start < count; start += RUN) {
        const int64_t run = fn_min(count - start, RUN);
        double values[2][RUN + FN_PADDING];
        char *places[2];
        for (int k = 0; k < 2; k++) {
            places[k] = (char *)arrays[k]->data + (first + start) * fn_stride(arrays[k], 0);
            f64->data.gather(values[k], places[k], fn_stride(arrays[k], 0), arrays[k]->type, run);
        }
        const fn_running_update update = {
            .running = {values[0], values[1]},
            .batch = {mean + start, var + start},
            .largest = {largest[arrays[0]->type], largest[arrays[1]->type]},
            .momentum = running->momentum,
            .counts = counts ? counts + start : NULL,
            .ddof = running->ddof};
        if (!f64->statistics.update_running(&update, run)) warning = FASTNORM_WARNING_NOT_FINITE;
        for (int k = 0; k < 2; k++)
            f64->data.scatter(places[k], fn_stride(arrays[k], 0), arrays[k]->type, values[k], run);
    }
    return warning;
}

/* A slice's channel is its number modulo the channels, since each sample may have its own slices.
 */
static void read_channels(const fn_block *block, double *to, const fastnorm_array *from) {
    const int64_t channels = from->shape[0];
    const int64_t stride = fn_stride(from, 0);
    for (int64_t i = 0, count; i < block->slices; i += count) {
        const fn_slice_run run = fn_find_slice_run(block, i);
        const int64_t first = run.first % channels;
        count = run.step == 1 ? fn_min(run.count, channels - first) : 1;
        block->f64->data.gather(to + i, (const char *)from->data + first * stride, stride,
                                from->type, count);
    }
}

void fn_read_running(fn_block *block, const fastnorm_running *running, double eps) {
    read_channels(block, block->stats.mean, running->mean);
    read_channels(block, block->stats.m2, running->var);
    fn_fill(block->stats.mean_low, 0, block->slices);
    block->f64->statistics.rstd(block->gain, block->stats.m2, 1, NULL, eps, block->slices);
}
