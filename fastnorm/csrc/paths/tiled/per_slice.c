/* A block's values to and from the caller's arrays with one value for each slice. */
#include <string.h>

#include "tiled.h"

/* The whole block is one run, unless the kept axes lie in memory in another order. */
static int64_t run_length(const fn_job *job, const fn_block *block) {
    return job->view.kept_rank ? 1 : block->slices;
}

static char *place(const fn_job *job, const fn_block *block, fn_per_slice array, int64_t i) {
    return (char *)array.data +
           fn_logical_slice(&job->view, block->offset[FN_SLICE] + i) * array.stride;
}

void fn_read_slices(const fn_job *job, const fn_block *block, double *to, fn_per_slice from) {
    if (!from.data) fn_fill(to, 0, block->slices);
    for (int64_t i = 0, run = run_length(job, block); from.data && i < block->slices; i += run)
        job->f64->gather(to + i, place(job, block, from, i), from.stride, from.type, run);
}

void fn_read_channels(const fn_job *job, const fn_block *block, double *to,
                      const fastnorm_array *from) {
    const int64_t channels = from->shape[0];
    const int64_t stride = fn_stride(from, 0);
    for (int64_t i = 0, run; i < block->slices; i += run) {
        const int64_t first = fn_logical_slice(&job->view, block->offset[FN_SLICE] + i) % channels;
        run = fn_min(fn_min(run_length(job, block), block->slices - i), channels - first);
        job->f64->gather(to + i, (const char *)from->data + first * stride, stride, from->type,
                         run);
    }
}

void fn_write_slices(const fn_job *job, const fn_block *block, fn_per_slice to,
                     const double *from) {
    for (int64_t i = 0, run = run_length(job, block); to.data && i < block->slices; i += run)
        job->f64->scatter(place(job, block, to, i), to.stride, to.type, from + i, run);
}

void fn_fill(double *to, double value, int64_t count) {
    if (value == 0) memset(to, 0, count * sizeof(double));
    for (int64_t i = 0; value != 0 && i < count; i++) to[i] = value;
}
