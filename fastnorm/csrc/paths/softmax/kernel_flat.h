/* The flat softmax kernel. kernels/flat.h has its contract.
 *
 * It has no scratch for a whole row, so it takes one subtotal of positions at a time. That is a
 * chunk. The exponentials wait in y if they can, and are otherwise computed twice. */
#pragma once

#include "../../kernels/flat_steps.h"
#include "kernel_columns.h"
#include "kernel_rows.h"

typedef struct {
    split_scale scale;
    const float *x;
    float *y;
    bool keeps_exponentials; /* in y, but for a last chunk that has no whole steps */
    real *buffer;            /* for one chunk */
} flat_softmax_row;

/* Where the inputs of a chunk are, as whole steps of reals times the sign of the scale. */
INLINE address chunk_inputs(const flat_softmax_row *r, int64_t at, int64_t count) {
    address x = (address)(r->x + at);
    if (REAL_BITS == 32 && r->scale.sign == 1 && count % STEP == 0) return x;
    if (REAL_BITS == 64) {
        for (int64_t i = 0; i < count; i += LANES)
            vstore(r->buffer + i, load_at(FASTNORM_F32, x, i, (int)at_most(count - i, LANES)));
        x = (address)r->buffer;
    }
    select_row((address)r->buffer, x, 0, r->scale.sign, -INFINITY, count);
    return (address)r->buffer;
}

INLINE address chunk_exponentials(const flat_softmax_row *r, int64_t at, int64_t count) {
    return r->keeps_exponentials && count % STEP == 0 ? (address)(r->y + at) : (address)r->buffer;
}

/* The sum of the lanes of one row, or their maximum. */
INLINE double reduce_row(reduction how, vec256 lanes) {
    double reduced[ROWS_PER_REDUCTION];
    reduce_folded(how, reduced, &lanes, 1);
    return reduced[0];
}

NOINLINE real flat_maximum(const flat_softmax_row *r, int64_t start, int64_t end) {
    vec256 most;
    EACH_IN_256(k) most.part[k] = splat(LOWEST);
    for (int64_t at = start; at < end; at += SUBTOTAL_ELEMENTS) {
        const int64_t count = at_most(end - at, SUBTOTAL_ELEMENTS);
        const vec256 of_chunk = row_maximum(chunk_inputs(r, at, count), count);
        EACH_IN_256(k) most.part[k] = vmax(of_chunk.part[k], most.part[k]);
    }
    return (real)reduce_row(BY_MAX, most);
}

/* Computes the exponentials from `start` to `end`, and returns their sum. */
NOINLINE double flat_total(const flat_softmax_row *r, real maximum, int64_t start, int64_t end) {
    maximum *= r->scale.before;
    const softmax_coefficients c = {true, r->scale, &maximum, NULL, NULL};
    compensated_sum total = {0};
    for (int64_t at = start; at < end; at += SUBTOTAL_ELEMENTS) {
        const int64_t count = at_most(end - at, SUBTOTAL_ELEMENTS);
        const softmax_row chunk = {.x = chunk_inputs(r, at, count),
                                   .e = chunk_exponentials(r, at, count)};
        vec512 subtotal = {0};
        for (int64_t i = 0; i < count; i = advanced(i, STEP))
            exponentiate_step(&chunk, &c, &subtotal, i);
        add_lanes(&total, fold(BY_SUM, &subtotal));
    }
    return reduce_row(BY_SUM, total.total);
}

/* The Kahan sum of the totals of a row's pieces, which is in float64 for either kernel. */
typedef struct {
    double scale, maximum, total, compensation;
} merged_pieces;

void F64_KERNEL(merge_flat_piece)(merged_pieces *, double maximum, double total);

#if REAL_BITS == 64
void KERNEL(merge_flat_piece)(merged_pieces *m, double maximum, double total) {
    vec sum = splat(m->total);
    vec compensation = splat(m->compensation);
    add_compensated(
        &sum, &compensation,
        rescaled_total(splat(total), splat(maximum), splat(m->maximum), split_up(m->scale)));
    m->total = sum[0];
    m->compensation = compensation[0];
}
#endif

INLINE double total_of_pieces(const fn_flat_softmax *f, const flat_softmax_row *r, real maximum) {
    merged_pieces merged = {f->scale, maximum, 0, 0};
    for (int64_t start = 0; start < f->width; start += f->piece) {
        const int64_t end = at_most(start + f->piece, f->width);
        const real of_piece = flat_maximum(r, start, end);
        F64_KERNEL(merge_flat_piece)(&merged, of_piece, flat_total(r, of_piece, start, end));
    }
    return merged.total;
}

INLINE void store_probabilities(address y, address e, vec gain, int64_t at, int vectors,
                                int count) {
    vec results[UNROLLED];
    EACH_OF(vectors, k) results[k] = load_at(REAL_TYPE, e, at + k * LANES, LANES) * gain;
    store_results(FASTNORM_F32, y, at, results, vectors, count);
}

INLINE void flat_softmax_of_row(const fn_flat_softmax *f, const flat_softmax_row *r) {
    const real maximum = flat_maximum(r, 0, f->width);
    const double total =
        f->piece < f->width ? total_of_pieces(f, r, maximum) : flat_total(r, maximum, 0, f->width);
    const vec gain = gain_for(&(fn_softmax){.scale = f->scale}, splat((real)total));
    for (int64_t at = 0; at < f->width; at += SUBTOTAL_ELEMENTS) {
        const int64_t count = at_most(f->width - at, SUBTOTAL_ELEMENTS);
        if (!r->keeps_exponentials) flat_total(r, maximum, at, at + count);
        const address y = (address)(r->y + at);
        const address e = chunk_exponentials(r, at, count);
        ALONG_ROW(0, count, 0, UNROLLED, store_probabilities, y, e, gain);
    }
}

/* Short rows are transposed, a step of them at a time. */
NOINLINE void flat_softmax_of_short_rows(const fn_flat_softmax *f) {
    _Alignas(64) real matrix[COLUMN_LENGTH * STEP];
    _Alignas(64) real coefficients[FN_SOFTMAX_SUMS * STEP];
    const int64_t pitch = STEP * sizeof(real);
    const fn_matrix columns = {(char *)matrix, pitch, REAL_TYPE, NULL};
    for (int64_t first = 0; first < f->rows; first += STEP) {
        const int count = (int)at_most(f->rows - first, STEP);
        const fn_softmax_tile t = {.softmax.scale = f->scale,
                                   .rows = f->width,
                                   .width = count,
                                   .x = columns,
                                   .y = columns,
                                   .measures = true,
                                   .stores = true,
                                   .exponentials = (char *)matrix,
                                   .coefficients = (char *)coefficients,
                                   .pitch = pitch};
        rows_to_columns(matrix, STEP, f->x + first * f->width, count, f->width);
        softmax_of_columns(&t, split_up(f->scale));
        for (int row = 0; row < count; row++)
            column_to_row(f->y + (first + row) * f->width, matrix + row, STEP, f->width);
    }
}

void KERNEL(flat_softmax)(const fn_flat_softmax *f) {
    if (!f->by_row) {
        flat_softmax_of_short_rows(f);
        return;
    }
    _Alignas(64) real buffer[SUBTOTAL_ELEMENTS];
    flat_softmax_row r = {split_up(f->scale), f->x, f->y, REAL_BITS == 32 && f->piece == f->width,
                          buffer};
    for (int64_t row = 0; row < f->rows; row++) {
        flat_softmax_of_row(f, &r);
        r.x += f->width;
        r.y += f->width;
    }
}
