/* Masks, odd strides and the calls that change type or layout, beside long double formulas. Every
 * array touches a page that faults, at its end and then at its start. */
#include <math.h>
#include <string.h>

#include "support/problem.h"

enum { LONGEST = 70 };
static placement side;

/* Dense, with values from `low` to `low` + 250. */
static fastnorm_array filled(int slot, fastnorm_type type, int32_t rank, const int64_t *shape,
                             int low) {
    const size_t size = element_size(type);
    size_t count = 1;
    for (int32_t i = 0; i < rank; i++) count *= shape[i];
    char *data = guarded(slot, count * size, side);
    for (size_t i = 0; i < count; i++)
        store_element(data + i * size, type, low + (double)((i + slot) * 2654435761u % 251));
    return (fastnorm_array){data, type, rank, shape, NULL};
}

static wide at(const fastnorm_array *a, int64_t index) {
    return load_element((const char *)a->data + index * element_size(a->type), a->type);
}

static void check_near(const fastnorm_array *y, int64_t index, wide exact, const char *name) {
    const int allowed = y->type == FASTNORM_F64 ? 16 : y->type == FASTNORM_F32 ? 4 : 1;
    CHECK(fabsl(at(y, index) - exact) <= allowed * LIMITS[y->type].eps * fmaxl(1, fabsl(exact)),
          "%s, type %d, element %d: %Lg for %Lg", name, y->type, (int)index, at(y, index), exact);
}

/* Scattered for the first slice, and one run for the others. */
static void check_where(fastnorm_type type, int64_t length, bool by_row) {
    const int64_t shape[] = {by_row ? 3 : length, by_row ? length : 3};
    const int64_t along = by_row ? 1 : 3;
    const fastnorm_array x = filled(0, type, 2, shape, -100);
    const fastnorm_array y = filled(1, type, 2, shape, 1);
    const fastnorm_array where = filled(2, FASTNORM_BOOL, 2, shape, 0);
    for (int64_t slice = 0; slice < 3; slice++)
        for (int64_t i = 0; i < length; i++) {
            const int64_t index = slice * (by_row ? length : 1) + i * along;
            ((char *)where.data)[index] = slice ? i >= slice - 1 && i < length - 2 : i % 3 != 1;
            if (!at(&where, index))
                store_element((char *)x.data + index * element_size(type), type, NAN);
        }
    const fastnorm_options options = {.where = &where};
    CHECK(!fastnorm_layer_norm(&x, FASTNORM_AXIS(by_row), NULL, NULL, 0.5, &y, NULL, &options),
          "where");
    for (int64_t slice = 0; slice < 3; slice++) {
        const int64_t first = slice * (by_row ? length : 1);
        const int64_t end = first + length * along;
        wide count = 0;
        wide sum = 0;
        wide squares = 0;
        for (int64_t i = first; i < end; i += along)
            if (at(&where, i)) {
                count++;
                sum += at(&x, i);
                squares += at(&x, i) * at(&x, i);
            }
        for (int64_t i = first; i < end; i += along)
            check_near(&y, i,
                       at(&where, i)
                           ? (at(&x, i) - sum / count) /
                                 sqrtl((squares * count - sum * sum) / count / count + 0.5)
                           : 0,
                       "where");
    }
}

static void check_strides(fastnorm_type type, int64_t length, int64_t step, bool swapped) {
    const int64_t size = element_size(type);
    const int64_t span = (length - 1) * llabs(step) + 1;
    const int64_t first = step < 0 ? span - 1 : 0;
    const int64_t stride = step * size;
    const int64_t backwards = -8;
    const fastnorm_array values = filled(0, type, 1, &span, 0);
    const fastnorm_array memory = filled(1, type, 1, &span, 0);
    const fastnorm_array y = filled(2, FASTNORM_F64, 1, &length, 0);
    for (int64_t i = 0; i < span * size; i++)
        ((char *)memory.data)[i] = ((char *)values.data)[swapped ? i ^ (size - 1) : i];
    const fastnorm_array x = {(char *)memory.data + first * size, type + swapped * FASTNORM_SWAPPED,
                              1, &length, &stride};
    const fastnorm_array reversed = {(double *)y.data + length - 1, FASTNORM_F64, 1, &length,
                                     &backwards};
    const fastnorm_array mean = {&(double){3}, FASTNORM_F64, 0, NULL, NULL};
    const fastnorm_array std = {&(double){4}, FASTNORM_F64, 0, NULL, NULL};
    CHECK(!fastnorm_standardize(&x, &mean, &std, &reversed, NULL), "standardize");
    for (int64_t i = 0; i < length; i++)
        check_near(&y, length - 1 - i, (at(&values, first + i * step) - 3) / 4, "standardize");
    CHECK(!fastnorm_unstandardize(&x, &mean, &std, &y, NULL), "unstandardize");
    for (int64_t i = 0; i < length; i++)
        check_near(&y, i, at(&values, first + i * step) * 4 + 3, "unstandardize");
}

