/* The tables of every instruction set. */
#include "select.h"

#include "built.h"

#define ENTRY(name, is_supported, caches, unused) {&fn_##name##_f32, &fn_##name##_f64, caches},
const fn_target fn_targets[] = {FN_EACH_TARGET(ENTRY, )};
