/* The forward row kernel: y = activation((x - mean) * rstd * weight + bias). */
#pragma once

#include "curves.h"
#include "row_walk.h"

/* Below this mean square, the roundings of subnormal squares would show. */
static const double TINY_SQUARE = BY_PRECISION(0x1p-110, 0x1p-1000);
enum { MOST_PIVOTS = 4 };

typedef struct {
    pack sums[MOST_BUNDLED], squares[MOST_BUNDLED]; /* of x - pivot */
    double sum[MOST_BUNDLED], square[MOST_BUNDLED]; /* the same with their lanes joined */
    double mean[MOST_BUNDLED], mean_low[MOST_BUNDLED], var[MOST_BUNDLED], rstd[MOST_BUNDLED];
    real pivot[MOST_BUNDLED], centre[MOST_BUNDLED], scale[MOST_BUNDLED], shift[MOST_BUNDLED];
    int64_t unusual[MOST_BUNDLED];
} bundle;

/* ---- One sweep ------------------------------------------------------------------------------- */

typedef struct {
    place x;
    vec pivot;
    pack sum, squares; /* of the band */
} summing;

typedef struct {
    place x, y;
    row_parameter weight, bias;
    vec centre, scale, shift;
} storing;

INLINE vec deviation(row_variant v, const summing *s, int offset, int count) {
    const vec x = load_at(v.type, s->x, offset, count);
    return is_centred(v) ? only(first_lanes(count), x - s->pivot) : x;
}

INLINE vec plus_square(row_variant v, vec d, vec sum) {
    return v.moments == FN_MAGNITUDES ? magnitude(d) + sum : fused(d, d, sum);
}

INLINE void sum_step(row_variant v, summing *s) {
    EACH_IN_PACK(k) {
        const vec a = deviation(v, s, k * LANES, LANES),
                  b = deviation(v, s, PACK + k * LANES, LANES);
        if (is_centred(v)) s->sum.part[k] += a + b;
        s->squares.part[k] += plus_square(v, b, v.moments == FN_MAGNITUDES ? magnitude(a) : a * a);
    }
    s->x = after(v.type, s->x, STEP);
}

INLINE void sum_rest(row_variant v, summing *s, int64_t left) {
    for (; left > 0; s->x = after(v.type, s->x, PACK)) {
        EACH_IN_PACK(k) {
            if (left <= 0) break;
            const vec d = left >= LANES ? deviation(v, s, k * LANES, LANES)
                                        : deviation(v, s, k * LANES, left & (LANES - 1));
            if (is_centred(v)) s->sum.part[k] += d;
            s->squares.part[k] = plus_square(v, d, s->squares.part[k]);
            left -= LANES;
        }
    }
}

/* All but the activation. */
INLINE vec normalized(row_variant v, const storing *s, int offset, int count) {
    const vec x = load_at(v.type, s->x, offset, count);
    const vec weight = load_at(v.parameter_type, s->weight.at, offset, count);
    if (!is_centred(v)) return x * s->scale * weight;
    const vec bias = load_at(v.parameter_type, s->bias.at, offset, count);
    return fused(fused(x - s->centre, s->scale, s->shift), weight, bias);
}

INLINE void activate(row_variant v, int32_t activation, vec *z, int count) {
    const fn_formula formula = {.curve = activation};
    if (v.curved && activation == FASTNORM_SILU) {
        UNROLL for (int i = 0; i < count; i++) z[i] = times_logistic(z[i], z[i]);
    } else if (v.curved) {
        UNROLL for (int i = 0; i < count; i++) z[i] = curve_at(&formula, z[i], z[i], z[i]);
    } else if (__builtin_expect(activation == FASTNORM_RELU, false)) {
        UNROLL for (int i = 0; i < count; i++) z[i] = larger(splat(0), z[i]);
    }
}

INLINE void move_on(row_variant v, storing *s, int64_t elements) {
    s->x = after(v.type, s->x, elements), s->y = after(v.type, s->y, elements);
    s->weight.at = stepped(s->weight.at, elements * s->weight.stride);
    if (is_centred(v)) s->bias.at = stepped(s->bias.at, elements * s->bias.stride);
}

INLINE void store_step(row_variant v, storing *s, int32_t activation, bool streams) {
    vec y[2 * PACK_VECTORS];
    UNROLL for (int i = 0; i < 2 * PACK_VECTORS; i++) y[i] = normalized(v, s, i * LANES, LANES);
    activate(v, activation, y, 2 * PACK_VECTORS);
    store_step_at(v.type, s->y, y, streams);
    move_on(v, s, STEP);
}

