/* The float64 copies that tasks sum the gradients of parameters in. A copy is dweight, then dbias.
 * Beside float64 data a plain sum would not do, so then each has its excess after it. */
#pragma once

#include "call.h"
#include "view.h"

typedef struct {
    const fn_arrays *arrays;
    const fn_table *f64;
    int64_t elements;        /* of both gradients, rounded up: 0 if neither is wanted */
    int64_t to_compensation; /* see `accumulate` */
    int64_t pitch;           /* doubles from one copy to the next */
} fn_copies;

fn_copies fn_lay_out_copies(const fn_target *, const fn_arrays *, bool f32);

/* How many copies stay small beside this many elements of data. At least 1. */
int64_t fn_affordable_copies(const fn_arrays *, int64_t elements);

/* Where dweight and dbias start in a copy. */
void fn_locate_gradients(const fn_arrays *, double *copy, double **starts);

static inline void fn_add_copy(const fn_copies *c, double *to, const double *from) {
    c->f64->slices.accumulate(to, 1, 0, from, c->elements);
}

/* Adds the reals of some kernels. Those of the narrow ones need no excess. */
static inline void fn_add_reals(const fn_copies *c, double *to, int64_t step,
                                int64_t to_compensation, fastnorm_type real, const void *from,
                                int64_t count) {
    if (real == FASTNORM_F32)
        c->f64->slices.accumulate_f32(to, step, from, count);
    else
        c->f64->slices.accumulate(to, step, to_compensation, from, count);
}

/* These two use up to `tasks`, where the copies are large. */
void fn_clear_copies(const fn_call *, const fn_copies *, double *first, int64_t count,
                     int32_t tasks);
/* Adds the copies in pairs, and rounds the sum into the caller's arrays. */
void fn_store_gradients(const fn_call *, const fn_copies *, double *first, int64_t count,
                        int32_t tasks);
