/* The checks on an array's type, shape and strides, with their messages. */
#include "array.h"

#include <inttypes.h>
#include <stdio.h>

/* More than any address space holds, and small enough to multiply by a few hundred. */
#define LARGEST ((int64_t)1 << 52)

int64_t fn_dense_stride(const fastnorm_array *a, int32_t axis) {
    int64_t stride = fn_type_size(a->type);
    for (int32_t i = axis + 1; i < a->rank; i++) stride *= a->shape[i];
    return stride;
}

static bool product_fits(int64_t a, int64_t b, int64_t *product) {
    return !__builtin_mul_overflow(a, b, product) && *product <= LARGEST && *product >= -LARGEST;
}

static bool check_extents(fn_call *call, const fastnorm_array *a, const char *name) {
    int64_t count = 1;
    int64_t span;
    for (int32_t i = 0; i < a->rank; i++) {
        const int64_t extent = a->shape[i];
        if (extent < 0)
            return fn_fail(call, FASTNORM_ERROR_SHAPE, "%s has a negative length on axis %d", name,
                           i);
        if (extent > 1 && !(product_fits(count, extent, &count) &&
                            (!a->strides || product_fits(a->strides[i], extent, &span))))
            return fn_fail(call, FASTNORM_ERROR_SHAPE, "the size of %s overflows", name);
    }
    return true;
}

static bool is_data(fn_role role) { return role == FN_DATA_INPUT || role == FN_DATA_RESULT; }

static bool check_placement(fn_call *call, const fastnorm_array *a, const char *name,
                            fn_role role) {
    if (!a->data) return fn_fail(call, FASTNORM_ERROR_NULL, "%s has no data", name);
    for (int32_t i = 0; a->strides && i < a->rank; i++) {
        if (a->shape[i] == 1) continue;
        if ((role == FN_RESULT || role == FN_DATA_RESULT) && a->strides[i] == 0)
            return fn_fail(call, FASTNORM_ERROR_SHAPE, "%s overlaps itself on axis %d", name, i);
        if ((role == FN_DENSE_RESULT || role == FN_BYTE_RESULT) &&
            a->strides[i] != fn_dense_stride(a, i))
            return fn_fail(call, FASTNORM_ERROR_SHAPE, "%s must be dense and row-major", name);
    }
    return true;
}

bool fn_check_array(fn_call *call, const fastnorm_array *a, const char *name, fn_role role) {
    if (!a) return fn_require(call, a, name);
    const fastnorm_type type = is_data(role) ? fn_type_of(a) : a->type;
    const bool is_input = role == FN_INPUT || role == FN_DATA_INPUT;
    const bool may_be_unsigned = role == FN_DATA_RESULT && call->takes & FN_TAKES_UNSIGNED_RESULT;
    if (is_input ? type < 0 || type > FASTNORM_BOOL
        : role == FN_BYTE_RESULT
            ? type != FASTNORM_I8
            : !fn_is_float(type) && !(may_be_unsigned && fn_is_unsigned_result(type)))
        return fn_fail(call, FASTNORM_ERROR_TYPE, "%s must have %s type, got type %d", name,
                       is_input                 ? "a known"
                       : role == FN_BYTE_RESULT ? "the int8"
                                                : "a float",
                       a->type);
    if (a->rank < 0 || a->rank > FASTNORM_MAX_RANK)
        return fn_fail(call, FASTNORM_ERROR_SHAPE, "%s must have 0 to %d axes, got %d", name,
                       FASTNORM_MAX_RANK, a->rank);
    if (a->rank && !a->shape) return fn_fail(call, FASTNORM_ERROR_NULL, "%s has no shape", name);
    return check_extents(call, a, name) &&
           (fn_element_count(a) == 0 || check_placement(call, a, name, role));
}

bool fn_check_vector(fn_call *call, const fastnorm_array *a, const char *name, fn_role role,
                     int64_t length) {
    return fn_check_array(call, a, name, role) &&
           (fn_has_shape(a, 1, &length) || fn_fail_shape(call, a, name, 1, &length, ""));
}

bool fn_has_shape(const fastnorm_array *a, int32_t rank, const int64_t *shape) {
    if (a->rank != rank) return false;
    for (int32_t i = 0; i < rank; i++)
        if (a->shape[i] != shape[i]) return false;
    return true;
}

enum { SHAPE_TEXT_BYTES = 72 };

static const char *shape_text(char *text, int32_t rank, const int64_t *shape) {
    int used = 0;
    text[0] = '\0';
    for (int32_t i = 0; i < rank && used < SHAPE_TEXT_BYTES; i++)
        used += snprintf(text + used, SHAPE_TEXT_BYTES - used, "%s%" PRId64 "%s", i ? ", " : "",
                         shape[i], rank == 1 ? "," : "");
    return text;
}

bool fn_fail_shape(fn_call *call, const fastnorm_array *a, const char *name, int32_t rank,
                   const int64_t *shape, const char *alternative) {
    char expected[SHAPE_TEXT_BYTES], got[SHAPE_TEXT_BYTES];
    return fn_fail(call, FASTNORM_ERROR_SHAPE, "%s must have shape (%s)%s, got (%s)", name,
                   shape_text(expected, rank, shape), alternative,
                   shape_text(got, a->rank, a->shape));
}
