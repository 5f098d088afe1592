/* How the row kernels walk. One sweep sums a later row while it stores this one, so that reads
 * overlap writes. Short rows go in bundles, so that none waits for the statistics of the last. */
#pragma once

#include "../load_store.h"
#include "arguments.h"
#include "row_values.h"
#include "summation.h"
#include "write_combining.h"

/* Constant in each sweep. */
typedef struct {
    fn_operation moments;
    fastnorm_type type, parameter_type;
    bool sums, stores;
    bool adds;       /* forward: makes x of the addends, in the bundle that is sampled */
    bool short_rows; /* the rows are so short, and so have no head either */
    bool activated;  /* forward: with an activation */
    bool gradients;  /* backward: of the weight or the bias */
} row_variant;

enum {
    STEP_VECTORS = 2 * VECTORS_IN_512,
    /* A band's loop takes at least four vectors at a time, which hides its own cost. */
    UNROLLED_STEPS = STEP_VECTORS < 4 ? 3 : 1,
    MOST_VECTORS = UNROLLED_STEPS * STEP_VECTORS,
    /* Two bundles and their results stay in the first-level cache. */
    GROUP_BYTES = 6144,
    /* Beyond the second-level cache: nothing is fetched while a bundle is concluded. */
    STREAMED_GROUP_BYTES = 3072
};
_Static_assert(MOST_VECTORS *LANES <= ABSENT_ELEMENTS, "a loop would read past ONES");
#define ROLLED _Pragma("GCC unroll 1")
#define UNLIKELY(condition) __builtin_expect(!!(condition), false)

INLINE bool is_centred(row_variant v) { return v.moments == FN_DEVIATIONS; }

/* ---- What a call works out once -------------------------------------------------------------- */

/* An absent parameter is a few ones or zeros, and its stride is 0. */
typedef struct {
    address at;
    int64_t stride; /* bytes from element to element */
} row_parameter;

typedef struct {
    row_parameter weight, bias;
    /* A row is `subtotals` whole bands, then a last one of `steps`, then `rest` elements. */
    int64_t subtotals, steps, rest;
    uint64_t head_mask; /* 0 for short rows, which are stored wherever they start */
    fn_cache_policy cache_policy;
    bool samples;           /* the sweep finds the pivots of later rows */
    int64_t ahead;          /* bytes from the sums to what is fetched */
    int group_rows;         /* of a bundle */
    int64_t stored, summed; /* the first row of each bundle, which move on with each turn */
    int64_t x_distance, dy_distance; /* bytes to the summed rows, where they are another panel's */
} sweep_layout;

INLINE row_parameter parameter_or(const fn_rows *r, const void *given, const real *absent) {
    return (row_parameter){(address)(given ? given : absent),
                           given ? fn_type_size(r->parameter_type) : 0};
}

INLINE void lay_out_sweep(sweep_layout *w, const fn_rows *r, int inputs) {
    const uint64_t bytes = r->width * fn_type_size(r->x.type);
    const uint64_t steps = (uint64_t)r->width / STEP;
    w->weight = parameter_or(r, r->weight, ONES);
    w->bias = parameter_or(r, r->bias, ZEROS);
    w->subtotals = steps ? (steps - 1) / STEPS_PER_SUBTOTAL : 0;
    w->steps = steps - w->subtotals * STEPS_PER_SUBTOTAL;
    w->rest = (uint64_t)r->width % STEP;
    w->head_mask = bytes < FN_LONG_ROW_BYTES ? 0 : 63;
    /* Streamed stores need whole cache lines. */
    const bool can_stream = r->x.type == REAL_TYPE &&
                            (w->head_mask || ((address)r->y.data | r->y.stride | bytes) % 64 == 0);
    w->cache_policy =
        r->cache_policy == FN_STREAM && !can_stream ? FN_PREFETCH_ALL : r->cache_policy;
    fn_note_streaming(w->cache_policy == FN_STREAM && r->y.data);
    const bool is_far = r->cache_policy == FN_PREFETCH_ALL || r->cache_policy == FN_STREAM;
    const uint64_t group_bytes = is_far ? STREAMED_GROUP_BYTES : GROUP_BYTES;
    w->samples = r->moments == FN_DEVIATIONS;
    w->group_rows = 1;
    w->x_distance = w->dy_distance = 0;
    while (w->group_rows < MAX_GROUP_ROWS && w->group_rows < r->count &&
           2 * w->group_rows * inputs * bytes <= group_bytes)
        w->group_rows *= 2;
    /* The samples of short rows are a bundle ahead of the sums. */
    w->ahead = FN_PREFETCH_BYTES +
               (inputs == 1 && w->samples && !w->head_mask ? w->group_rows * bytes : 0);
}

