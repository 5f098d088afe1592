/* What the two 16-byte targets, portable and NEON, share. */
#pragma once

#define VECTOR_BYTES 16
#include "pieces.h"

#define EVENS_32 0, 2, 4, 6
#define ODDS_32 1, 3, 5, 7
#define EVENS_64 0, 2
#define ODDS_64 1, 3

/* min and max are a comparison and a select, which compilers fuse where an instruction exists. */
INLINE raw where(raw mask, raw a, raw b) { return (mask & a) | (~mask & b); }
INLINE f32v min_32(f32v a, f32v b) { return (f32v)where((raw)(a < b), (raw)a, (raw)b); }
INLINE f64v min_64(f64v a, f64v b) { return (f64v)where((raw)(a < b), (raw)a, (raw)b); }
INLINE f32v max_32(f32v a, f32v b) { return (f32v)where((raw)(a > b), (raw)a, (raw)b); }
INLINE f64v max_64(f64v a, f64v b) { return (f64v)where((raw)(a > b), (raw)a, (raw)b); }
INLINE i32v max_i32(i32v a, i32v b) { return (i32v)where((raw)(a > b), (raw)a, (raw)b); }
INLINE bool any_bit(raw a) { return (a[0] | a[1]) != 0; }

INLINE unsigned bits_of_32(i32v when) {
    const raw bits = (raw)(when & (i32v){1, 2, 4, 8});
    const uint64_t pairs = bits[0] | bits[1];
    return (unsigned)(pairs | pairs >> 32);
}
INLINE unsigned bits_of_64(i64v when) { return (unsigned)((when[0] & 1) | (when[1] & 2)); }
INLINE unsigned less_32(f32v a, f32v b) { return bits_of_32(a < b); }
INLINE unsigned less_64(f64v a, f64v b) { return bits_of_64((i64v)(a < b)); }
INLINE unsigned at_most_32(f32v a, f32v b) { return bits_of_32(a <= b); }
INLINE unsigned at_most_64(f64v a, f64v b) { return bits_of_64((i64v)(a <= b)); }
INLINE unsigned not_outside_32(f32v a, f32v low, f32v high) {
    return bits_of_32(~((a < low) | (high < a)));
}
INLINE unsigned not_outside_64(f64v a, f64v low, f64v high) {
    return bits_of_64((i64v) ~((a < low) | (high < a)));
}
/* Each hexadecimal digit is the count for one pattern of four bits. */
INLINE int count_bits(unsigned lanes) { return 0x4332322132212110 >> 4 * lanes & 15; }
/* Each lane is stored, and the next overwrites it unless it is selected. */
INLINE void store_selected_32(float *to, f32v a, unsigned lanes) {
    to[0] = a[0];
    to[lanes & 1] = a[1];
    to[count_bits(lanes & 3)] = a[2];
    to[count_bits(lanes & 7)] = a[3];
}
INLINE void store_selected_64(double *to, f64v a, unsigned lanes) {
    to[0] = a[0];
    to[lanes & 1] = a[1];
}

INLINE raw load_first(const char *from, int bytes) { return load_pair(from, bytes); }
INLINE void store_first(char *to, raw a, int bytes) { store_pair(to, a, bytes); }
INLINE raw load_half(const char *from) { return load_pair(from, 8); }
INLINE void store_half(char *to, raw a) { store_pair(to, a, 8); }
INLINE void stream(char *to, raw a) { store_pair(to, a, 16); }
INLINE void stream_word(char *to, int32_t a) { memcpy(to, &a, sizeof a); }
INLINE void stream_fence(void) {}
