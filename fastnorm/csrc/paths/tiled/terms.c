/* The gradients of elementwise parameters. A kernel stores their terms in scratch, a piece at a
 * time. Each term is then added to the element that its parameter was broadcast from. */
#include <string.h>

#include "../../core/retry.h"
#include "worker.h"

typedef struct {
    fn_tile_worker *worker;
    const fn_kernels *kernels; /* that compute the terms */
    int operand;
    const fn_tile *tile;
    fn_matrix terms;      /* without data if they are yet to be stored */
    const double *totals; /* optional: of dbias's terms across the segments */
} destination;

/* Where the terms of a set of rows lie. `index` is as in fn_walker. */
static fn_matrix terms_of(destination *d, const fn_strided_rows *rows, int64_t index) {
    if (!d->terms.data) {
        d->kernels->map(d->tile);
        d->terms = d->tile->y;
    }
    const int64_t size = fn_type_size(d->terms.type);
    const int64_t width = d->tile->width;
    const int64_t pitch = rows->positions ? rows->pitch : rows->length;
    fn_matrix terms = d->terms;
    terms.data += index / width * terms.stride + index % width * size;
    if (pitch != width) terms.stride = pitch * size;
    return terms;
}

/* The sums of a set of rows. Those of a whole piece across its segments need no stored terms. */
static const double *sum_terms(destination *d, const fn_strided_rows *rows, int64_t index) {
    fn_tile_worker *w = d->worker;
    fn_tile tile = *d->tile;
    const bool crosses =
        !rows->step != tile.by_row && rows->runs == tile.rows && rows->length == tile.width;
    if (crosses && d->totals) return d->totals;
    tile.operation = crosses && !d->terms.data ? FN_TERM_TOTALS : FN_TOTALS;
    if (tile.operation == FN_TOTALS) tile.x = terms_of(d, rows, index);
    if (tile.operation == FN_TERM_TOTALS) d->totals = (double *)w->terms;
    tile.by_row = !rows->step;
    tile.rows = rows->runs;
    tile.width = rows->length;
    tile.where = tile.frequencies = (fn_matrix){0};
    tile.first = w->term_sums;
    tile.second = (double *)w->terms;
    d->kernels->sums(&tile);
    return w->term_sums;
}

/* Adds a set of rows. Terms of one element that lie along or across those rows are summed first. */
static void add_rows(void *context, const fn_strided_rows *rows, int64_t index) {
    destination *d = context;
    const fn_tiled_job *job = d->worker->job;
    const fastnorm_type real = d->kernels->real;
    const int64_t to_compensation = job->gradients.to_compensation;
    const char *gradient = job->view->arrays.array[d->operand]->data;
    double *to = d->worker->gradients[d->operand == FN_DBIAS] + (rows->data - gradient);
    if (!rows->positions && (!rows->step || (!rows->stride && rows->runs > 1))) {
        job->statistics->accumulate(to, rows->step ? rows->step : rows->stride, to_compensation,
                                    sum_terms(d, rows, index),
                                    rows->step ? rows->length : rows->runs);
        return;
    }
    const fn_matrix terms = terms_of(d, rows, index);
    for (int64_t i = 0; rows->positions && i < rows->length; i++) {
        double *column = d->worker->term_sums;
        job->f64->gather(column, terms.data + i * fn_type_size(real), terms.stride, real,
                         rows->runs);
        job->statistics->accumulate(to + rows->positions[i], rows->stride, to_compensation, column,
                                    rows->runs);
    }
    for (int64_t run = 0; !rows->positions && run < rows->runs; run++)
        fn_add_partial_sums(&job->gradients, to + run * rows->stride, rows->step, to_compensation,
                            real, terms.data + run * terms.stride, rows->length);
}

static bool is_real(fn_matrix m, const fn_kernels *kernels) {
    return !m.strided && m.type == kernels->real;
}

/* Under a retry, each precision leaves zeros for the segments of the other. */
static void add_piece(destination *d, const fn_tile_place *piece, const fn_tile *whole,
                      const bool *needs_f64) {
    fn_tile_worker *w = d->worker;
    const bool is_retry = d->kernels != w->job->kernels;
    fn_tile tile;
    fn_describe_tile(w, piece, d->operand == FN_DWEIGHT ? FN_DWEIGHT_TERMS : FN_DBIAS_TERMS, &tile);
    if (!is_retry) fn_use_activation_gradient(w->job, &tile);
    tile.coefficients = whole->coefficients;
    tile.factors = whole->factors;
    tile.y = fn_dense_matrix(w->terms, tile.width, d->kernels->real);
    tile.cache_policy = FN_NO_PREFETCH;
    d->tile = &tile;
    d->terms = tile.y;
    const bool is_linear = tile.transform->function == FASTNORM_IDENTITY;
    const bool is_plain = is_linear && !tile.where.data && is_real(tile.dy, d->kernels);
    if (is_linear) tile.weight = tile.bias = (fn_matrix){0};
    if (needs_f64) {
        memset(w->terms, 0, tile.rows * tile.y.stride);
        FN_EACH_RUN(run, needs_f64, piece->segments, is_retry)
            fn_run_segments(w, piece, &tile, d->kernels, run.first, run.end - run.first);
    } else if (is_plain && d->operand == FN_DBIAS) {
        d->terms = tile.dy;
    } else if (is_plain && is_real(tile.x, d->kernels) && !tile.factors &&
               piece->concatenated == 1) {
        d->terms.data = NULL;
    } else {
        fn_run_segments(w, piece, &tile, d->kernels, 0, piece->segments);
    }
    fn_walk(&(fn_walker){add_rows, d}, fn_tile_matrix(w->job, piece, d->operand), tile.rows,
            tile.width);
}

/* A piece has all of the tile's segments, since those tend to share their parameters. */
void fn_add_gradient_terms(fn_tile_worker *w, const fn_tile_place *place, const fn_kernels *kernels,
                           const fn_tile *summed, const bool *needs_f64) {
    const int64_t most = fn_even_piece(place->length, FN_STAGED_ELEMENTS / place->segments, 16);
    fn_tile_place piece = *place;
    for (int64_t start = 0; start < place->length; start += most) {
        destination d = {.worker = w, .kernels = kernels};
        piece.length = fn_min(most, place->length - start);
        for (d.operand = FN_DWEIGHT; d.operand <= FN_DBIAS; d.operand++)
            if (fn_has(w->job->view, d.operand)) add_piece(&d, &piece, summed, needs_f64);
        fn_step_along(piece.offset, &w->job->tiling.along, most * place->concatenated);
    }
}
