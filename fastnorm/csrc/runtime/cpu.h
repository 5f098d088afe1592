/* What the processor and the operating system support. */
#pragma once

#include <stdbool.h>

#include "../names.h"

bool fn_cpu_has_avx2(void);
bool fn_cpu_has_avx512(void);

/* How a core best moves data that outgrows its own caches. */
typedef enum {
    FN_FAST_LAST_CACHE,
    FN_SLOW_LAST_CACHE, /* Intel's servers: it gives one core little more than memory does */
    FN_SLOW_STREAMS     /* those before Ice Lake, where bypassing it is slower still */
} fn_caches;
fn_caches fn_cpu_caches(void);
