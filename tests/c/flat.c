/* The flat functions give the bits of the general ones, which the other tests hold to the
 * reference. They do so in place and in any floating-point mode too, and stay within their arrays.
 */
#include <fenv.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/flat_problem.h"

static uint64_t state = 1;

static int64_t below(int64_t count) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)((state >> 33) % count);
}
#define ONE_OF(values) values[below(COUNT(values))]

/* The problem follows from `state` alone. Some rows leave float32's range, are constant, or start
 * with values that make a poor pivot. */
static flat_problem any_problem(flat_kind kind, int64_t width, placement where) {
    static const double spreads[] = {1, 1, 1, 100, 1e-3, 1e-25, 1e-40, 1e25, 0};
    static const double offsets[] = {0, 0, 0.5, 30, 1e4};
    static const double epsilons[] = {1e-5, 1e-5, 0, 1e-40, 1e300};
    static const double scales[] = {1, 1, 0.125, 30, -0.7, 0, 1e-200, -1e40};
    static const float oddities[] = {0,      -0.0f,     1e3f,     2e22f, -3e38f,
                                     1e-44f, -INFINITY, INFINITY, NAN};
    const int64_t rows = 2 + below(width < 32 ? 70 : width < 3000 ? 4 : 1);
    int64_t block = below(2) ? 1 + below(below(2) ? 64 : width) : 0;
    while (block && width % block) block--;
    const double spread = ONE_OF(spreads);
    flat_problem p =
        make_flat_problem(kind, rows, width, block, ONE_OF(offsets) * spread, spread, where);
    p.eps = ONE_OF(epsilons);
    p.scale = ONE_OF(scales);
    if (!below(4)) p.weight = NULL;
    if (!below(4)) p.bias = NULL;
    for (int64_t runs = below(3); runs; runs--) {
        const float oddity = ONE_OF(oddities);
        const int64_t first = below(2) ? below(rows) * width : below(rows * width);
        const int64_t end = first + 1 + (below(2) ? 0 : below(2 * width));
        for (int64_t i = first; i < end && i < rows * width; i++) p.x[i] = oddity;
    }
    return p;
}

enum { GENERAL, FLAT, IN_PLACE, SWAPPED_IN_PLACE, ROUNDING_DOWN, WAYS };

static uint64_t results_of(flat_kind kind, int64_t width, int way) {
    flat_problem p = any_problem(kind, width, way % 2 ? BEFORE_GUARD : AFTER_GUARD);
    if (way == IN_PLACE) {
        p.y = p.x;
        p.sum = p.residual;
    } else if (way == SWAPPED_IN_PLACE) {
        p.y = p.residual;
        p.sum = p.x;
    }
    const int rounding = way == ROUNDING_DOWN ? FE_DOWNWARD : FE_TONEAREST;
    fesetround(rounding);
    const fastnorm_status status = way == GENERAL ? run_general(&p) : run_flat(&p);
    CHECK(status == FASTNORM_OK && fegetround() == rounding, "status %d", status);
    fesetround(FE_TONEAREST);
    return digest_flat(&p);
}

static void check_bits(flat_kind kind, int64_t width, int problems) {
    for (int i = 0; i < problems; i++) {
        const uint64_t seed = state;
        const uint64_t expected = results_of(kind, width, GENERAL);
        for (int way = FLAT; way < WAYS; way++) {
            state = seed;
            CHECK(results_of(kind, width, way) == expected,
                  "kind %d, width %" PRId64 ", way %d, seed %" PRIu64, kind, width, way, seed);
        }
    }
}

