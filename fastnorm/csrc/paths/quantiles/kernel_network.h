/* Sorts columns by Batcher's bitonic network, with one column in each lane.
 *
 * Every comparator of this form of the network puts the lesser value first. So rows of +inf,
 * which pad a column to a power of two, stay where they are. Eight rows at a time go through three
 * stages in registers. */
#pragma once

#include "../../kernels/load_store.h"
#include "kernel_arguments.h"

enum { MOST_STAGES = 3 };

/* One vector of each row. Those from `rows` on hold +inf, so a step that has only them is left out.
 */
typedef struct {
    char *data;
    int64_t pitch, rows;
} strip;

INLINE real *strip_row(strip s, int64_t row) { return (real *)(s.data + row * s.pitch); }

INLINE void order(vec *a, vec *b) {
    const vec lesser = vmin(*a, *b);
    *b = vmax(*a, *b);
    *a = lesser;
}

/* Runs so many stages on 2^stages vectors. A merge opens with a stage that pairs its two sorted
 * halves in mirror order. Each later stage pairs at half the distance of the one before. */
INLINE void run_stages(vec *v, int stages, bool opens_merge) {
    const int count = 1 << stages;
    EACH_OF(stages, stage) {
        const int distance = count / 2 >> stage;
        EACH_OF(count, i)
            if (!(i & distance))
                order(v + i, v + (opens_merge && !stage ? count - 1 - i : i + distance));
    }
}

/* Runs the next stages on each run of `size` rows. */
INLINE void sweep_strip(strip s, int64_t size, int stages, bool opens_merge) {
    const int count = 1 << stages;
    const int64_t step = size >> stages;
    for (int64_t start = 0; start + (opens_merge ? size / 2 : step) < s.rows; start += size) {
        char *low = s.data + start * s.pitch;
        char *high = low + (size / 2 + (opens_merge ? step - 1 : 0)) * s.pitch;
        for (int64_t i = 0; i < step; i++) {
            real *places[1 << MOST_STAGES];
            vec v[1 << MOST_STAGES];
            EACH_OF(count, k) {
                places[k] =
                    (real *)((k < count / 2 ? low : high) + k % (count / 2) * step * s.pitch);
                v[k] = vload(places[k]);
                KEEP_IN_REGISTER(v[k]);
            }
            run_stages(v, stages, opens_merge);
            EACH_OF(count, k) vstore(places[k], v[k]);
            low += s.pitch;
            high += opens_merge ? -s.pitch : s.pitch;
        }
    }
}

/* Merges sorted runs of FN_NETWORK_ROWS rows into one. */
NOINLINE void merge_runs(strip s) {
    for (int merged = MOST_STAGES + 1; (int64_t)1 << (merged - 1) < s.rows; merged++) {
        const int64_t size = (int64_t)1 << merged;
        const int first_stages = (merged - 1) % MOST_STAGES + 1;
        if (first_stages == 1) sweep_strip(s, size, 1, true);
        if (first_stages == 2) sweep_strip(s, size, 2, true);
        if (first_stages == 3) sweep_strip(s, size, 3, true);
        for (int64_t rest = size >> first_stages; rest > 1; rest >>= MOST_STAGES)
            sweep_strip(s, rest, MOST_STAGES, false);
    }
}

typedef struct {
    vec centre;
    mask selected, numbers; /* how many elements are within `where`, and how many are not NaN too */
} column_counts;

INLINE vec load_row(const fn_sorted_columns *t, bool is_plain, column_counts *c, int64_t row,
                    int64_t column, int count) {
    const address from = address_in(REAL_TYPE, &t->x, row, column);
    vec x = load_at(REAL_TYPE, from, 0, count);
    mask selected = ~(mask){0};
    prefetch_l2(from + t->ahead);
    if (!is_plain && t->centres) x = vabs(x - c->centre);
    if (!is_plain && t->where.data) {
        const address bools = address_in(FASTNORM_BOOL, &t->where, row, column);
        selected = load_number(FASTNORM_U8, (const char *)bools, count) != 0;
        x = vselect(selected, x, splat(NAN));
    }
    c->selected -= selected;
    c->numbers -= x == x;
    return vmin(x, splat(INFINITY));
}

/* Loads 2^stages rows, which is four or eight, and sorts them on their way. */
INLINE void load_run(const fn_sorted_columns *t, bool is_plain, column_counts *c, strip s,
                     int stages, int64_t first, int64_t column, int count) {
    vec v[FN_NETWORK_ROWS];
    EACH_OF(1 << stages, k)
        v[k] = first + k < t->rows ? load_row(t, is_plain, c, first + k, column, count)
                                   : splat(INFINITY);
    EACH_OF(1 << (stages - 1), pair) run_stages(v + 2 * pair, 1, true);
    EACH_OF(1 << (stages - 2), four) run_stages(v + 4 * four, 2, true);
    if (stages == 3) run_stages(v, 3, true);
    EACH_OF(1 << stages, k) vstore(strip_row(s, first + k), v[k]);
}

/* Returns the lanes that lack a value. */
INLINE mask sort_strip(const fn_sorted_columns *t, bool is_plain, int64_t column, int count) {
    const int64_t rows = (t->rows + FN_NETWORK_ROWS - 1) & -FN_NETWORK_ROWS;
    const strip s = {t->sorted + column * sizeof(real), t->pitch, rows};
    column_counts c = {0};
    if (!is_plain && t->centres) c.centre = vload((const real *)t->centres + column);
    if (is_plain && t->rows <= FN_NETWORK_ROWS / 2)
        load_run(t, is_plain, &c, s, MOST_STAGES - 1, 0, column, count);
    else
        for (int64_t first = 0; first < rows; first += FN_NETWORK_ROWS)
            load_run(t, is_plain, &c, s, MOST_STAGES, first, column, count);
    for (int64_t row = rows; row < fn_network_rows(rows); row++)
        vstore(strip_row(s, row), splat(INFINITY));
    if (rows > FN_NETWORK_ROWS) merge_runs(s);
    vstore((real *)t->counts + column, __builtin_convertvector(c.numbers, vec));
    vstore((real *)t->nan_counts + column, __builtin_convertvector(c.selected - c.numbers, vec));
    return (c.numbers != (integer)t->rows) & first_lanes(count);
}

static bool sort_columns(const fn_sorted_columns *given) {
    const fn_sorted_columns t = *given; /* a copy, which no store can alias */
    FN_ASSERT((int)t.x.type == REAL_TYPE && (REAL_BITS == 64 || !t.centres));
    mask lacking = {0};
    int64_t column = 0;
    for (; !t.where.data && !t.centres && column + LANES <= t.width; column += LANES)
        lacking |= sort_strip(&t, true, column, LANES);
    for (; column < t.width; column += LANES)
        lacking |= sort_strip(&t, false, column, (int)at_most(t.width - column, LANES));
    return !any(lacking);
}
