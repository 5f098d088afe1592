/* The kernels of the flat functions, indexed by fn_chosen_isa. Each has an array of its own, so
 * that a linker can drop those that a program does not call. */
#pragma once

#include "../../kernels/flat.h"
#include "../isa.h"

extern fn_flat_norm_kernel *const fn_flat_layer_norm[], *const fn_flat_rms_norm[];
extern fn_flat_norm_kernel *const fn_flat_short_norm[];
extern fn_flat_softmax_kernel *const fn_flat_softmax_f32[], *const fn_flat_softmax_f64[];

static inline fn_flat_norm_kernel *fn_flat_norm_kernel_for(int32_t isa, fn_operation moments,
                                                           bool by_row) {
    if (__builtin_expect(!by_row, false)) return fn_flat_short_norm[isa];
    return (moments == FN_DEVIATIONS ? fn_flat_layer_norm : fn_flat_rms_norm)[isa];
}
