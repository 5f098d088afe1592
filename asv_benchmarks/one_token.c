/* A few tokens through the flat and the general C functions, beside the loops that an engine would
 * write for itself. docs/performance.md has the command, which builds this file with
 * -O3 -march=native -ffast-math. */
#include <fastnorm.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_ELEMENTS = 4096, CALLS = 1000, ROUNDS = 301 };
static const float EPS = 1e-6f;

/* The padding keeps the arrays from agreeing in the low 12 bits of their addresses. */
static _Alignas(64) float x[MOST_ELEMENTS + 144], residual[MOST_ELEMENTS + 144];
static _Alignas(64) float weight[MOST_ELEMENTS + 144], bias[MOST_ELEMENTS + 144];
static _Alignas(64) float y[MOST_ELEMENTS + 144], sum[MOST_ELEMENTS + 144];
static _Alignas(64) int8_t q[MOST_ELEMENTS];
static float scales[MOST_ELEMENTS];

#define CALL(name) static __attribute__((noinline)) void name(int64_t rows, int64_t width)
#define EACH_ROW for (int64_t at = 0; at < rows * width; at += width)
#define EACH_ELEMENT for (int64_t i = 0; i < width; i++)

/* ---- Plain loops ----------------------------------------------------------------------------- */

static inline void rms_of_row(const float *restrict from, float *restrict to, int64_t width) {
    float squares = 0;
    EACH_ELEMENT squares += from[i] * from[i];
    const float scale = 1 / sqrtf(squares / (float)width + EPS);
    EACH_ELEMENT to[i] = from[i] * scale * weight[i];
}

CALL(plain_rms) { EACH_ROW rms_of_row(x + at, y + at, width); }

CALL(plain_residual) {
    EACH_ROW {
        float squares = 0;
        EACH_ELEMENT {
            sum[at + i] = x[at + i] + residual[at + i];
            squares += sum[at + i] * sum[at + i];
        }
        const float scale = 1 / sqrtf(squares / (float)width + EPS);
        EACH_ELEMENT y[at + i] = sum[at + i] * scale * weight[i];
    }
}

CALL(plain_int8) {
    for (int64_t row = 0; row < rows; row++) {
        float largest = 0;
        rms_of_row(x + row * width, y, width);
        EACH_ELEMENT largest = fmaxf(largest, fabsf(y[i]));
        scales[row] = largest / 127;
        const float inverse = 127 / largest;
        EACH_ELEMENT q[row * width + i] = (int8_t)(int32_t)rintf(y[i] * inverse);
    }
}

CALL(plain_layer) {
    EACH_ROW {
        float total = 0;
        float squares = 0;
        EACH_ELEMENT total += x[at + i];
        const float mean = total / (float)width;
        EACH_ELEMENT squares += (x[at + i] - mean) * (x[at + i] - mean);
        const float scale = 1 / sqrtf(squares / (float)width + EPS);
        EACH_ELEMENT y[at + i] = (x[at + i] - mean) * scale * weight[i] + bias[i];
    }
}

CALL(plain_softmax) {
    EACH_ROW {
        float most = x[at];
        float total = 0;
        EACH_ELEMENT most = fmaxf(most, x[at + i]);
        EACH_ELEMENT {
            y[at + i] = expf(x[at + i] - most);
            total += y[at + i];
        }
        EACH_ELEMENT y[at + i] /= total;
    }
}

/* ---- fastnorm -------------------------------------------------------------------------------- */

static void check(fastnorm_status status) {
    if (status) abort();
}

CALL(flat_rms) { check(fastnorm_rms_norm_f32(x, weight, EPS, y, rows, width)); }
CALL(flat_layer) { check(fastnorm_layer_norm_f32(x, weight, bias, EPS, y, rows, width)); }
CALL(flat_softmax) { check(fastnorm_softmax_f32(x, 1, y, rows, width)); }
CALL(flat_int8) { check(fastnorm_rms_norm_int8_f32(x, weight, EPS, 0, q, scales, rows, width)); }
CALL(flat_residual) {
    check(fastnorm_add_rms_norm_f32(x, residual, weight, EPS, y, sum, rows, width));
}

