/* The statistics of switchable norm, and their gradients, from the moments of each plane. A plane
 * is one channel of one sample. A variance that is out of float64's range is held as minus its
 * root, as in kernels/rescaling.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The sources of the statistics that are mixed. */
enum { FN_INSTANCE, FN_LAYER, FN_BATCH, FN_SOURCES };

typedef struct {
    double sum, lost;
} fn_total;

/* The pooled statistics of one sample's planes, as in layer norm, or of one channel's, as in batch
 * norm. The mean is origin + origin_low + offset. */
typedef struct {
    double origin, origin_low, offset, var;
    fn_total dmean, dvar;           /* the gradients that each of its planes receives */
    double largest_rstd, least_std; /* among its planes, in a backward call */
} fn_pool;

typedef struct {
    int64_t samples, channels;
    double length, ddof; /* of each plane */
    int sources;         /* 2 leaves the batch out */
    bool fixed_batch;    /* the caller sets the batch pools, from running statistics */
    double mean_share[FN_SOURCES], var_share[FN_SOURCES];
    fn_pool *layers, *batches;
    /* One value for each plane: its own moments, and the mixed ones. */
    double *own_mean, *own_mean_low, *own_var, *mean, *mean_low, *var, *rstd;
    /* Two more such arrays, which serve one purpose after another. */
    union {
        struct {
            double *sum, *dot; /* the sums of FN_GRADIENTS, which fn_mix_backward takes */
        };
        struct {
            double *dmean, *dvar; /* meanwhile, the gradients of the mixed moments */
        };
        struct {
            double *dx_intercept, *dx_slope; /* what fn_mix_backward returns */
        };
        struct {
            double *batch_mean, *batch_var; /* of each channel, in a forward call */
        };
    };
} fn_mixture;

/* The pools to compute from the planes: those of the samples, and then those of the channels. */
int64_t fn_count_pools(const fn_mixture *);
void fn_fill_pool(const fn_mixture *, int64_t index);
/* Fills `mean`, `mean_low` and `var` of a run of planes. */
void fn_mix_statistics(const fn_mixture *, int64_t first, int64_t end);
void fn_mix_backward(const fn_mixture *, double *dmean_logits, double *dvar_logits);
