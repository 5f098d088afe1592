/* Moves the rows of a tile between the arrays and a task's buffers. */
#include <string.h>

#include "worker.h"

/* An operand's rows from this one on, in the columns of the segment. */
static fn_matrix segment_rows(const fn_window_worker *w, int operand, int64_t row) {
    const fn_windows_job *job = w->job;
    int64_t matrix = w->series;
    const int64_t column = fn_next_digit(&matrix, job->columns);
    const int64_t element = (matrix * job->view->length + row) * job->columns + column;
    return fn_rows_at(job->view, operand, element, job->columns);
}

static void fill_with_nan(double *to, int64_t count) { memset(to, 0xff, count * sizeof *to); }

/* Rows of x itself, at most those of a tile. It may write a vector beyond them. */
static void stage_rows(fn_window_worker *w, double *to, int64_t row, int64_t rows) {
    fn_stage *stage = &w->stage;
    const fn_matrix x = segment_rows(w, FN_X, row);
    stage->converted[FN_X] = (char *)to;
    if (x.type == FASTNORM_F64)
        fn_pack(stage->copies, &x, rows, w->width, (char *)to);
    else
        fn_copy_in(stage, FN_X, x, FASTNORM_F64, rows, w->width);
    if (!fn_has(w->job->view, FN_WHERE)) return;
    const fn_matrix where = segment_rows(w, FN_WHERE, row);
    fn_pack(stage->copies, &where, rows, w->width, stage->packed[FN_WHERE]);
    w->job->target->f64->windows->mark_missing(to, stage->packed[FN_WHERE], rows * w->width);
}

/* The same for any rows. */
static void read_array(fn_window_worker *w, double *to, int64_t row, int64_t end) {
    const int64_t length = w->job->view->length;
    for (int64_t rows; row < end; row += rows, to += rows * w->width) {
        const bool is_inside = row >= 0 && row < length;
        rows = fn_min(end, row < 0 ? 0 : is_inside ? length : end) - row;
        if (is_inside) {
            rows = fn_min(rows, w->job->run * w->job->runs);
            stage_rows(w, to, row, rows);
        } else {
            fill_with_nan(to, rows * w->width);
        }
    }
}

/* ---- Results in place of x ------------------------------------------------------------------- */

/* Copies the rows from `row` to `end` into the ring of saved rows, or out of it. */
static void copy_ring(fn_window_worker *w, bool saves, double *buffer, int64_t row, int64_t end) {
    const int64_t size = w->job->windows.before;
    for (int64_t rows; row < end; row += rows, buffer += rows * w->width) {
        const int64_t place = row % size;
        double *const ring = w->saved + place * w->width;
        rows = fn_min(end - row, size - place);
        memcpy(saves ? ring : buffer, saves ? buffer : ring, rows * w->width * sizeof *ring);
    }
}

/* Saves those rows up to `end` that later windows will need. */
static void save_rows(fn_window_worker *w, int64_t row, int64_t end) {
    const fn_windows_job *job = w->job;
    double *const buffer = w->inputs[FN_ENTERING];
    for (row = fn_max(row, end - job->windows.before); row < end; row += job->run) {
        const int64_t stop = fn_min(row + job->run, end);
        read_array(w, buffer, row, stop);
        copy_ring(w, true, buffer, row, stop);
    }
}

static double *saved_after_segment(const fn_window_worker *w, int64_t row) {
    return w->saved + (w->job->windows.before + row - w->end) * w->width;
}

void fn_save_window_borders(fn_window_worker *w) {
    const int64_t end = fn_min(w->end + w->job->windows.after, w->job->view->length);
    save_rows(w, 0, w->start);
    read_array(w, saved_after_segment(w, w->end), w->end, end);
}

/* The rows of x as they were before the call. */
static void read_rows(fn_window_worker *w, double *to, int64_t row, int64_t end) {
    const int64_t length = w->job->view->length;
    for (int64_t stop; row < end; to += (stop - row) * w->width, row = stop) {
        if (!w->saved || row >= length) {
            stop = end;
            read_array(w, to, row, stop);
        } else if (row >= w->end) {
            stop = fn_min(end, length);
            memcpy(to, saved_after_segment(w, row), (stop - row) * w->width * sizeof *to);
        } else if (row >= 0 && row < w->stored_end) {
            stop = fn_min(end, w->stored_end);
            copy_ring(w, false, to, row, stop);
        } else {
            stop = fn_min(end, row < 0 ? 0 : w->end);
            read_array(w, to, row, stop);
        }
    }
}

/* ---- Tiles ----------------------------------------------------------------------------------- */

/* In lanes, the runs of one series are neighbours. */
static void transpose_runs(fn_window_worker *w, bool to_lanes, double *lanes, fn_window_rows tile,
                           int64_t more) {
    const int64_t length = (tile.rows + more) * w->width;
    w->stage.copies->transpose(&(fn_transposition){.to_columns = to_lanes,
                                                   .size = sizeof *lanes,
                                                   .rows = (char *)w->in_order,
                                                   .count = tile.runs,
                                                   .stride = tile.rows * w->width * sizeof *lanes,
                                                   .length = length,
                                                   .run = length,
                                                   .columns = (char *)lanes,
                                                   .pitch = tile.runs * sizeof *lanes});
}

const double *fn_load_window_rows(fn_window_worker *w, int input, fn_window_rows tile,
                                  int64_t more) {
    double *const lanes = w->inputs[input];
    const int64_t end = tile.start + tile.runs * tile.rows + more;
    read_rows(w, tile.runs > 1 ? w->in_order : lanes, tile.start, end);
    if (tile.runs > 1 && tile.rows + more) transpose_runs(w, true, lanes, tile, more);
    return lanes;
}

fn_byte_runs fn_locate_window_rows(const fn_window_worker *w, int operand, fn_window_rows tile) {
    const int64_t rows = fn_min(tile.runs * tile.rows, w->job->view->length - tile.start);
    if (rows <= 0) return (fn_byte_runs){0};
    const fn_matrix m = segment_rows(w, operand, tile.start);
    fn_strided_rows s;
    if (!fn_find_even_rows(&m, rows, w->width, &s)) return (fn_byte_runs){0};
    fn_byte_runs p = {(uintptr_t)s.data, s.runs, s.length * s.size, s.stride, 0};
    if (s.stride == s.size) return (fn_byte_runs){p.start, s.length, s.runs * s.size, s.step, 0};
    if (s.step != s.size) return (fn_byte_runs){0};
    return s.stride == p.bytes ? (fn_byte_runs){p.start, 1, p.runs * p.bytes, 0, 0} : p;
}

void fn_write_window_rows(fn_window_worker *w, fn_window_rows tile) {
    const int64_t rows = tile.runs * tile.rows;
    w->stored_end = tile.start + rows;
    if (w->saved && w->stored_end < w->end) save_rows(w, tile.start, w->stored_end);
    for (int i = 0; i < 2 && fn_has(w->job->view, FN_Y + i); i++) {
        const fn_matrix result = segment_rows(w, FN_Y + i, tile.start);
        if (tile.runs > 1) transpose_runs(w, false, w->results[i], tile, 0);
        const fn_matrix stored =
            fn_dense_matrix(tile.runs > 1 ? w->in_order : w->results[i], w->width, FASTNORM_F64);
        if (result.type == FASTNORM_F64)
            fn_unpack(w->stage.copies, &result, rows, w->width, stored.data);
        else
            fn_copy_out(&w->stage, FN_Y + i, result, stored, rows, w->width);
    }
}
