/* Compiles every kernel into KERNEL_TABLE, for REAL_BITS and the simd header that came before. */
#pragma once

#include "copies.h"
#include "lrn.h"
#include "map.h"
#include "sums.h"
#if REAL_BITS == 64
#include "slices.h"
#endif

const fn_table KERNEL_TABLE = {
    .panels = {REAL_TYPE, sums, map, finish_streaming, lrn, gather, scatter, spread},
#if REAL_BITS == 64
    .slices = {choose_pivots, find_moments, merge, find_rstd, find_feedback, find_coefficients,
               all_finite, accumulate},
#endif
};
