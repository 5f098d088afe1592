/* What the forward and backward sweeps share: their variants, and how they walk through rows.
 *
 * A sweep is one loop that sums a later row while it stores an earlier one. This software
 * pipelining makes reads overlap writes. Short rows are handled in groups: a sweep sums one group
 * while it stores the one before, so that no row waits for the statistics of the row just summed.
 *
 * A long row is stored in three parts: a head up to the first cache line boundary of y, whole steps
 * (see summation.h), and a tail. Its sums always start at the first element, so alignment changes
 * no result. */
#pragma once

#include "../load_store.h"
#include "arguments.h"
#include "row_values.h"
#include "summation.h"
#include "write_combining.h"

/* Compile-time constants. Each combination that is used compiles to its own loop. */
typedef struct {
    fn_operation moments;
    fastnorm_type type, parameter_type;
    bool sums, stores; /* a sweep does either or both */
    bool adds; /* forward: also stores x = the sum of the addends, a group ahead of the sums */
    bool short_rows; /* each row is a single subtotal, and too short to have a head */
    bool activated;  /* forward: applies an activation */
    bool gradients;  /* backward: also accumulates dweight and dbias */
} row_variant;

enum {
    STEP_VECTORS = 2 * VECTORS_IN_512,
    /* Steps in one iteration, which takes at least four vectors to hide the loop's overhead. */
    UNROLLED_STEPS = STEP_VECTORS < 4 ? 3 : 1,
    MOST_VECTORS = UNROLLED_STEPS * STEP_VECTORS,
    /* The limit on a group's inputs, so that two groups and their results stay in the L1 cache. */
    GROUP_BYTES = 6144,
    /* The limit for arrays larger than the L2 cache. It is lower because no memory is fetched while
     * a group's statistics are finalized. */
    STREAMED_GROUP_BYTES = 3072
};
_Static_assert(MOST_VECTORS *LANES <= ABSENT_ELEMENTS, "a loop would read past ONES");
#define ROLLED _Pragma("GCC unroll 1")
#define UNLIKELY(condition) __builtin_expect(!!(condition), false)

INLINE bool is_centred(row_variant v) { return v.moments == FN_DEVIATIONS; }

/* ---- What is computed once for each call ----------------------------------------------------- */

/* A weight or bias. An absent one points to ONES or ZEROS, with a stride of 0. */
typedef struct {
    address at;
    int64_t stride; /* bytes from element to element */
} row_parameter;

typedef struct {
    row_parameter weight, bias;
    /* A row is `subtotals` full subtotals, then a last one of `steps` steps, then `rest`
     * elements. */
    int64_t subtotals, steps, rest;
    uint64_t head_mask; /* 63 if stores are aligned to cache lines, or 0 for short rows */
    fn_cache_policy cache_policy;
    bool samples;           /* the sweep samples later rows for their pivots */
    int64_t ahead;          /* the prefetch distance, in bytes from the element being summed */
    int group_rows;         /* rows in a group */
    int64_t stored, summed; /* the first rows of the groups being stored and summed */
    int64_t x_distance, dy_distance; /* byte offsets to the summed rows, if in another tile */
} sweep_layout;

INLINE row_parameter parameter_or(const fn_rows *r, const void *given, const real *absent) {
    return (row_parameter){(address)(given ? given : absent),
                           given ? fn_type_size(r->parameter_type) : 0};
}

/* `inputs` is the number of arrays that are read: 1 for x, or 2 for x and dy. */
INLINE void lay_out_sweep(sweep_layout *w, const fn_rows *r, int inputs) {
    const uint64_t bytes = r->width * fn_type_size(r->x.type);
    const uint64_t steps = (uint64_t)r->width / STEP;
    w->weight = parameter_or(r, r->weight, ONES);
    w->bias = parameter_or(r, r->bias, ZEROS);
    w->subtotals = steps ? (steps - 1) / STEPS_PER_SUBTOTAL : 0;
    w->steps = steps - w->subtotals * STEPS_PER_SUBTOTAL;
    w->rest = (uint64_t)r->width % STEP;
    w->head_mask = bytes < FN_LONG_ROW_BYTES ? 0 : 63;
    /* Non-temporal stores need whole cache lines. */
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
    /* Sampling reads a group ahead of the sums, so for short rows the prefetch must lead that. */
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

/* How many elements of the row at `y` come before its aligned stores. */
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

/* Keeps GCC from loading a vector from memory again for each use. */
#if defined(__AVX__) && !defined(FN_EMULATED)
#define KEEP_IN_REGISTER(a) __asm__("" : "+v"(a))
#else
#define KEEP_IN_REGISTER(a) ((void)0)
#endif

/* Keeps the compiler from hoisting loads through `pointer` out of a loop. It would hoist more
 * values than there are registers, and spill them. */
#define PREVENT_HOISTING(pointer) __asm__ volatile("" : "+r"(pointer))

/* ---- A value for each row -------------------------------------------------------------------- */

/* Multiplies by each row's optional factor, such as the gain of weight norm. */
INLINE doubles times_row_weights(row_variant v, const fn_rows *r, doubles a, int64_t row,
                                 int count) {
    return !is_centred(v) && r->row_weights ? a * gather_row_doubles(r->row_weights + row, 1, count)
                                            : a;
}

INLINE doubles factors_of(row_variant v, const fn_rows *r, int64_t row, int count) {
    return times_row_weights(v, r, 1 + (doubles){0}, row, count);
}

/* Sets the flag of each row whose bit is set, and returns whether there was any. */
INLINE bool flag_rows(bool *flags, unsigned bits_of_rows) {
    for (unsigned left = bits_of_rows; UNLIKELY(left); left &= left - 1)
        flags[__builtin_ctz(left)] = true;
    return bits_of_rows;
}

/* ---- Contracts and variants ------------------------------------------------------------------ */

INLINE void check_rows(const fn_rows *r) {
    FN_ASSERT(r->count > 0 && r->width >= STEP && r->x.data && r->needs_retry);
    FN_ASSERT(is_native(r->x.type));
    FN_ASSERT(!r->y.data || r->y.type == r->x.type);
    FN_ASSERT(r->moments == FN_DEVIATIONS ? !r->row_weights : !r->bias);
    FN_ASSERT(r->parameter_type == REAL_TYPE && fn_is_activation(r->activation));
}

/* Compiles `loop` as a function for each element type, and defines an array `name` of them, indexed
 * by type. They are out of line, because inlined into one kernel the variants would spoil each
 * other's register allocation. OVERLAPPING does the same for a sweep that both sums and stores.
 * With FEW_LOOPS, its array holds only NULL. */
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
