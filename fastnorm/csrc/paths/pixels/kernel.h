/* The kernel that normalizes interleaved bytes into a plane of floats for each channel. It gives
 * the same bits as FN_APPLY.
 *
 * Four pixels are loaded into each 128 bits of a vector. One byte shuffle then extracts a channel
 * and zero-extends it to 32 bits, for any order of channels and for pixels that run in either
 * direction. */
#pragma once

#include "../../kernels/load_store.h"

#if REAL_BITS == 32 && !defined(FEW_LOOPS)

enum { BYTES_IN_128 = 16, PIXELS_IN_128 = 4 };

typedef struct {
    raw indices[FN_MOST_PIXEL_BYTES];
    vec centre[FN_MOST_PIXEL_BYTES], scale[FN_MOST_PIXEL_BYTES], shift[FN_MOST_PIXEL_BYTES];
    int64_t start; /* of a 128-bit load, in bytes from the first of its pixels */
    int64_t used;  /* bytes of a pixel, up to its last channel */
} pixel_terms;

/* A 128-bit load starts at its first pixel, or ends with it if the step is negative. The shuffle
 * indices of 0x80 zero the upper three bytes of each lane. */
INLINE pixel_terms terms_of_pixels(const fn_pixels *p) {
    pixel_terms t = {.used = 0};
    for (int c = 0; c < p->channels; c++)
        t.used = p->places[c] >= t.used ? p->places[c] + 1 : t.used;
    t.start = p->step > 0 ? 0 : t.used - BYTES_IN_128;
    for (int c = 0; c < p->channels; c++) {
        u32v indices = {0};
        for (int i = 0; i < LANES; i++)
            indices[i] =
                0x80808000 | (uint32_t)(i % PIXELS_IN_128 * p->step + p->places[c] - t.start);
        t.indices[c] = (raw)indices;
        t.centre[c] = splat(((const float *)(p->coefficients + FN_CENTRE * p->pitch))[c]);
        t.scale[c] = splat(((const float *)(p->coefficients + FN_SCALE * p->pitch))[c]);
        t.shift[c] = splat(((const float *)(p->coefficients + FN_SHIFT * p->pitch))[c]);
    }
    return t;
}

INLINE void split_vector(fastnorm_type type, const fn_pixels *p, const pixel_terms *t,
                         const char *pixel, char *y, int count, bool streams) {
    const raw bytes = load_pieces(pixel + t->start, PIXELS_IN_128 * p->step);
    EACH_OF(FN_MOST_PIXEL_BYTES, c) {
        if (c == p->channels) break;
        const vec x = from_small((i32v)shuffle_bytes(bytes, t->indices[c]));
        const vec z = vfma(x - t->centre[c], t->scale[c], t->shift[c]);
        if (streams)
            stream(y + c * p->plane_stride, (raw)z);
        else
            store_float(type, y + c * p->plane_stride, z, count);
    }
}

/* For the ends of a row. The 128-bit loads could reach beyond these pixels, so they read a copy. */
NOINLINE void split_few(const fn_pixels *p, const pixel_terms *t, const char *pixel, char *y,
                        int64_t count) {
    enum { REACH = LANES * FN_MOST_PIXEL_BYTES + BYTES_IN_128 };
    char copy[2 * REACH] = {0};
    for (int n; count; count -= n, pixel += n * p->step, y += n * fn_type_size(p->y.type)) {
        n = (int)at_most(count, LANES);
        const int64_t across = (n - 1) * p->step;
        const int64_t lowest = across < 0 ? across : 0;
        memcpy(copy + REACH + lowest, pixel + lowest, (across < 0 ? -across : across) + t->used);
        split_vector(p->y.type, p, t, copy + REACH, y, n, false);
    }
}

/* Returns a value only because WITH_CONSTANT_TYPE needs one. */
INLINE int split_rows(fastnorm_type type, const fn_pixels *given) {
    const fn_pixels p = *given;
    const pixel_terms shared = terms_of_pixels(&p);
    const pixel_terms t = shared;
    const int64_t size = fn_type_size(type);
    const int64_t step = p.step < 0 ? -p.step : p.step;
    /* A vector's loads stay within the row if this many pixels follow its first one. */
    const int64_t reach = LANES - PIXELS_IN_128 + (BYTES_IN_128 - t.used + step - 1) / step;
    const bool aligns = p.width * size >= FN_PAGE_BYTES;
    for (int64_t row = 0; row < p.rows; row++) {
        const char *pixel = p.first + row * p.stride;
        char *y = p.y.data + row * p.y.stride;
        int64_t i = aligns ? (int64_t)(-(uintptr_t)y % 64) / size : 0;
        if (i) split_few(given, &shared, pixel, y, i);
        const bool streams =
            type == REAL_TYPE && p.cache_policy == FN_STREAM && aligns && p.plane_stride % 64 == 0;
        fn_note_streaming(streams);
        for (; i + reach < p.width; i += LANES)
            split_vector(type, &p, &t, pixel + i * p.step, y + i * size, LANES, streams);
        split_few(given, &shared, pixel + i * p.step, y + i * size, p.width - i);
    }
    return 0;
}

void KERNEL(split_pixels)(const fn_pixels *p) {
    FN_ASSERT(p->channels >= 1 && p->channels <= FN_MOST_PIXEL_BYTES && p->rows > 0 &&
              p->width > 0);
    FN_ASSERT(p->step && p->step >= -FN_MOST_PIXEL_BYTES && p->step <= FN_MOST_PIXEL_BYTES &&
              is_native(p->y.type));
    WITH_CONSTANT_TYPE(split_rows, p->y.type, p);
}

#endif
