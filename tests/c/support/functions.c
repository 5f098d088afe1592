/* The table of every function that takes arrays. */
#include "problem.h"

#define A(role) p->arrays[role]
#define AXES p->setup.axes
#define EPS p->setup.eps
#define OPTIONS (&p->setup.options)
#define STRUCT(pointer) (p->without_structs ? NULL : (pointer))
#define WINDOW STRUCT(&p->setup.window)
#define RUNNING                                                                                    \
    STRUCT((&(fastnorm_running){A(RUNNING_MEAN), A(RUNNING_VAR), p->setup.running.training,        \
                                p->setup.running.momentum, p->setup.running.ddof}))
#define DATA(role) (A(role) ? A(role)->data : NULL)
#define STATS (A(MEAN) ? &(fastnorm_stats){DATA(MEAN), DATA(VAR), DATA(RSTD), DATA(SAVED)} : NULL)
#define ROWS(role) STRUCT((A(role) ? &(fastnorm_moments){DATA(role), p->slices} : NULL))

enum {
    FORWARD = BIT(X) | BIT(Y),
    BACKWARD = FORWARD | BIT(DY),
    ADDS = BACKWARD | BIT(SUM),
    AFFINE = BIT(WEIGHT) | BIT(BIAS),
    DAFFINE = AFFINE | BIT(DWEIGHT) | BIT(DBIAS),
    SLICES = BIT(MEAN) | BIT(VAR) | BIT(RSTD) | BIT(SAVED),
    RUNS = BIT(RUNNING_MEAN) | BIT(RUNNING_VAR),
    LOGITS = BIT(MEAN_LOGITS) | BIT(VAR_LOGITS),
    DLOGITS = BIT(DMEAN_LOGITS) | BIT(DVAR_LOGITS)
};

/* Name, family, backward, required roles, optional roles, arguments. A family's first entry is its
 * plain forward call. */
