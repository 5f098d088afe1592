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
    bool adds_residual;   /* x + residual is stored as FN_SUM, and normalized in place of x */
    fn_operation moments; /* FN_DEVIATIONS centres x. FN_SQUARES and FN_MAGNITUDES do not. */
    bool is_vector_norm;  /* divides by the root of a sum, or by a sum, where others take a mean */
    double eps;
    /* Optional. A forward call writes them, and a backward one reads them. Except in switchable
     * norm, `saved` holds the low part of each mean, which is what rounding took from it. */
    const fastnorm_stats *stats;

    /* The rest is for batch, instance, group and switchable norm. */
    bool has_channels;
    int64_t plane_length;            /* the elements of one channel in a slice */
    bool has_sample_parameters;      /* a parameter may have the shape (N, C) */
    const fastnorm_running *running; /* optional */
} fn_norm;

/* The factor that takes a slice's sum of squares to its variance. */
static inline double fn_variance_factor(const fn_norm *norm, int64_t length) {
    return norm->is_vector_norm ? 1 : 1 / (double)length;
}
