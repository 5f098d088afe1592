/* The range that a scaling maps to, and the limits that its result is clipped to. */
#pragma once

#include <float.h>

#include "../dispatch.h"

static inline bool fn_check_range(fn_call *call, fastnorm_interval range) {
    return (range.low < range.high && isfinite(range.high - range.low)) ||
           fn_fail(call, FASTNORM_ERROR_VALUE,
                   "feature_range must be finite and increasing, got (%g, %g)", range.low,
                   range.high);
}

static inline bool fn_check_clip(fn_call *call, const fastnorm_interval *clip) {
    return !clip || clip->low <= clip->high ||
           fn_fail(call, FASTNORM_ERROR_VALUE,
                   "clip must be two numbers, the lower first, got (%g, %g)", clip->low,
                   clip->high);
}

/* The transform of a standardized value. */
static inline fn_transform fn_clipping(const fastnorm_interval *clip) {
    return clip ? (fn_transform){.function = FN_CLIP, .limits = *clip} : FN_NO_TRANSFORM;
}

/* Sets the transform that divides by each slice's span, and maps 0 and 1 to the range's ends. */
static inline void fn_map_to_range(fn_passes *passes, fastnorm_interval range,
                                   const fastnorm_interval *clip) {
    /* The usual range needs nothing but the division. */
    const int32_t function = range.low == 0 && range.high == 1 ? FN_RATIO : FN_RANGE;
    passes->transform =
        (fn_transform){.function = function, .range = range, .limits = clip ? *clip : FN_NO_LIMITS};
    passes->in_float64 = fabs(range.low) + fabs(range.high) > FLT_MAX;
}