/* clang-format off */
#define EVERY_FUNCTION(F) \
    F(layer_norm, LAYER, false, FORWARD, AFFINE | SLICES, \
      A(X), AXES, A(WEIGHT), A(BIAS), EPS, A(Y), STATS) \
    F(rms_norm, RMS, false, FORWARD, BIT(WEIGHT) | SLICES, \
      A(X), AXES, A(WEIGHT), EPS, A(Y), STATS) \
    F(add_layer_norm, LAYER, false, ADDS, AFFINE, \
      A(X), A(DY), AXES, A(WEIGHT), A(BIAS), EPS, A(Y), A(SUM)) \
    F(add_rms_norm, RMS, false, ADDS, BIT(WEIGHT), \
      A(X), A(DY), AXES, A(WEIGHT), EPS, A(Y), A(SUM)) \
    F(batch_norm, BATCH, false, FORWARD | RUNS, AFFINE | SLICES, \
      A(X), RUNNING, A(WEIGHT), A(BIAS), EPS, A(Y), STATS) \
    F(instance_norm, INSTANCE, false, FORWARD, AFFINE | SLICES, \
      A(X), A(WEIGHT), A(BIAS), EPS, A(Y), STATS) \
    F(group_norm, GROUP, false, FORWARD, AFFINE | SLICES, \
      A(X), p->setup.groups, A(WEIGHT), A(BIAS), EPS, A(Y), STATS) \
    F(switchable_norm, SWITCHABLE, false, FORWARD | LOGITS | RUNS, AFFINE | SLICES, \
      A(X), A(MEAN_LOGITS), A(VAR_LOGITS), RUNNING, A(WEIGHT), A(BIAS), EPS, A(Y), STATS) \
    F(local_response_norm, LRN, false, FORWARD, 0, A(X), WINDOW, A(Y)) \
    F(weight_norm, WEIGHT_NORM, false, FORWARD | BIT(WEIGHT), 0, A(X), AXES, A(WEIGHT), A(Y)) \
    F(lp_normalize, LP, false, FORWARD, 0, A(X), AXES, p->setup.p, A(Y)) \
    F(fold_batch_norm, FOLD, false, FORWARD | RUNS | BIT(FOLDED_BIAS), AFFINE | BIT(KERNEL_BIAS), \
      A(X), p->channel_axis, A(KERNEL_BIAS), RUNNING, A(WEIGHT), A(BIAS), EPS, A(Y), \
      A(FOLDED_BIAS)) \
    F(layer_norm_backward, LAYER, true, BACKWARD, DAFFINE | SLICES, \
      A(DY), A(X), AXES, A(WEIGHT), A(BIAS), EPS, STATS, A(Y), A(DWEIGHT), A(DBIAS)) \
    F(rms_norm_backward, RMS, true, BACKWARD, BIT(WEIGHT) | BIT(DWEIGHT) | SLICES, \
      A(DY), A(X), AXES, A(WEIGHT), EPS, STATS, A(Y), A(DWEIGHT)) \
    F(batch_norm_backward, BATCH, true, BACKWARD | RUNS, DAFFINE | SLICES, \
      A(DY), A(X), RUNNING, A(WEIGHT), A(BIAS), EPS, STATS, A(Y), A(DWEIGHT), A(DBIAS)) \
    F(instance_norm_backward, INSTANCE, true, BACKWARD, DAFFINE | SLICES, \
      A(DY), A(X), A(WEIGHT), A(BIAS), EPS, STATS, A(Y), A(DWEIGHT), A(DBIAS)) \
    F(group_norm_backward, GROUP, true, BACKWARD, DAFFINE | SLICES, \
      A(DY), A(X), p->setup.groups, A(WEIGHT), A(BIAS), EPS, STATS, A(Y), A(DWEIGHT), A(DBIAS)) \
    F(switchable_norm_backward, SWITCHABLE, true, BACKWARD | LOGITS | RUNS, \
      DAFFINE | DLOGITS | SLICES, \
      A(DY), A(X), A(MEAN_LOGITS), A(VAR_LOGITS), RUNNING, A(WEIGHT), A(BIAS), EPS, STATS, A(Y), \
      A(DMEAN_LOGITS), A(DVAR_LOGITS), A(DWEIGHT), A(DBIAS)) \
    F(local_response_norm_backward, LRN, true, BACKWARD, 0, A(DY), A(X), WINDOW, A(Y)) \
    F(weight_norm_backward, WEIGHT_NORM, true, BACKWARD | BIT(WEIGHT), BIT(DWEIGHT), \
      A(DY), A(X), AXES, A(WEIGHT), A(Y), A(DWEIGHT)) \
    F(lp_normalize_backward, LP, true, BACKWARD, 0, A(DY), A(X), AXES, p->setup.p, A(Y)) \
    F(mean_var, MEAN_VAR, false, BIT(X), BIT(MEAN) | BIT(VAR) | BIT(STD), \
      A(X), AXES, p->setup.scaling.ddof, A(MEAN), A(VAR), A(STD)) \
    F(moments_update, UPDATE, false, BIT(X) | BIT(MOMENTS), BIT(WEIGHT), \
      ROWS(MOMENTS), A(X), AXES, A(WEIGHT)) \
    F(moments_merge, MERGE, false, BIT(MOMENTS) | BIT(OTHER_MOMENTS), 0, \
      ROWS(MOMENTS), ROWS(OTHER_MOMENTS)) \
    F(scale, SCALE, false, FORWARD, BIT(MOMENTS), \
      A(X), AXES, STRUCT(&p->setup.scaling), ROWS(MOMENTS), A(Y)) \
    F(layer_norm_int8, QUANTIZED, false, FORWARD | BIT(SAVED), AFFINE, \
      A(X), A(WEIGHT), A(BIAS), EPS, QUANTIZATION, A(Y)) \
    F(rms_norm_int8, QUANTIZED, false, FORWARD | BIT(SAVED), BIT(WEIGHT), \
      A(X), A(WEIGHT), EPS, QUANTIZATION, A(Y)) \
    F(standardize, STANDARDIZE, false, FORWARD | AFFINE, 0, A(X), A(BIAS), A(WEIGHT), A(Y)) \
    F(unstandardize, UNSTANDARDIZE, false, FORWARD | AFFINE, 0, A(X), A(BIAS), A(WEIGHT), A(Y)) \
    F(normalize_images, IMAGES, false, FORWARD | AFFINE, 0, \
      A(X), 1, A(BIAS), A(WEIGHT), MAX_VALUE, p->setup.options.layout, A(Y)) \
    F(zscore, ZSCORE, false, FORWARD, BIT(MOMENTS), \
      A(X), AXES, p->setup.scaling.ddof, EPS, ROWS(MOMENTS), A(Y), NULL) \
    F(gated_rms_norm, GATED, false, FORWARD | BIT(GATE), BIT(WEIGHT), \
      A(X), A(GATE), AXES, A(WEIGHT), EPS, GATING, A(Y)) \
    F(gated_rms_norm_backward, GATED, true, ADDS | BIT(GATE), BIT(WEIGHT) | BIT(DWEIGHT), \
      A(DY), A(X), A(GATE), AXES, A(WEIGHT), EPS, GATING, A(Y), A(SUM), A(DWEIGHT)) \
    F(rms_norm_add, RMS_ADD, false, BACKWARD, BIT(WEIGHT), \
      A(X), A(DY), AXES, A(WEIGHT), EPS, A(Y)) \
    F(softmax, SOFTMAX, false, FORWARD, 0, A(X), AXES, p->setup.scale, A(Y)) \
    F(log_softmax, LOG_SOFTMAX, false, FORWARD, 0, A(X), AXES, p->setup.scale, A(Y)) \
    F(softmax_backward, SOFTMAX, true, BACKWARD, 0, A(DY), A(X), AXES, p->setup.scale, A(Y)) \
    F(log_softmax_backward, LOG_SOFTMAX, true, BACKWARD, 0, \
      A(DY), A(X), AXES, p->setup.scale, A(Y)) \
    F(scale_clipped, SCALE, false, FORWARD, BIT(MOMENTS), \
      A(X), AXES, STRUCT(&p->setup.scaling), ROWS(MOMENTS), CLIP, A(Y)) \
    F(zscore_clipped, ZSCORE, false, FORWARD, BIT(MOMENTS), \
      A(X), AXES, p->setup.scaling.ddof, EPS, ROWS(MOMENTS), CLIP, A(Y), NULL) \
    F(standardize_clipped, STANDARDIZE, false, FORWARD | AFFINE, 0, \
      A(X), A(BIAS), A(WEIGHT), CLIP, A(Y)) \
    F(quantile, QUANTILE, false, BIT(X) | BIT(MEAN), 0, \
      A(X), AXES, STRUCT(&(double){p->setup.percentiles[1] / 100}), 1, p->setup.scaling.method, \
      A(MEAN)) \
    F(percentile_scale, PERCENTILE_SCALE, false, FORWARD, 0, \
      A(X), AXES, PERCENTILES, RANGE, p->setup.scaling.clip ? RANGE : NULL, A(Y)) \
    F(robust_scale, ROBUST_SCALE, false, FORWARD, 0, \
      A(X), AXES, p->setup.p - 1, 0, p->setup.scaling.clip ? RANGE : NULL, A(Y)) \
    F(winsorize, WINSORIZE, false, FORWARD, 0, A(X), AXES, PERCENTILES, A(Y)) \
    F(moving_zscore, MOVING, false, FORWARD, 0, \
      A(X), FIRST_AXIS, MOVING_WINDOW, p->setup.scaling.ddof, EPS, 1, NULL, A(Y)) \
    F(moving_mean_var, MOVING, false, FORWARD | BIT(SUM), 0, \
      A(X), FIRST_AXIS, MOVING_WINDOW, p->setup.scaling.ddof, A(Y), A(SUM))
#define FIRST_AXIS (AXES ? __builtin_ctzll(AXES) : -1)
#define MOVING_WINDOW STRUCT(&p->setup.moving)
#define PERCENTILES STRUCT((&(fastnorm_interval){p->setup.percentiles[0], p->setup.percentiles[1]}))
#define CLIP (takes_clip(p) ? &(fastnorm_interval){LEAST_CLIPPED, MOST_CLIPPED} : NULL)
#define RANGE (&(fastnorm_interval){p->setup.scaling.low, p->setup.scaling.high})
#define GATING (&(fastnorm_gating){p->setup.gate_function, p->setup.gate_first})
#define QUANTIZATION STRUCT((&(fastnorm_quantization){.scales = DATA(SAVED)}))
/* clang-format on */

#define DEFINE(name, family, backward, required, optional, ...)                                    \
    static fastnorm_status name(const problem *p) { return fastnorm_##name(__VA_ARGS__, OPTIONS); }
#define ENTRY(name, family, backward, required, optional, ...)                                     \
    {#name, name, family, backward, required, optional},

EVERY_FUNCTION(DEFINE)
const function FUNCTIONS[] = {EVERY_FUNCTION(ENTRY)};
const int FUNCTION_COUNT = COUNT(FUNCTIONS);
