/* A program with one call, which CALL chooses, or with none. .ci/native compares their sizes. */
#include <fastnorm.h>

int main(void) {
    static float x[64] = {1};
#if CALL == 1
    if (fastnorm_rms_norm_f32(x, NULL, 0, x, 1, 64)) return 1;
#elif CALL == 2
    const fastnorm_array row = {x, FASTNORM_F32, 1, (int64_t[]){64}, NULL};
    if (fastnorm_rms_norm(&row, FASTNORM_AXIS(0), NULL, 0, &row, NULL, NULL)) return 1;
#endif
    return x[0] != (CALL ? 8 : 1);
}
