/* The first pass over a row: two sums, by blocked Kahan summation.
 *
 * Six steps are added plainly into a subtotal, and the subtotals go into a total by Kahan
 * summation. So the error does not grow with the row's width, and the compensation costs little.
 * The sums always start at the row's first element, so its alignment changes no result. */
#pragma once

#include "group.h"

/* Forward, with d = pivot - x, these are the sums of d and of d^2, or of |d| for FN_MAGNITUDES.
 * Backward, with g = dy * weight, they are those of g and of g * z. A row that is not centred has
 * only the second. */
enum { PLAIN_SUM, PRODUCT_SUM };

enum { SUBTOTAL_ELEMENTS = 6 * STEP };

typedef struct {
    vec256 total, compensation;
} compensated_sum;

INLINE void add_lanes(compensated_sum *s, vec256 term) {
    EACH_IN_256(k) add_compensated(&s->total.part[k], &s->compensation.part[k], term.part[k]);
}

/* Reduces the lanes of the rows from `first` to `end`. The last of them stands in for a few more,
 * so whatever `to` holds beyond `end` is lost. */
INLINE void reduce_rows(reduction how, double *to, const vec256 *lanes, int first, int end) {
    int i = first & -ROWS_PER_REDUCTION;
    for (; i + ROWS_PER_REDUCTION <= end; i += ROWS_PER_REDUCTION)
        reduce_folded(how, to + i, lanes + i, ROWS_PER_REDUCTION);
    if (i < end) reduce_folded(how, to + i, lanes + i, end - i);
}

/* One vector's share: `value` for the plain sum, and value * factor for the other. */
typedef struct {
    vec value, factor, dy;
} summand;

/* Under FN_RESIDUAL_FIRST, which needs FN_SQUARES, it stores x + other in y and sums that. */
INLINE summand summand_at(row_variant v, const row *r, int64_t at, int k, int count) {
    vec d = deviation(v, r, at + k * LANES, count);
    if (v.term == FN_RESIDUAL_FIRST) {
        d += load_at(v.x, r->other, at + k * LANES, count);
        store_float(v.x, (char *)r->y + (at + k * LANES) * fn_type_size(v.x), d, count);
    }
    if (v.moments == FN_MAGNITUDES && !v.backward) return (summand){vabs(d), splat(1), d};
    if (!v.backward) return (summand){d, d, d};
    vec dy = load_at(v.x, r->other, at + k * LANES, count);
    KEEP_IN_REGISTER(dy);
    return (summand){dy * load_parameter(v, r->weight, at, k, count), normalized(v, r, d), dy};
}

INLINE bool checks_dy(row_variant v) {
    return v.gradients && REAL_BITS == 32 && v.x != FASTNORM_F16;
}

/* The products have a sum for each block of a step, which makes two independent chains. */
typedef struct {
    vec512 plain, products[2];
} subtotals;

INLINE void add_step(row_variant v, const row *r, subtotals *s, vec *largest_dy, int64_t at) {
    EACH_IN_512(k) {
        const summand a = summand_at(v, r, at, k, LANES);
        const summand b = summand_at(v, r, at, k + VECTORS_IN_512, LANES);
        s->plain.part[k] += a.value + b.value;
        s->products[0].part[k] = vfma(a.value, a.factor, s->products[0].part[k]);
        s->products[1].part[k] = vfma(b.value, b.factor, s->products[1].part[k]);
        *largest_dy = vmax(vmax(vabs(a.dy), vabs(b.dy)), *largest_dy);
    }
}

/* Adds the end of a row, which is shorter than a step. Missing lanes add 0. */
INLINE void add_rest(row_variant v, const row *r, subtotals *s, vec *largest_dy, int64_t at,
                     int left) {
    EACH_OF(STEP_VECTORS, j) {
        if (left <= j * LANES) break;
        const summand a = left >= (j + 1) * LANES ? summand_at(v, r, at, j, LANES)
                                                  : summand_at(v, r, at, j, left & (LANES - 1));
        const int k = j % VECTORS_IN_512;
        vec *products = &s->products[j / VECTORS_IN_512].part[k];
        s->plain.part[k] += a.value;
        *products = vfma(a.value, a.factor, *products);
        *largest_dy = vmax(vabs(a.dy), *largest_dy);
    }
}

INLINE vec256 fold_products(subtotals s) {
    EACH_IN_512(k) s.products[0].part[k] += s.products[1].part[k];
    return fold(BY_SUM, &s.products[0]);
}

/* Adds up to SUBTOTAL_ELEMENTS positions to `s`. */
INLINE subtotals sum_subtotal(row_variant v, const row *r, subtotals s, vec *largest_dy, int64_t at,
                              int64_t end) {
    for (; at <= end - STEP; at = advanced(at, STEP)) add_step(v, r, &s, largest_dy, at);
    if (at < end) add_rest(v, r, &s, largest_dy, at, (int)(end - at));
    return s;
}

typedef struct {
    compensated_sum plain, products;
    vec largest_dy;
} row_totals;

INLINE void add_subtotal(row_totals *totals, subtotals s) {
    add_lanes(&totals->plain, fold(BY_SUM, &s.plain));
    add_lanes(&totals->products, fold_products(s));
}

INLINE row_totals sum_along(row_variant v, const row *r, int64_t width) {
    row_totals totals = {0};
    /* A single subtotal needs no compensation. */
    if (width <= SUBTOTAL_ELEMENTS) {
        const subtotals s = sum_subtotal(v, r, (subtotals){0}, &totals.largest_dy, 0, width);
        totals.plain.total = fold(BY_SUM, &s.plain);
        totals.products.total = fold_products(s);
        return totals;
    }
    for (int64_t at = 0; at < width; at = advanced(at, SUBTOTAL_ELEMENTS))
        add_subtotal(&totals, sum_subtotal(v, r, (subtotals){0}, &totals.largest_dy, at,
                                           at_most(at + SUBTOTAL_ELEMENTS, width)));
    return totals;
}

INLINE void keep_totals(row_variant v, row_group *g, int i, const row_totals *totals) {
    if (is_centred(v)) g->lanes[PLAIN_SUM][i] = totals->plain.total;
    g->lanes[PRODUCT_SUM][i] = totals->products.total;
    /* Products that underflow may sum to -0, or to +0 if wider vectors added missing lanes. */
    if (v.backward) EACH_IN_256(k) g->lanes[PRODUCT_SUM][i].part[k] += 0;
    if (checks_dy(v)) g->has_huge_dy |= (unsigned)any(totals->largest_dy >= FN_HUGE_DY) << i;
}

INLINE void sum_group_row(row_variant v, row_group *g, const row_span *s, int i) {
    const row r = row_in_group(g, s, i);
    const row_totals totals = sum_along(v, &r, s->width);
    keep_totals(v, g, i, &totals);
}

INLINE void reduce_sums(row_variant v, row_group *g, int first, int end) {
    if (is_centred(v)) reduce_rows(BY_SUM, g->sums[PLAIN_SUM], g->lanes[PLAIN_SUM], first, end);
    reduce_rows(BY_SUM, g->sums[PRODUCT_SUM], g->lanes[PRODUCT_SUM], first, end);
}
