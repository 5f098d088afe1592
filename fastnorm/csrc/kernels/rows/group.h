/* What the loops along rows share: the group of rows that they work on, one row of it, and how a
 * loop is compiled for each mix of types.
 *
 * A row kernel takes a few rows at a time through three steps. It sums each row (sums.h), turns the
 * sums of all into coefficients, and stores each row (forward.h, backward.h). The rows of a group
 * are independent, so the processor overlaps the long latencies of their roots and divisions. */
#pragma once

#include "../load_store.h"
#include "arguments.h"
#include "row_values.h"

#define UNLIKELY(condition) __builtin_expect(!!(condition), false)

/* The loops take two 512-bit blocks in each iteration. */
enum { STEP_VECTORS = 2 * VECTORS_IN_512, STEP = STEP_VECTORS * LANES };

/* Compile-time constants. Each combination that is used compiles to its own loop. */
typedef struct {
    fn_operation moments;
    fastnorm_type x, y, parameters; /* dy and a term's input have the type of x, unless noted */
    fn_term_kind term;
    bool transformed; /* forward: applies an activation, or another transform */
    bool unweighted;  /* forward: has no weight and no bias */
    bool uncentred;   /* forward: every centre is 0, which saves a subtraction */
    bool backward;
    bool gradients; /* backward: also accumulates dweight and dbias */
} row_variant;

INLINE bool is_centred(row_variant v) { return v.moments == FN_DEVIATIONS; }

/* A weight or a bias. An absent one is read from ONES or ZEROS, and has a mask of 0, which keeps
 * the position at the start of that array. So one loop serves with and without it. */
typedef struct {
    address at;
    int64_t position_mask;
} row_parameter;

/* Where a group's rows are, and what to do about the caches. A loop works on a copy of this, which
 * its stores cannot alias. */
typedef struct {
    /* From the group's first row on. x or y may be scratch in place of the caller's array. `other`
     * is dy, or a term's input. */
    fn_matrix x, other, y;
    int64_t width;
    int64_t position_masks[2];
    fn_cache_policy cache_policy;
    int64_t x_ahead, other_ahead; /* for prefetching: the bytes to the rows that are summed next */
} row_span;

typedef struct row_group {
    const fn_rows *rows;
    struct row_group *next; /* see overlap.h */
    int64_t first;          /* the group's first row among those */
    int count, most_rows;
    row_span span;
    char *scratch;
    address parameters[2][FN_MOST_GROUP_ROWS];

    /* The normalized value is z = (centre - x) * gain + shift, or x * gain if it is not centred.
     * With x as the second operand, x86 folds its load into the subtraction. While a forward
     * kernel sums, the centre is the pivot. */
    real centre[FN_MOST_GROUP_ROWS], gain[FN_MOST_GROUP_ROWS], shift[FN_MOST_GROUP_ROWS];
    /* dx = dy * weight * scale + (centre - x) * slope + intercept. */
    real scale[FN_MOST_GROUP_ROWS], slope[FN_MOST_GROUP_ROWS], intercept[FN_MOST_GROUP_ROWS];
    /* The two sums of each row, before and after their lanes are reduced. */
    vec256 lanes[2][FN_MOST_GROUP_ROWS];
    double sums[2][FN_MOST_GROUP_ROWS];

    unsigned has_huge_dy; /* a bit for each row that could overflow dweight or dbias */
} row_group;

INLINE address row_of(const fn_matrix *m, int64_t i) { return (address)m->data + i * m->stride; }

INLINE fn_matrix rows_from(fn_matrix m, int64_t row) {
    m.data = (char *)row_of(&m, row);
    return m;
}

/* Non-temporal stores move at least four aligned bytes. */
INLINE bool can_stream(const fn_matrix *m, int64_t width) {
    return ((address)m->data | m->stride | width * fn_type_size(m->type)) % 4 == 0;
}

INLINE fn_cache_policy cache_policy_for(const fn_rows *r) {
    if (r->cache_policy != FN_STREAM) return r->cache_policy;
    if (!r->y.data) return FN_PREFETCH_INPUTS;
    fn_note_streaming(can_stream(&r->y, r->width));
    return can_stream(&r->y, r->width) ? FN_STREAM : FN_PREFETCH_ALL;
}

