/* The description of a norm. Each slice of a view becomes
 *
 *   y = activation((x - mean) * rstd * weight + bias),
 *
 * and a backward call finds the gradients of that. The activation is in the call's options. */
#pragma once

#include "view.h"

typedef struct {
    fn_arrays arrays;
    bool backward;
    fn_term term;         /* its input is FN_RESIDUAL or FN_GATE */
    fn_operation moments; /* FN_DEVIATIONS centres x. FN_SQUARES and FN_MAGNITUDES do not. */
    bool is_vector_norm;  /* divides by the root of a sum, or by a sum, where others take a mean */
    double eps;

    /* Optional. A forward call writes them, and a backward one reads them. Except in switchable
     * norm, `saved` holds the low part of each mean, which is what rounding took from it. */
    const fastnorm_stats *stats;

    /* These two are for a feature scaling that is described as a norm too: see fn_work. With
     * `moments` of FN_EXTREMES, it subtracts the minimum or 0, and the transform does the rest. */
    double ddof;
    const fn_transform *transform; /* optional; it replaces the activation */

    /* The rest is for batch, instance, group and switchable norm. */
    bool has_channels;
    int64_t plane_length;            /* the elements of one channel in a slice */
    bool has_sample_parameters;      /* a parameter may have the shape (N, C) */
    const fastnorm_running *running; /* optional */
} fn_norm;

/* The factor that takes a slice's sum of squares to its variance. */
static inline double fn_variance_factor(const fn_norm *norm, int64_t length) {
    return norm->is_vector_norm ? 1 : 1 / ((double)length - norm->ddof);
}

static inline fn_transform fn_transform_of(const fn_norm *norm, const fastnorm_options *options) {
    if (norm->transform) return *norm->transform;
    return (fn_transform){.function = options->activation,
                          .negative_slope = options->negative_slope};
}
