/* What the processor and the operating system support. */
#pragma once

#include <stdbool.h>

#include "../names.h"

bool fn_cpu_has_avx2(void);
bool fn_cpu_has_avx512(void);
