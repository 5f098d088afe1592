/* The quantile and power transforms beside their formulas, at every tail length. A column ends at a
 * guard page, so that the kernels use it where it lies. */
#include <float.h>
#include <math.h>

#include "../../fastnorm/csrc/private.h"
#include "support/problem.h"

enum { LONGEST = 140 }; /* beyond a subtotal of the search for a power */

static fastnorm_array column(int slot, const int64_t *shape) {
    return (fastnorm_array){guarded(slot, shape[0] * sizeof(double), BEFORE_GUARD), FASTNORM_F64, 2,
                            shape, NULL};
}

static void check_near(const char *what, int64_t length, double got, wide exact, wide margin) {
    CHECK(fabsl(got - exact) <= margin, "%s of %d values is %.17g, not %.17Lg", what, (int)length,
          got, exact);
}

static wide powered(wide x, wide exponent, bool is_box_cox) {
    const wide logarithm = is_box_cox ? logl(x) : copysignl(log1pl(fabsl(x)), x);
    const wide rate = x < 0 ? exponent - 2 : exponent;
    return expm1l(rate * logarithm) / rate;
}

static void check_power(const fastnorm_array *x, const fastnorm_array *y, bool is_box_cox) {
    const int64_t length = x->shape[0];
    const double *values = x->data;
    const double *results = y->data;
    fn_power power;
    CHECK(!fn_fit_powers(x, is_box_cox, true, &power, NULL), "refused");
    CHECK(!fn_apply_powers(x, is_box_cox, &power, false, y, NULL), "refused");
    wide mean = 0;
    wide variance = 0;
    for (int64_t i = 0; i < length; i++)
        mean += powered(values[i], power.exponent, is_box_cox) / length;
    for (int64_t i = 0; i < length; i++)
        variance += powl(powered(values[i], power.exponent, is_box_cox) - mean, 2) / length;
    for (int64_t i = 0; i < length; i++) {
        const wide z = (powered(values[i], power.exponent, is_box_cox) - mean) / sqrtl(variance);
        check_near("a power", length, results[i], z, 64 * DBL_EPSILON);
    }
    CHECK(!fn_apply_powers(y, is_box_cox, &power, true, y, NULL), "refused");
    for (int64_t i = 0; i < length; i++)
        check_near("an inverse power", length, results[i], values[i], 1e-13);
}

/* The two middle quantiles are tied. */
static void check_quantile_map(const fastnorm_array *x, const fastnorm_array *y, bool is_normal) {
    const int64_t length = x->shape[0];
    const double *values = x->data;
    const double *results = y->data;
    fn_quantile_map map = {(double[]){-2, 1, 1, 9}, (double[]){0, 0.25, 0.5, 1}, 4, is_normal,
                           false};
    CHECK(!fn_map_quantiles(x, &map, y, NULL), "refused");
    for (int64_t i = 0; i < length; i++) {
        const wide v = values[i];
        const wide share = v < 1 ? (v + 2) / 12 : v > 1 ? 0.5L + (v - 1) / 16 : 0.375L;
        const double got = is_normal ? (double)(erfcl(-results[i] / sqrtl(2)) / 2) : results[i];
        check_near("a share", length, got, share, 4 * DBL_EPSILON);
    }
    map.inverse = true;
    CHECK(!fn_map_quantiles(y, &map, y, NULL), "refused");
    for (int64_t i = 0; i < length; i++)
        check_near("an inverse share", length, results[i], values[i], 1e-13);
}

int main(void) {
    require_isa();
    for (int64_t length = 2; length <= LONGEST; length++)
        for (int is_positive = 0; is_positive < 2; is_positive++) {
            const int64_t shape[] = {length, 1};
            const fastnorm_array x = column(X, shape);
            const fastnorm_array y = column(Y, shape);
            for (int64_t i = 0; i < length; i++)
                ((double *)x.data)[i] = exp(1.2 * sin(2.4 * (double)i)) - 2 * !is_positive;
            check_power(&x, &y, false);
            if (is_positive) check_power(&x, &y, true);
            check_quantile_map(&x, &y, false);
            check_quantile_map(&x, &y, true);
        }
    return 0;
}
