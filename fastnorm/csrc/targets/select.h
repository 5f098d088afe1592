/* The instruction set that this process uses, with its float32 and float64 kernels. */
#pragma once

#include "../kernels/table.h"
#include "../runtime/cpu.h"

typedef struct {
    const char *name;
    const fn_table *f32, *f64;
    bool (*is_supported)(void); /* NULL for always */
    fn_caches (*caches)(void);  /* NULL for FN_FAST_LAST_CACHE */
} fn_target;

/* The best instruction set that this processor supports, or the one that the environment variable
 * FASTNORM_ISA names. NULL if that names none that the processor supports. */
const fn_target *fn_chosen_target(void);
