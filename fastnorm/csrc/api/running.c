#include "running.h"

#include <float.h>
#include <math.h>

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

static double moved(double old, double batch, double momentum) {
    return momentum == 1 ? batch : (1 - momentum) * old + momentum * batch;
}

/* One bad batch must not spoil a running value for good, nor may a type too small for it. */
static bool can_take(const fastnorm_array *running, double old, double batch, double momentum) {
    static const double largest[] = {FLT_MAX, DBL_MAX, 65504, 0x1.fep127};
    return isfinite(batch) &&
           (fabs(moved(old, batch, momentum)) <= largest[running->type] || !isfinite(old));
}

fastnorm_status fn_move_running(const fn_kernels *f64, const fastnorm_running *running,
                                int64_t first, int64_t count, const double *mean, const double *var,
                                const double *counts) {
    enum { RUN = 128 };
    const fastnorm_array *arrays[] = {running->mean, running->var};
    const double momentum = running->momentum;
    fastnorm_status warning = FASTNORM_OK;
    for (int64_t start = 0; start < count; start += RUN) {
        const int64_t run = fn_min(count - start, RUN);
        double values[2][RUN + FN_PADDING];
        char *places[2];
        for (int k = 0; k < 2; k++) {
            places[k] = (char *)arrays[k]->data + (first + start) * fn_stride(arrays[k], 0);
            f64->gather(values[k], places[k], fn_stride(arrays[k], 0), arrays[k]->type, run);
        }
        for (int64_t i = 0; i < run; i++) {
            if (counts && (counts[start + i] < 2 || counts[start + i] <= running->ddof)) continue;
            if (can_take(arrays[0], values[0][i], mean[start + i], momentum) &&
                can_take(arrays[1], values[1][i], var[start + i], momentum)) {
                values[0][i] = moved(values[0][i], mean[start + i], momentum);
                values[1][i] = moved(values[1][i], var[start + i], momentum);
            } else
                warning = FASTNORM_WARNING_NOT_FINITE;
        }
        for (int k = 0; k < 2; k++)
            f64->scatter(places[k], fn_stride(arrays[k], 0), arrays[k]->type, values[k], run);
    }
    return warning;
}
