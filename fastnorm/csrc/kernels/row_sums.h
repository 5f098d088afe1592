/* How the row kernels add, in one order on every instruction set.
 *
 * A pack is 64 bytes of reals: 16 lanes of float32, in as many vectors as that takes. A step adds
 * two packs to each other and then to a band. Bands of six steps go into a compensated total, so
 * the error does not grow with the width. */
#pragma once

#include "lanes.h"

enum {
    PACK_VECTORS = 64 / VECTOR_BYTES,
    PACK = PACK_VECTORS * LANES,
    STEP = 2 * PACK,
    BAND_STEPS = 6,
    MOST_BUNDLED = 16,
    DOUBLES = VECTOR_BYTES / sizeof(double)
};
#define EACH_IN_PACK(k) UNROLL for (int k = 0; k < PACK_VECTORS; k++)

typedef struct {
    vec part[PACK_VECTORS];
} pack;

typedef struct {
    pack sum, excess;
} pack_total;

INLINE void add_packs(pack *to, const pack *from) { EACH_IN_PACK(k) to->part[k] += from->part[k]; }

/* Leaves the band empty. */
INLINE void close_band(pack_total *t, pack *band) {
    EACH_IN_PACK(k) {
        add_compensated(&t->sum.part[k], &t->excess.part[k], band->part[k]);
        band->part[k] = (vec){0};
    }
}

/* The sum of each pack's lanes, for JOINED_ROWS packs that are `apart` packs from each other. */
INLINE void join_packs(double *to, const pack *rows, int apart) {
    piece pieces[4];
    EACH_IN_PACK(k) {
        vec parts[JOINED_ROWS];
        UNROLL for (int i = 0; i < JOINED_ROWS; i++) parts[i] = rows[i * apart].part[k];
        put_doubles((double *)pieces + k * LANES, join_within_pieces(BY_SUM, parts));
    }
    const piece sum = (pieces[0] + pieces[2]) + (pieces[1] + pieces[3]);
    memcpy(to, &sum, sizeof sum);
}

/* `to` and `rows` have room for a multiple of JOINED_ROWS, all initialized unless `count` is 1. */
INLINE void join_rows(double *to, const pack *rows, int count) {
    if (count == 1)
        join_packs(to, rows, 0);
    else
        for (int i = 0; i < count; i += JOINED_ROWS) join_packs(to + i, rows + i, 1);
}

/* Vectors take in rows beyond a bundle's last, whose results go unused. */
INLINE void clear_spare_rows(pack *rows, double *joined, int bundled) {
    memset(joined, 0, MOST_BUNDLED * sizeof(double));
    for (int i = 1; i < bundled || (bundled > 1 && i < JOINED_ROWS); i++) rows[i] = (pack){0};
}

/* ---- A float64 for each row, in either precision's kernels ----------------------------------- */

INLINE f64v get_doubles(const double *from) {
    f64v a;
    memcpy(&a, from, sizeof a);
    return a;
}
INLINE void set_doubles(double *to, f64v a) { memcpy(to, &a, sizeof a); }

INLINE f64v get_widened(const real *from) {
    return BY_PRECISION(widen_low((f32v)load_half((const char *)from)), get(from));
}

/* Returns what was stored. */
INLINE f64v set_rounded(real *to, f64v a) {
#if REAL_BITS == 32
    const f32v rounded = to_f32(a);
    store_half((char *)to, (raw)rounded);
    return widen_low(rounded);
#else
    put(to, a);
    return a;
#endif
}

INLINE f64v size_of(f64v a) { return (f64v)((i64v)a & INT64_MAX); }

/* Whether a real holds `a` with all its digits. */
INLINE i64v fits_real(f64v a) {
    if (REAL_BITS == 64) return ~(i64v){0};
    return (size_of(a) <= FLT_MAX) & ((size_of(a) >= FLT_MIN) | (a == 0));
}

INLINE i64v first_rows(int count) {
    static const int64_t flags[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    i64v live;
    memcpy(&live, flags + 8 - at_most(count, 8), sizeof live);
    return live;
}
