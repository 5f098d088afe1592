/* The flat kernels for layer and RMS norm. kernels/flat.h has their contract.
 *
 * An ordinary row takes the steps of kernel_forward.h in one function, where the types are
 * constants and the sums stay in registers. Any other row is measured again, by the slow path. */
#pragma once

#include "../../kernels/flat_steps.h"
#include "kernel_moments.h"

/* The coefficients of one row, as in row_group, and the precision that they are for. */
typedef struct {
    double centre, gain, shift;
    bool is_f64;
} flat_coefficients;

/* Absent parameters, as ONES and ZEROS are, but of float32 in both precisions. */
static const _Alignas(64) float FLAT_ONES[] = {FOUR_TIMES(FOUR_TIMES(1, 1, 1, 1))};
static const _Alignas(64) float FLAT_ZEROS[] = {FOUR_TIMES(FOUR_TIMES(-0.0, -0.0, -0.0, -0.0))};

INLINE row_variant flat_variant(fn_operation moments) {
    return (row_variant){moments, FASTNORM_F32, FASTNORM_F32, FASTNORM_F32, .backward = false};
}

INLINE fn_rows describe_flat(fn_operation moments, const fn_flat_norm *f) {
    return (fn_rows){.moments = moments,
                     .transform = &FN_NO_TRANSFORM,
                     .width = f->width,
                     .variance_factor = 1 / (double)f->width,
                     .eps = f->eps,
                     .is_last_try = REAL_BITS == 64};
}

INLINE void start_flat_row(row_group *g, const fn_rows *r, const float *x) {
    g->rows = r;
    g->first = 0;
    g->count = 1;
    g->span =
        (row_span){.x = {(char *)x, 0, FASTNORM_F32, NULL}, .y.type = REAL_TYPE, .width = r->width};
    g->parameters[0][0] = g->parameters[1][0] = 0;
}

/* The row `x` from position `start` on, with its results at the start of y. */
INLINE row flat_row(const fn_flat_norm *f, flat_coefficients c, const float *x, int64_t start,
                    float *y) {
    return (row){.x = (address)(x + start),
                 .y = (address)y,
                 .weight = {(address)(f->weight ? f->weight + start : FLAT_ONES), -!!f->weight},
                 .bias = {(address)(f->bias ? f->bias + start : FLAT_ZEROS), -!!f->bias},
                 splat((real)c.centre),
                 splat((real)c.gain),
                 splat((real)c.shift)};
}

INLINE void store_flat(fn_operation moments, const row r, int64_t count) {
    const row_variant v = flat_variant(moments);
    const row_span s = {.width = count, .cache_policy = FN_NO_PREFETCH};
    STORE_ALONG_ROW(v, &r, &s, UNROLLED, store_vectors, NULL);
}

/* ---- Any one row, in either precision -------------------------------------------------------- */

bool F64_KERNEL(measure_flat_row)(const fn_flat_norm *, const float *x, flat_coefficients *);
void F64_KERNEL(store_flat_row)(const fn_flat_norm *, const flat_coefficients *, const float *x,
                                int64_t start, float *y, int64_t count);

/* Returns false if the row needs a retry. */
bool KERNEL(measure_flat_row)(const fn_flat_norm *f, const float *x, flat_coefficients *c) {
    const fn_rows r = describe_flat(f->moments, f);
    row_group g;
    start_flat_row(&g, &r, x);
    const unsigned to_retry = measure_moments((row_variant){.moments = f->moments}, &g, NULL);
    *c = (flat_coefficients){g.centre[0], g.gain[0], g.shift[0], REAL_BITS == 64};
    return !to_retry;
}

void KERNEL(store_flat_row)(const fn_flat_norm *f, const flat_coefficients *c, const float *x,
                            int64_t start, float *y, int64_t count) {
    if (REAL_BITS == 32 && c->is_f64)
        F64_KERNEL(store_flat_row)(f, c, x, start, y, count);
    else if (f->moments == FN_DEVIATIONS)
        store_flat(FN_DEVIATIONS, flat_row(f, *c, x, start, y), count);
    else
        store_flat(FN_SQUARES, flat_row(f, *c, x, start, y), count);
}

#if REAL_BITS == 32

/* ---- Results of 8 bits ----------------------------------------------------------------------- */

enum {
    /* The results wait for the quantizer in a buffer of this many elements. */
    FLAT_BUFFER = 2048,
    /* Shorter runs are quantized several at a time, which overlaps their latencies. */
    LONG_RUN = 256
};

/* Magnitudes are compared as integers, as in largest_in_lanes. */
INLINE float largest_lane(i32v magnitudes) {
    int32_t lanes[LANES];
    union {
        int32_t bits;
        float value;
    } largest = {0};
    memcpy(lanes, &magnitudes, sizeof lanes);
    for (int k = 0; k < LANES; k++)
        largest.bits = lanes[k] > largest.bits ? lanes[k] : largest.bits;
    return largest.value;
}

