/* Detects the features of x86 processors. */
#include "cpu.h"

#ifdef __x86_64__
#include <cpuid.h>

/* __builtin_cpu_supports also checks that the operating system saves the registers. Clang's does
 * not know F16C, so that comes from CPUID. */
bool fn_cpu_has_avx2(void) {
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

bool fn_cpu_has_avx512(void) {
    return fn_cpu_has_avx2() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
}

fn_caches fn_cpu_caches(void) {
    if (!__builtin_cpu_is("intel") || !__builtin_cpu_supports("avx512f")) return FN_FAST_LAST_CACHE;
    return __builtin_cpu_supports("avx512vbmi") ? FN_SLOW_LAST_CACHE : FN_SLOW_STREAMS;
}
#endif
