/* Private to the row path: the state of one task, and the steps that it takes on a block of rows.
 */
#pragma once

#include "../../kernels/rows/arguments.h"
#include "../../staging/stage.h"
#include "rows.h"
#include "thresholds.h"

/* Some rows of a weight or a bias, as reals. */
typedef struct {
    char *buffer;
    char *data;         /* where in the buffer they start */
    const char *source; /* where they came from, or NULL */
    int64_t rows;
} fn_parameter_copy;

/* What a task keeps for the kernels of one precision. */
typedef struct {
    const fn_kernels *kernels;
    fn_parameter_copy parameters[2];
    char *gradient_buffers;
    fn_row_gradients gradients;
    bool has_sums; /* the gradients have been added to since they were last flushed */
} fn_row_precision;

typedef struct {
    const fn_rows_job *job;
    fn_stage stage;
    /* Retried rows sum their gradients apart, so that the order of a sum does not depend on where a
     * block ends. */
    fn_row_precision first_try, retry;
    char *intermediate; /* rows of reals between a gate or a quantizer and the norm */
    char *rescaled;     /* one row of float64 */
    fn_block measured;  /* of a statistic */
    /* One value for each row of a block. */
    fn_row_stats stats;
    double *row_weights, *row_weight_gradients;
} fn_row_worker;

/* Float64 data without gradients has nothing to keep apart, which saves scratch. */
static inline bool fn_retries_apart(const fn_rows_job *job) {
    return job->kernels != job->f64 || job->has_elementwise_gradients;
}

/* block.c: normalizes up to `count` rows along the innermost axis, and returns how many it took.
 * The gradients of row weights are added to `drow_weights`. */
int64_t fn_run_row_block(fn_row_worker *, const int64_t *offset, int64_t count,
                         double *drow_weights);

/* block.c: describes `count` rows of these matrices, which have an entry for each data operand. */
void fn_describe_rows(const fn_rows_job *, const fn_matrix *data, int64_t count, fn_rows *);

/* pass.c: runs the kernels on a block, and retries the rows that they flag. */
void fn_run_rows(fn_row_worker *, const int64_t *offset, const fn_rows *);

/* parameters.c */

/* For the rows of a block from `first` on. */
void fn_set_row_parameters(const fn_rows_job *, fn_row_precision *, const int64_t *offset,
                           int64_t first, fn_rows *);
/* Returns the partial sums that the kernel adds to. They start from zero after each flush. */
fn_row_gradients *fn_open_row_gradients(const fn_rows_job *, fn_row_precision *, const fn_rows *);
/* Adds the partial sums to these float64 sums of dweight and dbias. */
void fn_flush_row_gradients(const fn_rows_job *, fn_row_precision *, double *const *to);

static inline bool fn_is_row_width(int64_t width) {
    return width >= FN_SHORTEST_ROW && width <= FN_LONGEST_ROW;
}

/* Converted rows start on cache lines. */
enum { FN_ROW_MULTIPLE = 16 };

/* A buffer for some rows has room for padding, and for starting anywhere in a cache line. */
static inline int64_t fn_row_buffer_bytes(const fn_rows_job *job, const fn_kernels *kernels,
                                          int64_t rows) {
    return (rows * fn_round_up(job->width, FN_ROW_MULTIPLE) + 2 * FN_PADDING) *
           fn_type_size(kernels->real);
}

static inline fn_row_stats fn_row_stats_of(const fastnorm_stats *optional) {
    if (!optional) return (fn_row_stats){0};
    return (fn_row_stats){optional->mean, optional->saved, optional->var, optional->rstd};
}

static inline double *fn_optional_at(const double *optional, int64_t index) {
    return optional ? (double *)optional + index : NULL;
}

static inline fn_row_stats fn_row_stats_from(fn_row_stats s, int64_t row) {
    return (fn_row_stats){fn_optional_at(s.mean, row), fn_optional_at(s.mean_low, row),
                          fn_optional_at(s.var, row), fn_optional_at(s.rstd, row)};
}
