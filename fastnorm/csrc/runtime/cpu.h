/* What the processor and the operating system support. */
#pragma once

#include <stdbool.h>

#include "../names.h"

bool fn_cpu_has_avx2(void);
bool fn_cpu_has_avx512(void);

/* Intel's servers, whose last-level cache gives one core little more than memory does. */
bool fn_cpu_has_slow_last_cache(void);
