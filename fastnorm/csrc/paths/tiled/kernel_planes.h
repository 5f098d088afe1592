/* Which tiles the plane kernels take. Those kernels handle tiles whose segments are rows, such as
 * the planes of an NCHW image, with the loops of the row kernels. The driver supplies the
 * pivots and the coefficients, since a slice may span many rows and many tiles. */
#pragma once

#include "../../kernels/load_store.h"

bool KERNEL(planes_forward)(const fn_tile *summed, const fn_tile *stored);
bool KERNEL(planes_backward)(const fn_tile *summed, const fn_tile *stored);

enum { MIXED_TYPES = -1 };

/* The type shared by the matrices that the operation uses, or MIXED_TYPES. */
INLINE int tile_type(const fn_tile *p) {
    const fn_matrix *other = p->operation == FN_ADD      ? &p->residual
                             : fn_reads_dy(p->operation) ? &p->dy
                                                         : &p->x;
    const bool agree =
        other->type == p->x.type && (!fn_stores(p->operation) || p->y.type == p->x.type);
    return agree ? p->x.type : MIXED_TYPES;
}

/* Whether the row loops implement the tile's operation and transform. */
INLINE bool has_row_loop(const fn_tile *p) {
    const fn_transform *f = p->transform;
    switch (p->operation) {
    case FN_DEVIATIONS:
    case FN_SQUARES:
    case FN_MAGNITUDES: return p->by_row;
    case FN_APPLY: return p->by_row && fn_is_activation(f->function);
    case FN_GRADIENTS: return p->by_row && f->function == FASTNORM_IDENTITY && !p->frequencies.data;
    case FN_DX:
        return p->by_row && f->function == FASTNORM_IDENTITY && f->dx_term == FN_DX_BY_DEVIATION;
    default: return false;
    }
}

/* Whether the row loops can take these tiles, either of which may be NULL. Two tiles must have the
 * same width and strides. */
INLINE bool takes_planes(const fn_tile *summed, const fn_tile *stored) {
    FN_ASSERT(summed || stored);
    FN_ASSERT(!summed || !stored || (!stored->weight.data && !stored->bias.data));
    if (summed && stored &&
        (summed->width != stored->width || summed->x.stride != stored->x.stride ||
         summed->dy.stride != stored->dy.stride))
        return false;
    /* The float64 kernels can sum the moments of float32 too. */
    const bool widens = summed && summed->x.type == FASTNORM_F32 && !fn_reads_dy(summed->operation);
    return (!summed || (has_row_loop(summed) && (widens || is_native(tile_type(summed))))) &&
           (!stored || (has_row_loop(stored) && is_native(tile_type(stored))));
}

INLINE real coefficient(const fn_tile *p, int which, int64_t row) {
    return ((const real *)(p->coefficients + which * p->pitch))[row];
}
