/* The instruction set that this process uses. It refers to no kernel, so that a static program
 * links only those that it calls. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

extern atomic_int fn_isa_index; /* -1 until one is chosen */
int32_t fn_choose_isa(void);

/* The place in FN_EACH_TARGET of the best instruction set that this processor supports, or of the
 * one that the environment variable FASTNORM_ISA names. -1 if the processor lacks that. */
static inline int32_t fn_chosen_isa(void) {
    const int32_t index = atomic_load_explicit(&fn_isa_index, memory_order_relaxed);
    return index >= 0 ? index : fn_choose_isa();
}
