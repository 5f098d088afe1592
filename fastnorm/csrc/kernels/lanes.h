/* Sums in lanes, and from a pack for each of a few rows to a float64 for each.
 *
 * A pack is 64 bytes of reals: 16 lanes of float32, in as many vectors as that takes. Every sum
 * along a row runs in the lanes of a pack, so that it has the same bits on every instruction set.
 */
#pragma once

#include "vector.h"

enum {
    PACK_VECTORS = 64 / VECTOR_BYTES,
    PACK = PACK_VECTORS * LANES,
    JOINED_ROWS = 16 / sizeof(real)
};
#define EACH_IN_PACK(k) UNROLL for (int k = 0; k < PACK_VECTORS; k++)

typedef struct {
    vec part[PACK_VECTORS];
} pack;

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

INLINE void join_pieces(joining how, piece *into, const piece *next) {
    typedef int64_t piece_mask __attribute__((vector_size(sizeof(piece))));
    const piece a = *into, b = *next;
    const piece_mask stays = (how == BY_MIN ? a < b : a > b) | (a != a);
    *into = how == BY_SUM ? a + b : (piece)((stays & (piece_mask)a) | (~stays & (piece_mask)b));
}

/* Takes JOINED_ROWS packs. Their pieces are joined in float64. */
INLINE void join_packs(joining how, double *to, const pack *packs) {
    piece pieces[4];
    EACH_IN_PACK(k) {
        vec parts[JOINED_ROWS];
        UNROLL for (int i = 0; i < JOINED_ROWS; i++) parts[i] = packs[i].part[k];
        put_doubles((double *)pieces + k * LANES, join_within_pieces(how, parts));
    }
    join_pieces(how, pieces, pieces + 2), join_pieces(how, pieces + 1, pieces + 3);
    join_pieces(how, pieces, pieces + 1);
    memcpy(to, pieces, sizeof *pieces);
}
