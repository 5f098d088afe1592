/* How the second pass walks along a row, and how it treats the caches. */
#pragma once

#include "group.h"

/* How many elements of a row of y come before its aligned stores. A short row would spend more on
 * them than it gains. */
INLINE int64_t head_of(fastnorm_type type, address y, int64_t width, fn_cache_policy policy) {
    const bool is_long = type == REAL_TYPE && width * (int64_t)sizeof(real) >= FN_LONG_ROW_BYTES;
    if (!is_long && policy != FN_STREAM) return 0;
    return at_most(-y % VECTOR_BYTES / fn_type_size(type), width);
}

/* Calls step(..., at, vectors, count) on the positions from `start` to `end`: for the head, for
 * `most` whole vectors at a time, for single ones, and for what is left. `count` is below LANES
 * only if `vectors` is 1. */
#define ALONG_ROW(start, end, head, most, step, ...)                                               \
    do {                                                                                           \
        int64_t at_ = start;                                                                       \
        for (int64_t left_ = head; UNLIKELY(left_ > 0); left_ -= LANES) {                          \
            step(__VA_ARGS__, at_, 1, (int)at_most(left_, LANES));                                 \
            at_ += at_most(left_, LANES);                                                          \
        }                                                                                          \
        for (; at_ <= (end) - (most) * LANES; at_ = advanced(at_, (most) * LANES))                 \
            step(__VA_ARGS__, at_, most, LANES);                                                   \
        if (at_ == (end)) break;                                                                   \
        for (; at_ + LANES <= (end); at_ = advanced(at_, LANES)) step(__VA_ARGS__, at_, 1, LANES); \
        if (at_ < (end)) step(__VA_ARGS__, at_, 1, ((end) - at_) & (LANES - 1));                   \
    } while (0)

INLINE void prefetch_vectors(fastnorm_type type, address row, int64_t at, int vectors) {
    EACH_CACHE_LINE(vectors * LANES * fn_type_size(type), i)
        prefetch_l1(row + at * fn_type_size(type) + i);
}

/* These two store one vector, or an even number of them. */
INLINE void store_results(fastnorm_type type, address row, int64_t at, const vec *y, int vectors,
                          int count) {
    const int size = (int)fn_type_size(type);
    char *const to = (char *)(row + at * size);
    if (vectors == 1) store_float(type, to, y[0], count);
    EACH_OF(vectors / 2, k) store_two_floats(type, to + 2 * k * LANES * size, y + 2 * k);
}

INLINE void stream_results(fastnorm_type type, address row, int64_t at, const vec *y, int vectors,
                           int count) {
    const int size = (int)fn_type_size(type);
    char *const to = (char *)(row + at * size);
    if (type == REAL_TYPE && count == LANES)
        EACH_OF(vectors, k) stream(to + k * VECTOR_BYTES, (raw)y[k]);
    else if (vectors == 1)
        stream_first(to, to_type(type, y[0]), count * size);
    else
        EACH_OF(vectors / 2, k) stream(to + k * VECTOR_BYTES, two_to_half(type, y + 2 * k));
}

/* Stores results under the cache policy. The memory would be idle during this pass, so it also
 * fetches the rows that are summed next. */
INLINE void put_results(row_variant v, const row *r, const row_span *s, int64_t at, const vec *y,
                        int vectors, int count) {
    if (UNLIKELY(s->cache_policy != FN_NO_PREFETCH)) {
        prefetch_vectors(v.x, r->x + s->x_ahead, at, vectors);
        if (v.term || v.backward) prefetch_vectors(v.x, r->other + s->other_ahead, at, vectors);
        if (s->cache_policy == FN_PREFETCH_ALL)
            prefetch_vectors(v.y, r->y + FN_PREFETCH_BYTES, at, vectors);
        if (s->cache_policy == FN_STREAM) {
            stream_results(v.y, r->y, at, y, vectors, count);
            return;
        }
    }
    store_results(v.y, r->y, at, y, vectors, count);
}

#define STORE_ALONG_ROW(v, r, s, most, step, settings)                                             \
    ALONG_ROW(0, (s)->width, head_of(v.y, (r)->y, (s)->width, (s)->cache_policy), most, step, v,   \
              r, s, settings)
