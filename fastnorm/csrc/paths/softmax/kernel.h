/* The softmax kernel. kernel_arguments.h has its contract.
 *
 * With e = exp(scale * (x - maximum)) and y = e / sum(e), it stores y or its logarithm. Backward,
 *
 *   dx = scale * y * (dy - sum(dy * y)),  or for the logarithm  dx = scale * (dy - y * sum(dy)).
 *
 * Only the logarithm's sum(dy) can overflow, and there is no retry. NaN and +inf make e NaN, and so
 * spoil the sum. */
#pragma once

#include "kernel_columns.h"
#include "kernel_rows.h"

void KERNEL(softmax)(const fn_softmax_tile *given) {
    const fn_softmax_tile t = *given; /* a copy, which no store can alias */
    FN_ASSERT(t.rows > 0 && t.width > 0 && t.x.type == REAL_TYPE && (t.measures || t.stores));
    FN_ASSERT((!t.stores || t.y.type == REAL_TYPE) && t.pitch % VECTOR_BYTES == 0);
    const split_scale scale = split_up(t.softmax.scale);
    if (t.by_row)
        softmax_of_rows(&t, scale);
    else
        softmax_of_columns(&t, scale);
}

#if REAL_BITS == 64
INLINE vec total_of_piece(const double *piece, int64_t pitch, vec maximum, split_scale scale) {
    return rescaled_total(vload(piece + FN_SOFTMAX_TOTAL * pitch), vload(piece), maximum, scale);
}

void KERNEL(merge_softmax)(const fn_softmax *softmax, double *sums, int64_t pitch, int64_t slices,
                           int64_t pieces) {
    const split_scale scale = split_up(softmax->scale);
    const int64_t next = FN_SOFTMAX_SUMS * pitch;
    for (double *first = sums; first < sums + slices; first += LANES) {
        vec maximum = splat(LOWEST);
        for (int64_t i = 0; i < pieces; i++) maximum = vmax(vload(first + i * next), maximum);
        vec total = {0};
        vec compensation = {0};
        for (int64_t i = 0; i < pieces; i++)
            add_compensated(&total, &compensation,
                            total_of_piece(first + i * next, pitch, maximum, scale));
        vec of_dy = {0};
        compensation = splat(0);
        for (int64_t i = 0; softmax->backward && i < pieces; i++) {
            const double *piece = first + i * next;
            const vec share = total_of_piece(piece, pitch, maximum, scale) / total;
            const vec weight = softmax->logarithm ? splat(1) : zero_unless(total != 0, share);
            add_compensated(&of_dy, &compensation,
                            vload(piece + FN_SOFTMAX_OF_DY * pitch) * weight);
        }
        vstore(first + FN_SOFTMAX_MAXIMUM * pitch, maximum);
        vstore(first + FN_SOFTMAX_TOTAL * pitch, total);
        vstore(first + FN_SOFTMAX_OF_DY * pitch, of_dy);
    }
}
#endif
