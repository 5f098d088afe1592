/* The elementwise steps of softmax, each along one row of a tile. */
#pragma once

#include "../../kernels/elementary.h"
#include "../../kernels/rows/walk.h"
#include "kernel_arguments.h"

/* A maximum starts from this, which makes every exponential 0 in a slice of -inf. */
static const real LOWEST = -BY_PRECISION(FLT_MAX, DBL_MAX);

/* The exponentials are multiplied by 2^LIFT, so that they stay normal numbers wherever the result
 * is not 0. They are 0 from EXPONENT_LIMIT on. */
enum { LIFT = BY_PRECISION(32, 64) };
static const real LIFTED_ONE = BY_PRECISION(0x1p32, 0x1p64);
static const real EXPONENT_LIMIT = (EXPONENT_BIAS + LIFT) * 0.6931471805599453;

/* scale = sign * before * after. A difference of x is taken after `before`, which is 1/2 if the
 * scale is small, so that it overflows only where its product with the scale would. */
typedef struct {
    real sign, before, after, scale;
} split_scale;

INLINE split_scale split_up(double scale) {
    const double size = scale == 0 ? 1 : fabs(scale);
    const double before = size < 1 ? 0.5 : 1;
    return (split_scale){(scale > 0) - (scale < 0), before, size / before, scale};
}

/* Only the forward logarithm needs x after the exponentials, and only it can do without them. */
INLINE bool stores_from_x(const fn_softmax *softmax) {
    return softmax->logarithm && !softmax->backward;
}

/* What an element outside `where` gives. */
INLINE real masked_result(const fn_softmax *softmax) {
    return stores_from_x(softmax) ? -INFINITY : 0;
}

INLINE double *sums_of(const fn_softmax_tile *t, int which, int64_t slice) {
    return t->sums + which * t->sums_pitch + slice;
}

INLINE address scratch_row(const fn_softmax_tile *t, const char *matrix, int64_t i) {
    return (address)matrix + i * t->pitch;
}

INLINE void store_reals_at(address to, int64_t at, vec a, int count) {
    store_float(REAL_TYPE, (char *)(to + at * sizeof(real)), a, count);
}

/* Where the inputs, the exponentials and the results of a row are. */
typedef struct {
    address x, dy, e, y;
} softmax_row;

/* The first element of each array serves a whole row, or else each column has its own. `maximum`
 * includes scale.before. `gain` is 1 over the sum of e, or for the forward logarithm what is
 * subtracted. */
typedef struct {
    bool by_row;
    split_scale scale;
    const real *maximum, *gain, *of_dy;
} softmax_coefficients;

INLINE vec coefficient_at(const softmax_coefficients *c, const real *values, int64_t at) {
    return c->by_row ? splat(*values) : vload(values + at);
}

/* ---- Selecting ------------------------------------------------------------------------------- */

typedef struct {
    address to, from, where;
    real factor, fill;
} selection;

INLINE void select_vectors(const selection *s, bool pads, int64_t at, int vectors, int count) {
    vec a[UNROLLED];
    EACH_OF(vectors, k) a[k] = load_at(REAL_TYPE, s->from, at + k * LANES, count);
    /* A scale of 0 keeps -inf, as any positive one does. */
    if (UNLIKELY(s->factor != 1))
        EACH_OF(vectors, k)
            a[k] = vselect((a[k] == -INFINITY) & -(s->factor == 0), a[k], a[k] * s->factor);
    if (s->where)
        EACH_OF(vectors, k) {
            const vec bools =
                load_number(FASTNORM_BOOL, (const char *)s->where + at + k * LANES, count);
            a[k] = vselect(bools != 0, a[k], splat(s->fill));
        }
    EACH_OF(vectors, k)
        store_reals_at(s->to, at + k * LANES, vselect(first_lanes(count), a[k], splat(s->fill)),
                       pads ? LANES : count);
}

/* Copies a row into scratch, or onto itself, times `factor`. It puts `fill` wherever the optional
 * bools are false, and pads the row with it to whole steps. The other steps then need to know
 * neither masks, nor negative scales, nor partial vectors. */
NOINLINE void select_row(address to, address from, address where, real factor, real fill,
                         int64_t width) {
    const selection s = {to, from, where, factor, fill};
    ALONG_ROW(0, width, 0, UNROLLED, select_vectors, &s, true);
    for (int64_t at = (width + LANES - 1) & -LANES; at % STEP; at += LANES)
        store_reals_at(to, at, splat(fill), LANES);
}

/* Copies a row's inputs into row i of the scratch, and goes on with those.
 */
