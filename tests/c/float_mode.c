/* Neither loading the library nor calling it changes the floating-point mode. */
#include <fenv.h>

#include "support/problem.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_TO_ZERO = 0x8040, EXCEPTION_FLAGS = 0x3f };
static uint64_t get_mode(void) { return _mm_getcsr() & ~EXCEPTION_FLAGS; }
static void set_mode(uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
enum { FLUSH_TO_ZERO = 1 << 24 };
static uint64_t get_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
enum { FLUSH_TO_ZERO = 0 };
static uint64_t get_mode(void) { return 0; }
static void set_mode(uint64_t mode) { (void)mode; }
#endif

static void check(void) {
    const uint64_t mode = get_mode();
    const int rounding = fegetround();
    FOR_EACH_FUNCTION(f) {
        for (fastnorm_type type = FASTNORM_F32; type <= FASTNORM_BF16; type++) {
            problem *p = make_problem(f, usual_setup(type, FASTNORM_NCHW, 2, 3, 37));
            run_successfully(p);
            CHECK(get_mode() == mode && fegetround() == rounding, "%s", describe(p));
            free_problem(p);
        }
    }
}

int main(void) {
    require_isa();
    CHECK(!(get_mode() & FLUSH_TO_ZERO), "subnormals are flushed from the start");
    check();
    CHECK(!fesetround(FE_TOWARDZERO), "no rounding mode");
    set_mode(get_mode() | FLUSH_TO_ZERO);
    check();
    return 0;
}
