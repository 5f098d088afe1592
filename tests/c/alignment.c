/* Parameters and data give the same bits at any address, as when they lie in a mapped file. UBSan
 * sees a misaligned access that the processor would forgive. */
#include <string.h>

#include "support/problem.h"

/* Runs a problem with each of the chosen arrays moved to an odd address. */
static uint64_t digest_when_moved(const function *f, setup s, uint32_t roles) {
    problem *p = make_problem(f, s);
    char *moved[MEAN] = {0};
    for (role r = X; r < MEAN; r++) {
        buffer *b = &p->buffers[r];
        if (!(roles & BIT(r)) || !p->arrays[r]) continue;
        moved[r] = malloc(b->bytes + 1);
        b->array.data = memcpy(moved[r] + 1, b->memory, b->bytes);
    }
    run_successfully(p);
    for (role r = X; r < MEAN; r++) {
        if (moved[r]) memcpy(p->buffers[r].memory, moved[r] + 1, p->buffers[r].bytes);
        free(moved[r]);
    }
    const uint64_t result = digest(p, written_roles(p));
    free_problem(p);
    return result;
}

static void check(const function *f, setup s) {
    const uint32_t parameters = EVERY_ROLE & ~(BIT(WEIGHT) - 1);
    const uint64_t expected = digest_when_moved(f, s, 0);
    CHECK(digest_when_moved(f, s, parameters) == expected, "the parameters of %s", f->name);
    CHECK(digest_when_moved(f, s, EVERY_ROLE) == expected, "the data of %s", f->name);
}

int main(void) {
    static const int64_t shapes[][3] = {{2, 3, 1}, {1, 1, 300}, {3, 6, 5}, {2, 70, 9}, {4, 6, 700}};
    require_isa();
    FOR_EACH_FUNCTION(f) {
        for (fastnorm_type type = FASTNORM_F32; type <= FASTNORM_BF16; type++)
            for (int32_t layout = FASTNORM_NCHW; layout <= FASTNORM_NHWC; layout++)
                for (int i = 0; i < COUNT(shapes); i++) {
                    setup s = usual_setup(type, layout, shapes[i][0], shapes[i][1], shapes[i][2]);
                    s.running.training = i % 2 == 0;
                    s.omitted = i % 2 ? BIT(MEAN) | BIT(MOMENTS) : 0;
                    check(f, s);
                }
    }
    return 0;
}
