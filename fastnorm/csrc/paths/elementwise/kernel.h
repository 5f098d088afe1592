/* The kernel that standardizes by statistics of x's own shape.
 *
 * It stores (x - centre) * scale + shift, and rounds those three in registers just as
 * find_coefficients in core/kernel_statistics.h does for the tiled path. A vector with a statistic
 * near the ends of the range is mended lane by lane. */
#pragma once

#include "../../kernels/elementary.h"
#include "../../kernels/load_store.h"
#include "../../kernels/rescaling.h"

/* Compile-time constants. */
typedef struct {
    fastnorm_type type; /* of the statistics */
    bool inverse, has_low_parts;
} standard_variant;

typedef struct {
    address x, mean, std, y;
    int64_t to_mean_low;
    bool clips;
    real low, high;
} standard_row;

typedef struct {
    vec centre, scale, shift;
    vec spread; /* the deviation, with 1 for 0 */
} linear_map;

/* The next two find the coefficients in float64, for as many lanes as a vector of that has. */
INLINE f64v load_doubles(address at, int64_t offset, int count) {
    const char *from = (const char *)at + offset * sizeof(double);
    if (count * (int)sizeof(double) >= VECTOR_BYTES) return (f64v)load_whole(from);
    return count > 0 ? (f64v)load_first(from, count * (int)sizeof(double)) : (f64v){0};
}

INLINE linear_map map_of_doubles(standard_variant v, const standard_row *r, int64_t at, int count) {
    const f64v zero = {0};
    const f64v mean = load_doubles(r->mean, at, count);
    const f64v low = v.has_low_parts ? load_doubles(r->mean + r->to_mean_low, at, count) : zero;
    const f64v std = load_doubles(r->std, at, count);
    const i64v is_zero = std == 0;
    const f64v spread = (f64v)(((i64v)std & ~is_zero) | ((i64v)(zero + 1) & is_zero));
    const f64v scale = v.inverse ? spread : 1 / spread;
    const f64v centre = v.inverse ? zero : BY_PRECISION(widen_low(to_f32(mean)), mean);
    const f64v error = REAL_BITS == 32 ? (centre - mean) - low : -low;
    const bool has_error = REAL_BITS == 32 || v.has_low_parts;
    const f64v shift = v.inverse ? mean + 0 : has_error ? fma_64(error, scale, zero) + 0 : zero;
#if REAL_BITS == 32
    return (linear_map){to_f32(centre), to_f32(scale), to_f32(shift), {0}};
#else
    return (linear_map){centre, scale, shift, spread};
#endif
}

INLINE vec join_halves(vec low, vec high) {
    return (vec)SHUFFLE(raw, (raw)low, (raw)high, INDICES_8(LOW_HALVES, 0));
}

INLINE linear_map map_at(standard_variant v, const standard_row *r, int64_t at, int count) {
    if (v.type == FASTNORM_F32) {
        const vec mean = load_at(v.type, r->mean, at, count);
        const vec std = load_at(v.type, r->std, at, count);
        const vec spread = vselect(std == 0, splat(1), std);
        return v.inverse ? (linear_map){splat(0), spread, mean + 0, spread}
                         : (linear_map){mean, 1 / spread, splat(0), spread};
    }
    const linear_map low = map_of_doubles(v, r, at, count);
    if (REAL_BITS == 64) return low;
    const linear_map high = map_of_doubles(v, r, at + LANES / 2, count - LANES / 2);
    return (linear_map){join_halves(low.centre, high.centre),
                        join_halves(low.scale, high.scale),
                        join_halves(low.shift, high.shift),
                        {0}};
}

INLINE double number_at(fastnorm_type type, address at, int64_t offset) {
    double value;
    if (type == FASTNORM_F32) return load_at(type, at, offset, 1)[0];
    memcpy(&value, (const char *)at + offset * sizeof value, sizeof value);
    return value;
}

/* Rounds as the vectors do, which is twice on the portable path. */
INLINE double multiply_add(double a, double b, double c) {
    return fma_64((f64v){a}, (f64v){b}, (f64v){c})[0];
}

/* What the tiled path gives for one element whose coefficients may leave the range of `real`. It
 * retries those in float64, and rescales those that leave that range too. */
