/* bfloat16 conversions built on widen_u16 and pack_u16, for instruction sets with nothing
 * better. */
#pragma once

#include "types.h"

INLINE f32v from_bf16(raw a) { return (f32v)(widen_u16(a) << 16); }

/* Rounds to nearest even. A NaN is truncated instead, since a carry could turn it into a number. */
INLINE raw to_bf16(f32v a) {
    const u32v carry = (0x7fff + ((u32v)a >> 16 & 1)) & (u32v)(a == a);
    return pack_u16(((u32v)a + carry) >> 16);
}
