/* Elements of every type, converted without the library's help. */
#pragma once

#include <fastnorm.h>
#include <stdbool.h>

typedef long double wide;

typedef struct {
    wide eps, smallest, largest;
} float_limits;
extern const float_limits LIMITS[FASTNORM_BF16 + 1];

size_t element_size(fastnorm_type);
wide load_element(const void *from, fastnorm_type);
bool is_nan(const void *from, fastnorm_type);
/* May round toward zero. */
void store_element(void *to, fastnorm_type, double value);
