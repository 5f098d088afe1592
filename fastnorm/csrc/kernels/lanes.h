/* Sums in the lanes of vectors, and from a vector for each of a few rows to a float64 for each. */
#pragma once

#include "vector.h"

enum { JOINED_ROWS = 16 / sizeof(real) };
typedef enum { BY_SUM, BY_MIN, BY_MAX } joining;

/* A float64 for each of the joined rows. */
typedef double piece __attribute__((vector_size(JOINED_ROWS * sizeof(double))));

/* `excess` is what rounding has added so far. */
INLINE void add_compensated(vec *sum, vec *excess, vec term) {
    const vec corrected = term - *excess, next = *sum + corrected;
    *excess = (next - *sum) - corrected;
    *sum = next;
}

INLINE void put_doubles(double *to, vec a) {
    const f64v low = BY_PRECISION(widen_low(a), a), high = BY_PRECISION(widen_high(a), a);
    memcpy(to, &low, sizeof low);
    if (REAL_BITS == 32) memcpy(to + LANES / 2, &high, sizeof high);
}

/* A NaN on either side stays. */
INLINE vec join(joining how, vec a, vec b) {
    if (how == BY_SUM) return a + b;
    return (vec)((mask)(how == BY_MIN ? smaller(a, b) : larger(a, b)) | (a != a));
}

INLINE vec join_neighbours(joining how, vec a, vec b) {
#if REAL_BITS == 32
    return join(how, SHUFFLE(mask, a, b, EVENS_32), SHUFFLE(mask, a, b, ODDS_32));
#else
    return join(how, SHUFFLE(mask, a, b, EVENS_64), SHUFFLE(mask, a, b, ODDS_64));
#endif
}

/* Shuffles within 16 bytes are cheap everywhere. They leave a value for each row in each such piece
 * of one vector. */
INLINE vec join_within_pieces(joining how, const vec *rows) {
    vec joined = join_neighbours(how, rows[0], rows[1]);
#if REAL_BITS == 32
    joined = join_neighbours(how, joined, join_neighbours(how, rows[2], rows[3]));
#endif
    return joined;
}

/* The pieces are added in float64. */
INLINE void join_lanes(joining how, double *to, const vec *rows) {
    typedef int64_t piece_mask __attribute__((vector_size(sizeof(piece))));
    piece pieces[VECTOR_BYTES / 16];
    put_doubles((double *)pieces, join_within_pieces(how, rows));
    piece result = pieces[0];
    UNROLL for (int i = 1; i < VECTOR_BYTES / 16; i++) {
        const piece next = pieces[i];
        const piece_mask stays =
            (how == BY_MIN ? result < next : result > next) | (result != result);
        result = how == BY_SUM
                     ? result + next
                     : (piece)((stays & (piece_mask)result) | (~stays & (piece_mask)next));
    }
    memcpy(to, &result, sizeof result);
}
