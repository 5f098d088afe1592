/* Defines the table of one target's kernels. The small kernels are static and are compiled with it.
 * The large ones are only declared here, since they may be compiled separately (see all.h). */
#pragma once

#include "../kernels/convert.h"
#include "../paths/tiled/kernel_planes.h"
#if REAL_BITS == 64
#include "../core/kernel_statistics.h"
#endif

fn_row_kernel KERNEL(rows_forward), KERNEL(rows_backward), KERNEL(one_group);
void KERNEL(gate)(const fn_gated_rows *), KERNEL(softmax)(const fn_softmax_tile *);
void KERNEL(merge_softmax)(const fn_softmax *, double *, int64_t, int64_t, int64_t);
void KERNEL(rows_through_activation)(const fn_rows *);
void KERNEL(accumulate_row_gradients)(fn_row_gradients *, int64_t);
fn_short_kernel KERNEL(short_measure), KERNEL(short_forward), KERNEL(short_backward);
fn_tile_kernel KERNEL(sums), KERNEL(map);
void KERNEL(standardize)(const fn_standardized_tile *);
bool KERNEL(lrn)(const fn_lrn_tile *);
void KERNEL(quantize)(const fn_quantized_runs *), KERNEL(split_pixels)(const fn_pixels *);
extern const fn_copy_kernels KERNEL(copies);
extern const fn_quantile_kernels KERNEL(quantiles);
extern const fn_nonlinear_kernels KERNEL(nonlinear);
extern const fn_window_kernels KERNEL(windows);

static void finish_streaming(void) { stream_fence(); }

const fn_table KERNEL_TABLE = {
    .data =
        {
            REAL_TYPE,
            HAS_HALF_LOOPS,
            KERNEL(rows_forward),
            KERNEL(rows_backward),
            KERNEL(one_group),
            KERNEL(rows_through_activation),
            KERNEL(accumulate_row_gradients),
            KERNEL(short_measure),
            KERNEL(short_forward),
            KERNEL(short_backward),
            KERNEL(sums),
            KERNEL(map),
            KERNEL(gate),
            KERNEL(softmax),
            KERNEL(standardize),
            KERNEL(planes_forward),
            KERNEL(planes_backward),
            finish_streaming,
            KERNEL(lrn),
            .gather = gather,
            scatter,
            repeat,
            multiply,
            &KERNEL(quantiles),
#if REAL_BITS == 32
            .quantize = KERNEL(quantize),
#endif
#if REAL_BITS == 32 && !defined(FEW_LOOPS)
            .split_pixels = KERNEL(split_pixels),
#endif
        },
#if REAL_BITS == 64
    .copies = &KERNEL(copies),
    .nonlinear = &KERNEL(nonlinear),
    .windows = &KERNEL(windows),
    .statistics = {choose_pivots, find_moments, merge, find_rstd, find_coefficients,
                   complete_moments, all_finite, accumulate, accumulate_f32, find_variances,
                   update_running, invert, zeros_to_ones, exponentiate, take_log1p,
                   KERNEL(merge_softmax)},
#endif
};