/* Quantizes the run that starts at position `first` into `to`. If it is longer than the buffer, it
 * is computed twice: for its scale, and then for its bytes. */
INLINE void quantize_long_run(const fn_flat_norm *f, const flat_coefficients *c, const float *x,
                              int64_t first, fn_quantized_runs to, float *buffer) {
    const int64_t length = to.block;
    i32v largest = {0};
    for (int64_t at = 0; at < length; at += FLAT_BUFFER) {
        const int64_t count = at_most(length - at, FLAT_BUFFER);
        KERNEL(store_flat_row)(f, c, x, first + at, buffer, count);
        largest = max_i32(largest, largest_in_lanes(buffer, count));
    }
    *to.scales = scale_for(&to, largest_lane(largest));
    for (int64_t at = 0; at < length; at += FLAT_BUFFER, to.q += FLAT_BUFFER) {
        to.block = at_most(length - at, FLAT_BUFFER);
        if (length > FLAT_BUFFER) KERNEL(store_flat_row)(f, c, x, first + at, buffer, to.block);
        quantize_run(&to, 0);
    }
}

NOINLINE void quantize_flat_row(const fn_flat_norm *f, const flat_coefficients *c, const float *x,
                                int64_t row) {
    _Alignas(64) float buffer[FLAT_BUFFER + FN_PADDING];
    const fn_quantized_runs *all = f->quantized;
    const int64_t width = f->width;
    const int64_t block = all->block;
    if (block < LONG_RUN) {
        const int64_t most = FLAT_BUFFER / block * block;
        for (int64_t at = 0; at < width; at += most) {
            const int64_t count = at_most(width - at, most);
            KERNEL(store_flat_row)(f, c, x, at, buffer, count);
            quantize_flat(all, row * width + at, buffer, count);
        }
        return;
    }
    float *scale = all->scales + (block == width ? row : row * width / block);
    for (int64_t at = 0; at < width; at += block, scale++) {
        int8_t *q = all->q + row * width + at;
        const fn_quantized_runs to = {.y = buffer,
                                      .q = q,
                                      .scales = scale,
                                      .runs = 1,
                                      .block = block,
                                      .fixed_scale = all->fixed_scale};
        quantize_long_run(f, c, x, at, to, buffer);
    }
}

/* ---- The kernels ----------------------------------------------------------------------------- */

/* For a row that has a poor pivot, is constant or is out of range. */
NOINLINE void normalize_unusual_row(const fn_flat_norm *f, const float *x, int64_t row) {
    flat_coefficients c;
    if (!KERNEL(measure_flat_row)(f, x, &c)) F64_KERNEL(measure_flat_row)(f, x, &c);
    if (f->quantized)
        quantize_flat_row(f, &c, x, row);
    else
        KERNEL(store_flat_row)(f, &c, x, 0, f->y + row * f->width, f->width);
}

/* Adds the residual while it sums the row, which saves a pass. */
INLINE row_moments add_and_measure(row_variant v, const fn_flat_norm *f, row_group *g,
                                   int64_t start) {
    v.term = FN_RESIDUAL_FIRST;
    g->span.other.data = (char *)(f->residual + start);
    g->span.y.data = (char *)(f->sum + start);
    return moments_of_one_row(v, g);
}

INLINE void normalize_flat_row(const fn_rows *r, const fn_flat_norm *f, int64_t row) {
    const fn_operation moments = r->moments;
    const row_variant v = flat_variant(moments);
    const int64_t start = row * r->width;
    const bool fuses = moments == FN_SQUARES && f->residual;
    const float *x = fuses ? f->x + start : flat_input(f, row, 1);
    row_group g;
    start_flat_row(&g, r, x);
    const row_moments m = fuses ? add_and_measure(v, f, &g, start) : moments_of_one_row(v, &g);
    if (fuses) x = f->sum + start;
    if (UNLIKELY(!(m.good_pivot & m.in_range)[0])) {
        normalize_unusual_row(f, x, row);
        return;
    }
    set_coefficients(v, &g, 0, &m);
    const flat_coefficients c = {g.centre[0], g.gain[0], g.shift[0], false};
    if (f->quantized) {
        const flat_coefficients copy = c; /* so that the other branch keeps `c` in registers */
        quantize_flat_row(f, &copy, x, row);
    } else {
        store_flat(moments, flat_row(f, c, x, 0, f->y + start), r->width);
    }
}

INLINE void normalize_flat(fn_operation moments, const fn_flat_norm *f) {
    FN_ASSERT(f->moments == moments && f->width >= STEP);
    const fn_rows r = describe_flat(moments, f);
    for (int64_t row = 0; row < f->rows; row++) normalize_flat_row(&r, f, row);
}

void KERNEL(flat_layer_norm)(const fn_flat_norm *f) { normalize_flat(FN_DEVIATIONS, f); }
void KERNEL(flat_rms_norm)(const fn_flat_norm *f) { normalize_flat(FN_SQUARES, f); }

#endif
