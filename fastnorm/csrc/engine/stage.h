/* Runs a kernel on a panel of any types. Where it has no loop for them, pieces of the panel go
 * through scratch as reals. */
#pragma once

#include "../kernels/table.h"

/* Two buffers, of `elements` float64 and some spare each. A cell that is summed must fit in one. */
typedef struct {
    double *buffers;
    int64_t elements;
} fn_stage;

static inline int64_t fn_stage_doubles(int64_t elements, int inputs) {
    return inputs * (elements + FN_SPARE);
}

/* Moves the panel's matrices on, and nothing else. */
static inline void fn_skip_data(fn_panel *p, int64_t rows, int64_t columns) {
    fn_matrix *const matrices[] = {&p->x, &p->dy, &p->residual, &p->y};
    for (int i = 0; i < 4; i++) {
        fn_matrix *m = matrices[i];
        if (m->data) m->data += rows * m->stride + columns * fn_type_size(m->type);
    }
}

void fn_run_panel(const fn_kernels *, const fn_panel *, fn_stage);
