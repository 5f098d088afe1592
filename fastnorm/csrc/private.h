/* The calls that only the Python package needs. They follow the rules of fastnorm.h,
 * but are not API: they may change, and no library exports them. */
#pragma once

#include <stdbool.h>

#include "fastnorm.h"

/* Finds the minimum and the maximum of a whole array, under the call's NaN policy. */
fastnorm_status fn_extremes(const fastnorm_array *x, double *least, double *greatest,
                            const fastnorm_options *);

/* y = x / divisors, clipped to [low, high], for a matrix x. There is a divisor for each column. If
 * `divisors` is NULL, each row is divided by its largest magnitude. */
fastnorm_status fn_divide(const fastnorm_array *x, const double *divisors, double low, double high,
                          const fastnorm_array *y, const fastnorm_options *);

/* fastnorm_zscore by fitted moments, given each slice's standard deviation too. Taking the roots
 * anew would cost more than scaling a few samples does. */
fastnorm_status fn_zscore_by_std(const fastnorm_array *x, uint64_t axes, const fastnorm_moments *,
                                 const double *std, const fastnorm_interval *clip,
                                 const fastnorm_array *y, const fastnorm_options *);

/* A matrix in compressed rows or columns, as SciPy's CSR and CSC are. A segment is one such row or
 * column, and `starts` is SciPy's `indptr`. */
typedef struct {
    bool by_row;
    int64_t rows, columns, capacity; /* the last is the length of `values` and `indices` */
    void *values;
    const void *indices, *starts;
    bool has_float32, has_int32_indices; /* or else float64, and int64 */
} fn_sparse;

enum { FN_HAS_NAN = 1, FN_HAS_INFINITY = 2, FN_HAS_DUPLICATES = 4 };

/* Checks the structure, and sets `findings` to the bits above. The calls below need a matrix that
 * has passed. */
fastnorm_status fn_survey_sparse(const fn_sparse *, int32_t *findings, const fastnorm_options *);

/* Sets the moments of each column without NaN. `has_nan` is the survey's finding. `weights` is
 * optional, with one for each row, and a row of weight 0 is left out of the extremes too. */
fastnorm_status fn_sparse_moments(const fn_sparse *, bool has_nan, const double *weights,
                                  const fastnorm_moments *, const fastnorm_options *);

/* The linear quantiles of compressed columns, without NaN. `result` has a row for each of `q`. */
fastnorm_status fn_sparse_quantiles(const fn_sparse *, const double *q, int64_t count,
                                    bool skips_implicit_zeros, double *result,
                                    const fastnorm_options *);

/* Arrays of the matrix's own types. `values` may be the old ones, and `indices` is optional. */
typedef struct {
    void *values, *indices;
} fn_new_entries;

/* Divides each column by its scale, or multiplies it, and clips it to [-limit, limit]. */
fastnorm_status fn_scale_sparse(const fn_sparse *, const double *scales, bool multiplies,
                                double limit, fn_new_entries to, const fastnorm_options *);

/* Divides each segment by its norm of order `p`: 1, 2, or 0 for the largest magnitude. */
fastnorm_status fn_normalize_sparse(const fn_sparse *, int32_t p, fn_new_entries to,
                                    const fastnorm_options *);

/* ---- QuantileTransformer and PowerTransformer ------------------------------------------------ */

/* These take a matrix, and keep its NaN. */

/* Maps each column's quantiles to the references, and interpolates between them. */
typedef struct {
    const double *quantiles;  /* a row for each column of x. Each ascends, or is all NaN. */
    const double *references; /* ascending, from 0 to 1 */
    int64_t count;            /* of those, at least 1 */
    bool is_normal;           /* the result is the normal distribution's quantile of that */
    bool inverse;
} fn_quantile_map;

fastnorm_status fn_map_quantiles(const fastnorm_array *x, const fn_quantile_map *,
                                 const fastnorm_array *y, const fastnorm_options *);

/* The same for the stored values of compressed columns. */
fastnorm_status fn_map_sparse_quantiles(const fn_sparse *, const fn_quantile_map *,
                                        fn_new_entries to, const fastnorm_options *);

