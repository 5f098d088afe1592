/* One token through the C API, beside the loop that an engine would write for itself.
 * docs/performance.md has the command; it builds this file with -O3 -march=native -ffast-math. */
#include <fastnorm.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WIDEST = 4096, CALLS = 1000, ROUNDS = 301 };
static _Alignas(64) float x[WIDEST + 256], weight[WIDEST + 256], y[WIDEST];

static __attribute__((noinline)) void plain_loop(int64_t width) {
    float squares = 0;
    for (int64_t i = 0; i < width; i++) squares += x[i] * x[i];
    const float scale = 1 / sqrtf(squares / (float)width + 1e-6f);
    for (int64_t i = 0; i < width; i++) y[i] = x[i] * scale * weight[i];
}

static __attribute__((noinline)) void library_call(int64_t width) {
    const int64_t shape[] = {1, width};
    const fastnorm_array from = {x, FASTNORM_F32, 2, shape, NULL};
    const fastnorm_array by = {weight, FASTNORM_F32, 1, shape + 1, NULL};
    const fastnorm_array to = {y, FASTNORM_F32, 2, shape, NULL};
    if (fastnorm_rms_norm(&from, FASTNORM_AXIS(1), &by, 1e-6, &to, NULL, NULL)) abort();
}

static double nanoseconds(void (*call)(int64_t), int64_t width) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < CALLS; i++) {
        call(width);
        __asm__ volatile("" : : "r"(x), "r"(weight), "r"(y) : "memory"); /* keeps every call */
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
    static const int64_t widths[] = {128, 576, 768, 2048, WIDEST};
    for (int i = 0; i < WIDEST; i++) {
        x[i] = sinf((float)i);
        weight[i] = 1 + cosf((float)i) / 2;
    }
    printf("RMS norm of one row, in nanoseconds (%s)\n%8s%10s%12s%8s\n", fastnorm_isa(), "width",
           "fastnorm", "plain loop", "ratio");
    for (size_t k = 0; k < sizeof widths / sizeof *widths; k++) {
        double ours[ROUNDS], plain[ROUNDS], ratios[ROUNDS];
        for (int i = 0; i < ROUNDS; i++) {
            ours[i] = nanoseconds(library_call, widths[k]);
            plain[i] = nanoseconds(plain_loop, widths[k]);
            ratios[i] = ours[i] / plain[i];
        }
        printf("%8d%10.0f%12.0f%8.2f\n", (int)widths[k], median(ours), median(plain),
               median(ratios));
    }
}