/* -0 in either half type, for an absent bias beside such a weight. */
static const uint16_t HALF_ZEROS[] = {FOUR_TIMES(FOUR_TIMES(0x8000, 0x8000))};

INLINE void set_parameters(row_group *g, int count, int64_t phase) {
    const fn_row_parameters *p = &g->rows->parameters;
    const void *const absent[] = {ONES, p->type == REAL_TYPE ? (const void *)ZEROS : HALF_ZEROS};
    for (int i = 0; i < count; i++) {
        EACH_OF(2, k)
            g->parameters[k][i] =
                p->data[k] ? (address)p->data[k] + phase * p->stride[k] : (address)absent[k];
        phase = phase + 1 == p->period ? 0 : phase + 1;
    }
}

/* `row_bytes` is what a row brings into the cache. */
INLINE void start_groups(row_group *g, const fn_rows *r, const fn_matrix *other,
                         int64_t row_bytes) {
    row_span *s = &g->span;
    g->rows = r;
    s->cache_policy = cache_policy_for(r);

    g->most_rows = fn_group_rows(row_bytes);
    s->other = other ? *other : (fn_matrix){0};
    s->width = r->width;
    s->x_ahead = g->most_rows * r->x.stride;
    s->other_ahead = g->most_rows * s->other.stride;
    /* overlap.h reads the next row meanwhile, so the prefetch must lead that. */
    if (g->most_rows == 1) {
        s->x_ahead += FN_PREFETCH_BYTES;
        s->other_ahead += FN_PREFETCH_BYTES;
    }
    EACH_OF(2, k) s->position_masks[k] = r->parameters.data[k] ? -1 : 0;
    if (r->parameters.period == 1) set_parameters(g, (int)at_most(r->count, g->most_rows), 0);
    g->first = 0;
}

INLINE void move_group(row_group *g, int64_t first) {
    const fn_rows *r = g->rows;
    g->span.x = rows_from(r->x, first);
    g->span.y = rows_from(r->y, first);
    g->span.other = rows_from(g->span.other, first - g->first);
    g->first = first;
    g->count = (int)at_most(r->count - first, g->most_rows);
    if (r->parameters.period > 1)
        set_parameters(g, g->count, (r->parameters.phase + first) % r->parameters.period);
}

/* ---- One row --------------------------------------------------------------------------------- */

typedef struct {
    address x, other, y;
    row_parameter weight, bias;
    vec centre, gain, shift;
} row;

/* The compiler drops whatever a loop does not use. */
INLINE row row_in_group(const row_group *g, const row_span *s, int i) {
    return (row){row_of(&s->x, i),
                 row_of(&s->other, i),
                 row_of(&s->y, i),
                 {g->parameters[0][i], s->position_masks[0]},
                 {g->parameters[1][i], s->position_masks[1]},
                 splat(g->centre[i]),
                 splat(g->gain[i]),
                 splat(g->shift[i])};
}

/* The next position. Hiding the sum from the optimizer keeps one index for all arrays. GCC would
 * otherwise derive a pointer for each and a trip count, which takes as long as a short row does. */
INLINE int64_t advanced(int64_t at, int64_t elements) { return (int64_t)add_bytes(at, elements); }

/* Loads the k-th vector after position `at`. */
INLINE vec load_parameter(row_variant v, row_parameter p, int64_t at, int k, int count) {
    return load_at(v.parameters, p.at, (at & p.position_mask) + k * LANES, count);
}

/* centre - x, or x if not centred. The lanes beyond `count` are 0. */
INLINE vec deviation(row_variant v, const row *r, int64_t at, int count) {
    const vec x = load_at(v.x, r->x, at, count);
    if (v.uncentred) return -x;
    return is_centred(v) ? zero_unless(first_lanes(count), r->centre - x) : x;
}

INLINE vec normalized(row_variant v, const row *r, vec deviation) {
    return is_centred(v) ? vfma(deviation, r->gain, r->shift) : deviation * r->gain;
}

/* ---- A loop for each mix of types ------------------------------------------------------------ */

/* Works on the rows of a group from `first` to `end`. */
typedef void row_loop(row_group *, int first, int end);

