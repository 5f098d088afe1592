/* The choices that fix the bits of a softmax, which the flat function shares. */
#pragma once

#include "../../core/integers.h"
#include "../../kernels/table.h"
#include "thresholds.h"

/* Whether the float32 kernels can take this scale. */
static inline bool fn_is_f32_scale(double scale) {
    const double size = fabs(scale);
    return size == 0 || (size > 0x1p-100 && size < 0x1p100);
}

/* The length of the pieces that a row is cut into. */
static inline int64_t fn_row_piece(int64_t width, fastnorm_type real) {
    return fn_even_piece(width, FN_SOFTMAX_ROW_BYTES / fn_type_size(real), 16);
}
