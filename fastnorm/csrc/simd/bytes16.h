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

INLINE raw load_first(const char *from, int bytes) { return load_pair(from, bytes); }
INLINE void store_first(char *to, raw a, int bytes) { store_pair(to, a, bytes); }
INLINE raw load_half(const char *from) { return load_pair(from, 8); }
INLINE void store_half(char *to, raw a) { store_pair(to, a, 8); }
INLINE void stream(char *to, raw a) { store_pair(to, a, 16); }
INLINE void stream_word(char *to, int32_t a) { memcpy(to, &a, sizeof a); }
INLINE void stream_fence(void) {}
