/* Kahan summation in vectors, and horizontal reductions.
 *
 * Every sum along a row runs in the lanes of a 512-bit block: 16 of float32 or 8 of float64, in as
 * many vectors as that takes. The lanes are then reduced in one fixed order. So the order of
 * additions does not depend on the width of the instruction set's vectors. */
#pragma once

#include "vector.h"

enum {
    VECTORS_IN_512 = 64 / VECTOR_BYTES,
    LANES_512 = VECTORS_IN_512 * LANES,
    /* A reduction handles as many rows at once as there are reals in 128 bits. */
    ROWS_PER_REDUCTION = 16 / sizeof(real)
};
#define EACH_IN_512(k) UNROLL for (int k = 0; k < VECTORS_IN_512; k++)

/* A 512-bit block. */
typedef struct {
    vec part[VECTORS_IN_512];
} vec512;

/* Half of one. With 512-bit vectors, that is the low half of a register. */
enum { VECTORS_IN_256 = (VECTORS_IN_512 + 1) / 2 };
#define EACH_IN_256(k) UNROLL for (int k = 0; k < VECTORS_IN_256; k++)
typedef struct {
    vec part[VECTORS_IN_256];
} vec256;

typedef enum { BY_SUM, BY_MIN, BY_MAX } reduction;

/* One 128-bit quarter of a block, widened to float64. It has a value for each row. */
typedef double quarter __attribute__((vector_size(ROWS_PER_REDUCTION * sizeof(double))));

/* One step of Kahan summation. `compensation` is the error that rounding has added to `sum`. */
INLINE void add_compensated(vec *sum, vec *compensation, vec term) {
    const vec corrected = term - *compensation;
    const vec next = *sum + corrected;
    *compensation = (next - *sum) - corrected;
    *sum = next;
}

typedef struct {
    vec high, low;
} double_double;

/* Knuth's two-sum: `high` is the rounded sum, and `low` is exactly its rounding error. */
INLINE double_double two_sum(vec a, vec b) {
    const vec high = a + b;
    const vec from_b = high - a;
    return (double_double){high, (a - (high - from_b)) + (b - from_b)};
}

/* Stores all LANES values as float64. */
INLINE void store_doubles(double *to, vec a) {
    const f64v low = BY_PRECISION(widen_low(a), a);
    const f64v high = BY_PRECISION(widen_high(a), a);
    memcpy(to, &low, sizeof low);
    if (REAL_BITS == 32) memcpy(to + LANES / 2, &high, sizeof high);
}

/* A NaN in either operand gives NaN, also for a minimum or maximum. */
INLINE vec combine_by(reduction how, vec a, vec b) {
    if (how == BY_SUM) return a + b;
    return (vec)((mask)(how == BY_MIN ? vmin(a, b) : vmax(a, b)) | (a != a));
}

/* Combines adjacent lanes within each 128 bits, as x86's horizontal add does. */
INLINE vec reduce_pairs(reduction how, vec a, vec b) {
#if REAL_BITS == 32
    return combine_by(how, SHUFFLE(mask, a, b, EVENS_32), SHUFFLE(mask, a, b, ODDS_32));
#else
    return combine_by(how, SHUFFLE(mask, a, b, EVENS_64), SHUFFLE(mask, a, b, ODDS_64));
#endif
}

/* Takes a vector from each of ROWS_PER_REDUCTION rows, and reduces each 128 bits of it to one
 * value. Each 128 bits of the result have a value for each row. Shuffles that stay within 128 bits
 * are cheap on every instruction set. */
INLINE vec reduce_within_128(reduction how, const vec *rows) {
    vec joined = reduce_pairs(how, rows[0], rows[1]);
#if REAL_BITS == 32
    joined = reduce_pairs(how, joined, reduce_pairs(how, rows[2], rows[3]));
#endif
    return joined;
}

INLINE void combine_quarters(reduction how, quarter *into, const quarter *next) {
    typedef int64_t quarter_mask __attribute__((vector_size(sizeof(quarter))));
    const quarter a = *into;
    const quarter b = *next;
    const quarter_mask stays = (how == BY_MIN ? a < b : a > b) | (a != a);
    *into =
        how == BY_SUM ? a + b : (quarter)((stays & (quarter_mask)a) | (~stays & (quarter_mask)b));
}

/* Reduces each of ROWS_PER_REDUCTION blocks to one float64. The lanes within a quarter are combined
 * as reals, and the four quarters in float64. */
INLINE void reduce_lanes(reduction how, double *to, const vec512 *blocks) {
    quarter quarters[4];
    EACH_IN_512(k) {
        vec parts[ROWS_PER_REDUCTION];
        UNROLL for (int i = 0; i < ROWS_PER_REDUCTION; i++) parts[i] = blocks[i].part[k];
        store_doubles((double *)quarters + k * LANES, reduce_within_128(how, parts));
    }
    combine_quarters(how, quarters, quarters + 2);
    combine_quarters(how, quarters + 1, quarters + 3);
    combine_quarters(how, quarters, quarters + 1);
    memcpy(to, quarters, sizeof *quarters);
}

#define OTHER_HALF(i) ((i) ^ VECTOR_BYTES / 16)

/* Combines the two halves of a block, as reals. */
INLINE vec256 fold(reduction how, const vec512 *block) {
    vec256 folded;
    EACH_IN_256(k) {
        const raw low = (raw)block->part[k];
        const vec high = VECTORS_IN_512 > 1 ? block->part[VECTORS_IN_512 / 2 + k]
                                            : (vec)SHUFFLE(raw, low, low, INDICES_8(OTHER_HALF, 0));
        folded.part[k] = combine_by(how, block->part[k], high);
    }
    return folded;
}

/* Like reduce_lanes, for the first `count` of ROWS_PER_REDUCTION folded blocks. The last stands in
 * for those that are missing. */
INLINE void reduce_folded(reduction how, double *to, const vec256 *blocks, int count) {
    quarter quarters[4];
    EACH_IN_256(k) {
        vec parts[ROWS_PER_REDUCTION];
        EACH_OF(ROWS_PER_REDUCTION, i) parts[i] = blocks[at_most(i, count - 1)].part[k];
        store_doubles((double *)quarters + k * LANES, reduce_within_128(how, parts));
    }
    combine_quarters(how, quarters, quarters + 1);
    memcpy(to, quarters, sizeof *quarters);
}

/* Sets the retry flag of each lane that is true. */
INLINE void flag_lanes(bool *flags, mask lanes) {
    typedef uint8_t lane_bytes __attribute__((vector_size(LANES)));
    if (__builtin_expect(!any(lanes), true)) return;
    lane_bytes bytes;
    memcpy(&bytes, flags, LANES);
    bytes |= __builtin_convertvector(lanes & 1, lane_bytes);
    memcpy(flags, &bytes, LANES);
}
