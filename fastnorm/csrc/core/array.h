/* Checks one of the caller's arrays, and reads its shape and strides. */
#pragma once

#include "call.h"

/* What an array must be. The DATA roles are for arrays of x's shape, which alone may be
 * byte-swapped. */
typedef enum {
    FN_INPUT,
    FN_RESULT,
    FN_DENSE_RESULT,
    FN_DATA_INPUT,
    FN_DATA_RESULT,
    FN_BYTE_RESULT /* dense int8 */
} fn_role;

static inline fastnorm_type fn_type_of(const fastnorm_array *a) {
    return a->type & ~FASTNORM_SWAPPED;
}

/* Once an array has passed, neither the functions below nor any offset into it can overflow. */
bool fn_check_array(fn_call *, const fastnorm_array *, const char *name, fn_role);

/* Checks an array that holds one value for each channel. */
bool fn_check_vector(fn_call *, const fastnorm_array *, const char *name, fn_role, int64_t length);

bool fn_has_shape(const fastnorm_array *, int32_t rank, const int64_t *shape);
/* Fails with a message that gives the expected shape, then the `alternative` text, then the actual
 * one. */
bool fn_fail_shape(fn_call *, const fastnorm_array *, const char *name, int32_t rank,
                   const int64_t *shape, const char *alternative) __attribute__((cold));

static inline int64_t fn_element_count(const fastnorm_array *a) {
    int64_t count = 1;
    for (int32_t i = 0; i < a->rank; i++) count *= a->shape[i];
    return count;
}

int64_t fn_dense_stride(const fastnorm_array *, int32_t axis);

/* It is 0 on an axis of one element, which makes a parameter broadcast. */
static inline int64_t fn_stride(const fastnorm_array *a, int32_t axis) {
    if (a->shape[axis] <= 1) return 0;
    return a->strides ? a->strides[axis] : fn_dense_stride(a, axis);
}

static inline uint64_t fn_all_axes(const fastnorm_array *a) {
    return a->rank ? ~(uint64_t)0 >> (64 - a->rank) : 0;
}
