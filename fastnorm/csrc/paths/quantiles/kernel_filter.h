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

INLINE int64_t total_of_lanes(mask counts) {
    int64_t total = 0;
    EACH_OF(LANES, i) total += counts[i];
    return total;
}

typedef struct {
    address x;
    vec low, high;
    real *to;
    mask below; /* Counting in vectors saves moving a second comparison to a general register. */
    mask equal, above; /* only for an interval of one value */
    address prefetched;
    int64_t prefetch_step;
} filtering;

INLINE void filter_vector(filtering *f, bool is_one_value, int64_t at, int count) {
    const vec x = load_at(REAL_TYPE, f->x, at, count);
    const unsigned within = BY_PRECISION(not_outside_32, not_outside_64)(x, f->low, f->high);
    prefetch_l2(f->prefetched);
    f->prefetched += f->prefetch_step;
    f->below -= (x < f->low) & first_lanes(count);
    if (is_one_value) {
        f->equal -= (x == f->low) & first_lanes(count);
        f->above -= (x > f->low) & first_lanes(count);
    } else {
        f->to = append(f->to, x, within & lanes_up_to(count));
    }
}

static void filter(fn_filter *into, const char *x, int64_t count, fn_prefetched next) {
    filtering f = {.x = (address)x,
                   .low = splat((real)into->low),
                   .high = splat((real)into->high),
                   .to = (real *)into->candidates + into->held,
                   .prefetched = next.start,
                   .prefetch_step = VECTOR_BYTES / next.share};
    /* Ties often shrink the interval to one value, which then need only be counted. */
    if (into->low == into->high) {
        ALONG_RUN(count, filter_vector, &f, true);
        into->at_low += total_of_lanes(f.equal);
        into->nans += count - total_of_lanes(f.below + f.equal + f.above);
    } else {
        ALONG_RUN(count, filter_vector, &f, false);
    }
    into->below += total_of_lanes(f.below);
    into->held = f.to - (real *)into->candidates;
}

typedef struct {
    const real *candidates;
    vec low, high;
    real *to;
    mask at_low, at_high;
} dropping;

INLINE void drop_ends_of_vector(dropping *d, int64_t at, int count) {
    const vec x = vselect(first_lanes(count), vload(d->candidates + at), splat(NAN));
    d->at_low -= x == d->low;
    d->at_high -= x == d->high;
    /* Raising a value at the lower end to the upper one lets one comparison drop both. */
    d->to = append(d->to, x, lanes_less(vselect(x == d->low, d->high, x), d->high));
}

static void drop_ends(fn_filter *f) {
    const int64_t count = f->held;
    dropping d = {
        f->candidates, splat((real)f->low), splat((real)f->high), f->candidates, {0}, {0}};
    ALONG_RUN(count, drop_ends_of_vector, &d);
    const int64_t at_low = total_of_lanes(d.at_low);
    const int64_t at_high = total_of_lanes(d.at_high);
    f->at_low += at_low;
    f->at_high += at_high;
    f->held = d.to - (real *)f->candidates;
    f->nans += count - at_low - at_high - f->held;
}