/* The Yeo-Johnson or Box-Cox transform of one column, less a mean and over a scale. Those are
 * measured from a pivot, which paths/nonlinear/kernel_power.h explains. With a pivot of 0 they
 * apply to the transform itself. */
typedef struct {
    double exponent, pivot, mean, scale;
} fn_power;

/* Finds each column's exponent by maximum likelihood. x must be finite, and for Box-Cox positive.
 * Results that will not be standardized allow fewer exponents. */
fastnorm_status fn_fit_powers(const fastnorm_array *x, bool is_box_cox, bool standardizes,
                              fn_power *powers, const fastnorm_options *);

/* It gives FASTNORM_WARNING_NOT_FINITE if some value had no inverse, and became NaN. */
fastnorm_status fn_apply_powers(const fastnorm_array *x, bool is_box_cox, const fn_power *powers,
                                bool inverse, const fastnorm_array *y, const fastnorm_options *);

/* ---- Slices of 8 or 16 bits that come in pieces ---------------------------------------------- */

/* Histograms are dense, with a count for each slice and each pattern of bits. Empty slices leave
 * them as they were. */
fastnorm_status fn_count_values(const fastnorm_array *x, uint64_t axes, int64_t *histograms,
                                const fastnorm_options *);

/* The calls of fastnorm.h, with the quantiles of optional histograms in place of those of x. */
fastnorm_status fn_quantile(const int64_t *histograms, const fastnorm_array *x, uint64_t axes,
                            const double *q, int64_t count, int32_t method,
                            const fastnorm_array *result, const fastnorm_options *);
fastnorm_status fn_percentile_scale(const int64_t *histograms, const fastnorm_array *x,
                                    uint64_t axes, const fastnorm_interval *percentiles,
                                    const fastnorm_interval *range, const fastnorm_interval *clip,
                                    const fastnorm_array *y, const fastnorm_options *);
fastnorm_status fn_robust_scale(const int64_t *histograms, const fastnorm_array *x, uint64_t axes,
                                int32_t spread, int32_t unit_variance,
                                const fastnorm_interval *clip, const fastnorm_array *y,
                                const fastnorm_options *);
fastnorm_status fn_winsorize(const int64_t *histograms, const fastnorm_array *x, uint64_t axes,
                             const fastnorm_interval *percentiles, const fastnorm_array *y,
                             const fastnorm_options *);

/* ---- Series that come in pieces -------------------------------------------------------------- */

/* These take expanding and exponential windows. Moments are dense, with one for each series. */

/* The moments of a run of one series, by the weights at its end. */
typedef struct {
    double count, weight;
    /* The decay over the whole run, divided by `weight`. Times the weight of an earlier run, it
     * gives that run's weight relative to this one. It is kept as a ratio because both parts
     * underflow in a long gap. A run without values has just its decay here. */
    double earlier_ratio;
    /* For weights that decay: the biased variance over this is the unbiased one. */
    double unbiased_divisor;
    double mean, mean_low;
    double std; /* biased */
} fn_series_moments;

/* `axis` must not be empty. */
fastnorm_status fn_measure_series(const fastnorm_array *x, int32_t axis,
                                  const fastnorm_moving_window *, fn_series_moments *totals,
                                  const fastnorm_options *);

/* Adds the moments of a later run of so many steps to `earlier`. */
fastnorm_status fn_append_series(fn_series_moments *earlier, const fn_series_moments *later,
                                 int64_t series, int64_t steps, const fastnorm_moving_window *,
                                 const fastnorm_options *);

/* fastnorm_moving_mean_var and fastnorm_moving_zscore, after optional earlier values. */
fastnorm_status fn_continue_mean_var(const fn_series_moments *earlier, const fastnorm_array *x,
                                     int32_t axis, const fastnorm_moving_window *, double ddof,
                                     const fastnorm_array *mean, const fastnorm_array *var,
                                     const fastnorm_options *);
fastnorm_status fn_continue_zscore(const fn_series_moments *earlier, const fastnorm_array *x,
                                   int32_t axis, const fastnorm_moving_window *, double ddof,
                                   double eps, int32_t with_std, const fastnorm_interval *clip,
                                   const fastnorm_array *y, const fastnorm_options *);