INLINE void select_inputs(const fn_softmax_tile *t, real sign, softmax_row *r, address where,
                          int64_t width, int64_t i) {
    const address selected = scratch_row(t, t->selected, i);
    const address x = stores_from_x(&t->softmax) ? selected : r->e;
    select_row(x, r->x, where, sign, -INFINITY, width);
    r->x = x;
    if (!t->softmax.backward) return;
    select_row(selected, r->dy, where, 1, 0, width);
    r->dy = selected;
}

/* In a spoiled slice, the elements outside `where` have come out as NaN too. */
NOINLINE void restore_masked(const fn_softmax_tile *t, int64_t row) {
    const address y = row_of(&t->y, row);
    const selection s = {y, y, row_of(&t->where, row), 1, masked_result(&t->softmax)};
    ALONG_ROW(0, t->width, 0, 1, select_vectors, &s, false);
}

/* ---- Exponentials ---------------------------------------------------------------------------- */

/* scale * (maximum - x), which is not negative. */
INLINE vec distance_at(const softmax_row *r, const softmax_coefficients *c, int64_t at) {
    const vec x = load_at(REAL_TYPE, r->x, at, LANES);
    return vfma(x, splat(-c->scale.before), coefficient_at(c, c->maximum, at)) * c->scale.after;
}

/* Stores the exponentials of whole vectors, and leaves them in `e` too. */
INLINE void exponentiate_vectors(const softmax_row *r, const softmax_coefficients *c, vec *e,
                                 int64_t at, int vectors) {
    vec u[MAX_INTERLEAVED], power[MAX_INTERLEAVED];
    EACH_OF(vectors, k) u[k] = vmin(splat(EXPONENT_LIMIT), distance_at(r, c, at + k * LANES));
    exp_of_negated(e, power, u, vectors, LIFT);
    EACH_OF(vectors, k) e[k] *= power[k];
    EACH_OF(vectors, k) store_reals_at(r->e, at + k * LANES, e[k], LANES);
}

/* The total of a piece of a slice, rescaled from its own maximum to that of the whole slice. */
INLINE vec rescaled_total(vec total, vec own_maximum, vec maximum, split_scale scale) {
    return total * exponential((own_maximum * scale.before - maximum * scale.before) * scale.after);
}

/* A slice with no element has a total of 0. */
INLINE vec gain_for(const fn_softmax *softmax, vec total) {
    const vec gain = stores_from_x(softmax) ? logarithm(total * (1 / LIFTED_ONE)) : 1 / total;
    return zero_unless(total != 0, gain);
}

/* ---- Storing --------------------------------------------------------------------------------- */

/* The inputs are in scratch or are whole steps, so they are read in whole vectors. */
INLINE vec softmax_result(bool logarithm, bool backward, const softmax_row *r,
                          const softmax_coefficients *c, int64_t at) {
    const vec gain = coefficient_at(c, c->gain, at);
    if (logarithm && !backward) return (0 - gain) - distance_at(r, c, at);
    const vec y = load_at(REAL_TYPE, r->e, at, LANES) * gain;
    if (!backward) return y;
    const vec dy = load_at(REAL_TYPE, r->dy, at, LANES);
    const vec of_dy = coefficient_at(c, c->of_dy, at);
    const vec unscaled = logarithm ? vfma(-of_dy, y, dy) : vfma(dy, y, -of_dy * y);
    return vfma(unscaled, splat(c->scale.scale), splat(0)); /* a masked element gives +0 */
}

INLINE void store_softmax_vectors(bool logarithm, bool backward, const softmax_row *r,
                                  const softmax_coefficients *c, int64_t at, int vectors,
                                  int count) {
    vec y[UNROLLED];
    EACH_OF(vectors, k) y[k] = softmax_result(logarithm, backward, r, c, at + k * LANES);
    EACH_OF(vectors, k) store_reals_at(r->y, at + k * LANES, y[k], count);
}

INLINE void store_softmax_row(const fn_softmax *softmax, const softmax_row *r,
                              const softmax_coefficients *c, int64_t width) {
#define STORE_ROW(logarithm, backward)                                                             \
    ALONG_ROW(0, width, 0, UNROLLED, store_softmax_vectors, logarithm, backward, r, c)
    if (softmax->backward && softmax->logarithm)
        STORE_ROW(true, true);
    else if (softmax->backward)
        STORE_ROW(false, true);
    else if (softmax->logarithm)
        STORE_ROW(true, false);
    else
        STORE_ROW(false, false);
}
