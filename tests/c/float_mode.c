/* A thread's floating-point mode changes no result, and the library leaves it as it was. */
#include <fenv.h>

#include "support/pool.h"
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

static void enter_odd_mode(void) {
    CHECK(!fesetround(FE_TOWARDZERO), "no rounding mode");
    set_mode(get_mode() | FLUSH_TO_ZERO);
}

/* The pool's threads inherit the mode of the caller. */
static uint64_t bits(const function *f, setup s, bool in_odd_mode) {
    int32_t most_tasks = 0;
    s.options.threads = 2;
    s.options.parallel_for = run_on_pthreads;
    s.options.pool = &most_tasks;
    problem *p = make_problem(f, s);
    fenv_t standard;
    fegetenv(&standard);
    if (in_odd_mode) enter_odd_mode();
    const uint64_t mode = get_mode();
    const int rounding = fegetround();
    const fastnorm_status status = run(p);
    const bool is_kept = get_mode() == mode && fegetround() == rounding;
    fesetenv(&standard);
    CHECK(status >= 0 && is_kept, "%s", describe(p));
    const uint64_t result = digest(p, written_roles(p));
    free_problem(p);
    return result;
}

static void check(const function *f, setup s) {
    CHECK(bits(f, s, true) == bits(f, s, false), "%s, type %d, spread %g", f->name, s.type,
          s.spread);
}

int main(void) {
    require_isa();
    CHECK(!(get_mode() & FLUSH_TO_ZERO), "subnormals are flushed from the start");
    FOR_EACH_FUNCTION(f) {
        for (fastnorm_type type = FASTNORM_F32; type <= FASTNORM_BF16; type++) {
            setup s = usual_setup(type, FASTNORM_NCHW, 2, 3, 37);
            check(f, s);
            s.offset = 0;
            s.spread = 1000 * LIMITS[type].smallest;
            check(f, s);
        }
        check(f, usual_setup(FASTNORM_F32, FASTNORM_NCHW, 1, 1, 37));
        check(f, usual_setup(FASTNORM_F32, FASTNORM_NCHW, 9, 33, 301));
    }
    return 0;
}
