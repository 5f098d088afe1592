/* The summed histograms of an array's pieces give the quantiles and the scalings of the whole. */
#include <string.h>

#include "../../fastnorm/csrc/private.h"
#include "support/problem.h"

enum { ROWS = 700, COLUMNS = 3, FIRST = 9, BINS = 1 << 16 };

static void check(fastnorm_type type) {
    static char data[ROWS * COLUMNS * 2];
    static int64_t totals[COLUMNS * BINS], rest[COLUMNS * BINS];
    static double got[ROWS * COLUMNS], expected[ROWS * COLUMNS];
    const int64_t size = element_size(type);
    for (int64_t i = 0; i < ROWS * COLUMNS; i++)
        store_element(data + i * size, type, (double)(i * i % 199 - 70));
#define ROWS_OF(data, type, count)                                                                 \
    (&(fastnorm_array){data, type, 2, (int64_t[]){count, COLUMNS}, 0})
    const fastnorm_array *x = ROWS_OF(data, type, ROWS);
    const fastnorm_array *first = ROWS_OF(data, type, FIRST);
    CHECK(!fn_count_values(first, 1, totals, NULL) &&
              !fn_count_values(ROWS_OF(data + FIRST * COLUMNS * size, type, ROWS - FIRST), 1, rest,
                               NULL),
          "refused");
    for (int64_t i = 0; i < COLUMNS * BINS; i++) totals[i] += rest[i];

    static const double q[] = {0.9, 0.123};
    CHECK(!fn_quantile(totals, first, 1, q, 2, 0, ROWS_OF(got, FASTNORM_F64, 2), NULL) &&
              !fastnorm_quantile(x, 1, q, 2, 0, ROWS_OF(expected, FASTNORM_F64, 2), NULL) &&
              !memcmp(got, expected, 2 * COLUMNS * sizeof *got),
          "quantiles of type %d", type);
    const fastnorm_array *piece = ROWS_OF(got, FASTNORM_F64, FIRST);
    const fastnorm_array *whole = ROWS_OF(expected, FASTNORM_F64, ROWS);
    for (int32_t spread = FASTNORM_IQR; spread <= FASTNORM_MAD; spread++)
        CHECK(!fn_robust_scale(totals, first, 1, spread, 0, NULL, piece, NULL) &&
                  !fastnorm_robust_scale(x, 1, spread, 0, NULL, whole, NULL) &&
                  !memcmp(got, expected, FIRST * COLUMNS * sizeof *got),
              "spread %d of type %d", spread, type);
}

int main(void) {
    require_isa();
    for (fastnorm_type type = FASTNORM_F16; type <= FASTNORM_I16; type++) check(type);
    return 0;
}
