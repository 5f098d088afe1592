/* Staging: the one way in which a path gets a piece of any array in a form that its kernel takes.
 *
 * No mix of strides, byte order and type has a loop of its own. A piece that a kernel cannot use in
 * place is packed into a dense buffer, and converted if the path asks for another type:
 *
 *   x = fn_stage_in(stage, FN_X, array_x, real, rows, width);
 *   y = fn_stage_out(stage, FN_Y, array_y, real, rows, width);
 *   kernel(x, y);
 *   fn_write_back(stage, FN_Y, array_y, y, rows, width);
 *
 * A piece that already has that form is not copied. The type asked for is the matrix's own, which
 * only packs it, or float32 or float64. */
#pragma once

#include "../core/scratch.h"
#include "strides.h"

/* One task's buffers. A converted y shares the buffer of x, since every kernel can work in place.
 */
typedef struct {
    const fn_target *target;
    const fn_copy_kernels *copies;
    int64_t packed_elements, converted_elements; /* the most that a piece may have */
    int64_t row_multiple; /* converted rows are padded to a multiple of this many elements */
    char *packed[FN_SHAPED_OPERANDS], *converted[FN_SHAPED_OPERANDS];
} fn_stage;

/* Leaves `row_multiple` at 1. */
void fn_lay_out_stage(fn_stage *, fn_scratch *, const fn_target *, const fn_view *,
                      int64_t packed_elements, int64_t converted_elements);

/* The buffer of an operand as a matrix of float32 or float64. */
static inline fn_matrix fn_converted_buffer(const fn_stage *stage, int operand, fastnorm_type real,
                                            int64_t width) {
    return fn_dense_matrix(stage->converted[operand], fn_round_up(width, stage->row_multiple),
                           real);
}

/* Returns these rows of an input, with real addresses and of this type. */
fn_matrix fn_stage_in(const fn_stage *, int operand, fn_matrix, fastnorm_type, int64_t rows,
                      int64_t width);

/* Returns where a kernel should store these rows of a result in this type. */
fn_matrix fn_stage_out(const fn_stage *, int operand, fn_matrix, fastnorm_type, int64_t rows,
                       int64_t width);

/* Moves what the kernel stored into the result, unless it is there already. */
void fn_write_back(const fn_stage *, int operand, fn_matrix result, fn_matrix stored, int64_t rows,
                   int64_t width);

/* The cache policy for a kernel whose y is a buffer, which must stay in the cache. */
static inline fn_cache_policy fn_policy_for_buffer(fn_cache_policy policy) {
    return policy == FN_NO_PREFETCH ? FN_NO_PREFETCH : FN_PREFETCH_INPUTS;
}
