/* A bad argument gives its status and a sentence, and nothing is written. */
#include <math.h>
#include <string.h>

#include "support/problem.h"

static void expect_refusal(problem *p, fastnorm_status expected, const char *fault) {
    char detail[FASTNORM_DETAIL_BYTES] = "";
    p->setup.options.detail = detail;
    const uint64_t before = digest(p, EVERY_ROLE);
    const fastnorm_status status = run(p);
    CHECK(status == expected, "%s with %s: %d, %s", p->function->name, fault, status, detail);
    CHECK(digest(p, EVERY_ROLE) == before, "%s with %s", p->function->name, fault);
    /* Options of an unknown size cannot be trusted to hold `detail`. */
    CHECK(*detail || p->setup.options.size, "%s with %s", p->function->name, fault);
    free_problem(p);
}

#define REFUSED(status, ...)                                                                       \
    do {                                                                                           \
        problem *p = make_problem(f, usual_setup(FASTNORM_F32, FASTNORM_NCHW, 2, 6, 5));           \
        __VA_ARGS__;                                                                               \
        expect_refusal(p, FASTNORM_ERROR_##status, #__VA_ARGS__);                                  \
    } while (0)

static void spoil_array(const function *f, role r) {
    static const int64_t huge_strides[] = {INT64_MIN, INT64_MIN, INT64_MIN};
    if (f->required & BIT(r)) REFUSED(NULL, p->arrays[r] = NULL);
    if (r >= MOMENTS) {
        REFUSED(NULL, p->buffers[r].array.data = NULL);
        REFUSED(SHAPE, p->slices = INT64_MAX);
    }
    if (r >= MEAN && !has_typed_statistics(f->family)) return;
    REFUSED(NULL, p->buffers[r].array.data = NULL);
    REFUSED(NULL, p->buffers[r].array.shape = NULL);
    REFUSED(TYPE, p->buffers[r].array.type = FASTNORM_BOOL + 1);
    REFUSED(TYPE, p->buffers[r].array.type = -1);
    REFUSED(SHAPE, p->buffers[r].array.rank = FASTNORM_MAX_RANK + 1);
    REFUSED(SHAPE, p->buffers[r].array.rank = -1);
    REFUSED(SHAPE, p->buffers[r].shape[0] = INT64_MAX);
    REFUSED(SHAPE, p->buffers[r].shape[0] = -1);
    REFUSED(SHAPE, p->buffers[r].array.strides = huge_strides);
    if (r > SUM) REFUSED(TYPE, p->buffers[r].array.type += FASTNORM_SWAPPED);
    if (r != X) REFUSED(SHAPE, p->buffers[r].shape[0]++);
    if (r == X) REFUSED(SHAPE, p->buffers[r].shape[0] = p->buffers[r].shape[1] = INT64_C(1) << 32);
    if (r == Y) REFUSED(TYPE, p->buffers[r].array.type = FASTNORM_I32);
}

static void spoil_options(const function *f) {
    REFUSED(VALUE, p->setup.options.size = 1);
    REFUSED(VALUE, p->setup.options.size = offsetof(fastnorm_options, negative_slope));
    REFUSED(VALUE, p->setup.options.layout = FASTNORM_NHWC + 1);
    REFUSED(VALUE, p->setup.options.threads = -1);
    REFUSED(VALUE, p->setup.options.threads = 1025);
    REFUSED(VALUE, p->setup.options.activation = -1);
    REFUSED(VALUE,
            p->setup.options.activation = f->family <= SWITCHABLE ? FASTNORM_LEAKY_RELU + 1 : 1);
    REFUSED(VALUE,
            p->setup.options.nan_policy = f->family >= MEAN_VAR ? FASTNORM_NAN_RAISE + 1 : 1);
    REFUSED(WORKSPACE, p->setup.options.workspace_bytes = query_workspace(p) - 1,
            p->setup.options.workspace = guarded(WORKSPACE_SLOT, 0, BEFORE_GUARD));
}

static void spoil_scalars(const function *f) {
    const family is = f->family;
    if (is <= SWITCHABLE || is == FOLD || is == QUANTIZED || is == ZSCORE || is == GATED ||
        is == RMS_ADD)
        REFUSED(VALUE, p->setup.eps = NAN);
    if (is <= RMS || (is >= WEIGHT_NORM && is <= LOG_SOFTMAX) || (is >= MOVING && is != MERGE))
        REFUSED(SHAPE, p->setup.axes = FASTNORM_AXIS(63));
    if (f->required & (BIT(RUNNING_MEAN) | BIT(MOMENTS)) || is == LRN || is == QUANTIZED ||
        is == SCALE || is == QUANTILE || is == PERCENTILE_SCALE || is == WINSORIZE || is == MOVING)
        REFUSED(NULL, p->without_structs = true);
    if (is == BATCH || is == SWITCHABLE) REFUSED(VALUE, p->setup.running.momentum = 2);
    if (is == GROUP) REFUSED(VALUE, p->setup.groups = 4);
    if (is == LP) REFUSED(VALUE, p->setup.p = 3);
    if (is == GATED) REFUSED(VALUE, p->setup.gate_function = FASTNORM_GATE_SIGMOID + 1);
    if (is == SOFTMAX || is == LOG_SOFTMAX) REFUSED(VALUE, p->setup.scale = INFINITY);
    if (is == LRN) REFUSED(VALUE, p->setup.window.before = -1);
    if (is == MOVING) REFUSED(VALUE, p->setup.moving.length = 0);
    if (is == MOVING) REFUSED(VALUE, p->setup.moving.kind = FASTNORM_ALPHA + 1);
    if (is == MOVING) REFUSED(VALUE, p->setup.moving.kind = FASTNORM_SPAN);
    if (is == FOLD) REFUSED(SHAPE, p->channel_axis = 3);
    if (is == SCALE) REFUSED(VALUE, p->setup.scaling.method = SCALING_METHODS);
    if (is == QUANTILE) REFUSED(VALUE, p->setup.scaling.method = FASTNORM_MIDPOINT + 1);
    if (is == QUANTILE || is == PERCENTILE_SCALE || is == WINSORIZE)
        REFUSED(VALUE, p->setup.percentiles[1] = 101);
    if (is == ROBUST_SCALE) REFUSED(VALUE, p->setup.p = 3);
    if (is == ROBUST_SCALE) REFUSED(VALUE, p->setup.scaling.clip = 1, p->setup.scaling.low = NAN);
    if (is == UPDATE) REFUSED(VALUE, *(float *)element(p, WEIGHT, 4) = -1);
    if (is >= MEAN_VAR && is != MERGE)
        REFUSED(NAN, p->setup.options.nan_policy = FASTNORM_NAN_RAISE,
                *(float *)element(p, X, p->count - 1) = NAN);
}

int main(void) {
    const char *isa = getenv("FASTNORM_ISA");
    FOR_EACH_FUNCTION(f) {
        if (isa && !strcmp(isa, "unknown")) {
            REFUSED(ISA, (void)p);
            continue;
        }
        for (role r = 0; r < ROLES; r++)
            if ((f->required | f->optional) & BIT(r)) spoil_array(f, r);
        spoil_options(f);
        spoil_scalars(f);
    }
    return 0;
}
