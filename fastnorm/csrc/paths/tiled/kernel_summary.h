/* The kernel for the means of a tile's columns, or their variances too, where those go straight to
 * the caller. It needs no sample for a pivot, and finalizes in registers. Each pass adds up to
 * eight rows pairwise, across all columns.
 *
 * Means of float64 add those subtotals into a double-double total by Knuth's two-sum. So the error
 * is that of three additions at any length, and the mean of a constant is exact.
 *
 * Float32 is summed plainly in float64, whose 29 further bits are ample for a float32 result. They
 * also make up for a poor pivot, so the first row serves as that. */
#pragma once

#include "kernel_variants.h"

#if REAL_BITS == 64

enum { PAIRED_ROWS = 8 }; /* [bits] */

typedef struct {
    address x, x_low, pivots, prefetched;
    int64_t stride, width;
    /* The totals, and in the end the results. The second has the squares, or else the low parts. */
    double *first, *second;
    bool wants_second;
    double count, share;
    vec one; /* some processors have other ports for FMA than for additions and conversions */
} column_summary;

/* Compile-time constants: what one pass does. */
typedef struct {
    fastnorm_type type;
    bool has_squares;
    int rows;
    bool is_first, is_last;
} summary_pass;

/* Sums a power of two of terms. */
INLINE vec add_pairwise(vec *terms, int count, vec one) {
    EACH_OF(__builtin_ctz(count), level)
        EACH_OF(count >> (level + 1), i) terms[i] = vfma(terms[2 * i], one, terms[2 * i + 1]);
    return terms[0];
}

/* Keeping 26 bits of the quotient makes its product with the count exact, with or without FMA. */
INLINE double_double divide_total(double_double total, double count, double share) {
    const vec quotient = (vec)((bits)(total.high * share) & ~(uint64_t)0 << 27);
    const vec rest = vfma(-quotient, splat(count), total.high) + total.low;
    const vec mean = vfma(rest, splat(share), quotient);
    return (double_double){mean, vfma(rest, splat(share), quotient - mean)};
}

/* Each bit of the number of rows is a subtotal. */
INLINE double_double add_exactly(summary_pass v, const column_summary *s, double_double total,
                                 vec *terms) {
    EACH_OF(4, bit) {
        const int done = v.rows & ((1 << bit) - 1);
        if (!(v.rows >> bit & 1)) continue;
        const double_double sum = two_sum(total.high, add_pairwise(terms + done, 1 << bit, s->one));
        total.high = sum.high;
        if (done || !v.is_first) total.low += sum.low;
    }
    return v.is_last ? divide_total(total, s->count, s->share) : total;
}

/* Here `low` is the sum of squares. */
INLINE double_double add_plainly(summary_pass v, const column_summary *s, double_double total,
                                 vec *terms, vec pivot) {
    vec squares[] = {total.low, splat(-0.0)};
    if (v.has_squares)
        EACH_OF(v.rows, i) {
            terms[i] -= pivot;
            squares[i % 2] = vfma(terms[i], terms[i], squares[i % 2]);
        }
    EACH_OF(4, bit)
        if (v.rows >> bit & 1)
            total.high += add_pairwise(terms + (v.rows & ((1 << bit) - 1)), 1 << bit, s->one);
    total.low = squares[0] + squares[1];
    if (!v.is_last) return total;
    const vec offset = total.high * s->share;
    return (double_double){v.has_squares ? pivot + offset : offset,
                           vfma(-offset, total.high, total.low)};
}

/* Returns the means, after the last pass. */
INLINE vec add_to_totals(summary_pass v, const column_summary *s, int64_t column, int count) {
    const bool is_exact = v.type == FASTNORM_F64;
    const bool has_second = v.has_squares || (is_exact && (!v.is_first || s->wants_second));
    double_double total = {splat(-0.0), splat(-0.0)};
    vec terms[PAIRED_ROWS];
    if (!v.is_first) total.high = vload(s->first + column);
    if (!v.is_first && has_second) total.low = vload(s->second + column);
    EACH_OF(v.rows, i) terms[i] = load_at(v.type, s->x + i * s->stride, column, count);
    if (is_exact && v.rows == 1 && !v.is_first && s->x_low)
        total.low += load_at(REAL_TYPE, s->x_low, column, count);
    total = is_exact ? add_exactly(v, s, total, terms)
                     : add_plainly(v, s, total, terms, load_at(v.type, s->pivots, column, count));
    vstore(s->first + column, total.high);
    if (has_second) vstore(s->second + column, total.low);
    return total.high;
}

