/* Lists each flat kernel of every instruction set. */
#include "tables.h"

#include "../built.h"

#define DECLARE(name, is_supported, caches, unused)                                                \
    fn_flat_norm_kernel fn_##name##_f32_flat_layer_norm, fn_##name##_f32_flat_rms_norm;            \
    fn_flat_norm_kernel fn_##name##_f32_flat_short_norm;                                           \
    fn_flat_softmax_kernel fn_##name##_f32_flat_softmax, fn_##name##_f64_flat_softmax;
FN_EACH_TARGET(DECLARE, )

#define ENTRY(name, is_supported, caches, kernel) fn_##name##_##kernel,
fn_flat_norm_kernel *const fn_flat_layer_norm[] = {FN_EACH_TARGET(ENTRY, f32_flat_layer_norm)};
fn_flat_norm_kernel *const fn_flat_rms_norm[] = {FN_EACH_TARGET(ENTRY, f32_flat_rms_norm)};
fn_flat_norm_kernel *const fn_flat_short_norm[] = {FN_EACH_TARGET(ENTRY, f32_flat_short_norm)};
fn_flat_softmax_kernel *const fn_flat_softmax_f32[] = {FN_EACH_TARGET(ENTRY, f32_flat_softmax)};
fn_flat_softmax_kernel *const fn_flat_softmax_f64[] = {FN_EACH_TARGET(ENTRY, f64_flat_softmax)};
