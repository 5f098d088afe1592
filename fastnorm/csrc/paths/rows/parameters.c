/* The weight and bias as the row kernels want them, and the partial sums of their gradients. */
#include <string.h>

#include "worker.h"

/* The kernel aligns its stores to y. A row that starts at this offset from a cache line is then
 * aligned at the same positions. */
static int64_t offset_like_y(const fn_rows *r, const fn_kernels *kernels) {
    const int64_t head = fn_row_head(r->y.data, r->width, fn_type_size(r->x.type));
    return -head * fn_type_size(kernels->real) & (FN_CACHE_LINE - 1);
}

/* A parameter is copied if it must be converted, or if enough rows gain from its alignment. */
void fn_set_row_parameters(const fn_rows_job *job, fn_row_precision *p, const int64_t *offset,
                           fn_rows *r) {
    const fastnorm_type real = p->kernels->real;
    const void **const to[] = {&r->weight, &r->bias};
    r->weight = r->bias = NULL;
    if (job->has_row_weights) return;
    const bool has_few_rows = job->axes->extent < FN_FEW_ROWS || job->axes->stride[FN_WEIGHT] ||
                              job->axes->stride[FN_BIAS];
    for (int i = 0; i < 2; i++) {
        const int operand = FN_WEIGHT + i;
        const fastnorm_array *a = job->view->arrays.array[operand];
        if (!a) continue;
        const char *source = (const char *)a->data + offset[operand];
        const int64_t stride = job->along->stride[operand];
        const bool usable_in_place = a->type == real && stride == fn_type_size(real);
        *to[i] = source;
        if (usable_in_place && has_few_rows) continue;
        const int64_t start = offset_like_y(r, p->kernels);
        if (usable_in_place && (uintptr_t)source % FN_CACHE_LINE == (uintptr_t)start) continue;
        if (p->copied_from[i] != source) {
            p->kernels->gather(p->parameter_buffers[i] + start, source, stride, a->type, r->width);
            p->copied_from[i] = source;
            p->copies[i] = p->parameter_buffers[i] + start;
        }
        *to[i] = p->copies[i];
    }
}

fn_row_gradients *fn_open_row_gradients(const fn_rows_job *job, fn_row_precision *p,
                                        const fn_rows *r) {
    if (p->has_sums) return &p->gradients;
    const int64_t bytes = fn_row_buffer_bytes(job, p->kernels);
    const int64_t start = offset_like_y(r, p->kernels);
    const int parameters = job->norm->moments == FN_DEVIATIONS ? 2 : 1;
    p->has_sums = true;
    p->gradients = (fn_row_gradients){0};
    for (int i = 0; i < parameters; i++) {
        char *buffers = p->gradient_buffers + 2 * i * bytes;
        memset(buffers, 0, 2 * bytes);
        p->gradients.subtotals[i] = buffers + start;
        if (fn_has(job->view, FN_DWEIGHT + i)) p->gradients.totals[i] = buffers + bytes + start;
    }
    return &p->gradients;
}

void fn_flush_row_gradients(const fn_rows_job *job, fn_row_precision *p, double *const *to) {
    p->has_sums = false;
    if (p->gradients.pending_rows) p->kernels->accumulate_row_gradients(&p->gradients, job->width);
    for (int i = 0; i < 2; i++)
        if (p->gradients.totals[i])
            fn_add_partial_sums(&job->gradients, to[i], job->along->stride[FN_DWEIGHT + i],
                                job->gradients.to_compensation, p->kernels->real,
                                p->gradients.totals[i], job->width);
}
