/* No call reads or writes beyond either end of an array, whatever its last vector holds. */
#include "support/problem.h"

enum { LONGEST = 65 }; /* beyond four of the widest vectors */

static void check(const function *f, setup s) {
    uint64_t results[2];
    for (s.placement = BEFORE_GUARD; s.placement <= AFTER_GUARD; s.placement++) {
        problem *p = make_problem(f, s);
        run_successfully(p);
        results[s.placement - BEFORE_GUARD] = digest(p, written_roles(p));
        free_problem(p);
    }
    CHECK(results[0] == results[1], "%s depends on alignment", f->name);
}

int main(void) {
    static const fastnorm_type types[] = {FASTNORM_F32, FASTNORM_F64, FASTNORM_F16, FASTNORM_BF16,
                                          FASTNORM_U8,  FASTNORM_I16, FASTNORM_I64};
    require_isa();
    FOR_EACH_FUNCTION(f) {
        for (int i = 0; i < COUNT(types); i++)
            for (int32_t layout = FASTNORM_NCHW; layout <= FASTNORM_NHWC; layout++)
                for (int64_t length = 1; length <= LONGEST; length++) {
                    setup s = usual_setup(types[i], layout, 1, 3, length);
                    s.shape[0] += length == 1; /* training needs two values */
                    s.spread = 100;
                    s.omitted = length % 2 ? BIT(MOMENTS) : 0;
                    check(f, s);
                }
    }
    return 0;
}
