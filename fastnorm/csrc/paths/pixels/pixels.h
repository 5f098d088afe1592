/* The pixel path: images of interleaved bytes, as decoders give them, to planes of floats.
 *
 * Staging would read such an image once for each channel. This path reads it once in all: a byte
 * shuffle takes each channel out of a vector of pixels, and its known mean and gain are applied on
 * the way to its plane. Tasks share the rows of all images. The bits are those of the tiled path,
 * which takes all other images. */
#pragma once

#include "../../core/work.h"

typedef struct {
    const fn_images *images;
    const fn_kernels *kernels;
    fn_cache_policy cache_policy;
    fn_tasks tasks;
    fn_queue queue;
} fn_pixels_job;

extern const fn_path fn_pixels_path;
