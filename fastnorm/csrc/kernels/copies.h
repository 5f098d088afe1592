/* Moves parameters and statistics between the caller's arrays and scratch. */
#pragma once

#include "storage.h"

static void gather(void *to, const char *from, int64_t stride, fastnorm_type type, int64_t count) {
    const int64_t step = stride == fn_type_size(type) ? LANES : 1;
    for (int64_t i = 0; i < count; i += step)
        put((real *)to + i, load_any(type, from + i * stride, (int)at_most(count - i, step)));
}

static void scatter(char *to, int64_t stride, fastnorm_type type, const void *from, int64_t count) {
    const int64_t step = stride == fn_type_size(type) ? LANES : 1;
    for (int64_t i = 0; i < count; i += step) {
        const int lanes = (int)at_most(count - i, step);
        const vec a = load_float(REAL_TYPE, (const char *)((const real *)from + i), lanes);
        store_any(type, to + i * stride, a, lanes);
    }
}

static void spread(void *to, const void *from, int64_t count, int64_t repeats, int64_t splices) {
    real *cells = to;
    const real *values = from;
    if (repeats == 1)
        memcpy(cells, values, count * sizeof(real));
    else
        for (int64_t i = 0; i < count; i++) {
            const vec value = splat(values[i]);
            for (int64_t j = 0; j < repeats; j += LANES) put(cells + i * repeats + j, value);
        }
    const int64_t total = count * repeats * splices;
    for (int64_t done = count * repeats; done < total; done *= 2)
        memcpy(cells + done, cells, at_most(done, total - done) * sizeof(real));
}