INLINE void store_vector(row_variant v, storing *s, int32_t activation, int count) {
    vec y = normalized(v, s, 0, count);
    activate(v, activation, &y, 1);
    store_float(v.type, (char *)s->y, y, count);
    move_on(v, s, count);
}

INLINE void store_rest(row_variant v, storing *s, int32_t activation, int64_t left) {
    for (; left >= LANES; left -= LANES) store_vector(v, s, activation, LANES);
    if (left) store_vector(v, s, activation, left & (LANES - 1));
}

/* Sums row `later` and stores row `row`. Both have place `i` in their bundles. */
INLINE void sweep(row_variant v, const fn_rows *r, bundle *b, int i, int64_t later, int64_t row) {
    const int64_t width = r->width, steps = steps_in_row(width);
    const int32_t activation = r->activation;
    summing s = {.x = row_of(&r->x, later)};
    pack_total sum = {0}, squares = {0};
    storing t = {.x = row_of(&r->x, row),
                 .y = row_of(&r->y, row),
                 .weight = weight_of(v, r),
                 .bias = bias_of(v, r)};
    if (v.sums && is_centred(v)) s.pivot = splat(b->pivot[i]);
    if (v.stores) t.scale = splat(b->scale[i]);
    if (v.stores && is_centred(v)) t.centre = splat(b->centre[i]), t.shift = splat(b->shift[i]);
    const int64_t head = v.stores ? fn_row_head((char *)t.y, width, fn_type_size(v.type)) : 0;
    if (head) store_rest(v, &t, activation, head);
    const bool streams = v.stores && streams_row(r, t.y);
    for (int64_t left = steps; left;) {
        int64_t band = v.sums ? at_most(left, BAND_STEPS) : left;
        for (left -= band; band; band--) {
            if (v.sums && __builtin_expect(streams, false)) prefetch_step(v, s.x + PREFETCH_BYTES);
            if (v.curved) prefetch_step(v, t.x + (later - row) * r->x.stride);
            if (v.sums) sum_step(v, &s);
            if (v.stores) store_step(v, &t, activation, streams);
        }
        if (!left) break;
        if (is_centred(v)) close_band(&sum, &s.sum);
        close_band(&squares, &s.squares);
    }
    const int64_t rest = width - steps * STEP;
    if (v.stores && rest) store_rest(v, &t, activation, rest - head);
    if (!v.sums) return;
    if (rest) {
        summing last = {.x = s.x, .pivot = s.pivot};
        sum_rest(v, &last, rest);
        add_packs(&s.sum, &last.sum), add_packs(&s.squares, &last.squares);
    }
    if (steps > BAND_STEPS) add_packs(&s.sum, &sum.sum), add_packs(&s.squares, &squares.sum);
    if (is_centred(v)) b->sums[i] = s.sum;
    b->squares[i] = s.squares;
}

/* ---- A bundle's statistics ------------------------------------------------------------------- */

/* The mean of each row's first step, which is all but never half a deviation from the row's. */
INLINE void choose_row_pivots(row_variant v, const fn_rows *r, bundle *b, int64_t first,
                              int count) {
    const int64_t sample = at_most(r->width, STEP);
    for (int i = 0; i < count; i++) {
        summing s = {.x = row_of(&r->x, first + i)};
        if (sample == STEP)
            sum_step(v, &s);
        else
            sum_rest(v, &s, sample);
        b->sums[i] = s.sum;
    }
    join_rows(b->sum, b->sums, count);
    const double share = sample == STEP ? 1.0 / STEP : 1 / (double)sample;
    for (int i = 0; i < count; i += DOUBLES)
        set_rounded(b->pivot + i, get_doubles(b->sum + i) * share);
}

