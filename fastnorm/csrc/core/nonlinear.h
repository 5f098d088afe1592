/* The description of a nonlinear map of each column of a table, or of the fit of one. private.h
 * explains the arguments. */
#pragma once

#include "../private.h"

typedef struct {
    /* One of these three. */
    const fn_quantile_map *quantile_map;
    const fn_power *powers;
    fn_power *fitted_powers;

    bool is_box_cox, standardizes, inverse; /* for powers */
    fn_new_entries to;                      /* for a sparse matrix */
} fn_nonlinear;
