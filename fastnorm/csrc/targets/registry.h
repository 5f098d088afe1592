/* The table of one target's kernels. The small ones are compiled with it. */
#pragma once

#include "../kernels/convert.h"
#include "../paths/tiled/kernel_planes.h"
#if REAL_BITS == 64
#include "../core/kernel_statistics.h"
#endif

fn_row_kernel KERNEL(rows_forward), KERNEL(rows_backward);
bool KERNEL(token)(const fn_rows *);
void KERNEL(rows_through_activation)(const fn_rows *);
void KERNEL(settle_row_gradients)(fn_row_gradients *, int64_t);
fn_short_kernel KERNEL(measure_shorts), KERNEL(shorts_forward), KERNEL(shorts_backward);
fn_panel_kernel KERNEL(sums), KERNEL(map);
bool KERNEL(lrn)(const fn_lrn_panel *);
void KERNEL(quantize)(const fn_runs *), KERNEL(split_pixels)(const fn_pixels *);
extern const fn_moves KERNEL(moves);

static void finish_streaming(void) { stream_fence(); }

const fn_table KERNEL_TABLE = {
    .panels =
        {
            REAL_TYPE,
            TAKES_HALVES,
            KERNEL(rows_forward),
            KERNEL(rows_backward),
            KERNEL(token),
            KERNEL(rows_through_activation),
            KERNEL(settle_row_gradients),
            KERNEL(measure_shorts),
            KERNEL(shorts_forward),
            KERNEL(shorts_backward),
            KERNEL(sums),
            KERNEL(map),
            KERNEL(planes_forward),
            KERNEL(planes_backward),
            finish_streaming,
            KERNEL(lrn),
            .gather = gather,
            scatter,
            spread,
            multiply,
#if REAL_BITS == 32
            .quantize = KERNEL(quantize),
#endif
#if REAL_BITS == 32 && !defined(FEW_LOOPS)
            .split_pixels = KERNEL(split_pixels),
#endif
        },
#if REAL_BITS == 64
    .moves = &KERNEL(moves),
    .slices = {choose_pivots, find_moments, merge, find_rstd, find_coefficients, all_finite,
               accumulate, accumulate_singles, find_spreads, invert, zeros_to_ones, exponentiate,
               take_log1p},
#endif
};
