/* What the forward and backward plane kernels share. Each takes a group of rows at a time from two
 * tiles. It stores the group of one tile, which prefetches that of the other, and then sums that.
 */
#pragma once

#include "../../kernels/rows/overlap.h"
#include "kernel_planes.h"

/* A tile in the form that the row loops expect. */
typedef struct {
    const fn_tile *tile; /* NULL if there is none */
    fn_rows rows;
    row_group group;
} planes;

/* `next` is the optional tile to prefetch. Without it, that is the data which is summed next. */
INLINE void start_planes(planes *p, const fn_tile *tile, const fn_tile *next) {
    p->tile = tile;
    if (!tile) return;
    fn_rows *r = &p->rows;
    r->transform = tile->transform;
    r->term = (fn_term){FN_NO_TERM, 0};
    r->count = tile->rows;
    r->width = tile->width;
    r->x = tile->x;

    r->y = fn_stores(tile->operation) ? tile->y : (fn_matrix){0};
    r->parameters = (fn_row_parameters){{tile->weight.data, tile->bias.data},
                                        {tile->weight.stride, tile->bias.stride},
                                        tile->weight.stride || tile->bias.stride ? tile->rows : 1,
                                        0,
                                        REAL_TYPE};
    r->cache_policy = tile->cache_policy;
    r->gradients = NULL;
    const int64_t bytes = (1 + fn_reads_dy(tile->operation)) * r->width * fn_type_size(r->x.type);
    start_groups(&p->group, r, &tile->dy, bytes);
    row_span *s = &p->group.span;
    s->x_ahead = tile->next_block_bytes ? tile->next_block_bytes : FN_PREFETCH_BYTES;
    s->other_ahead = s->x_ahead;
    if (!next) return;
    const int64_t lead = should_overlap(&p->group) ? FN_PREFETCH_BYTES : 0;
    s->x_ahead = (int64_t)((address)next->x.data - (address)tile->x.data) + lead;
    s->other_ahead = (int64_t)((address)next->dy.data - (address)tile->dy.data) + lead;
}

/* Moves to the group of this index. Returns false if the tile has no such group. */
INLINE bool move_planes(planes *p, int64_t index) {
    if (!p->tile || index * p->group.most_rows >= p->tile->rows) return false;
    move_group(&p->group, index * p->group.most_rows);
    return true;
}

INLINE real coefficient_of(const planes *p, int which, int i) {
    return coefficient(p->tile, which, p->group.first + i);
}
