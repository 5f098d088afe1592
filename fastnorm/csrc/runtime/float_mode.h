/* A thread's floating-point mode: rounding, flushing of subnormals, and traps. The kernels' results
 * and error bounds hold only in the standard mode, so each thread switches to it while it runs
 * them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "fastnorm needs exact rounding, infinities and NaN: add -fno-fast-math"
#endif

#if defined(__x86_64__)
typedef uint32_t fn_float_mode;
static const fn_float_mode FN_STANDARD_MODE = 0x1f80;
static const fn_float_mode FN_MODE_BITS = 0xffc0; /* of MXCSR */
#define FN_READ_MODE(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode))
#define FN_WRITE_MODE(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")
#elif defined(__aarch64__)
typedef uint64_t fn_float_mode;
static const fn_float_mode FN_STANDARD_MODE = 0;
static const fn_float_mode FN_MODE_BITS = UINT64_MAX; /* of FPCR */
#define FN_READ_MODE(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode))
#define FN_WRITE_MODE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
#else
#include <fenv.h>
typedef int fn_float_mode;
static const fn_float_mode FN_STANDARD_MODE = FE_TONEAREST;
static const fn_float_mode FN_MODE_BITS = -1;
#define FN_READ_MODE(mode) (mode = fegetround())
#define FN_WRITE_MODE(mode) fesetround(mode)
#endif

static inline bool fn_is_standard(fn_float_mode mode) {
    return (mode & FN_MODE_BITS) == FN_STANDARD_MODE;
}

/* Returns the mode to go back to. */
static inline fn_float_mode fn_enter_standard_mode(void) {
    fn_float_mode mode;
    FN_READ_MODE(mode);
    if (!fn_is_standard(mode)) FN_WRITE_MODE(FN_STANDARD_MODE);
    return mode;
}

static inline void fn_return_to_mode(fn_float_mode mode) {
    if (!fn_is_standard(mode)) FN_WRITE_MODE(mode);
}
