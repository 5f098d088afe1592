/* Chooses the instruction set, once. */
#include "isa.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "../runtime/cpu.h"
#include "built.h"
#include "fastnorm.h"

#define ENTRY(name, is_supported, caches, unused) {#name, is_supported},
static const struct {
    const char *name;
    bool (*is_supported)(void);
} sets[] = {FN_EACH_TARGET(ENTRY, )};

atomic_int fn_isa_index = -1;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static int32_t available;

static void choose(void) {
    const char *forced = getenv("FASTNORM_ISA");
    int32_t chosen = -1;
    for (; available < (int32_t)(sizeof sets / sizeof *sets); available++) {
        if (sets[available].is_supported && !sets[available].is_supported()) break;
        if (!forced || !*forced || strcmp(forced, sets[available].name) == 0) chosen = available;
    }
    fn_isa_index = chosen;
}

int32_t fn_choose_isa(void) {
    pthread_once(&once, choose);
    return fn_isa_index;
}

const char *fastnorm_isa(void) { return fastnorm_available_isa(fn_chosen_isa()); }

const char *fastnorm_available_isa(int32_t index) {
    pthread_once(&once, choose);
    return index >= 0 && index < available ? sets[index].name : NULL;
}
