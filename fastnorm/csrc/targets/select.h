/* The float32 and float64 kernels of the instruction set that this process uses. */
#pragma once

#include "../kernels/table.h"
#include "../runtime/cpu.h"
#include "isa.h"

typedef struct {
    const fn_table *f32, *f64;
    fn_caches (*caches)(void); /* NULL for FN_FAST_LAST_CACHE */
} fn_target;

extern const fn_target fn_targets[];

/* NULL if FASTNORM_ISA names no instruction set that the processor supports. */
static inline const fn_target *fn_chosen_target(void) {
    const int32_t isa = fn_chosen_isa();
    return isa < 0 ? NULL : &fn_targets[isa];
}
