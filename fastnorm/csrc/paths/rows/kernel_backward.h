/* The backward row kernel. With g = dy * weight and z = (x - mean) * rstd,
 *
 *   dx = rstd * (g - share * sum(g) - z * share * sum(g * z)). */
#pragma once

#include "../../kernels/sweeps/backward_variants.h"
#include "../../kernels/transforms.h"

/* A chain of this many rows keeps its roundings within half the bound on dweight and dbias. */
enum { CHAINED_ROWS = 8 };

/* ---- The lines of a few rows ----------------------------------------------------------------- */

/* These two start from the i-th row of the bundle that is summed. */
INLINE void standardize_rows(row_variant v, backward_state *b, int i, int count) {
    const fn_row_stats *stats = &b->rows->stats;
    const int64_t row = b->walk.summed + i;
    const doubles rstd = pick_doubles(stats->rstd + row, 1, count);
    put_few(b->of_summed.gain + i, to_reals(is_centred(v) ? -rstd : rstd));
    if (!is_centred(v)) return;
    const doubles mean = pick_doubles(stats->mean + row, 1, count);
    const reals centre = to_reals(mean);
    doubles error = to_doubles(centre) - mean;
    if (stats->mean_low) error -= pick_doubles(stats->mean_low + row, 1, count);
    put_first_doubles(b->centre_error + i, error, FEW);
    put_few(b->of_summed.centre + i, centre),
        put_few(b->of_summed.shift + i, to_reals(error * rstd));
}

/* Returns a bit for each row of the bundle that is handed back. */
INLINE unsigned conclude_gradient_rows(row_variant v, backward_state *b, int i, int count) {
    const fn_rows *r = b->rows;
    const int kinds = gradient_sums_of_a_row(v);
    const int64_t row = b->walk.summed + i;
    const double *sums = &b->sums.joined[i * kinds];
    const doubles rstd = pick_doubles(r->stats.rstd + row, 1, count),
                  dot = pick_doubles(sums + DOT_SUM, kinds, count);
    const doubles scale = times_factors(v, r, rstd, row, count), each = -r->share * scale;
    const doubles pull = dot * each, slope = v.moments == FN_MAGNITUDES ? pull : pull * rstd;
    doubles terms = size_of(pull);
    put_few(b->scale + i, to_reals(scale)),
        put_few(b->slope + i, to_reals(is_centred(v) ? -slope : slope));
    put_few(b->of_stored.gain + i, get_few(b->of_summed.gain + i));
    if (is_centred(v)) {
        const doubles intercept = pick_doubles(sums + GRADIENT_SUM, kinds, count) * each +
                                  pick_doubles(b->centre_error + i, 1, FEW) * slope;
        terms += size_of(intercept);
        put_few(b->intercept + i, to_reals(intercept));
        put_few(b->of_stored.centre + i, get_few(b->of_summed.centre + i));
        put_few(b->of_stored.shift + i, get_few(b->of_summed.shift + i));
    } else if (r->dots) {
        put_first_doubles(r->dots + row, dot, count);
    }
    flags usual = product_fits(slope, dot, scale);
    if (!is_centred(v)) usual &= product_fits(scale, rstd, factors_of(v, r, row, count));
    /* With larger terms, one of them may overflow though dx does not. In float64 that takes a
     * spread so large that x - mean may. */
    if (REAL_BITS == 32)
        usual &= (terms <= size_of(scale) * 0x1p90) & (terms <= FLT_MAX) & fits_single(rstd);
    else
        usual &= ~(rstd < 0x1p-960) | (rstd == 0);
    unsigned handed_back = 0;
    /* The 1-norm's gradient takes only the signs of x, which rescaling could lose. */
    const bool can_rescale = REAL_BITS == 64 && !r->takes_all && v.moments != FN_MAGNITUDES;
    if (RARELY(!all_of(usual)) && (REAL_BITS == 32 || can_rescale))
        for (int k = 0; k < FEW && k < count; k++) handed_back |= (unsigned)!usual[k] << (i + k);
    return handed_back;
}

/* The sweep's alarm adds up the lanes of one vector, so whether it goes off depends on that
 * vector's width. It therefore only says when to look at each value. Returns a bit for each row of
 * the bundle that has a dy which is sure to set it off. */
OUTLINE unsigned find_huge_gradients(const backward_state *b, int rows) {
    const fn_matrix *dy = &b->rows->dy;
    unsigned huge = 0;
    for (int i = 0; i < rows; i++)
        for (int64_t column = 0; column < b->rows->width; column += LANES) {
            const place at = after(dy->type, row_of(dy, b->walk.summed + i), column);
            const int count = (int)at_most(b->rows->width - column, LANES);
            const vec size = magnitude(load_any(dy->type, (const char *)at, count));
            huge |= (unsigned)any(size >= (real)0x1p81) << i;
        }
    return huge;
}

/* ---- The kernels ----------------------------------------------------------------------------- */

/* What the addition rounds away starts the next chain. */
void KERNEL(settle_row_gradients)(fn_row_gradients *g, int64_t width) {
    for (int k = 0; k < 2; k++) {
        real *chain = g->chains[k], *total = g->totals[k];
        for (int64_t i = 0; total && i < width; i += LANES) {
            const vec before = get(total + i), term = get(chain + i), sum = before + term;
            const vec lost = term - (sum - before);
            put(total + i, sum),
                put(chain + i, REAL_BITS == 32 ? lost : only(is_finite(sum), lost));
        }
    }
    g->chained = 0;
}

