/* The forward sweep: one loop that sums a row of one group while it stores a row of another.
 *
 * The variance comes from one pass over shifted data: the sweep sums the deviations from a pivot,
 * and their squares. The pivot is the mean of a sample, the row's first step, which is taken while
 * the group before is summed. So three groups are in flight: one is sampled, one is summed, and one
 * is stored. A residual is added to the group that is sampled. */
#pragma once

#include "../transforms.h"
#include "layout.h"

/* The sums of a centred row: of (pivot - x)^2, of pivot - x, and of the sample of the matching row
 * in the next group. A row that is not centred has only the first, of x^2 or |x|. */
enum { SQUARE_SUM, DEVIATION_SUM, SAMPLE_SUM };
INLINE int sums_of_a_row(row_variant v) { return is_centred(v) ? 3 : 1; }

typedef struct {
    const fn_rows *rows;
    sweep_layout layout;
    real pivot[MAX_GROUP_ROWS + ROWS_PER_VECTOR]; /* of the summed rows */
    /* Of the stored rows: z = (centre - x) * scale + shift, or x * scale if not centred. */
    real centre[MAX_GROUP_ROWS], scale[MAX_GROUP_ROWS], shift[MAX_GROUP_ROWS];
    group_sums sums;
    boundary_line boundary_line;
} forward_state;

/* ---- Summing --------------------------------------------------------------------------------- */

typedef struct {
    address x;
    vec pivot;
    running_sum sum, squares;
    int64_t ahead;
} summing;

INLINE void start_summing(summing *s, address x, real pivot) {
    s->x = x;
    s->pivot = splat(pivot);
    start_sum(&s->sum);
    start_sum(&s->squares);
}

/* pivot - x, or x if not centred. With x as the second operand, x86 folds its load into the
 * subtraction. */
INLINE vec deviation(row_variant v, address at, vec pivot, int offset, int count) {
    const vec x = load_at(v.type, at, offset, count);
    return is_centred(v) ? zero_unless(first_lanes(count), pivot - x) : x;
}

INLINE vec plus_square(row_variant v, vec d, vec sum) {
    return v.moments == FN_MAGNITUDES ? vabs(d) + sum : vfma(d, d, sum);
}

INLINE void sum_steps(row_variant v, summing *s, int steps) {
    EACH_OF(steps, step)
        EACH_IN_512(k) {
            const vec a = deviation(v, s->x, s->pivot, step * STEP + k * LANES, LANES);
            const vec b = deviation(v, s->x, s->pivot, step * STEP + k * LANES + LANES_512, LANES);
            if (is_centred(v)) s->sum.first.part[k] += a + b;
            s->squares.first.part[k] = plus_square(v, a, s->squares.first.part[k]);
            s->squares.second.part[k] = plus_square(v, b, s->squares.second.part[k]);
        }
}

/* Sums the end of a row, where `left` is less than a step. */
INLINE void sum_rest(row_variant v, summing *s, int64_t left) {
    vec512 sum = {0};
    vec512 squares = {0};
    for (; left > 0; s->x = advanced(v.type, s->x, LANES_512)) {
        EACH_IN_512(k) {
            if (left <= 0) break;
            const vec d = left >= LANES
                              ? deviation(v, s->x, s->pivot, k * LANES, LANES)
                              : deviation(v, s->x, s->pivot, k * LANES, left & (LANES - 1));
            if (is_centred(v)) sum.part[k] += d;
            squares.part[k] = plus_square(v, d, squares.part[k]);
            left -= LANES;
        }
    }
    add_rest(&s->sum, &sum);
    add_rest(&s->squares, &squares);
}

/* Sums a row's first step, whose mean becomes the pivot. That is almost always within half a
 * standard deviation of the row's mean. */
INLINE void sample_row(row_variant v, const fn_rows *r, int64_t row, vec512 *to) {
    const address x = row_of(&r->x, row);
    EACH_IN_512(k)
        to->part[k] =
            load_at(v.type, x, k * LANES, LANES) + load_at(v.type, x, LANES_512 + k * LANES, LANES);
}

