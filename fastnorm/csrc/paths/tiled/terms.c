/* The gradients of elementwise parameters. A kernel stores their terms in scratch, a piece at a
 * time. Each term is then added to the element that its parameter was broadcast from. */
#include <string.h>

#include "../../core/retry.h"
#include "worker.h"

typedef struct {
    fn_tile_worker *worker;
    const fn_kernels *kernels; /* that stored the terms */
    int operand;
    fn_matrix terms;
    int64_t width; /* of that matrix */
} destination;

/* Adds a set of rows. Terms of one element that lie along or across those rows are summed first. */
static void add_rows(const void *context, const fn_strided_rows *rows, int64_t index) {
    const destination *d = context;
    const fn_tiled_job *job = d->worker->job;
    const fastnorm_type real = d->kernels->real;
    const int64_t size = fn_type_size(real);
    const int64_t to_compensation = job->gradients.to_compensation;
    const char *gradient = job->view->arrays.array[d->operand]->data;
    double *to = d->worker->gradients[d->operand == FN_DBIAS] + (rows->data - gradient);
    double *sums = d->worker->term_sums;
    const int64_t pitch = rows->positions ? rows->pitch : rows->length;
    fn_matrix terms = d->terms;
    terms.data += index / d->width * terms.stride + index % d->width * size;
    if (pitch != d->width) terms.stride = pitch * size;
    fn_tile totals = {.operation = FN_TOTALS,
                      .by_row = !rows->step,
                      .rows = rows->runs,
                      .width = rows->length,
                      .x = terms,
                      .transform = &FN_NO_TRANSFORM,
                      .first = sums,
                      .second = sums};
    if (rows->positions) {
        for (int64_t i = 0; i < rows->length; i++) {
            job->f64->gather(sums, terms.data + i * size, terms.stride, real, rows->runs);
            job->statistics->accumulate(to + rows->positions[i], rows->stride, to_compensation,
                                        sums, rows->runs);
        }
    } else if (totals.by_row || (!rows->stride && rows->runs > 1)) {
        d->kernels->sums(&totals);
        job->statistics->accumulate(to, totals.by_row ? rows->stride : rows->step, to_compensation,
                                    sums, totals.by_row ? rows->runs : rows->length);
    } else {
        for (int64_t run = 0; run < rows->runs; run++)
            fn_add_partial_sums(&job->gradients, to + run * rows->stride, rows->step,
                                to_compensation, real, terms.data + run * terms.stride,
                                rows->length);
    }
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
    d->terms = tile.y;
    d->width = tile.width;
    const bool is_plain = tile.transform->function == FASTNORM_IDENTITY;
    if (is_plain) tile.weight = tile.bias = (fn_matrix){0};
    if (needs_f64) {
        memset(w->terms, 0, tile.rows * tile.y.stride);
        FN_EACH_RUN(run, needs_f64, piece->segments, is_retry)
            fn_run_segments(w, piece, &tile, d->kernels, run.first, run.end - run.first);
    } else if (is_plain && d->operand == FN_DBIAS && !tile.where.data && !tile.dy.strided &&
               tile.dy.type == tile.y.type) {
        d->terms = tile.dy;
    } else {
        fn_run_segments(w, piece, &tile, d->kernels, 0, piece->segments);
    }
    fn_walk(&(fn_walker){add_rows, d}, fn_tile_matrix(w->job, piece, d->operand), tile.rows,
            tile.width);
}

/* A piece has all of the tile's segments, since those tend to share their parameters. */
static void add_terms(fn_tile_worker *w, const fn_tile_place *place, const fn_kernels *kernels,
                      const bool *needs_f64) {
    const int64_t most = fn_even_piece(place->length, FN_STAGED_ELEMENTS / place->segments, 16);
    fn_tile whole;
    fn_describe_tile(w, place, FN_DWEIGHT_TERMS, &whole);
    fn_set_coefficients(w, place, kernels, &whole);
    fn_tile_place piece = *place;
    for (int64_t start = 0; start < place->length; start += most) {
        piece.length = fn_min(most, place->length - start);
        for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++)
            if (fn_has(w->job->view, k))
                add_piece(&(destination){.worker = w, .kernels = kernels, .operand = k}, &piece,
                          &whole, needs_f64);
        fn_step_along(piece.offset, &w->job->tiling.along, most * place->concatenated);
    }
}

void fn_add_gradient_terms(fn_tile_worker *w, const fn_tile_place *place, const bool *needs_f64) {
    add_terms(w, place, w->job->kernels, needs_f64);
    if (needs_f64) add_terms(w, place, w->job->f64, needs_f64);
}
