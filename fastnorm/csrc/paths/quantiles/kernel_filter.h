/* The kernels that keep some values and drop others. Each compares a vector, and stores the chosen
 * lanes side by side, so that no branch depends on the data. */
#pragma once

#include "../../kernels/compress.h"
#include "kernel_arguments.h"

typedef struct {
    fn_slice_piece piece;
    vec centre;
    real *to;
    unsigned nan_lanes;
} collection;

INLINE void collect_vector(collection *c, bool is_plain, int64_t at, int count) {
    vec x = load_at(REAL_TYPE, (address)c->piece.x, at, count);
    unsigned selected = lanes_up_to(count);
    if (!is_plain && c->piece.centre) x = vabs(x - c->centre);
    if (!is_plain && c->piece.where)
        selected = lanes_less(splat(0), load_number(FASTNORM_U8, c->piece.where + at, count));
    const unsigned numbers = lanes_at_most(x, x) & selected;
    prefetch_l2((address)c->piece.x + at * sizeof(real) + FN_FAR_PREFETCH_BYTES);
    c->nan_lanes |= selected ^ numbers;
    c->to = append(c->to, x, numbers);
}

static int64_t collect(void *values, const fn_slice_piece *piece, bool *has_nan) {
    FN_ASSERT(REAL_BITS == 64 || !piece->centre);
    collection c = {*piece, splat(piece->centre ? (real)*piece->centre : 0), values, 0};
    if (piece->where || piece->centre)
        ALONG_RUN(c.piece.count, collect_vector, &c, false);
    else
        ALONG_RUN(c.piece.count, collect_vector, &c, true);
    if (c.nan_lanes) *has_nan = true;
    return c.to - (real *)values;
}

typedef struct {
    address x;
    vec low, high;
    real *to;
    mask below; /* Counting in vectors saves moving a second comparison to a general register. */
    address prefetched;
    int64_t prefetch_step;
} filtering;

INLINE void filter_vector(filtering *f, int64_t at, int count) {
    const vec x = load_at(REAL_TYPE, f->x, at, count);
    const unsigned within = BY_PRECISION(not_outside_32, not_outside_64)(x, f->low, f->high);
    prefetch_l2(f->prefetched);
    f->prefetched += f->prefetch_step;
    f->below -= (x < f->low) & first_lanes(count);
    f->to = append(f->to, x, within & lanes_up_to(count));
}

static void filter(fn_filter *into, const char *x, int64_t count, fn_prefetched next) {
    filtering f = {.x = (address)x,
                   .low = splat((real)into->low),
                   .high = splat((real)into->high),
                   .to = (real *)into->candidates + into->held,
                   .prefetched = next.start,
                   .prefetch_step = VECTOR_BYTES / next.share};
    ALONG_RUN(count, filter_vector, &f);
    EACH_OF(LANES, i) into->below += f.below[i];
    into->held = f.to - (real *)into->candidates;
}

typedef struct {
    const real *candidates;
    vec low, high;
    real *to;
    int64_t at_low, at_high;
} dropping;

INLINE void drop_ends_of_vector(dropping *d, int64_t at, int count) {
    const vec x = vload(d->candidates + at);
    const unsigned above_low = lanes_less(d->low, x) & lanes_up_to(count);
    const unsigned below_high = lanes_less(x, d->high);
    d->at_low += count_bits(lanes_at_most(x, d->low) & lanes_up_to(count));
    d->at_high += count_bits(above_low & ~below_high);
    d->to = append(d->to, x, above_low & below_high);
}

static fn_tally drop_ends(const fn_filter *of) {
    const int64_t count = of->held;
    dropping d = {
        of->candidates, splat((real)of->low), splat((real)of->high), of->candidates, 0, 0};
    ALONG_RUN(count, drop_ends_of_vector, &d);
    return (fn_tally){d.at_low, d.to - (real *)of->candidates, d.at_high};
}