#define MATRIX(data, type) (&(fastnorm_array){data, type, 2, (int64_t[]){rows, width}, NULL})
#define ROWS(data) MATRIX(data, FASTNORM_F32)
#define ROW(data) (&(fastnorm_array){data, FASTNORM_F32, 1, &width, NULL})
#define LAST FASTNORM_AXIS(1)

CALL(general_rms) {
    check(fastnorm_rms_norm(ROWS(x), LAST, ROW(weight), EPS, ROWS(y), NULL, NULL));
}
CALL(general_softmax) { check(fastnorm_softmax(ROWS(x), LAST, 1, ROWS(y), NULL)); }
CALL(general_layer) {
    check(fastnorm_layer_norm(ROWS(x), LAST, ROW(weight), ROW(bias), EPS, ROWS(y), NULL, NULL));
}
CALL(general_int8) {
    const fastnorm_quantization by_row = {.scales = scales};
    check(fastnorm_rms_norm_int8(ROWS(x), ROW(weight), EPS, &by_row, MATRIX(q, FASTNORM_I8), NULL));
}
CALL(general_residual) {
    check(fastnorm_add_rms_norm(ROWS(x), ROWS(residual), LAST, ROW(weight), EPS, ROWS(y), ROWS(sum),
                                NULL));
}

/* ---- Timing ---------------------------------------------------------------------------------- */

typedef void call(int64_t rows, int64_t width);
typedef struct {
    const char *name;
    call *calls[3];
    int64_t rows, width;
} workload;

#define WORKLOAD(name, rows, width)                                                                \
    {#name, {plain_##name, flat_##name, general_##name}, rows, width}
static const workload WORKLOADS[] = {
    WORKLOAD(rms, 1, 128),      WORKLOAD(rms, 1, 576),    WORKLOAD(rms, 2, 576),
    WORKLOAD(rms, 1, 4096),     WORKLOAD(rms, 32, 128),   WORKLOAD(rms, 32, 16),
    WORKLOAD(residual, 1, 576), WORKLOAD(int8, 1, 576),   WORKLOAD(int8, 1, 4096),
    WORKLOAD(layer, 1, 768),    WORKLOAD(softmax, 9, 20), WORKLOAD(softmax, 9, 300)};

static double nanoseconds(call *function, const workload *w) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < CALLS; i++) {
        function(w->rows, w->width);
        /* This keeps every call and every result. */
        __asm__ volatile("" : : "r"(x), "r"(y), "r"(sum), "r"(q), "r"(scales) : "memory");
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
           CALLS;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values) {
    qsort(values, ROUNDS, sizeof *values, compare);
    return values[ROUNDS / 2];
}

int main(void) {
    for (int i = 0; i < MOST_ELEMENTS; i++) {
        x[i] = sinf((float)i);
        residual[i] = cosf(3 * (float)i);
        weight[i] = 1 + cosf((float)i) / 2;
        bias[i] = residual[i] / 4;
    }
    printf("The plain loop's nanoseconds, and fastnorm's time over that (%s)\n", fastnorm_isa());
    printf("%-18s%8s%8s%8s\n", "", "plain", "flat", "general");
    for (const workload *w = WORKLOADS; w < WORKLOADS + sizeof WORKLOADS / sizeof *w; w++) {
        double plain[ROUNDS], flat[ROUNDS], general[ROUNDS];
        for (int i = 0; i < ROUNDS; i++) {
            plain[i] = nanoseconds(w->calls[0], w);
            flat[i] = nanoseconds(w->calls[1], w) / plain[i];
            general[i] = nanoseconds(w->calls[2], w) / plain[i];
        }
        printf("%-9s%3dx%-5d%8.0f%8.2f%8.2f\n", w->name, (int)w->rows, (int)w->width, median(plain),
               median(flat), median(general));
    }
}
