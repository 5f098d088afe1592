/* Lists each flat kernel of every instruction set. */
#include "tables.h"

#include "../built.h"

#define SYMBOL(name, is_supported, caches, kernel) fn_##name##_##kernel,

/* Declares the kernels, and then the array of them. */
#define TABLE(type, table, kernel)                                                                 \
    type FN_EACH_TARGET(SYMBOL, kernel) *const table[] = {FN_EACH_TARGET(SYMBOL, kernel)}

TABLE(fn_flat_norm_kernel, fn_flat_layer_norm, f32_flat_layer_norm);
TABLE(fn_flat_norm_kernel, fn_flat_rms_norm, f32_flat_rms_norm);
TABLE(fn_flat_norm_kernel, fn_flat_short_norm, f32_flat_short_norm);
TABLE(fn_flat_softmax_kernel, fn_flat_softmax_f32, f32_flat_softmax);
TABLE(fn_flat_softmax_kernel, fn_flat_softmax_f64, f64_flat_softmax);
