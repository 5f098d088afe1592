#include "flat_problem.h"

#include <math.h>
#include <string.h>

static int64_t count_scales(const flat_problem *p) {
    return p->block ? p->rows * p->width / p->block : p->rows;
}

static void *garbage(int slot, int64_t bytes, placement where) {
    return memset(guarded(slot, bytes, where), 0x55, bytes);
}

static float *uniform(int slot, int64_t count, double offset, double spread, placement where) {
    float *values = garbage(slot, count * sizeof(float), where);
    uint64_t state = slot + count;
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        values[i] = (float)(offset + spread * ((double)(state >> 11) * 0x1p-52 - 1));
    }
    return values;
}

flat_problem make_flat_problem(flat_kind kind, int64_t rows, int64_t width, int64_t block,
                               double offset, double spread, placement where) {
    const int64_t count = rows * width;
    flat_problem p = {kind, rows, width, block, .eps = 1e-5, .scale = 1};
    p.x = uniform(0, count, offset, spread, where);
    p.residual = uniform(1, count, offset, spread, where);
    p.weight = uniform(2, width, 0.5, 2, where);
    p.bias = uniform(3, width, 0, 1, where);
    p.y = garbage(4, count * sizeof(float), where);
    p.sum = garbage(5, count * sizeof(float), where);
    p.scales = garbage(6, count_scales(&p) * sizeof(float), where);
    p.q = garbage(7, count, where);
    return p;
}

fastnorm_status run_flat(const flat_problem *p) {
    switch (p->kind) {
    case FLAT_LAYER:
        return fastnorm_layer_norm_f32(p->x, p->weight, p->bias, p->eps, p->y, p->rows, p->width);
    case FLAT_RMS: return fastnorm_rms_norm_f32(p->x, p->weight, p->eps, p->y, p->rows, p->width);
    case FLAT_ADD:
        return fastnorm_add_rms_norm_f32(p->x, p->residual, p->weight, p->eps, p->y, p->sum,
                                         p->rows, p->width);
    case FLAT_INT8:
        return fastnorm_rms_norm_int8_f32(p->x, p->weight, p->eps, p->block, p->q, p->scales,
                                          p->rows, p->width);
    default: return fastnorm_softmax_f32(p->x, p->scale, p->y, p->rows, p->width);
    }
}

#define ROWS(data) (&(fastnorm_array){data, FASTNORM_F32, 2, shape, NULL})
#define ROW(data) (data ? &(fastnorm_array){data, FASTNORM_F32, 1, shape + 1, NULL} : NULL)

fastnorm_status run_general(const flat_problem *p) {
    static char workspace[1 << 24];
    const int64_t shape[] = {p->rows, p->width};
    const uint64_t last = FASTNORM_AXIS(1);
    const fastnorm_options o = {
        .threads = 1, .workspace = workspace, .workspace_bytes = sizeof workspace};
    switch (p->kind) {
    case FLAT_LAYER:
        return fastnorm_layer_norm(ROWS(p->x), last, ROW(p->weight), ROW(p->bias), p->eps,
                                   ROWS(p->y), NULL, &o);
    case FLAT_RMS:
        return fastnorm_rms_norm(ROWS(p->x), last, ROW(p->weight), p->eps, ROWS(p->y), NULL, &o);
    case FLAT_ADD:
        return fastnorm_add_rms_norm(ROWS(p->x), ROWS(p->residual), last, ROW(p->weight), p->eps,
                                     ROWS(p->y), ROWS(p->sum), &o);
    case FLAT_INT8:
        return fastnorm_rms_norm_int8(ROWS(p->x), ROW(p->weight), p->eps,
                                      &(fastnorm_quantization){0, p->block, p->scales},
                                      &(fastnorm_array){p->q, FASTNORM_I8, 2, shape, NULL}, &o);
    default: return fastnorm_softmax(ROWS(p->x), last, p->scale, ROWS(p->y), &o);
    }
}

static uint64_t with_floats(uint64_t hash, float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (isnan(values[i])) values[i] = NAN;
    return digest_bytes(hash, values, count * sizeof *values);
}

uint64_t digest_flat(const flat_problem *p) {
    const int64_t count = p->rows * p->width;
    uint64_t hash = with_floats(digest_bytes(1, p->q, count), p->scales, count_scales(p));
    if (p->kind != FLAT_INT8) hash = with_floats(hash, p->y, count);
    return p->kind == FLAT_ADD ? with_floats(hash, p->sum, count) : hash;
}
