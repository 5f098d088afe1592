/* Moves a workload's bytes with no arithmetic, on all threads. */
#include <omp.h>
#include <stddef.h>
#include <stdint.h>
#ifdef __AVX__
#include <immintrin.h>
#endif

typedef int64_t word __attribute__((vector_size(32), aligned(1)));
volatile int64_t sink;

static void store(word *to, word value, int stream) {
#ifdef __AVX__
    if (stream) {
        _mm256_stream_si256((__m256i *)to, (__m256i)value);
        return;
    }
#endif
    (void)stream;
    *to = value;
}

/* The outputs start on a cache line. Each but `x` may be NULL. */
void move(const word *x, const word *other, word *y, word *sum, size_t bytes, int threads,
          int stream) {
#pragma omp parallel num_threads(threads) if (threads > 1)
    {
        word seen = {0};
#pragma omp for nowait
        for (size_t i = 0; i < bytes / sizeof(word); i++) {
            const word value = other ? x[i] | other[i] : x[i];
            seen |= value;
            if (y) store(y + i, value, stream);
            if (sum) store(sum + i, value, stream);
        }
        sink = seen[0] | seen[1] | seen[2] | seen[3];
    }
}
