/* Copies a block's values from and to the caller's arrays with one value for each slice. */
#include "passes.h"

static char *address_of_slice(const fn_block *block, fn_per_slice array, int64_t i) {
    const int64_t slice = fn_logical_slice(block->view, block->offset[FN_SLICE] + i);
    return (char *)array.data + slice * array.stride;
}

void fn_read_slices(const fn_block *block, double *to, fn_per_slice from) {
    const int64_t run = fn_consecutive_slices(block);
    if (!from.data) fn_fill(to, 0, block->slices);
    for (int64_t i = 0; from.data && i < block->slices; i += run)
        block->f64->data.gather(to + i, address_of_slice(block, from, i), from.stride, from.type,
                                run);
}

void fn_write_slices(const fn_block *block, fn_per_slice to, const double *from) {
    const int64_t run = fn_consecutive_slices(block);
    for (int64_t i = 0; to.data && i < block->slices; i += run)
        block->f64->data.scatter(address_of_slice(block, to, i), to.stride, to.type, from + i, run);
}