INLINE void sample_rows(row_variant v, forward_state *f, int first, int end) {
    for (int i = first; i < end; i++) sample_row(v, f->rows, i, &f->sums.in_lanes[i]);
}

/* ---- Adding a residual ----------------------------------------------------------------------- */

typedef struct {
    address first, second, sum;
} adding;

INLINE adding addends_of(const fn_rows *r, int64_t row) {
    return (adding){row_of(&r->addends[0], row), row_of(&r->addends[1], row), row_of(&r->x, row)};
}

INLINE vec added(row_variant v, const adding *a, int offset, int count) {
    return load_at(v.type, a->first, offset, count) + load_at(v.type, a->second, offset, count);
}

INLINE void move_addends(row_variant v, adding *a, int64_t elements) {
    a->first = advanced(v.type, a->first, elements);
    a->second = advanced(v.type, a->second, elements);
    a->sum = advanced(v.type, a->sum, elements);
}

INLINE void add_steps(row_variant v, adding *a, int steps, fn_cache_policy cache_policy) {
    vec sums[MOST_VECTORS];
    if (cache_policy != FN_NO_PREFETCH) {
        prefetch_steps(v, a->first + FN_PREFETCH_BYTES, steps);
        prefetch_steps(v, a->second + FN_PREFETCH_BYTES, steps);
        prefetch_steps(v, a->sum + FN_PREFETCH_BYTES, steps);
    }
    EACH_OF(steps *STEP_VECTORS, i) sums[i] = added(v, a, i * LANES, LANES);
    store_vectors(v, a->sum, sums, steps * STEP_VECTORS, FN_NO_PREFETCH);
    move_addends(v, a, steps * STEP);
}

INLINE void add_remainder(row_variant v, adding *a, int64_t left) {
    for (; left >= LANES; left -= LANES, move_addends(v, a, LANES))
        store_float(v.type, (char *)a->sum, added(v, a, 0, LANES), LANES);
    if (left) store_float(v.type, (char *)a->sum, added(v, a, 0, (int)left), (int)left);
}

/* Stores x = the sum of the addends. Here `first` and `end` count from the call's first row, not
 * from that of a group. */
INLINE void add_rows(row_variant v, forward_state *f, int first, int end) {
    const int64_t width = f->rows->width;
    for (int row = first; row < end; row++) {
        adding a = addends_of(f->rows, row);
        for (int64_t left = width / STEP; left; left--) add_steps(v, &a, 1, f->layout.cache_policy);
        add_remainder(v, &a, width % STEP);
    }
}

/* ---- Storing --------------------------------------------------------------------------------- */

typedef struct {
    address x, y;
    row_parameter weight, bias;
    vec centre, scale, shift;
    int32_t activation;
    real negative_slope;
} storing;

/* Float32 has at least 13 more bits than a half type, so most rows of a half type can be stored
 * with a centre of 0, which saves a subtraction. The overlapping sweep takes only such rows. */
INLINE bool is_uncentred_half(row_variant v) { return v.type != REAL_TYPE && v.sums; }

/* One vector of the result, before the activation. */
INLINE vec normalized(row_variant v, const storing *t, int offset, int count) {
    const vec x = load_at(v.type, t->x, offset, count);
    const vec weight = load_at(v.parameter_type, t->weight.at, offset, count);
    if (!is_centred(v)) return x * t->scale * weight;
    const vec bias = load_at(v.parameter_type, t->bias.at, offset, count);
    if (is_uncentred_half(v)) return vfma(vfma(-x, t->scale, t->shift), weight, bias);
    return vfma(vfma(t->centre - x, t->scale, t->shift), weight, bias);
}

