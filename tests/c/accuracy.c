/* Every function is within its bound of the long double reference. */
#include "support/reference.h"

static int failures;

#define FAMILY(name) (1u << (name))
enum { ALL = FAMILY(FAMILIES) - 1, ACTIVATED = FAMILY(SWITCHABLE + 1) - 1 };

static void check(unsigned families, setup s) {
    FOR_EACH_FUNCTION(f) {
        if (families & FAMILY(f->family)) failures += !is_accurate(f, s);
    }
}

static void check_lrn(setup s) {
    static const double betas[] = {0.5, 1, 0.6};
    for (int i = 0; i < COUNT(betas); i++) {
        s.window.beta = betas[i];
        s.window.after = 3 * i;
        check(FAMILY(LRN), s);
    }
}

static void check_scaling(setup s) {
    s.scaling.ddof = 1;
    check(FAMILY(MEAN_VAR), s);
    enum { OWN, FITTED, CLIPPED, INVERSE };
    for (s.scaling.method = 0; s.scaling.method < SCALING_METHODS; s.scaling.method++)
        for (int mode = OWN; mode <= INVERSE; mode++) {
            if (mode == CLIPPED && s.scaling.method != FASTNORM_MINMAX) continue;
            s.omitted = mode == OWN ? BIT(MOMENTS) : 0;
            s.scaling.clip = mode == CLIPPED;
            s.scaling.inverse = mode == INVERSE;
            check(FAMILY(SCALE), s);
        }
}

static void check_variants(const setup usual) {
    setup s = usual;
    check(ALL, s);
    s.omitted = BIT(MEAN) | BIT(MOMENTS);
    s.p = 1;
    s.scale = -0.3;
    s.gate_first = 1;
    check(ALL, s);
    s = usual;
    s.running.training = 0;
    check(FAMILY(BATCH) | FAMILY(SWITCHABLE), s);
    s = usual;
    for (s.moving.kind = 1; s.moving.kind <= FASTNORM_ALPHA; s.moving.kind++) {
        s.moving.decay = s.moving.kind == FASTNORM_ALPHA ? 0.3 : 4;
        check(FAMILY(MOVING), s);
    }
    check_lrn(usual);
    check_scaling(usual);
}

static void check_options(const setup usual) {
    setup s = usual;
    s.options.negative_slope = 0.3;
    for (s.options.activation = FASTNORM_RELU; s.options.activation <= FASTNORM_LEAKY_RELU;
         s.options.activation++)
        check(ACTIVATED, s);
    s = usual;
    s.omitted = EVERY_ROLE;
    check(ALL, s);
    s = usual;
    s.gaps = true;
    check(ALL, s);
    s = usual;
    s.result_type = (s.type + 1) % (FASTNORM_BF16 + 1);
    s.omitted = BIT(MEAN);
    check(ALL, s);
    s = usual;
    s.running.ddof = 1;
    check(FAMILY(BATCH), s);
    s.gate_function = FASTNORM_GATE_SIGMOID;
    for (s.gate_first = 0; s.gate_first <= 1; s.gate_first++) check(FAMILY(GATED), s);
    s = usual;
    s.options.nan_policy = FASTNORM_NAN_OMIT;
    s.omitted = BIT(MOMENTS);
    check(FAMILY(MEAN_VAR) | FAMILY(UPDATE) | FAMILY(SCALE), s);
}

static void check_ranges(setup s) {
    static const double offsets[] = {1e5, 1e12, 100, 30};
    check_variants(s);
    s.offset = offsets[s.type];
    s.spread = 2;
    check_variants(s);
    if (s.type == FASTNORM_F16) return;
    /* Differences overflow float32, and then reciprocals do. */
    s.offset = 0;
    s.spread = 3e38;
    check_variants(s);
    s.spread = s.type == FASTNORM_BF16 ? 1e-38 : 1e-40;
    s.eps = 0;
    check_variants(s);
}

static void check_shapes(fastnorm_type type, int32_t layout) {
    static const int64_t shapes[][3] = {{2, 1, 1},  {3, 2, 3},  {2, 3, 8},  {2, 5, 16},
                                        {2, 3, 31}, {2, 3, 65}, {2, 70, 3}, {2, 3, 150}};
    for (int i = 0; i < COUNT(shapes); i++)
        check(ALL, usual_setup(type, layout, shapes[i][0], shapes[i][1], shapes[i][2]));
    if (type > FASTNORM_F64) return;
    /* Slices of several tiles. */
    setup s = layout == FASTNORM_NCHW ? usual_setup(type, layout, 1, 1, 8300)
                                      : usual_setup(type, layout, 1, 300, 17);
    s.offset = 1000;
    check(ALL, s);
    /* Several blocks: of planes that overlap, and of short slices. */
    if (type == FASTNORM_F32)
        check(ACTIVATED, layout == FASTNORM_NCHW ? usual_setup(type, layout, 2, 6, 1401)
                                                 : usual_setup(type, layout, 70, 6, 7));
}

int main(void) {
    require_isa();
    for (int32_t layout = FASTNORM_NCHW; layout <= FASTNORM_NHWC; layout++)
        for (fastnorm_type type = FASTNORM_F32; type <= FASTNORM_BOOL; type++) {
            setup s = layout == FASTNORM_NCHW ? usual_setup(type, layout, 2, 3, 37)
                                              : usual_setup(type, layout, 2, 6, 21);
            if (type <= FASTNORM_BF16) {
                check_ranges(s);
                check_options(s);
                check_shapes(type, layout);
            } else {
                s.spread = 120; /* unsigned types wrap around to their largest values */
                check(ALL, s);
            }
        }
    return failures != 0;
}
