/* Compiled against a released header, linked with today's library. Prints the instruction set. */
#include <string.h>

#include "support/reference.h"

static void check_runtime(void) {
    int32_t count = 0;
    while (fastnorm_available_isa(count)) count++;
    CHECK(count && !strcmp(fastnorm_isa(), fastnorm_available_isa(count - 1)), "not the best set");
    CHECK(atoi(fastnorm_version()) == atoi(FASTNORM_VERSION), "%s", fastnorm_version());
    CHECK(strstr(fastnorm_status_message(FASTNORM_ERROR_WORKSPACE), "workspace"), "another status");
    CHECK(fastnorm_set_num_threads(-1) == FASTNORM_ERROR_VALUE, "accepted");
    CHECK(fastnorm_set_num_threads(3) == FASTNORM_OK, "refused");
    const int32_t threads = fastnorm_get_num_threads();
    CHECK(threads == 3 || (threads == 1 && !fastnorm_has_openmp()), "not kept");
}

int main(void) {
    check_runtime();
    FOR_EACH_FUNCTION(f) {
        for (fastnorm_type type = FASTNORM_F32; type <= FASTNORM_BOOL; type++) {
            setup s = usual_setup(type, type % 2, 2, 6, 9);
            s.spread = 100;
            s.options.size = type % 3 ? sizeof s.options : 0;
            s.options.activation = s.scaling.method = type % 5;
            CHECK(is_accurate(f, s), "%s", f->name);
        }
    }
    puts(fastnorm_isa());
    return 0;
}
