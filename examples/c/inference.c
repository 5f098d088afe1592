/* One block of a vision model: convolution, batch norm, then group norm with SiLU.
 * The batch norm is folded away at load time, and inference allocates nothing. */
#include <fastnorm.h>
#include <stdio.h>
#include <stdlib.h>

enum { INPUTS = 3, OUTPUTS = 4, GROUPS = 2, TAPS = 3, SIDE = 8, OUT_SIDE = SIDE - TAPS + 1 };
static const double EPS = 1e-5;

static float kernel[OUTPUTS][INPUTS][TAPS][TAPS], kernel_bias[OUTPUTS];
static float running_mean[] = {0.5f, -0.25f, 0, 1};
static float running_var[] = {1, 4, 0.25f, 2};
static float batch_weight[] = {1, 0.5f, 2, 1.5f};
static float batch_bias[] = {0, 0.25f, -0.5f, 1};
static float group_weight[] = {1, 2, 0.5f, 1};
static float group_bias[] = {0.5f, 0, -0.25f, 0};
static float image[INPUTS][SIDE][SIDE], features[OUTPUTS][OUT_SIDE][OUT_SIDE];

static char detail[FASTNORM_DETAIL_BYTES];

static void require(fastnorm_status status) {
    if (status >= 0) return;
    fprintf(stderr, "%s: %s\n", fastnorm_status_message(status), detail);
    exit(EXIT_FAILURE);
}

static fastnorm_array per_channel(float *values) {
    static const int64_t shape[] = {OUTPUTS};
    return (fastnorm_array){values, FASTNORM_F32, 1, shape, NULL};
}

/* Stands for reading a file. */
static void load(void *to, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        ((float *)to)[i] = (float)(i * 7 % 17) / 8 - 1;
}

static void fold_batch_norm(void) {
    const int64_t shape[] = {OUTPUTS, INPUTS, TAPS, TAPS};
    const fastnorm_array taps = {kernel, FASTNORM_F32, 4, shape, NULL};
    const fastnorm_array mean = per_channel(running_mean);
    const fastnorm_array var = per_channel(running_var);
    const fastnorm_array weight = per_channel(batch_weight);
    const fastnorm_array bias = per_channel(batch_bias);
    const fastnorm_array folded_bias = per_channel(kernel_bias);
    const fastnorm_running running = {.mean = &mean, .var = &var};
    const fastnorm_options options = {.detail = detail};
    require(fastnorm_fold_batch_norm(&taps, 0, NULL, &running, &weight, &bias, EPS, &taps,
                                     &folded_bias, &options));
}

static float convolve_at(int output, int row, int column) {
    float sum = kernel_bias[output];
    for (int input = 0; input < INPUTS; input++)
        for (int i = 0; i < TAPS; i++)
            for (int j = 0; j < TAPS; j++)
                sum += kernel[output][input][i][j] * image[input][row + i][column + j];
    return sum;
}

static void convolve(void) {
    for (int output = 0; output < OUTPUTS; output++)
        for (int row = 0; row < OUT_SIDE; row++)
            for (int column = 0; column < OUT_SIDE; column++)
                features[output][row][column] = convolve_at(output, row, column);
}

static void group_norm_in_place(const fastnorm_options *options) {
    const int64_t shape[] = {1, OUTPUTS, OUT_SIDE, OUT_SIDE};
    const fastnorm_array x = {features, FASTNORM_F32, 4, shape, NULL};
    const fastnorm_array weight = per_channel(group_weight);
    const fastnorm_array bias = per_channel(group_bias);
    require(fastnorm_group_norm(&x, GROUPS, &weight, &bias, EPS, &x, NULL, options));
}

int main(void) {
    load(kernel, sizeof kernel);
    fold_batch_norm();

    fastnorm_options options = {.activation = FASTNORM_SILU, .threads = 1, .detail = detail};
    options.workspace_query = &options.workspace_bytes;
    group_norm_in_place(&options);
    options.workspace_query = NULL;
    options.workspace = malloc(options.workspace_bytes);
    if (!options.workspace) return EXIT_FAILURE;

    load(image, sizeof image);
    convolve();
    group_norm_in_place(&options);

    for (int c = 0; c < OUTPUTS; c++)
        printf("channel %d: %.3f %.3f %.3f\n", c, features[c][0][0], features[c][2][3],
               features[c][5][5]);
    free(options.workspace);
    return EXIT_SUCCESS;
}
