/* The contract of the row kernels, whose slices are rows of adjacent elements.
 *
 * A kernel does ordinary rows only. If a row would overflow or underflow its type,
 * the kernel flags it for a retry (see core/retry.h). It then leaves that row's y, dweight and
 * dbias untouched. The row's other outputs may hold anything until the retry. */
#pragma once

#include "../table.h"

enum {
    /* From this length on, the stores of a row of reals are aligned. */
    FN_LONG_ROW_BYTES = 1536,
    /* A kernel takes a group of rows at a time. It stays in the first-level cache between its two
     * passes, and has at most so many rows and bytes unless a single row is longer. */
    FN_MOST_GROUP_ROWS = 16,
    FN_GROUP_BYTES = 12288
};

/* Arrays with a value for each row. A forward kernel fills those that are not NULL, except for
 * FN_EXTREMES. A backward one reads `rstd`, and for FN_DEVIATIONS also `mean` and the optional
 * `mean_low`. */
typedef struct {
    double *mean;
    double *mean_low; /* what rounding took from the mean */
    double *var, *rstd;
} fn_row_stats;

/* The partial sums of dweight and dbias. Each array is scratch with a real for each position, and
 * starts as zeros. After `accumulate_row_gradients` the sums are in `totals`, which is NULL for a
 * gradient that is not wanted. */
struct fn_row_gradients {
    void *subtotals[2], *totals[2];
    int64_t pending_rows; /* that are in the subtotals, but not yet in the totals */
};

/* A weight and a bias, each optional, with an element for each position. Row i of the data takes
 * row (phase + i) % period of each, as when every attention head has its own. A bias of a half type
 * needs a weight. */
typedef struct {
    const char *data[2];
    int64_t stride[2]; /* the bytes from row to row; 0 if all rows share one */
    int64_t period, phase;
    fastnorm_type type;
} fn_row_parameters;

struct fn_rows {
    fn_operation moments;          /* FN_DEVIATIONS, FN_SQUARES, FN_MAGNITUDES or FN_EXTREMES */
    const fn_transform *transform; /* the backward kernel does not read it */
    int64_t count, width;
    /* fn_has_row_loops says which types these may have. y may be an input. Without y, a forward
     * kernel only measures. */
    fn_matrix x, dy, y;
    /* Only the forward kernel reads these. `term_input` is the residual or the gate. Under
     * FN_RESIDUAL_FIRST it stores `sum`, even in flagged rows. */
    fn_term term;
    fn_matrix term_input, sum;
    bool streams_sum; /* under FN_STREAM, the sum may bypass the cache too */
    /* Optional, for a float32 kernel whose y is of float32 and has no data: the results are
     * quantized into dense rows. It says where the first row goes. */
    const fn_quantized_runs *quantized;
    /* Under FN_GATE_FIRST, `streams_sum` or `quantized`: fn_row_scratch_bytes of it. */
    char *scratch;
    fn_row_parameters parameters; /* a bias needs FN_DEVIATIONS */
    fn_cache_policy cache_policy;
    /* var = variance_factor * the sum of squared deviations, and rstd = 1 / sqrt(var + eps). For
     * FN_MAGNITUDES, rstd is 1 over their sum. */
    double variance_factor, eps;
    fn_row_stats stats;
    const double *row_weights;    /* optional scratch, with one weight for each row */
    double *row_weight_gradients; /* optional scratch, which a backward kernel fills */
    fn_row_gradients *gradients;  /* optional */
    bool is_last_try;  /* a float64 kernel then flags nothing, and a row out of range gives NaN */
    bool *needs_retry; /* a flag for each row; a backward kernel skips those that are set already */
};

/* Whether these types are all `real`, but for any that are of one half type. */
static inline bool fn_is_row_mix(const fn_kernels *kernels, fastnorm_type x, fastnorm_type y,
                                 fastnorm_type parameters) {
    const fastnorm_type real = kernels->real;
    const fastnorm_type half = x != real ? x : y != real ? y : parameters;
    return fn_is_native(kernels, half) && (y == real || y == half) &&
           (parameters == real || parameters == half);
}

/* Whether a forward kernel does nothing to its results after the weight and the bias. Only then can
 * x, y and the parameters have any mix of types. */
static inline bool fn_stores_plainly(const fn_rows *r) {
    return r->transform->function == FASTNORM_IDENTITY && r->term.kind != FN_RESIDUAL_LAST &&
           r->term.kind != FN_GATE_LAST;
}

/* Whether a kernel has a loop that adds these types. */
static inline bool fn_adds_rows(const fn_kernels *kernels, fastnorm_type x, fastnorm_type residual,
                                fastnorm_type sum) {
    return fn_is_native(kernels, x) && residual == sum && (sum == x || sum == kernels->real);
}

/* Whether the kernels take the arrays in these types. They always do if all are `real`. */
static inline bool fn_has_row_loops(const fn_kernels *kernels, const fn_rows *r, bool backward) {
    const fn_term_kind term = r->term.kind;
    if (term && term != FN_RESIDUAL_FIRST && r->term_input.type != r->x.type) return false;
    const fastnorm_type x = term == FN_RESIDUAL_FIRST ? r->sum.type : r->x.type;
    if (backward)
        return fn_is_native(kernels, x) && r->dy.type == x && r->y.type == x &&
               ((!term && !r->transform->function) || x == kernels->real);
    if (!r->y.data && !r->quantized) return fn_is_native(kernels, x) || x == FASTNORM_F32;
    if (fn_stores_plainly(r)) return fn_is_row_mix(kernels, x, r->y.type, kernels->real);
    return fn_is_native(kernels, x) && r->y.type == x;
}

/* How many rows of this many bytes make a group. */
static inline int fn_group_rows(int64_t row_bytes) {
    int rows = FN_MOST_GROUP_ROWS;
    while (rows > 1 && rows * row_bytes > FN_GROUP_BYTES) rows /= 2;
    return rows;
}

/* Scratch for a group, which has padding and may start anywhere in a cache line. */
static inline int64_t fn_group_scratch_bytes(int64_t rows, int64_t row_bytes) {
    return (rows * row_bytes + 3 * 64) & -64;
}

/* A single long row may wait for the next, so that needs two. */
static inline int64_t fn_row_scratch_bytes(int64_t count, int64_t row_bytes) {
    const int64_t rows = fn_group_rows(row_bytes);
    if (rows == 1) return (count > 1 ? 2 : 1) * fn_group_scratch_bytes(1, row_bytes);
    return fn_group_scratch_bytes(rows < count ? rows : count, row_bytes);
}
