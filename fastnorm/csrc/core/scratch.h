/* The one way to lay out scratch memory: a bump allocator that can also run dry.
 *
 * A layout is a function that calls FN_CARVE for each of its arrays. Run on a scratch without a
 * base, it only counts the bytes. Run again on memory of that size, it sets the pointers. So the
 * size and the layout cannot disagree.
 *
 * A long layout should be FN_INLINE. The compiler then reduces its dry run to a sum of sizes. */
#pragma once

#include <stddef.h>

#include "integers.h"

enum { FN_CACHE_LINE = 64 };

typedef struct {
    char *base;    /* aligned to a cache line, or NULL to measure */
    int64_t bytes; /* taken so far */
} fn_scratch;

/* Each array starts on a cache line. */
FN_INLINE void *fn_carve(fn_scratch *scratch, int64_t bytes) {
    char *const start = scratch->base ? scratch->base + scratch->bytes : NULL;
    scratch->bytes += fn_round_up(bytes, FN_CACHE_LINE);
    return start;
}

#define FN_CARVE(scratch, type, count) ((type *)fn_carve(scratch, (count) * (int64_t)sizeof(type)))
