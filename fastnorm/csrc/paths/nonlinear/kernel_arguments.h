/* The contract of the nonlinear kernels, which compute in float64. */
#pragma once

#include "../../kernels/table.h"
#include "../../private.h"

/* Adjacent float64 of one column, at any address. `y` may be `x`. */
typedef struct {
    const char *x;
    char *y;
    int64_t count;
} fn_column_run;

/* What the search for a power knows about a column. */
typedef struct {
    bool is_box_cox, standardizes;
    fastnorm_type type; /* of the values, and so of their results if it is a float type */
    double *logs;       /* padded scratch, with the logarithm of each value that is not NaN */
    int64_t count;
    double least, greatest; /* of the values */
} fn_power_column;

struct fn_nonlinear_kernels {
    void (*map_quantiles)(const fn_quantile_map *, int64_t column, fn_column_run);
    /* Returns whether some number became NaN. */
    bool (*apply_power)(fn_power, bool is_box_cox, bool inverse, fn_column_run);
    /* Adds a run of values to a column. */
    void (*add_logarithms)(fn_power_column *, const char *x, int64_t count);
    fn_power (*fit_power)(const fn_power_column *);
};