static void check_images(fastnorm_type type, int64_t width, int64_t channels, bool mirrored) {
    const int64_t shape[] = {2, width, channels};
    const int64_t planes[] = {channels, 2, width};
    const int64_t sign = mirrored ? -1 : 1;
    const int64_t strides[] = {width * channels, sign * channels, sign};
    const int64_t first = mirrored ? width * channels - 1 : 0;
    const fastnorm_array bytes = filled(0, FASTNORM_U8, 3, shape, 0);
    const fastnorm_array y = filled(1, type, 3, planes, 0);
    const fastnorm_array mean = filled(2, FASTNORM_F32, 1, &channels, -9);
    const fastnorm_array std = filled(3, FASTNORM_F64, 1, &channels, 5);
    const fastnorm_array image = {(char *)bytes.data + first, FASTNORM_U8, 3, shape, strides};
    const fastnorm_options options = {.layout = FASTNORM_NHWC};
    CHECK(!fastnorm_normalize_images(&image, 1, &mean, &std, 3, FASTNORM_NCHW, &y, &options),
          "images");
    for (int64_t i = 0; i < 2 * width * channels; i++) {
        const int64_t c = i / (2 * width);
        const int64_t from = first + i / width % 2 * strides[0] + i % width * strides[1] + c * sign;
        check_near(&y, i, (at(&bytes, from) / 3 - at(&mean, c)) / at(&std, c), "images");
    }
}

static void check_int8(int64_t width, float fixed) {
    const int64_t shape[] = {5, width};
    const int64_t block = width % 3 ? width : width / 3;
    const int64_t runs = 5 * width / block;
    const fastnorm_array x = filled(0, FASTNORM_F32, 2, shape, -100);
    const fastnorm_array y = filled(1, FASTNORM_F32, 2, shape, 0);
    const fastnorm_array q = filled(2, FASTNORM_I8, 2, shape, -120);
    const fastnorm_array scales = filled(3, FASTNORM_F32, 1, &runs, 0);
    CHECK(!fastnorm_rms_norm(&x, FASTNORM_AXIS(1), NULL, 0.1, &y, NULL, NULL) &&
              !fastnorm_rms_norm_int8(
                  &x, NULL, 0.1, &(fastnorm_quantization){fixed, block, scales.data}, &q, NULL),
          "int8");
    for (int64_t run = 0; run < runs; run++) {
        float largest = 0;
        for (int64_t i = run * block; i < (run + 1) * block; i++)
            largest = fmaxf(largest, fabsf((float)at(&y, i)));
        const float scale = fixed ? fixed : largest / 127;
        CHECK(at(&scales, run) == scale, "width %d", (int)width);
        for (int64_t i = run * block; i < (run + 1) * block; i++)
            CHECK(at(&q, i) ==
                      (scale ? fminf(fmaxf(rintf((float)at(&y, i) / scale), -128), 127) : 0),
                  "width %d, element %d", (int)width, (int)i);
    }
}

/* A field that a call has no use for must not be ignored, whether `size` is set or not. */
static void check_options(void) {
    const int64_t length = 40;
    const fastnorm_array x = filled(0, FASTNORM_F32, 1, &length, 1);
    const fastnorm_array where = filled(1, FASTNORM_BOOL, 1, &length, 1);
    fastnorm_options options = {.size = sizeof options, .where = &where};
    CHECK(fastnorm_lp_normalize(&x, 1, 2, &x, &options) == FASTNORM_ERROR_VALUE, "where");
    options.where = &x;
    CHECK(fastnorm_rms_norm(&x, 1, NULL, 0, &x, NULL, &options) == FASTNORM_ERROR_TYPE, "bools");
    options.where = NULL;
    options.weights = &x;
    CHECK(fastnorm_rms_norm(&x, 1, NULL, 0, &x, NULL, &options) == FASTNORM_ERROR_VALUE, "weights");
    options.size = 0;
    CHECK(fastnorm_rms_norm(&x, 1, NULL, 0, &x, NULL, &options) == FASTNORM_ERROR_VALUE, "size");

    double square[] = {0, 1, 2, 3};
    double shares[] = {1, 3};
    double means[2];
    const int64_t twos[] = {2, 2};
    const fastnorm_array of_rows = {shares, FASTNORM_F64, 1, twos, NULL};
    CHECK(fastnorm_mean_var(&(fastnorm_array){square, FASTNORM_F64, 2, twos, NULL}, 1, 0,
                            &(fastnorm_array){means, FASTNORM_F64, 1, twos, NULL}, NULL, NULL,
                            &(fastnorm_options){.weights = &of_rows}) == FASTNORM_OK,
          "weights");
    CHECK(means[0] == 1.5 && means[1] == 2.5, "weights did not lie along the reduced axis");

    float values[] = {-1, 1};
    const fastnorm_array pair = {values, FASTNORM_F32, 1, (int64_t[]){2}, NULL};
    const fastnorm_options leaky = {.activation = FASTNORM_LEAKY_RELU, .negative_slope = 0.25};
    CHECK(fastnorm_rms_norm(&pair, 1, NULL, 0, &pair, NULL, &leaky) == FASTNORM_OK, "leaky");
    CHECK(values[0] == -0.25f, "the last field gave %g", values[0]);
}

int main(void) {
    static const fastnorm_type sizes[] = {FASTNORM_U8, FASTNORM_I16, FASTNORM_F32, FASTNORM_I64};
    require_isa();
    for (side = BEFORE_GUARD; side <= AFTER_GUARD; side++)
        for (int64_t length = 1; length <= LONGEST; length++) {
            for (fastnorm_type type = FASTNORM_F32; type <= FASTNORM_BF16; type++) {
                check_where(type, length, true);
                check_where(type, length, false);
                for (int channels = 1; channels <= 5; channels++)
                    check_images(type, length, channels, (length + type) % 2);
                for (int step = -2; step <= 3; step++) {
                    check_strides(sizes[type], length, step, false);
                    check_strides(sizes[type], 2 * length, step, true);
                }
            }
            check_int8(length, 0);
            check_int8(3 * length, 0.01f);
        }
    side = BEFORE_GUARD;
    check_options();
    return 0;
}