INLINE void activate(row_variant v, const storing *t, vec *z, int vectors) {
    const int32_t activation = t->activation;
    const fn_transform transform = {.function = activation};
    if (!v.activated) return;
    if (activation == FASTNORM_RELU) {
        EACH_OF(vectors, i) z[i] = vmax(splat(0), z[i]);
    } else if (activation == FASTNORM_LEAKY_RELU) {
        EACH_OF(vectors, i) z[i] = leaky(z[i], t->negative_slope);
    } else if (activation == FASTNORM_SILU) {
        apply_silu(z, vectors);
    } else {
        EACH_OF(vectors, i) z[i] = apply_transform(&transform, z[i], z[i], z[i]);
    }
}

INLINE void advance_storing(row_variant v, storing *t, int64_t elements) {
    t->x = advanced(v.type, t->x, elements);
    t->y = advanced(v.type, t->y, elements);
    t->weight.at = add_bytes(t->weight.at, elements * t->weight.stride);
    if (is_centred(v)) t->bias.at = add_bytes(t->bias.at, elements * t->bias.stride);
}

INLINE void store_vec512s(row_variant v, storing *t, int blocks, fn_cache_policy cache_policy) {
    vec y[MOST_VECTORS];
    EACH_OF(blocks *VECTORS_IN_512, i) y[i] = normalized(v, t, i * LANES, LANES);
    activate(v, t, y, blocks * VECTORS_IN_512);
    store_vectors(v, t->y, y, blocks * VECTORS_IN_512, cache_policy);
    advance_storing(v, t, blocks * LANES_512);
}

INLINE void store_vector(row_variant v, storing *t, int count) {
    vec y = normalized(v, t, 0, count);
    activate(v, t, &y, 1);
    store_float(v.type, (char *)t->y, y, count);
    advance_storing(v, t, count);
}

INLINE void store_remainder(row_variant v, storing *t, int64_t left) {
    for (; left >= LANES; left -= LANES) store_vector(v, t, LANES);
    if (left) store_vector(v, t, left & (LANES - 1));
}

INLINE void store_head(row_variant v, storing *t, int64_t head, fn_cache_policy cache_policy,
                       boundary_line *s) {
    const address aligned = t->y + head * fn_type_size(v.type);
    if (UNLIKELY(streams(v, cache_policy))) t->y = address_for_head(s, t->y);
    store_remainder(v, t, head);
    t->y = aligned;
}

/* Stores the end of a row, where `left` is less than a step. */
INLINE void store_tail(row_variant v, storing *t, int64_t left, fn_cache_policy cache_policy,
                       boundary_line *s) {
    if (UNLIKELY(streams(v, cache_policy))) {
        if (left >= LANES_512) {
            store_vec512s(v, t, 1, FN_STREAM);
            left -= LANES_512;
        }
        if (!v.short_rows) t->y = address_for_tail(s, t->y, left * sizeof(real));
    }
    store_remainder(v, t, left);
}

/* ---- Summing and storing in one loop --------------------------------------------------------- */

INLINE void take_steps(row_variant v, adding *a, summing *s, storing *t, int steps,
                       fn_cache_policy cache_policy) {
    if (v.adds) add_steps(v, a, steps, cache_policy);
    /* An activation is slow enough to hide a prefetch of the whole row that is summed next. */
    if (v.activated)
        prefetch_steps(v, s->x, steps);
    else if (v.sums && !v.adds && cache_policy != FN_NO_PREFETCH)
        prefetch_steps(v, s->x + s->ahead, steps);
    if (v.stores && cache_policy == FN_PREFETCH_ALL)
        prefetch_steps(v, t->y + FN_PREFETCH_BYTES, steps);
    if (v.sums) sum_steps(v, s, steps);
    if (v.sums || v.activated) s->x = advanced(v.type, s->x, steps * STEP);
    if (v.stores) store_vec512s(v, t, 2 * steps, cache_policy);
}