/* True if some rows are unusual. */
INLINE bool conclude_rows(row_variant v, const fn_rows *r, bundle *b, int64_t first, int count) {
    i64v any_unusual = {0};
    if (is_centred(v)) join_rows(b->sum, b->sums, count);
    join_rows(b->square, b->squares, count);
    for (int i = 0; i < count; i += DOUBLES) {
        const f64v squares = get_doubles(b->square + i);
        const f64v sum = is_centred(v) ? get_doubles(b->sum + i) : (f64v){0},
                   offset = sum * r->share;
        const f64v var = (is_centred(v) ? squares - sum * offset : squares) * r->share;
        const f64v rstd = 1 / (v.moments == FN_MAGNITUDES ? var : sqrt_64(var + r->eps));
        const f64v scale = r->factors ? rstd * get_doubles(r->factors + first + i) : rstd;
        i64v usual = (squares >= TINY_SQUARE * (double)r->width) & (rstd > 0) & fits_real(scale);
        set_rounded(b->scale + i, scale);
        set_doubles(b->var + i, var), set_doubles(b->rstd + i, rstd);
        if (is_centred(v)) {
            const f64v pivot = get_widened(b->pivot + i), mean = pivot + offset,
                       taken = mean - pivot;
            const f64v mean_low = (pivot - (mean - taken)) + (offset - taken);
            set_centre(b->centre + i, b->shift + i, mean, mean_low, rstd);
            set_doubles(b->mean + i, mean), set_doubles(b->mean_low + i, mean_low);
            /* A poor pivot's distance from the mean makes up a fifth of the squares. */
            usual &= 5 * sum * offset < squares;
        }
        const i64v unusual = ~usual & first_rows(count - i);
        memcpy(b->unusual + i, &unusual, sizeof unusual);
        any_unusual |= unusual;
    }
    return any_bit((raw)any_unusual);
}

/* ---- Sweeps that do one thing, compiled once ------------------------------------------------- */

INLINE void sweep_of_type(row_variant v, const fn_rows *r, bundle *b, int i, int64_t later,
                          int64_t row) {
    if (v.stores && !v.curved && v.type != REAL_TYPE && r->parameter_type == v.type)
        WITH(sweep, v, parameter_type, v.type, r, b, i, later, row);
    else
        WITH(sweep, v, parameter_type, REAL_TYPE, r, b, i, later, row);
}

INLINE void sweep_any(row_variant v, const fn_rows *r, bundle *b, int i, int64_t later,
                      int64_t row) {
    EACH_ROW_TYPE(sweep_of_type, v, r->x.type, r, b, i, later, row);
}

OUTLINE void sum_row(const fn_rows *r, bundle *b, int i, int64_t row) {
    row_variant v = {.sums = true};
    EACH_MOMENTS(sweep_any, v, r->moments, r, b, i, row, row);
}

/* Storing is the same for FN_SQUARES and FN_MAGNITUDES. */
INLINE void store_any_row(row_variant v, const fn_rows *r, bundle *b, int i, int64_t later,
                          int64_t row) {
    if (r->moments == FN_DEVIATIONS)
        WITH(sweep_any, v, moments, FN_DEVIATIONS, r, b, i, later, row);
    else
        WITH(sweep_any, v, moments, FN_SQUARES, r, b, i, later, row);
}

OUTLINE void store_row(const fn_rows *r, bundle *b, int i, int64_t row) {
    store_any_row((row_variant){.stores = true}, r, b, i, row, row);
}

OUTLINE void store_curved_row(const fn_rows *r, bundle *b, int i, int64_t later, int64_t row) {
    store_any_row((row_variant){.stores = true, .curved = true}, r, b, i, later, row);
}

/* ---- Unusual rows ---------------------------------------------------------------------------- */

INLINE bool equals_throughout(row_variant v, const fn_rows *r, int64_t row, real value) {
    const summing s = {.x = row_of(&r->x, row), .pivot = splat(value)};
    mask differs = {0};
    int column = 0;
    v.moments = FN_DEVIATIONS;
    for (; column + LANES <= r->width; column += LANES)
        differs |= deviation(v, &s, column, LANES) != 0;
    if (column < r->width) differs |= deviation(v, &s, column, r->width & (LANES - 1)) != 0;
    return !any(differs);
}

/* False if the row must be handed back. */
static bool settle_row(const fn_rows *r, bundle *b, int i, int64_t row) {
    row_variant v = {.moments = r->moments};
    const double squares = b->square[i];
    const bool tiny = squares < TINY_SQUARE * (double)r->width;
    if (squares == 0 &&
        EACH_ROW_TYPE(equals_throughout, v, r->x.type, r, row, is_centred(v) ? b->pivot[i] : 0)) {
        if (r->eps == 0) b->rstd[i] = 0;
        b->scale[i] = (real)(r->factors ? 0 * r->factors[row] : 0), b->shift[i] = 0;
        return true;
    }
    if (REAL_BITS == 32) return !tiny && isfinite(squares) && isnormal(b->scale[i]);
    const double under_root = b->var[i] + r->eps;
    if (!isfinite(squares)) b->var[i] = NAN;
    if (!isfinite(under_root) || under_root < 0x1p-1020) b->rstd[i] = b->scale[i] = NAN;
    return true;
}

