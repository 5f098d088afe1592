/* The weight and bias as the row kernels want them, and the partial sums of their gradients. */
#include <string.h>

#include "worker.h"

/* The kernel aligns the stores of a long row of reals. A row of scratch that starts at this offset
 * from a cache line is then aligned at the same positions. */
static int64_t offset_like_y(const fn_rows *r, const fn_kernels *kernels) {
    const bool is_long = r->width * fn_type_size(kernels->real) >= FN_LONG_ROW_BYTES;
    return is_long && r->y.type == kernels->real ? (uintptr_t)r->y.data % FN_CACHE_LINE : 0;
}

/* A row may have several axes, if its parameters do not run evenly through them. This is the offset
 * of the piece that starts at a position. */
static int64_t offset_in_row(const fn_rows_job *job, int operand, int64_t position) {
    if (!position) return 0;
    int64_t offset[FN_OPERANDS] = {0};
    fn_add_offsets(offset, job->view, true, position);
    return offset[operand];
}

static void copy_parameter(const fn_rows_job *job, const fn_kernels *kernels, int operand, char *to,
                           const char *from) {
    const fn_axis *along = job->along;
    for (int64_t at = 0; at < job->width; at += along->extent)
        kernels->gather(to + at * fn_type_size(kernels->real),
                        from + offset_in_row(job, operand, at), along->stride[operand],
                        job->view->arrays.array[operand]->type, along->extent);
}

/* Whether a parameter is absent, or has adjacent elements of this type. */
static bool is_usable_as(const fn_rows_job *job, int operand, fastnorm_type type) {
    const fastnorm_array *a = job->view->arrays.array[operand];
    return !a || (a->type == type && job->along->extent == job->width &&
                  job->along->stride[operand] == fn_type_size(type));
}

/* Parameters of a half type are read as they are, unless enough rows share a converted copy. */
static fastnorm_type choose_type(const fn_rows_job *job, const fn_kernels *kernels,
                                 const fn_rows *r) {
    const fastnorm_array *weight = job->view->arrays.array[FN_WEIGHT];
    if (!weight || job->shares_parameters || job->norm->backward || !fn_stores_plainly(r))
        return kernels->real;
    const fastnorm_type x = r->term.kind == FN_RESIDUAL_FIRST ? r->sum.type : r->x.type;
    const bool has_loop = fn_is_row_mix(kernels, x, r->y.type, weight->type) &&
                          is_usable_as(job, FN_WEIGHT, weight->type) &&
                          is_usable_as(job, FN_BIAS, weight->type);
    return has_loop ? weight->type : kernels->real;
}

/* A parameter is copied if it must be converted, or if enough rows gain from its alignment. */
void fn_set_row_parameters(const fn_rows_job *job, fn_row_precision *p, const int64_t *offset,
                           int64_t first, fn_rows *r) {
    fn_row_parameters *to = &r->parameters;
    *to = (fn_row_parameters){.period = 1, .type = p->kernels->real};
    if (job->has_row_weights || (!r->y.data && !r->quantized)) return;
    to->type = choose_type(job, p->kernels, r);
    if (job->period) {
        to->period = job->period;
        to->phase = (offset[FN_SLICE] + first) % job->period;
    }
    for (int i = 0; i < 2; i++) {
        const int operand = FN_WEIGHT + i;
        if (!fn_has(job->view, operand)) continue;
        const int64_t stride = job->parameter_strides[i];
        const char *source = (const char *)job->view->arrays.array[operand]->data + offset[operand];
        if (stride && !job->period) {
            source += first * stride;
            to->period = r->count;
        }
        to->data[i] = source;
        to->stride[i] = stride;
        const int64_t start = offset_like_y(r, p->kernels);
        const bool is_aligned = (uintptr_t)source % FN_CACHE_LINE == (uintptr_t)start;
        if (is_usable_as(job, operand, to->type) && (!job->shares_parameters || is_aligned))
            continue;
        fn_parameter_copy *copy = &p->parameters[i];
        const int64_t rows = stride ? to->period : 1;
        const int64_t pitch = fn_round_up(job->width, FN_ROW_MULTIPLE) * fn_type_size(to->type);
        if (copy->source != source || copy->rows < rows) {
            *copy = (fn_parameter_copy){copy->buffer, copy->buffer + start, source, rows};
            for (int64_t row = 0; row < rows; row++)
                copy_parameter(job, p->kernels, operand, copy->data + row * pitch,
                               source + row * stride);
        }
        to->data[i] = copy->data;
        to->stride[i] = stride ? pitch : 0;
    }
}

fn_row_gradients *fn_open_row_gradients(const fn_rows_job *job, fn_row_precision *p,
                                        const fn_rows *r) {
    if (p->has_sums) return &p->gradients;
    const int64_t bytes = fn_row_buffer_bytes(job, p->kernels, 1);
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
    const fn_axis *along = job->along;
    const fastnorm_type real = p->kernels->real;
    p->has_sums = false;
    if (p->gradients.pending_rows) p->kernels->accumulate_row_gradients(&p->gradients, job->width);
    for (int i = 0; i < 2; i++) {
        const char *totals = p->gradients.totals[i];
        for (int64_t at = 0; totals && at < job->width; at += along->extent)
            fn_add_partial_sums(&job->gradients, to[i] + offset_in_row(job, FN_DWEIGHT + i, at),
                                along->stride[FN_DWEIGHT + i], job->gradients.to_compensation, real,
                                totals + at * fn_type_size(real), along->extent);
    }
}
