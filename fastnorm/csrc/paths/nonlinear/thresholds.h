/* The thresholds of the nonlinear path. */
#pragma once

enum {
    /* Mapping an element costs about as much as normalizing so many. */
    FN_NONLINEAR_COST = 16,
    /* A tile has at least so many columns, so that it takes whole cache lines of a row-major table.
     */
    FN_NONLINEAR_COLUMNS = 32
};