/* Sums again where the pivot was poor. Returns a bit for each row that is handed back. */
OUTLINE unsigned mend_rows(const fn_rows *r, bundle *b, int64_t first, int count) {
    const row_variant centred = {.moments = FN_DEVIATIONS};
    for (int pass = 1; r->moments == FN_DEVIATIONS && pass < MOST_PIVOTS; pass++) {
        bool moved = false;
        for (int i = 0; i < count; i++) {
            const bool poor = !(5 * b->sum[i] * (b->sum[i] * r->share) < b->square[i]);
            if (!poor || !isfinite(b->centre[i]) || b->centre[i] == b->pivot[i]) continue;
            b->pivot[i] = b->centre[i], moved = true;
            sum_row(r, b, i, first + i);
        }
        if (!moved) break;
        if (!conclude_rows(centred, r, b, first, count)) return 0;
    }
    unsigned handed_back = 0;
    for (int i = 0; i < count; i++)
        if (b->unusual[i] && !settle_row(r, b, i, first + i)) handed_back |= 1u << i;
    return handed_back;
}

/* ---- The kernel ------------------------------------------------------------------------------ */

OUTLINE void report_rows(const fn_rows *r, const bundle *b, int64_t first, int count) {
    const fn_row_stats to = r->stats;
    const bool centred = r->moments == FN_DEVIATIONS;
    for (int i = 0; i < count; i += DOUBLES) {
        const int bytes = (int)at_most(count - i, DOUBLES) * sizeof(double);
#define REPORT(name, value)                                                                        \
    if (to.name) store_first((char *)(to.name + first + i), (raw)(value), bytes)
        REPORT(mean, centred ? get_doubles(b->mean + i) : (f64v){0});
        REPORT(mean_low, centred ? get_doubles(b->mean_low + i) : (f64v){0});
        REPORT(var, get_doubles(b->var + i));
        REPORT(rstd, get_doubles(b->rstd + i));
    }
}

INLINE int64_t normalize_rows(row_variant v, const fn_rows *shared) {
    const fn_rows own = *shared, *r = &own; /* which no store can alias */
    const int size = bundle_rows(v, r);
    const bool curved = r->activation != FASTNORM_IDENTITY && r->activation != FASTNORM_RELU;
    const bool overlaps = r->y.data && !curved && r->parameter_type == REAL_TYPE;
    const bool reports = r->stats.mean || r->stats.mean_low || r->stats.var || r->stats.rstd;
    bundle b;
    int64_t handed_back = 0;
    unsigned skipped = 0;
    clear_spare_rows(b.sums, b.sum, size), clear_spare_rows(b.squares, b.square, size);
    /* Each turn stores the bundle at `first`, and sums the next. */
    for (int64_t first = -size; first < r->count; first += size) {
        const int64_t next = first + size;
        const int stored = first < 0 || !r->y.data ? 0 : (int)at_most(r->count - first, size);
        const int summed = next < r->count ? (int)at_most(r->count - next, size) : 0;
        if (is_centred(v) && summed) choose_row_pivots(v, r, &b, next, summed);
        for (int i = 0; i < stored || i < summed; i++) {
            const bool stores = i < stored && !(skipped >> i & 1);
            if (overlaps && stores && i < summed) {
                sweep(v, r, &b, i, next + i, first + i);
                continue;
            }
            if (stores && curved)
                store_curved_row(shared, &b, i, next + i, first + i);
            else if (stores)
                store_row(shared, &b, i, first + i);
            if (i < summed) sum_row(shared, &b, i, next + i);
        }
        if (!summed) break;
        skipped = conclude_rows(v, r, &b, next, summed) ? mend_rows(shared, &b, next, summed) : 0;
        for (unsigned left = skipped; left; left &= left - 1)
            r->handed_back[handed_back++] = (int32_t)next + __builtin_ctz(left);
        if (reports) report_rows(shared, &b, next, summed);
    }
    return handed_back;
}

INLINE int64_t normalize_rows_of_any_type(row_variant v, const fn_rows *r) {
    return EACH_ROW_TYPE(normalize_rows, v, r->x.type, r);
}

int64_t KERNEL(rows_forward)(const fn_rows *r) {
    check_rows(r);
    FN_ASSERT(r->parameter_type == REAL_TYPE ||
              (r->parameter_type == r->x.type && r->weight && !r->activation));
    row_variant v = {.parameter_type = REAL_TYPE, .sums = true, .stores = true};
    return EACH_MOMENTS(normalize_rows_of_any_type, v, r->moments, r);
}
