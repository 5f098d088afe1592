/* The description of normalize_images: y = (x - mean) * gain, with a mean and a gain for each
 * channel. */
#pragma once

#include "array.h"

enum { FN_SAMPLE, FN_CHANNEL, FN_HEIGHT, FN_WIDTH, FN_IMAGE_AXES };

/* A batch of images whose axes are in the order above, whatever its layout in memory. */
typedef struct {
    fastnorm_array array;
    int64_t shape[FN_IMAGE_AXES], strides[FN_IMAGE_AXES];
} fn_batch;

enum { FN_PIXEL_PITCH = FN_MOST_PIXEL_BYTES + FN_PADDING };

typedef struct {
    const fastnorm_array *inputs; /* one batch, or a list of single images */
    int64_t count;                /* of those arrays */
    int32_t layout;               /* of each of them */
    fn_batch y;
    float coefficients[FN_COEFFICIENTS][FN_PIXEL_PITCH]; /* set between planning and running */
} fn_images;

/* Takes a batch, or a single image as a batch of one. */
static inline void fn_arrange_batch(fn_batch *batch, const fastnorm_array *a, int32_t layout) {
    static const int axes[][FN_IMAGE_AXES] = {[FASTNORM_NCHW] = {0, 1, 2, 3},
                                              [FASTNORM_NHWC] = {0, 3, 1, 2}};
    for (int i = 0; i < FN_IMAGE_AXES; i++) {
        const int32_t axis = axes[layout][i] - (FN_IMAGE_AXES - a->rank);
        batch->shape[i] = axis < 0 ? 1 : a->shape[axis];
        batch->strides[i] = axis < 0 ? 0 : fn_stride(a, axis);
    }
    batch->array = (fastnorm_array){a->data, a->type, FN_IMAGE_AXES, batch->shape, batch->strides};
}