/* The general calls share such a row among threads, and so sum it in another order. */
static void check_long_row(flat_kind kind, double offset, double spread) {
    enum { WIDTH = 100003 };
    const flat_problem p = make_flat_problem(kind, 1, WIDTH, 0, offset, spread, BEFORE_GUARD);
    CHECK(run_flat(&p) == FASTNORM_OK, "kind %d", kind);
    const float *x = kind == FLAT_ADD ? p.sum : p.x;
    wide mean = 0;
    wide var = 0;
    for (int i = 0; kind == FLAT_ADD && i < WIDTH; i++)
        CHECK(p.sum[i] == p.x[i] + p.residual[i], "sum %d", i);
    for (int i = 0; kind == FLAT_LAYER && i < WIDTH; i++) mean += (wide)x[i] / WIDTH;
    for (int i = 0; i < WIDTH; i++) var += (x[i] - mean) * (x[i] - mean) / WIDTH;
    for (int i = 0; i < WIDTH; i++) {
        const wide z = (x[i] - mean) / sqrtl(var + p.eps);
        const wide bias = kind == FLAT_LAYER ? p.bias[i] : 0;
        const wide size = fabsl(p.weight[i]) * fmaxl(1, fabsl(z)) + fabsl(bias);
        CHECK(fabsl(p.y[i] - (z * p.weight[i] + bias)) <= 4 * FLT_EPSILON * size,
              "kind %d, element %d", kind, i);
    }
}

static void check_errors(flat_kind kind) {
    const flat_problem good = make_flat_problem(kind, 3, 40, 8, 0, 1, BEFORE_GUARD);
    const uint64_t before = digest_flat(&good);
#define EXPECT(status, ...)                                                                        \
    do {                                                                                           \
        flat_problem p = good;                                                                     \
        __VA_ARGS__;                                                                               \
        CHECK(run_flat(&p) == status && digest_flat(&good) == before, "%d: " #__VA_ARGS__, kind);  \
    } while (0)
    EXPECT(FASTNORM_ERROR_NULL, p.x = NULL);
    EXPECT(FASTNORM_ERROR_SHAPE, p.rows = -1);
    EXPECT(FASTNORM_ERROR_SHAPE, p.width = -41);
    EXPECT(FASTNORM_ERROR_SHAPE, p.rows = INT64_MAX / 80);
    EXPECT(FASTNORM_ERROR_VALUE, p.eps = p.scale = NAN);
    EXPECT(FASTNORM_ERROR_VALUE, p.eps = p.scale = INFINITY);
    EXPECT(FASTNORM_OK, p = (flat_problem){kind, .rows = 0, .width = 40});
    EXPECT(FASTNORM_OK, p = (flat_problem){kind, .rows = INT64_MAX, .width = 0, .block = 8});
    if (kind != FLAT_SOFTMAX) EXPECT(FASTNORM_ERROR_VALUE, p.eps = -1e-5);
    if (kind != FLAT_INT8) EXPECT(FASTNORM_ERROR_NULL, p.y = NULL);
    if (kind == FLAT_ADD) {
        EXPECT(FASTNORM_ERROR_NULL, p.residual = NULL);
        EXPECT(FASTNORM_ERROR_NULL, p.sum = NULL);
    } else if (kind == FLAT_INT8) {
        EXPECT(FASTNORM_ERROR_NULL, p.q = NULL);
        EXPECT(FASTNORM_ERROR_NULL, p.scales = NULL);
        EXPECT(FASTNORM_ERROR_NULL, p = (flat_problem){kind, .rows = 3, .width = 0});
        EXPECT(FASTNORM_ERROR_VALUE, p.block = 7);
        EXPECT(FASTNORM_ERROR_VALUE, p.block = -8);
    }
}

int main(void) {
    static const int64_t widths[] = {192, 193, 255, 256, 384, 577, 768, 2048, 2049, 4096, 6150};
    require_isa();
    for (flat_kind kind = 0; kind < FLAT_KINDS; kind++) {
        check_errors(kind);
        for (int64_t width = 1; width <= 130; width++) check_bits(kind, width, 4);
        for (int i = 0; i < COUNT(widths); i++) check_bits(kind, widths[i], 20);
        check_bits(kind, 32768, 4);
    }
    check_bits(FLAT_INT8, 70001, 2);
    check_bits(FLAT_SOFTMAX, 65536, 2);
    check_bits(FLAT_SOFTMAX, 151937, 8);
    for (flat_kind kind = FLAT_LAYER; kind <= FLAT_ADD; kind++) {
        check_long_row(kind, 1e4, 1);
        check_long_row(kind, 0, 1e30);
    }
    /* A row with no elements has a scale of 0. */
    const flat_problem empty = make_flat_problem(FLAT_INT8, 2, 0, 0, 0, 1, BEFORE_GUARD);
    CHECK(run_flat(&empty) == FASTNORM_OK && !empty.scales[0] && !empty.scales[1], "no elements");
    return 0;
}