/* Stores the rows from `first` to `end` with this sweep, and settles each chain that they fill. */
INLINE void store_chained(backward_sweep *sweep, backward_state *b, int first, int end) {
    fn_row_gradients *g = b->rows->gradients;
    for (int count; first < end; first += count) {
        count = g ? (int)at_most(end - first, CHAINED_ROWS - g->chained) : end - first;
        sweep(b, first, first + count);
        if (g && (g->chained += count) == CHAINED_ROWS)
            KERNEL(settle_row_gradients)(g, b->rows->width);
    }
}

INLINE int64_t differentiate_rows(row_variant v, const fn_rows *r) {
    const backward_sweeps sweeps = choose_backward_sweeps(v, r);
    backward_state b;
    b.rows = r, b.walk.stored = 0;
    plan_walk(&b.walk, r, 2), clear_seam(&b.seam);
    clear_spare_packs(&b.sums, (int)at_most(r->count, b.walk.size) * gradient_sums_of_a_row(v));
    int64_t handed_back = 0;
    unsigned skipped = 0;
    int stored = 0;
    /* Each turn stores the bundle that the last one summed. */
    for (b.walk.summed = 0;; b.walk.stored = b.walk.summed, b.walk.summed += b.walk.size) {
        const int summed = (int)at_most(r->count - b.walk.summed, b.walk.size);
        for (int i = 0; i < summed; i += FEW) standardize_rows(v, &b, i, summed - i);
        b.alarm = splat(0);
        const int overlapped = sweeps.overlap && stored && !skipped && summed > 0 ? summed : 0;
        store_chained(sweeps.overlap, &b, 0, overlapped);
        for (int i = overlapped, end; i < stored; i = end + 1) {
            end = __builtin_ctz((skipped | 1u << stored) >> i) + i;
            store_chained(sweeps.store, &b, i, end);
        }
        if (summed <= 0) break;
        if (!overlapped) sweeps.sum(&b, 0, summed);
        join_sums(&b.sums, 0, summed * gradient_sums_of_a_row(v));
        skipped = 0, stored = summed;
        for (int i = 0; i < summed; i += FEW)
            skipped |= conclude_gradient_rows(v, &b, i, summed - i);
        if (REAL_BITS == 32 && RARELY(any(b.alarm != 0)))
            skipped |= find_huge_gradients(&b, summed);
        handed_back += list_rows(r->handed_back + handed_back, b.walk.summed, skipped);
    }
    flush_seam(&b.seam);
    return handed_back;
}

int64_t KERNEL(rows_backward)(const fn_rows *r) {
    check_rows(r);
    FN_ASSERT(r->y.data && r->dy.data && r->dy.type == r->x.type);
    FN_ASSERT(r->stats.rstd && (r->stats.mean || r->moments != FN_DEVIATIONS));
    FN_ASSERT(!r->gradients || (r->moments != FN_MAGNITUDES && r->gradients->chains[0] &&
                                (r->gradients->chains[1] || r->moments == FN_SQUARES)));
    if (r->moments == FN_DEVIATIONS)
        return differentiate_rows((row_variant){.moments = FN_DEVIATIONS}, r);
    if (r->moments == FN_SQUARES)
        return differentiate_rows((row_variant){.moments = FN_SQUARES}, r);
    return differentiate_rows((row_variant){.moments = FN_MAGNITUDES}, r);
}

/* Stores one vector or a group, and moves past it. */
INLINE void weigh(row_variant v, const fn_rows *r, row_inputs *in, row_parameter *bias, real **to,
                  int vectors, int count) {
    vec z[GROUP], dy[GROUP];
    EACH_OF(vectors, i) {
        const row_terms t = terms_at(v, in, i * LANES, count);
        z[i] = fused(t.z, load_at(REAL_TYPE, in->weight.at, i * LANES, count),
                     load_at(REAL_TYPE, bias->at, i * LANES, count));
        dy[i] = t.dy;
    }
    through_activation(r->activation, r->negative_slope, z, dy, vectors);
    EACH_OF(vectors, i) put(*to + i * LANES, dy[i]);
    move_inputs(v, in, vectors * LANES), bias->at += vectors * LANES * bias->stride,
        *to += vectors * LANES;
}

INLINE void weigh_rows(row_variant v, const fn_rows *r) {
    backward_state b;
    b.rows = r;
    plan_walk(&b.walk, r, 2);
    for (int64_t row = 0; row < r->count; row++) {
        b.walk.summed = row;
        standardize_rows(v, &b, 0, 1);
        row_inputs in = inputs_of(&b, &b.of_summed, 0, row);
        row_parameter bias = b.walk.bias;
        real *to = (real *)row_of(&r->y, row);
        int64_t left = r->width;
        for (; left >= GROUP * LANES; left -= GROUP * LANES) {
            UNROLL for (int i = 0; i < GROUP * VECTOR_BYTES; i += 64)
                prefetch(in.dy + r->count * r->dy.stride + i),
                prefetch(in.x + r->count * r->x.stride + i);
            weigh(v, r, &in, &bias, &to, GROUP, LANES);
        }
        for (; left > 0; left -= LANES) {
            prefetch(in.dy + r->count * r->dy.stride), prefetch(in.x + r->count * r->x.stride);
            weigh(v, r, &in, &bias, &to, 1, (int)at_most(left, LANES));
        }
    }
}

void KERNEL(rows_through_activation)(const fn_rows *r) {
    check_rows(r);
    FN_ASSERT(r->x.type == REAL_TYPE && r->dy.type == REAL_TYPE && r->moments != FN_MAGNITUDES);
    FN_ASSERT(r->y.stride % VECTOR_BYTES == 0 && r->y.stride >= r->width * (int64_t)sizeof(real));
    if (r->moments == FN_DEVIATIONS)
        weigh_rows((row_variant){.moments = FN_DEVIATIONS, .type = REAL_TYPE}, r);
    else
        weigh_rows((row_variant){.moments = FN_SQUARES, .type = REAL_TYPE}, r);
}