/* The last pass returns whether some mean is not finite. Only then is it not 0 when times 0. */
INLINE bool run_pass(summary_pass v, const column_summary *s) {
    const int64_t bytes = v.rows * LANES * fn_type_size(v.type);
    const bool prefetches = v.rows == PAIRED_ROWS && !v.is_first && s->prefetched;
    vec spoiled = {0};
    int64_t column = 0;
    for (address at = s->prefetched; column + LANES <= s->width; column += LANES, at += bytes) {
        if (prefetches)
            EACH_CACHE_LINE(bytes, i) prefetch_l1(at + i);
        spoiled = vfma(add_to_totals(v, s, column, LANES), splat(0), spoiled);
    }
    if (column < s->width) spoiled += add_to_totals(v, s, column, s->width & (LANES - 1)) * 0;
    return v.is_last && any(spoiled != spoiled);
}

INLINE bool run_rows(summary_pass v, int rows, const column_summary *s) {
    v.rows = rows;
    return run_pass(v, s);
}

/* The shortest columns take a single pass, since their results cost as much as their elements. */
INLINE bool summarize_few_rows(summary_pass v, const column_summary *s, int64_t rows) {
    v.is_first = v.is_last = true;
    switch (rows) {
    case 1: return run_rows(v, 1, s);
    case 2: return run_rows(v, 2, s);
    case 3: return run_rows(v, 3, s);
    case 4: return run_rows(v, 4, s);
    case 5: return run_rows(v, 5, s);
    case 6: return run_rows(v, 6, s);
    case 7: return run_rows(v, 7, s);
    default: return run_rows(v, PAIRED_ROWS, s);
    }
}

INLINE bool summarize_many_rows(summary_pass v, column_summary *s, const fn_tile *tile) {
    /* Beyond the caches, processors do not foresee a walk down rows that share their pages. */
    const bool prefetches = tile->cache_policy != FN_NO_PREFETCH && s->stride <= FN_PAGE_BYTES &&
                            s->stride == s->width * fn_type_size(v.type);
    memset(s->first, 0, (s->width + LANES) * sizeof(double));
    memset(s->second, 0, (s->width + LANES) * sizeof(double));
    for (int64_t row = 0, rows; row < tile->rows; row += rows) {
        const int64_t left = s->x_low ? 1 : tile->rows - row;
        rows = left >= PAIRED_ROWS ? PAIRED_ROWS : left >= 4 ? 4 : left >= 2 ? 2 : 1;
        s->x = address_in(v.type, &tile->x, row, 0);
        s->x_low = address_in(REAL_TYPE, &tile->residual, row, 0);
        s->prefetched = prefetches ? s->x + PAIRED_ROWS * s->stride : 0;
        switch (rows) {
        case 1: run_rows(v, 1, s); break;
        case 2: run_rows(v, 2, s); break;
        case 4: run_rows(v, 4, s); break;
        default: run_rows(v, PAIRED_ROWS, s);
        }
    }
    v.is_last = true;
    return run_rows(v, 0, s);
}

INLINE void summarize_columns(variant v, const fn_tile *tile) {
    const summary_pass pass = {.type = v.type, .has_squares = v.operation == FN_MOMENTS};
    column_summary s = {.x = (address)tile->x.data,
                        .x_low = (address)tile->residual.data,
                        .pivots = (address)tile->x.data,
                        .stride = tile->x.stride,
                        .width = tile->width,
                        .first = tile->first,
                        .second = tile->second,
                        .wants_second = !tile->needs_no_low_parts,
                        .count = (double)tile->rows,
                        .share = 1 / (double)tile->rows,
                        .one = splat(1)};
    KEEP_IN_REGISTER(s.one);
    if (tile->rows <= PAIRED_ROWS && !s.x_low ? summarize_few_rows(pass, &s, tile->rows)
                                              : summarize_many_rows(pass, &s, tile))
        *tile->has_spoiled_mean = true;
}

#define FOR_F32(define, ...) define(f32, FASTNORM_F32, __VA_ARGS__)
LOOPS(means_of_columns, FOR_STATISTICS, summarize_columns, .operation = FN_MEANS);
LOOPS(moments_of_columns, FOR_F32, summarize_columns, .operation = FN_MOMENTS);

#endif
