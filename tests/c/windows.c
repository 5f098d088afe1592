/* Moving windows of every kind, at sizes where they span blocks and tasks: their accuracy, their
 * bits on any team and in place, and series that come in pieces. */
#include <math.h>
#include <string.h>

#include "../../fastnorm/csrc/private.h"
#include "support/pool.h"
#include "support/reference.h"

static const fastnorm_moving_window WINDOWS[] = {
    {FASTNORM_TRAILING, 1, 0, 1},   {FASTNORM_TRAILING, 512, 0, 1},
    {FASTNORM_CENTRED, 30, 0, 1},   {FASTNORM_TRAILING, 1111, 0, 1},
    {FASTNORM_CENTRED, 1500, 0, 1}, {FASTNORM_CENTRED, 99999, 0, 1},
    {FASTNORM_SPAN, 0, 20, 1},      {FASTNORM_TRAILING, INT64_MAX, 0, 1},
    {FASTNORM_HALFLIFE, 0, 900, 1}};

/* The workspace is full of NaN, and ends at a page that faults. */
static uint64_t bits(const function *f, setup s, int32_t threads, bool in_place) {
    int32_t most_tasks = 0;
    s.options.threads = threads;
    s.options.parallel_for = run_on_pthreads;
    s.options.pool = &most_tasks;
    problem *p = make_problem(f, s);
    if (in_place) {
        memcpy(p->buffers[Y].memory, p->buffers[X].memory, p->buffers[X].bytes);
        p->arrays[X] = p->arrays[Y];
    }
    const size_t bytes = p->setup.options.workspace_bytes = query_workspace(p);
    p->setup.options.workspace = memset(guarded(WORKSPACE_SLOT, bytes, BEFORE_GUARD), 0xff, bytes);
    run_successfully(p);
    const uint64_t result = digest(p, written_roles(p));
    free_problem(p);
    return result;
}

static void check(const function *f, setup s) {
    CHECK(is_accurate(f, s), "window of kind %d", s.moving.kind);
    const uint64_t expected = bits(f, s, 1, false);
    CHECK(bits(f, s, 1, true) == expected && bits(f, s, 5, true) == expected &&
              bits(f, s, 3, false) == expected,
          "%s, window of kind %d", f->name, s.moving.kind);
}

/* Scratch is a few tiles for each thread, and a few windows of a strip of series. */
static void check_scratch(fastnorm_moving_window m, int64_t length, int64_t columns) {
    static char data;
    const fastnorm_array x = {&data, FASTNORM_F32, 2, (int64_t[]){length, columns}, NULL};
    const int64_t held = m.length < length ? m.length : 0;
    for (int32_t threads = 1; threads <= 64; threads *= 8) {
        size_t bytes;
        const fastnorm_options o = {
            .threads = threads, .parallel_for = run_backwards, .workspace_query = &bytes};
        CHECK(!fastnorm_moving_zscore(&x, 0, &m, 0, 0, 1, NULL, &x, &o), "refused");
        const int64_t window_bytes = held * (columns < 72 ? columns : 72) * sizeof(double);
        CHECK((int64_t)bytes < threads * ((3 << 20) + 3 * window_bytes), "%zu bytes", bytes);
    }
}

/* A third piece after the joined moments of two gives what the whole series does. */
static void check_pieces(fastnorm_moving_window w) {
    enum { LENGTH = 900, COLUMNS = 3, FIRST = 301, SECOND = 400, REST = LENGTH - FIRST - SECOND };
    static double x[LENGTH][COLUMNS], whole[LENGTH][COLUMNS], rest[REST][COLUMNS];
    for (int i = 0; i < LENGTH * COLUMNS; i++) x[i / COLUMNS][i % COLUMNS] = 1e9 + i * i % 37;
#define ROWS(data, count) (&(fastnorm_array){data, FASTNORM_F64, 2, (int64_t[]){count, COLUMNS}, 0})
    fn_series_moments first[COLUMNS], second[COLUMNS];
    CHECK(!fastnorm_moving_zscore(ROWS(x, LENGTH), 0, &w, 1, 0, 1, NULL, ROWS(whole, LENGTH), 0) &&
              !fn_measure_series(ROWS(x, FIRST), 0, &w, first, NULL) &&
              !fn_measure_series(ROWS(x + FIRST, SECOND), 0, &w, second, NULL) &&
              !fn_append_series(first, second, COLUMNS, SECOND, &w, NULL) &&
              !fn_continue_zscore(first, ROWS(x + FIRST + SECOND, REST), 0, &w, 1, 0, 1, NULL,
                                  ROWS(rest, REST), NULL),
          "refused");
    for (int i = 0; i < REST; i++)
        for (int k = 0; k < COLUMNS; k++)
            CHECK(fabs(rest[i][k] - whole[FIRST + SECOND + i][k]) < 1e-12, "row %d", i);
}

int main(void) {
    require_isa();
    /* One series, a few, and two strips of them. The second has squares beyond float64. */
    setup setups[] = {usual_setup(FASTNORM_F32, FASTNORM_NHWC, 1, 12001, 1),
                      usual_setup(FASTNORM_F64, FASTNORM_NHWC, 1, 4100, 3),
                      usual_setup(FASTNORM_F64, FASTNORM_NCHW, 1, 75, 1200)};
    setups[1].spread = 1e-170;
    setups[1].eps = 0;
    setups[2].offset = 1e12;
    for (const fastnorm_moving_window *m = WINDOWS; m < WINDOWS + COUNT(WINDOWS); m++) {
        FOR_EACH_FUNCTION(f) {
            for (int i = 0; f->family == MOVING && i < COUNT(setups); i++) {
                setups[i].moving = *m;
                check(f, setups[i]);
            }
        }
        for (int64_t columns = 1; columns < 100000; columns *= 7)
            check_scratch(*m, INT64_C(1) << 33, columns);
        if (m->length == 0 || m->length == INT64_MAX) check_pieces(*m);
    }
    return 0;
}
