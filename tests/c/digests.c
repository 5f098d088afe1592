/* Prints a digest of every function's results on seeded problems, a line for each. The instruction
 * sets with FMA must all print the same, which .ci/native checks. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/problem.h"

static uint64_t state = 1;

static int64_t below(int64_t count) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)((state >> 33) % count);
}
#define ONE_OF(values) values[below(COUNT(values))]

static int64_t any_length(int64_t most) {
    static const int64_t limits[] = {3, 9, 40, 140, 700, 5000, 70000};
    const int64_t limit = ONE_OF(limits);
    return 1 + below(limit < most ? limit : most);
}

/* Each draw is a statement of its own, since compilers order a call's arguments as they like. */
static setup any_setup(int64_t elements) {
    static const double offsets[] = {0, 0, 0.5, 30, 1e4};
    static const double betas[] = {0.75, 0.5, 1, 0.6, 2.5};
    static const double scales[] = {1, 1, 0.125, 30, -0.7, 0, 1e-200};
    static const double spreads[] = {1, 1, 1, 1, 100, 1e-3, 1e-25, 1e-40, 1e25, 0};
    int64_t shape[3];
    for (int64_t i = 0, first = below(2) ? 2 : below(2); i < 3; i++)
        elements /= shape[(first + i) % 3] = any_length(elements);
    const fastnorm_type type =
        (fastnorm_type)below(below(8) ? FASTNORM_BF16 + 1 : FASTNORM_BOOL + 1);
    setup s = usual_setup(type, (int32_t)below(2), shape[0], shape[1], shape[2]);
    if (!below(6)) s.result_type = (fastnorm_type)below(FASTNORM_BF16 + 1);
    if (!below(3)) s.axes = 1 + below(7);
    s.spread = ONE_OF(spreads);
    if (type == FASTNORM_F64 && !below(4)) s.spread *= below(2) ? 1e170 : 1e-170;
    s.offset = ONE_OF(offsets) * s.spread;
    s.eps = below(3) ? s.eps : 0;
    s.p = 1 + (int32_t)below(2);
    s.scale = ONE_OF(scales);
    s.gate_function = (int32_t)below(2);
    s.gate_first = (int32_t)below(2);
    s.running.training = below(4) != 0;
    s.window.beta = ONE_OF(betas);
    s.window.after = below(9);
    s.moving.kind = (int32_t)below(FASTNORM_ALPHA + 1);
    s.moving.length = any_length(5000);
    s.moving.decay =
        s.moving.kind == FASTNORM_ALPHA ? 1 / (double)s.moving.length : (double)s.moving.length;
    s.scaling.method = (int32_t)below(SCALING_METHODS);
    s.omitted = below(2) ? (uint32_t)below(BIT(ROLES)) : 0;
    s.scaling.inverse = !below(3) && !(s.omitted & BIT(MOMENTS));
    s.gaps = !below(8);
    s.options.negative_slope = 0.1;
    s.options.activation = below(2) ? (int32_t)below(FASTNORM_LEAKY_RELU + 1) : 0;
    s.options.nan_policy = below(4) ? FASTNORM_NAN_PROPAGATE : FASTNORM_NAN_OMIT;
    return s;
}

/* Values that take a slice off the usual path, or give a zero its sign. */
static void add_oddities(problem *p, role r) {
    static const double oddities[] = {0, -0.0, -0.0, 1e3, 2e22, -3e38, 1e-44, 1e300, INFINITY, NAN};
    const double oddity = ONE_OF(oddities);
    const int64_t longest = below(2) ? 1 : p->count;
    for (int64_t runs = 1 + below(3); runs; runs--) {
        const int64_t first = longest > 1 && below(2) ? 0 : below(p->count);
        for (int64_t i = first, end = first + 1 + below(2 * longest); i < end && i < p->count; i++)
            store_element(element(p, r, i), p->arrays[r]->type, oddity);
    }
}

static void unify_nans(problem *p) {
    for (role r = 0; r < ROLES; r++)
        for (int64_t i = 0; written_roles(p) & BIT(r) && i < p->buffers[r].count; i++)
            if (is_nan(element(p, r, i), p->arrays[r]->type))
                store_element(element(p, r, i), p->arrays[r]->type, NAN);
}

/* A function that refuses a mask or weights goes without. */
static fastnorm_status run_on_selection(problem *p) {
    const int64_t kind = below(8);
    const int64_t *shape = p->setup.shape;
    if (kind > 3) return run(p);
    uint8_t *values = malloc(p->count);
    for (int64_t i = 0; i < p->count; i++)
        values[i] = kind == 0 ? i % shape[2] <= i / shape[2] * 7 % shape[2] : (uint8_t)below(4);
    const int64_t of_rows[] = {shape[0], shape[1], 1};
    const fastnorm_array selection = {values, kind == 3 ? FASTNORM_U8 : FASTNORM_BOOL, 3,
                                      kind == 1 ? of_rows : shape, NULL};
    *(kind == 3 ? &p->setup.options.weights : &p->setup.options.where) = &selection;
    const fastnorm_status status = run(p);
    p->setup.options.weights = p->setup.options.where = NULL;
    free(values);
    return status < 0 ? run(p) : status;
}

/* Takes the number of problems for each function. */
int main(int count, char **arguments) {
    require_isa();
    const int rounds = count > 1 ? atoi(arguments[1]) : 200;
    FOR_EACH_FUNCTION(f) {
        int refused = 0;
        for (int round = 0; round < rounds; round++) {
            problem *p = make_problem(f, any_setup(round % 25 ? 5000 : 150000));
            for (role r = X; r <= GATE; r++)
                if (p->arrays[r] && !below(4)) add_oddities(p, r);
            const fastnorm_status status = run_on_selection(p);
            refused += status < 0;
            unify_nans(p);
            printf("%016" PRIx64 " %d %s\n", digest(p, written_roles(p)), status, describe(p));
            free_problem(p);
        }
        CHECK(refused < rounds / 2, "%s refused %d problems", f->name, refused);
    }
    return 0;
}
