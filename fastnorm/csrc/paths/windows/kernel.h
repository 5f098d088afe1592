/* The kernels of moving windows. Each takes one vector of columns at a time, down a block. */
#pragma once

#include "kernel_arguments.h"

#if REAL_BITS == 64
#include "kernel_moments.h"

/* One vector of columns of one block. */
typedef struct {
    int64_t column, row, rows;
    mask lanes; /* those that count */
} window_block;

/* ---- Measuring ------------------------------------------------------------------------------- */

/* This and compute_window_block return the lanes whose squares may leave the range. */
INLINE mask measure_window_block(bool decays, bool in_stds, const fn_window_tile *t, window_block b,
                                 fn_series_moments *to) {
    const vec decay = splat(t->decay);
    window_moments w = empty_window();
    for (int64_t row = 0; row < b.rows; row++)
        add_value(decays, in_stds, &w, vload(t->entering + row * t->width + b.column), decay);
    save_window(decays, in_stds, to + b.column, w, b.lanes);
    return needs_stds(&w);
}

static void measure_windows(const fn_window_tile *t, fn_series_moments *to) {
    const bool decays = t->windows->kind == FN_EXPONENTIAL;
    for (int64_t column = 0; column < t->width; column += LANES) {
        window_block b = {column, 0, t->rows, first_lanes(t->width - column)};
        b.lanes &= decays ? measure_window_block(true, false, t, b, to)
                          : measure_window_block(false, false, t, b, to);
        if (any(b.lanes)) measure_window_block(decays, true, t, b, to);
    }
}

/* ---- Computing ------------------------------------------------------------------------------- */

/* What a result is made of. `deviation` is that of `reference` from the mean. */
typedef struct {
    vec count, unbiased_divisor, spread;
    vec reference, deviation;
} window_summary;

/* The reference of a z-score is its element. That of a mean must not be missing. */
INLINE window_summary summarize_window(const window_moments *w, vec own, bool is_zscore) {
    const vec reference = is_zscore ? own : w->pivot;
    return (window_summary){w->count, w->unbiased_divisor, w->spread, reference,
                            (reference - w->pivot) - w->offset};
}

INLINE window_summary merge_windows(bool in_stds, const window_moments *a, const window_moments *b,
                                    vec own, bool is_zscore) {
    const vec count = a->count + b->count;
    const vec inverse = 1 / count;
    const vec share_a = a->count * inverse;
    const vec share_b = b->count * inverse;
    const vec reference = is_zscore ? own : vselect(b->count > 0, b->pivot, a->pivot);
    vec from_a = (reference - a->pivot) - a->offset;
    const vec from_b = (reference - b->pivot) - b->offset;
    /* The pivot of an empty suffix lies outside the window, and its distance may overflow. */
    if (in_stds) from_a = zero_unless(a->count > 0, from_a);
    vec spread = (in_stds ? pool_stds : pool_variances)(share_a, a->spread, share_b, b->spread,
                                                        from_a - from_b);
    if (in_stds)
        spread = mark_nonzero(spread, (a->spread + b->spread > 0) |
                                          ((a->count > 0) & (b->count > 0) & (from_a != from_b)));
    return (window_summary){count, .spread = spread, reference,
                            vfma(share_a, from_a, share_b * from_b)};
}

/* The settings, in registers. */
typedef struct {
    fn_window_result result;
    vec min_count, min_variance_count, ddof, eps, low, high;
} window_settings;

INLINE window_settings read_window_settings(const fn_windows *w) {
    return (window_settings){w->result,
                             splat(w->min_count),
                             splat(w->ddof < w->min_count ? w->min_count : floor(w->ddof) + 1),
                             splat(w->ddof),
                             splat(w->eps),
                             splat(w->limits.low),
                             splat(w->limits.high)};
}

/* A tail spills into the next row, which is written later. A second pass overwrites only its own
 * lanes. */
INLINE void store_window_result(bool in_stds, double *to, mask lanes, mask is_defined, vec a) {
    a = vselect(is_defined, a, splat(NAN));
    vstore(to, in_stds ? vselect(lanes, a, vload(to)) : a);
}

INLINE void finish_window(bool decays, bool in_stds, const window_settings *s, window_summary w,
                          double *const *results, int64_t at, mask lanes) {
    /* The variance is the biased one times total / divisor. After a gap of 500 half-lives, the
     * values before it no longer count as a second one. */
    const vec total = decays ? splat(1) : w.count;
    const vec divisor = decays ? vfma(s->ddof, w.unbiased_divisor, 1 - s->ddof) : w.count - s->ddof;
    mask is_defined = w.count >= s->min_variance_count;
    if (decays) is_defined &= divisor > 0x1p-500;
    vec result = w.deviation;
    if (s->result == FN_WINDOW_MEAN_VAR) {
        const vec variance = w.spread * (total / divisor) * (in_stds ? w.spread : splat(1));
        store_window_result(in_stds, results[1] + at, lanes, is_defined, variance);
        result = w.reference - w.deviation;
    } else if (s->result == FN_WINDOW_ZSCORE && in_stds) {
        const vec std = pool_stds(total / divisor, w.spread, splat(1), vsqrt(s->eps), splat(0));
        result /= vmax(splat(0x1p-1074), std);
        /* A subnormal deviation has too few digits. It is harmless if it has only faded during a
         * constant run, as it has beside a value that is 0 or not tiny. */
        const mask has_faded = (w.reference == 0) | (vabs(w.reference) > 0x1p-960);
        const mask is_subnormal = (w.spread > 0) & (std < DBL_MIN);
        is_defined &= ~(decays ? is_subnormal & ~has_faded : is_subnormal);
    } else if (s->result == FN_WINDOW_ZSCORE) {
        /* The floor gives a constant window a z-score of 0. */
        result *= vsqrt(divisor / vmax(splat(0x1p-960), vfma(w.spread, total, s->eps * divisor)));
    }
    if (s->result != FN_WINDOW_ZSCORE) is_defined = w.count >= s->min_count;
    result = vmin(s->high, vmax(s->low, result));
    store_window_result(in_stds, results[0] + at, lanes, is_defined, result);
}