/* X-macros that call define(x, y, parameters, ...) for each of a list of mixes. */
#if REAL_BITS == 64
#define ALL_REAL(define, ...) define(F64, F64, F64, __VA_ARGS__)
#define EACH_HALF(mixes, ...)
#define ANY_X(define, ...) ALL_REAL(define, __VA_ARGS__) define(F32, F64, F64, __VA_ARGS__)
#else
#define ALL_REAL(define, ...) define(F32, F32, F32, __VA_ARGS__)
#define ANY_X(...) ALL_REAL(__VA_ARGS__) EACH_HALF(HALF_X, __VA_ARGS__)
#ifdef FEW_LOOPS
#define EACH_HALF(mixes, ...)
#else
#define EACH_HALF(mixes, ...) mixes(F16, __VA_ARGS__) mixes(BF16, __VA_ARGS__)
#endif
#endif
#define HALF_X(half, define, ...) define(half, F32, F32, __VA_ARGS__)
#define HALF_Y(half, define, ...) define(F32, half, F32, __VA_ARGS__)
#define HALF_X_AND_Y(half, define, ...) define(half, half, F32, __VA_ARGS__)
#define HALF_PARAMETERS(half, define, ...)                                                         \
    define(F32, F32, half, __VA_ARGS__) define(half, F32, half, __VA_ARGS__)                       \
        define(F32, half, half, __VA_ARGS__) define(half, half, half, __VA_ARGS__)
#define Y_LIKE_X(...) ALL_REAL(__VA_ARGS__) EACH_HALF(HALF_X_AND_Y, __VA_ARGS__)
#define Y_LIKE_X_OR_REAL(...) Y_LIKE_X(__VA_ARGS__) EACH_HALF(HALF_X, __VA_ARGS__)
#define ANY_X_AND_Y(...) Y_LIKE_X_OR_REAL(__VA_ARGS__) EACH_HALF(HALF_Y, __VA_ARGS__)
#define ANY_MIX(...) ANY_X_AND_Y(__VA_ARGS__) EACH_HALF(HALF_PARAMETERS, __VA_ARGS__)

/* A mix's place in a table of loops: three digits in base 3. */
#define TYPE_DIGIT(type) ((int)(type) == REAL_TYPE ? 0 : (int)(type) == FASTNORM_BF16 ? 2 : 1)
#define MIX(x, y, parameters) (TYPE_DIGIT(x) + 3 * TYPE_DIGIT(y) + 9 * TYPE_DIGIT(parameters))

/* GCC 12.2 may address a loop's stores from a null base, and then tells a direct caller that the
 * loop stores nothing. This keeps it from telling the caller anything. */
#ifdef __clang__
#define OPAQUE
#else
#define OPAQUE __attribute__((noipa))
#endif

/* Compiles `loop` as a function for each mix, and defines the table `name` of them. */
#define ROW_LOOPS(name, mixes, loop, ...)                                                          \
    mixes(DEFINE_ROW_LOOP, name, loop,                                                             \
          __VA_ARGS__) static row_loop *const name[] = {mixes(ROW_LOOP_ENTRY, name)}
#define DEFINE_ROW_LOOP(X, Y, P, name, loop, ...)                                                  \
    OPAQUE NOINLINE void name##_##X##_##Y##_##P(row_group *g, int first, int end) {                \
        const row_variant v = {                                                                    \
            .x = FASTNORM_##X, .y = FASTNORM_##Y, .parameters = FASTNORM_##P, __VA_ARGS__};        \
        const row_span span = g->span;                                                             \
        for (int i = first; i < end; i++) loop(v, g, &span, i);                                    \
    }
#define ROW_LOOP_ENTRY(X, Y, P, name)                                                              \
    [MIX(FASTNORM_##X, FASTNORM_##Y, FASTNORM_##P)] = name##_##X##_##Y##_##P,

/* Runs a loop on the rows of a group whose bit is not set. */
INLINE void run_unless_skipped(row_loop *loop, row_group *g, unsigned skipped) {
    for (int first = 0, end; first < g->count; first = end + 1) {
        end = first + __builtin_ctz((skipped | 1u << g->count) >> first);
        loop(g, first, end);
    }
}

/* Sets the retry flag of each row whose bit is set, and returns whether there was any. */
INLINE bool flag_rows(const row_group *g, unsigned rows) {
    for (unsigned left = rows; UNLIKELY(left); left &= left - 1)
        g->rows->needs_retry[g->first + __builtin_ctz(left)] = true;
    return rows;
}
