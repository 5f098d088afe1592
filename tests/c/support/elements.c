#include "elements.h"

#include <float.h>
#include <math.h>

const float_limits LIMITS[] = {{FLT_EPSILON, FLT_TRUE_MIN, FLT_MAX},
                               {DBL_EPSILON, DBL_TRUE_MIN, DBL_MAX},
                               {0x1p-10, 0x1p-24, 65504},
                               {0x1p-7, 0x1p-133, 0x1.fep127}};

/* clang-format off */
#define INTEGERS(EACH) \
    EACH(U8, uint8_t) EACH(U16, uint16_t) EACH(U32, uint32_t) EACH(U64, uint64_t) \
    EACH(I8, int8_t) EACH(I16, int16_t) EACH(I32, int32_t) EACH(I64, int64_t)
/* clang-format on */
#define SIZE(name, type)                                                                           \
    case FASTNORM_##name: return sizeof(type);
/* As in the library, an integer is first rounded to float64. */
#define LOAD(name, type)                                                                           \
    case FASTNORM_##name: return (double)*(const type *)from;
#define STORE(name, type)                                                                          \
    case FASTNORM_##name: *(type *)to = (type)whole; break;

typedef union {
    float value;
    uint32_t bits;
} single;

size_t element_size(fastnorm_type type) {
    switch (type) {
        INTEGERS(SIZE)
    case FASTNORM_F32: return 4;
    case FASTNORM_F64: return 8;
    case FASTNORM_BOOL: return 1;
    default: return 2;
    }
}

static double from_f16(uint16_t bits) {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                       : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static uint16_t to_f16(double value) {
    if (isnan(value)) return 0x7e00;
    const double size = fmin(fabs(value), 65536);
    const int exponent = ilogb(fmax(size, 0x1p-14));
    return (value < 0) << 15 | (((exponent + 14) << 10) + (int)ldexp(size, 10 - exponent));
}

wide load_element(const void *from, fastnorm_type type) {
    switch (type) {
        INTEGERS(LOAD)
    case FASTNORM_F32: return *(const float *)from;
    case FASTNORM_F64: return *(const double *)from;
    case FASTNORM_F16: return from_f16(*(const uint16_t *)from);
    case FASTNORM_BF16: return (single){.bits = (uint32_t)*(const uint16_t *)from << 16}.value;
    default: return *(const uint8_t *)from != 0;
    }
}

/* Not through `wide`, which some processors compute in software. */
bool is_nan(const void *from, fastnorm_type type) {
    switch (type) {
    case FASTNORM_F32: return isnan(*(const float *)from);
    case FASTNORM_F64: return isnan(*(const double *)from);
    case FASTNORM_F16: return (*(const uint16_t *)from & 0x7fff) > 0x7c00;
    case FASTNORM_BF16: return (*(const uint16_t *)from & 0x7fff) > 0x7f80;
    default: return false;
    }
}

void store_element(void *to, fastnorm_type type, double value) {
    const int64_t whole = fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
    switch (type) {
        INTEGERS(STORE)
    case FASTNORM_F32: *(float *)to = (float)value; break;
    case FASTNORM_F64: *(double *)to = value; break;
    case FASTNORM_F16: *(uint16_t *)to = to_f16(value); break;
    case FASTNORM_BF16: *(uint16_t *)to = (single){(float)value}.bits >> 16; break;
    default: *(uint8_t *)to = whole & 6;
    }
}
