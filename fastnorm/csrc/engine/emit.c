/* The results of one tile. */
#include <math.h>

#include "worker.h"

void fn_emit_tile(fn_worker *w, const fn_tile *tile) {
    const fn_job *job = w->job;
    const bool backward = fn_has(&job->view, FN_DY) && !fn_has(&job->view, FN_SUM);
    fn_panel panel;
    fn_describe_panel(w, tile, backward ? FN_DX : FN_APPLY, &panel);
    if (!fn_set_lines(w, tile, job->kernels, &panel)) {
        fn_run_cells(job, tile, &panel, job->kernels, 0, tile->cells);
        return;
    }
    /* First the runs of cells that float32 can take, then the others. */
    const float *centres = (const float *)w->coefficients;
    for (int wide = 0; wide < 2; wide++) {
        if (wide) fn_set_lines(w, tile, job->wide, &panel);
        for (int64_t start = 0, end; start < tile->cells; start = end + 1) {
            for (end = start; end < tile->cells && (isinf(centres[end]) != 0) == wide;) end++;
            if (end > start)
                fn_run_cells(job, tile, &panel, wide ? job->wide : job->kernels, start,
                             end - start);
        }
    }
}
