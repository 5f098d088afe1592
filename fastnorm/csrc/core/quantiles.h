/* The description of the quantiles that are wanted of each slice. */
#pragma once

#include "view.h"

typedef struct {
    const double *q; /* from 0 to 1, in any order */
    int64_t count;
    int32_t method;
    bool omits_nan;
    /* Optional, for each slice: the quantiles are then those of |x - centre|. */
    const double *centres;
    bool skips_implicit_zeros; /* of a sparse matrix */
    /* Optional: private.h describes histograms. The first are read in place of the data. The second
     * receive those of the data, in place of a result. */
    const int64_t *histograms;
    int64_t *counted;
    /* Dense, with a row for each q, and in it a value for each slice. */
    void *result;
    fastnorm_type type;
} fn_quantiles;
