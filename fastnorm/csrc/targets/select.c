/* Chooses the instruction set, once. */
#include "select.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "built.h"

/* In ascending order: a processor that supports one of these supports all before it. */
static const fn_target targets[] = {
#if FN_TARGETS & FN_PORTABLE
    {"portable", &fn_portable_f32, &fn_portable_f64, NULL, NULL},
#endif
#if FN_TARGETS & FN_AVX2
    {"avx2", &fn_avx2_f32, &fn_avx2_f64, fn_cpu_has_avx2, fn_cpu_caches},
#endif
#if FN_TARGETS & FN_AVX512
    {"avx512", &fn_avx512_f32, &fn_avx512_f64, fn_cpu_has_avx512, fn_cpu_caches},
#endif
#if FN_TARGETS & FN_NEON
    {"neon", &fn_neon_f32, &fn_neon_f64, NULL, NULL},
#endif
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static atomic_bool has_chosen; /* saves a call of pthread_once on every use */
static const fn_target *chosen;
static int32_t available;

static void choose(void) {
    const char *forced = getenv("FASTNORM_ISA");
    for (; available < (int32_t)(sizeof targets / sizeof *targets); available++) {
        const fn_target *target = &targets[available];
        if (target->is_supported && !target->is_supported()) break;
        if (!forced || !*forced || strcmp(forced, target->name) == 0) chosen = target;
    }
    has_chosen = true;
}

const fn_target *fn_chosen_target(void) {
    if (!atomic_load_explicit(&has_chosen, memory_order_acquire)) pthread_once(&once, choose);
    return chosen;
}

const char *fastnorm_isa(void) { return fn_chosen_target() ? chosen->name : NULL; }

const char *fastnorm_available_isa(int32_t index) {
    pthread_once(&once, choose);
    return index >= 0 && index < available ? targets[index].name : NULL;
}
