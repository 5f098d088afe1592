/* Runs the `sums` or the `map` kernel on a tile without a mask. What the kernel cannot use in place
 * is staged, in pieces that fit the buffers. */
#pragma once

#include "stage.h"

static inline fn_tile_kernel *fn_kernel_for(const fn_kernels *kernels, const fn_tile *tile) {
    return fn_stores(tile->operation) ? kernels->map : kernels->sums;
}

static inline bool fn_has_strided_data(const fn_tile *tile) {
    return tile->x.strided || tile->dy.strided || tile->residual.strided || tile->y.strided;
}

static inline bool fn_has_parameters(const fn_tile *tile) {
    return tile->weight.data || tile->bias.data;
}

/* For a tile without `where`, whose `frequencies` are absent or already staged. */
void fn_run_unmasked_tile(const fn_kernels *, const fn_tile *, const fn_stage *);

/* Resolves each matrix that the operation uses. Returns false if some must be packed. */
bool fn_resolve_tile(fn_tile *);

enum { FN_TILE_MATRICES = 8 };
#define FN_MATRICES_OF(p)                                                                          \
    {&(p)->x,     &(p)->dy,          &(p)->residual, &(p)->y,                                      \
     &(p)->where, &(p)->frequencies, &(p)->weight,   &(p)->bias}

/* Advances the tile's matrices, but not its coefficients or sums. */
static inline void fn_skip_data(fn_tile *tile, int64_t rows, int64_t columns) {
    fn_matrix *const matrices[] = FN_MATRICES_OF(tile);
    for (int i = 0; i < FN_TILE_MATRICES; i++) {
        fn_matrix *m = matrices[i];
        if (m->data) m->data += rows * m->stride + columns * fn_type_size(m->type);
    }
}

/* Sets `piece` to a rectangle of a tile, with the coefficients and sums that go with
 * it. */
void fn_cut_piece(fn_tile *piece, const fn_kernels *, const fn_tile *, int64_t row, int64_t column,
                  int64_t rows, int64_t width);

/* Calls `run` on pieces of at most so many elements. No cut goes through a sum, so the size of the
 * pieces changes no bit. */
typedef void fn_piece_runner(const fn_kernels *, fn_tile *piece, const fn_stage *);
void fn_run_pieces(const fn_kernels *, const fn_tile *, const fn_stage *, int64_t elements,
                   fn_piece_runner *run);
