#pragma once

#include "../kernels/table.h"

typedef struct {
    const char *name;
    const fn_table *narrow, *wide;
    bool (*is_supported)(void); /* NULL for always */
} fn_target;

/* NULL if FASTNORM_ISA names none that this processor can run. */
const fn_target *fn_chosen_target(void);
