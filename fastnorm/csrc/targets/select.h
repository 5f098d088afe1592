#pragma once

#include "../kernels/table.h"
#include "../runtime/cpu.h"

typedef struct {
    const char *name;
    const fn_table *f32, *f64;
    bool (*is_supported)(void); /* NULL for always */
    fn_caches (*caches)(void);  /* NULL for FN_FAST_LAST_CACHE */
} fn_target;

/* NULL if FASTNORM_ISA names none that this processor can run. */
const fn_target *fn_chosen_target(void);
