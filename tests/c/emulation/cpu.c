/* Replaces runtime/cpu.c. AVX2 is only claimed because AVX-512 is not offered without it. */
#include "../../../fastnorm/csrc/runtime/cpu.h"

bool fn_cpu_has_avx2(void) { return true; }
bool fn_cpu_has_avx512(void) { return true; }
fn_caches fn_cpu_caches(void) { return FN_SLOW_LAST_CACHE; }