/* Adds the leaving run to `w` from its end, and keeps the moments at each row where a window
 * starts. They all share one pivot. */
INLINE void find_suffixes(bool in_stds, const fn_window_tile *t, window_block b,
                          window_moments *w) {
    const double *const leaving = t->leaving + b.row * t->width + b.column;
    for (int64_t row = t->leaving_rows;; row--) {
        if (row < b.rows) {
            double *const suffix = t->suffixes + row * FN_SUFFIX_MEMBERS * LANES;
            vstore(suffix, w->count);
            vstore(suffix + LANES, w->offset);
            vstore(suffix + 2 * LANES, w->spread);
        }
        if (!row) break;
        add_value(false, in_stds, w, vload(leaving + (row - 1) * t->width), splat(1));
    }
    /* An infinity has already spoiled the suffixes that hold it, and must spoil no other. */
    w->pivot = zero_unless(w->pivot == w->pivot, w->pivot);
}

INLINE void prefetch_next_line(fn_byte_runs *p) {
    if (p->runs <= 0) return;
    prefetch_l2(p->start + p->done);
    p->done += 64;
    if (p->done < p->bytes) return;
    prefetch_l2(p->start + p->bytes - 1);
    p->start += p->stride;
    p->done = 0;
    p->runs--;
}

INLINE mask compute_window_block(fn_window_kind kind, bool in_stds, const fn_window_tile *given,
                                 window_block b) {
    const fn_window_tile t = *given; /* a copy, which no store can alias */
    const window_settings settings = read_window_settings(t.windows);
    const bool is_zscore = settings.result != FN_WINDOW_MEAN_VAR;
    const bool decays = kind == FN_EXPONENTIAL;
    window_moments w = empty_window();
    if (t.carried)
        w = load_window(in_stds, t.carried + b.column, (int)at_most(t.width - b.column, LANES));
    if (kind == FN_ROLLING) find_suffixes(in_stds, &t, b, &w);
    window_moments suffix = w;
    if (kind == FN_ROLLING) w = (window_moments){.least = w.least, .most = w.most};
    for (int64_t row = 0; row < b.rows; row++) {
        const int64_t at = (b.row + row) * t.width + b.column;
        const vec x = vload(t.entering + at);
        EACH_OF(2, i) prefetch_next_line(t.prefetched + i);
        add_value(decays, in_stds, &w, x, splat(t.decay));
        window_summary summary = summarize_window(&w, x, is_zscore);
        if (kind == FN_ROLLING) {
            const double *const kept = t.suffixes + row * FN_SUFFIX_MEMBERS * LANES;
            suffix.count = vload(kept);
            suffix.offset = vload(kept + LANES);
            suffix.spread = vload(kept + 2 * LANES);
            summary = merge_windows(in_stds, &suffix, &w, vload(t.own + at), is_zscore);
        }
        finish_window(decays, in_stds, &settings, summary, t.results, at, b.lanes);
    }
    return needs_stds(&w);
}

NOINLINE void compute_block_in_stds(const fn_window_tile *t, window_block b) {
    compute_window_block(t->windows->kind, true, t, b);
}

/* The last vector of columns goes first, since its stores spill into the first. */
INLINE void compute_window_tile(fn_window_kind kind, const fn_window_tile *t) {
    for (int64_t column = (t->width - 1) & -LANES; column >= 0; column -= LANES)
        for (int64_t row = 0; row < t->rows; row += t->block) {
            window_block b = {column, row, at_most(t->rows - row, t->block),
                              first_lanes(t->width - column)};
            b.lanes &= compute_window_block(kind, false, t, b);
            if (any(b.lanes)) compute_block_in_stds(t, b);
        }
}

static void compute_windows(const fn_window_tile *t) {
    FN_ASSERT(t->rows > 0 && t->width > 0 && (!t->carried || t->rows <= t->block));
    switch (t->windows->kind) {
    case FN_ROLLING: compute_window_tile(FN_ROLLING, t); break;
    case FN_EXPANDING: compute_window_tile(FN_EXPANDING, t); break;
    case FN_EXPONENTIAL: compute_window_tile(FN_EXPONENTIAL, t); break;
    }
}

static void mark_missing(double *values, const char *bools, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const int lanes = (int)at_most(count - i, LANES);
        const mask is_present = load_number(FASTNORM_U8, bools + i, lanes) != 0;
        const mask stays = is_present | ~first_lanes(lanes);
        vstore(values + i, vselect(stays, vload(values + i), splat(NAN)));
    }
}

const fn_window_kernels KERNEL(windows) = {measure_windows, compute_windows, mark_missing};
#endif
