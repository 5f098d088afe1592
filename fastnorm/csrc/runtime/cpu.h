/* What the processor and the operating system support. */
#pragma once

#include <stdbool.h>

bool fn_cpu_has_avx2(void);
bool fn_cpu_has_avx512(void);

/* How the last-level cache behaves, which decides when kernels prefetch and stream. */
typedef enum {
    FN_FAST_LAST_CACHE,
    FN_SLOW_LAST_CACHE, /* Intel servers: for one core it is little faster than memory */
    FN_SLOW_STREAMS     /* those before Ice Lake, where non-temporal stores are slower still */
} fn_caches;
fn_caches fn_cpu_caches(void);