INLINE real mend_result(standard_variant v, const standard_row *r, int64_t at, real result) {
    const double x = number_at((fastnorm_type)REAL_TYPE, r->x, at);
    const double mean = number_at(v.type, r->mean, at);
    const double std = number_at(v.type, r->std, at);
    const double spread = std == 0 ? 1 : std;
    if (v.inverse) {
        const bool fits = REAL_BITS == 32 && fn_fits_f32_coefficients(0, spread, mean);
        return fits ? result : (real)multiply_add(x, spread, multiply_add(0, spread, mean) + 0);
    }
    const double gain = isfinite(1 / spread) ? 1 / spread : NAN;
    const double low = v.has_low_parts ? number_at(v.type, r->mean + r->to_mean_low, at) : 0;
    const double shift = isfinite(mean) ? (((real)mean - mean) - low) * gain : 0;
    if (REAL_BITS == 32 && isfinite(mean + gain) && fn_fits_f32_coefficients(mean, gain, shift))
        return result;
    const double factor = fn_fits_f64_coefficients(mean, gain) ? 1 : fn_factor_for_gain(mean, gain);
    const double rest = isfinite(mean) ? -low * factor : 0;
    return (real)multiply_add(x * factor - mean * factor, gain / factor,
                              multiply_add(rest, gain / factor, 0) + 0);
}

/* Whether a coefficient is beyond about the square root of the range, which overflows a sum of
 * squares. A tiny scale needs a test of its own, unless it is the inverse of `spread`. */
INLINE mask is_extreme(standard_variant v, linear_map m) {
    const vec offset = v.inverse ? m.shift : m.centre;
    const vec squares = vfma(m.scale, m.scale, offset * offset);
    if ((int)v.type == REAL_TYPE && !v.inverse)
        return vfma(m.spread, m.spread, squares) == INFINITY;
    /* The shift of an infinite mean is NaN, which the maximum passes over. */
    return (vmax(vfma(m.shift, m.shift, squares), squares) == INFINITY) |
           (vabs(m.scale) < (real)0x1p-64);
}

NOINLINE vec mend_vector(standard_variant v, standard_row r, int64_t at, vec y, mask extreme,
                         int count) {
    for (int k = 0; k < count; k++)
        if (extreme[k]) y[k] = mend_result(v, &r, at + k, y[k]);
    return y;
}

INLINE void standardize_vectors(standard_variant v, const standard_row *r, int64_t at, int vectors,
                                int count) {
    vec y[2];
    mask extreme[2];
    EACH_OF(vectors, i) {
        const linear_map m = map_at(v, r, at + i * LANES, count);
        y[i] = vfma(load_at(REAL_TYPE, r->x, at + i * LANES, count) - m.centre, m.scale, m.shift);
        extreme[i] = is_extreme(v, m);
    }
    if (__builtin_expect(any(extreme[0] | extreme[vectors - 1]), false))
        EACH_OF(vectors, i) y[i] = mend_vector(v, *r, at + i * LANES, y[i], extreme[i], count);
    if (r->clips)
        EACH_OF(vectors, i) y[i] = clamp(y[i], r->low, r->high);
    EACH_OF(vectors, i)
        store_float(REAL_TYPE, (char *)r->y + (at + i * LANES) * sizeof(real), y[i], count);
}

INLINE void standardize_tile(standard_variant v, const fn_standardized_tile *given) {
    const fn_standardized_tile t = *given; /* a copy, which no store can alias */
    const fastnorm_interval limits = t.limits ? *t.limits : FN_NO_LIMITS;
    for (int64_t row = 0; row < t.rows; row++) {
        const standard_row r = {address_in(REAL_TYPE, &t.x, row, 0),
                                address_in(v.type, &t.mean, row, 0),
                                address_in(v.type, &t.std, row, 0),
                                address_in(REAL_TYPE, &t.y, row, 0),
                                t.how.to_mean_low,
                                t.limits != NULL,
                                (real)limits.low,
                                (real)limits.high};
        int64_t at = 0;
        for (; at + 2 * LANES <= t.width; at += 2 * LANES) standardize_vectors(v, &r, at, 2, LANES);
        for (; at < t.width; at += LANES)
            standardize_vectors(v, &r, at, 1, (int)at_most(t.width - at, LANES));
    }
}

void KERNEL(standardize)(const fn_standardized_tile *t) {
    FN_ASSERT((int)t->x.type == REAL_TYPE && (int)t->y.type == REAL_TYPE);
    FN_ASSERT(t->mean.type == t->std.type && fn_type_size(t->mean.type) >= (int)sizeof(real));
    const bool inverse = t->how.direction == FN_UNSTANDARDIZES;
    if (REAL_BITS == 32 && t->mean.type == FASTNORM_F32 && inverse)
        standardize_tile((standard_variant){FASTNORM_F32, true, false}, t);
    else if (REAL_BITS == 32 && t->mean.type == FASTNORM_F32)
        standardize_tile((standard_variant){FASTNORM_F32, false, false}, t);
    else if (inverse)
        standardize_tile((standard_variant){FASTNORM_F64, true, false}, t);
    else if (t->how.to_mean_low)
        standardize_tile((standard_variant){FASTNORM_F64, false, true}, t);
    else
        standardize_tile((standard_variant){FASTNORM_F64, false, false}, t);
}
