/* The quantile path: exact quantiles of each column of a dense or sparse table.
 *
 * A task copies one column at a time into scratch as float64, without its NaN. Quickselect then
 * puts the wanted ranks in place. It partitions about a value from a scattered sample, near a
 * wanted rank, as in Floyd and Rivest's method. The partition is a scalar loop with no branch on
 * the values. The zeros of a sparse column are only counted. */
#pragma once

#include <stdatomic.h>

#include "../../core/work.h"

typedef struct {
    const fn_quantiles *wanted;
    const fn_target *target;
    const fn_view *view;     /* a slice for each column, in row-major order; or else: */
    const fn_sparse *matrix; /* compressed columns */
    int64_t columns;
    int64_t longest; /* the most values that a column stores */
    int64_t run;     /* the columns that a task takes at a time */
    fn_tasks tasks;
    atomic_llong next_column;
    atomic_bool has_infinity;
} fn_quantiles_job;

extern const fn_path fn_quantiles_path;