/* ---- Along a row ----------------------------------------------------------------------------- */

INLINE address row_of(const fn_matrix *m, int64_t row) {
    return (address)m->data + row * m->stride;
}

INLINE address advanced(fastnorm_type type, address at, int64_t elements) {
    return add_bytes(at, elements * fn_type_size(type));
}

INLINE int64_t head_of(row_variant v, const sweep_layout *w, address y) {
    return v.stores && !v.short_rows ? (-y & w->head_mask) / fn_type_size(v.type) : 0;
}

INLINE void prefetch_steps(row_variant v, address at, int steps) {
    UNROLL for (int i = 0; i < steps * STEP * fn_type_size(v.type); i += 64) prefetch_l1(at + i);
}

INLINE bool streams(row_variant v, fn_cache_policy cache_policy) {
    return v.type == REAL_TYPE && cache_policy == FN_STREAM;
}

INLINE void store_vectors(row_variant v, address at, const vec *y, int vectors,
                          fn_cache_policy cache_policy) {
    if (UNLIKELY(streams(v, cache_policy))) {
        EACH_OF(vectors, i) stream((char *)at + i * VECTOR_BYTES, (raw)y[i]);
    } else if (vectors == 1) {
        store_float(v.type, (char *)at, y[0], LANES);
    } else {
        EACH_OF(vectors / 2, i)
            store_two_floats(v.type, (char *)at + 2 * i * LANES * fn_type_size(v.type), y + 2 * i);
    }
}

/* Keeps GCC from loading a vector again for each use. */
#if defined(__AVX__) && !defined(FN_EMULATED)
#define KEEP_IN_REGISTER(a) __asm__("" : "+v"(a))
#else
#define KEEP_IN_REGISTER(a) ((void)0)
#endif

/* Keeps the compiler from working out before a loop all that it might need within, and then
 * spilling it. What lies behind the pointer is read where it is used. */
#define PREVENT_HOISTING(pointer) __asm__ volatile("" : "+r"(pointer))

/* ---- A value for each row -------------------------------------------------------------------- */

INLINE doubles times_factors(row_variant v, const fn_rows *r, doubles a, int64_t row, int count) {
    return !is_centred(v) && r->factors ? a * gather_row_doubles(r->factors + row, 1, count) : a;
}

INLINE doubles factors_of(row_variant v, const fn_rows *r, int64_t row, int count) {
    return times_factors(v, r, 1 + (doubles){0}, row, count);
}

/* Lists a row for each bit, and returns how many. */
INLINE int list_rows(int32_t *to, int64_t first, unsigned bits_of_rows) {
    int count = 0;
    for (unsigned left = bits_of_rows; UNLIKELY(left); left &= left - 1)
        to[count++] = (int32_t)first + __builtin_ctz(left);
    return count;
}

/* ---- Contracts and variants ------------------------------------------------------------------ */

INLINE void check_rows(const fn_rows *r) {
    FN_ASSERT(r->count > 0 && r->width >= STEP && r->x.data && r->to_retry);
    FN_ASSERT(is_native(r->x.type));
    FN_ASSERT(!r->y.data || r->y.type == r->x.type);
    FN_ASSERT(r->moments == FN_DEVIATIONS ? !r->factors : !r->bias);
    FN_ASSERT(r->parameter_type == REAL_TYPE && fn_is_activation(r->activation));
}

/* Compiles `loop` as a function for each type, into an array `name` that the type indexes. Inlined
 * into one kernel, the variants would spoil each other's use of registers. */
#define SWEEPS(name, state, loop, ...)                                                             \
    FOR_FLOATS(ONE_SWEEP, name, state, loop, __VA_ARGS__)                                          \
    static void (*const name[])(state *, int, int) = {FOR_FLOATS(SWEEP_ENTRY, name)}
#ifdef FEW_LOOPS
#define OVERLAPPING(name, state, ...) static void (*const name[REAL_TYPE + 1])(state *, int, int)
#else
#define OVERLAPPING(name, state, loop, ...)                                                        \
    SWEEPS(name, state, loop, .sums = true, .stores = true, __VA_ARGS__)
#endif
#define ONE_SWEEP(suffix, constant, name, state, loop, ...)                                        \
    NOINLINE void name##_##suffix(state *s, int first, int end) {                                  \
        loop((row_variant){.type = constant, __VA_ARGS__}, s, first, end);                         \
    }
#define SWEEP_ENTRY(suffix, constant, name) [constant] = name##_##suffix,
