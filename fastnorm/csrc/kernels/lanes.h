/* Sums in lanes, and from a pack for each of a few rows to a float64 for each.
 *
 * A pack is 64 bytes of reals: 16 lanes of float32, in as many vectors as that takes. Every sum
 * along a row runs in the lanes of a pack, so that it has the same bits on every instruction set.
 */
#pragma once

#include "vector.h"

enum {
    VECTORS_IN_512 = 64 / VECTOR_BYTES,
    LANES_512 = VECTORS_IN_512 * LANES,
    ROWS_PER_REDUCTION = 16 / sizeof(real)
};
#define EACH_IN_512(k) UNROLL for (int k = 0; k < VECTORS_IN_512; k++)

typedef struct {
    vec part[VECTORS_IN_512];
} vec512;

typedef enum { BY_SUM, BY_MIN, BY_MAX } reduction;

/* A float64 for each of the joined rows. */
typedef double quarter __attribute__((vector_size(ROWS_PER_REDUCTION * sizeof(double))));

/* `compensation` is what rounding has added so far. */
INLINE void add_compensated(vec *sum, vec *compensation, vec term) {
    const vec corrected = term - *compensation;
    const vec next = *sum + corrected;
    *compensation = (next - *sum) - corrected;
    *sum = next;
}

INLINE void store_doubles(double *to, vec a) {
    const f64v low = BY_PRECISION(widen_low(a), a);
    const f64v high = BY_PRECISION(widen_high(a), a);
    memcpy(to, &low, sizeof low);
    if (REAL_BITS == 32) memcpy(to + LANES / 2, &high, sizeof high);
}

/* A NaN on either side stays. */
INLINE vec combine_by(reduction how, vec a, vec b) {
    if (how == BY_SUM) return a + b;
    return (vec)((mask)(how == BY_MIN ? vmin(a, b) : vmax(a, b)) | (a != a));
}

INLINE vec reduce_pairs(reduction how, vec a, vec b) {
#if REAL_BITS == 32
    return combine_by(how, SHUFFLE(mask, a, b, EVENS_32), SHUFFLE(mask, a, b, ODDS_32));
#else
    return combine_by(how, SHUFFLE(mask, a, b, EVENS_64), SHUFFLE(mask, a, b, ODDS_64));
#endif
}

/* Shuffles within 16 bytes are cheap everywhere. They leave a value for each row in each such piece
 * of one vector. */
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

/* Takes ROWS_PER_REDUCTION packs. Their pieces are joined in float64. */
INLINE void reduce_lanes(reduction how, double *to, const vec512 *vec512s) {
    quarter quarters[4];
    EACH_IN_512(k) {
        vec parts[ROWS_PER_REDUCTION];
        UNROLL for (int i = 0; i < ROWS_PER_REDUCTION; i++) parts[i] = vec512s[i].part[k];
        store_doubles((double *)quarters + k * LANES, reduce_within_128(how, parts));
    }
    combine_quarters(how, quarters, quarters + 2);
    combine_quarters(how, quarters + 1, quarters + 3);
    combine_quarters(how, quarters, quarters + 1);
    memcpy(to, quarters, sizeof *quarters);
}