/* Sums row i of the summed group and stores row i of the stored group, as far as `v` does each. */
INLINE void sweep_row(row_variant v, const fn_rows *r, const sweep_layout *w, forward_state *f,
                      int i) {
    const fn_cache_policy cache_policy = w->cache_policy;
    vec512 *sums = &f->sums.in_lanes[i * sums_of_a_row(v)];
    const int64_t sampled = at_most(w->summed + w->group_rows + i, r->count - 1);
    const bool samples_first = v.sums && is_centred(v) && !v.adds && w->samples;
    if (samples_first) sample_row(v, r, sampled, &sums[SAMPLE_SUM]);
    if (samples_first && !v.short_rows)
        prefetch_steps(v, row_of(&r->x, w->summed + 2 * w->group_rows + i), 1);
    adding a = v.adds ? addends_of(r, sampled) : (adding){0};
    summing s;
    start_summing(&s, row_of(&r->x, w->summed + i) + w->x_distance, f->pivot[i]);
    s.ahead = w->ahead;
    storing t = {row_of(&r->x, w->stored + i),
                 row_of(&r->y, w->stored + i),
                 w->weight,
                 w->bias,
                 splat(f->centre[i]),
                 splat(f->scale[i]),
                 splat(f->shift[i]),
                 r->activation,
                 v.activated ? (real)r->negative_slope : 0};
    /* The stores run `head` elements ahead of the sums. If that is more than `rest`, their last
     * whole step would pass the row's end. The loop then stops a step early, and the sums catch up
     * after it. */
    const int64_t head = head_of(v, w, t.y);
    const int64_t rest = w->rest;
    const int64_t unstored = head > rest;
    if (v.stores && !v.short_rows && (head | rest))
        store_head(v, &t, head, cache_policy, &f->boundary_line);
    for (int64_t subtotals = v.short_rows ? 0 : w->subtotals; subtotals; subtotals--) {
        ROLLED for (int j = 0; j < STEPS_PER_SUBTOTAL; j += UNROLLED_STEPS)
            take_steps(v, &a, &s, &t, UNROLLED_STEPS, cache_policy);
        if (v.sums && is_centred(v)) add_subtotal(&s.sum);
        if (v.sums) add_subtotal(&s.squares);
    }
    int64_t steps = w->steps - unstored;
    for (; v.short_rows && UNROLLED_STEPS > 1 && steps >= 2; steps -= 2)
        take_steps(v, &a, &s, &t, 2, cache_policy);
    for (; steps; steps--) take_steps(v, &a, &s, &t, 1, cache_policy);
    if (head | rest) {
        if (v.stores)
            store_tail(v, &t, (rest - head) & (STEP - 1), cache_policy, &f->boundary_line);
        if (v.sums && unstored) {
            sum_steps(v, &s, 1);
            s.x = advanced(v.type, s.x, STEP);
        }
        if (v.sums && rest) sum_rest(v, &s, rest);
        if (v.adds) add_remainder(v, &a, unstored * STEP + rest);
    }
    if (v.adds && is_centred(v)) sample_row(v, r, sampled, &sums[SAMPLE_SUM]);
    if (v.sums && is_centred(v)) finish_sum(&sums[DEVIATION_SUM], &s.sum);
    if (v.sums) finish_sum(&sums[SQUARE_SUM], &s.squares);
}

/* Short rows get a loop of their own, without the code for heads and for full subtotals. */
INLINE void sweep_rows(row_variant v, forward_state *f, int first, int end) {
    if (REAL_BITS == 32 && v.sums && v.stores && !v.adds && !f->layout.subtotals) {
        const fn_rows r = *f->rows; /* a local copy, which no store can alias */
        const sweep_layout w = f->layout;
        v.short_rows = true;
        for (int i = first; i < end; i++) sweep_row(v, &r, &w, f, i);
        return;
    }
    for (int i = first; i < end; i++) {
        PREVENT_HOISTING(f);
        sweep_row(v, f->rows, &f->layout, f, i);
    }
}
