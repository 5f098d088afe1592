/* Software write combining for the cache line in which one row of y ends and the next begins.
 *
 * Non-temporal stores need whole cache lines. So the tail of one row and the head of the next are
 * collected in a buffer, and streamed as one line. An ordinary store would have to fetch that line
 * first, and would hold up the stores behind it. */
#pragma once

#include "../load_store.h"

typedef struct {
    _Alignas(64) char bytes[64];
    /* The addresses in y of the tail that is in the buffer. `start` is 0 if there is none. */
    address start, end;
} boundary_line;

INLINE void clear_boundary_line(boundary_line *s) { s->start = s->end = 0; }

/* Writes out a buffered tail with ordinary stores, when no head follows to complete its line. */
INLINE void flush_boundary_line(boundary_line *s) {
    if (s->start) memcpy((char *)s->start, s->bytes, s->end - s->start);
    clear_boundary_line(s);
}

/* Where to store the head of the row at `y`: in the buffer if it continues the buffered tail, and
 * otherwise in y itself. */
INLINE address address_for_head(boundary_line *s, address y) {
    if (s->end == y) return (address)s->bytes + y % 64;
    flush_boundary_line(s);
    return y;
}

/* Streams the line that this row's head completed, and returns the buffer for the row's tail. The
 * line is read back only now, a row later, so that the load does not stall on the head's stores. */
INLINE address address_for_tail(boundary_line *s, address tail, int64_t bytes) {
    if (s->start) {
        UNROLL for (int i = 0; i < 64; i += VECTOR_BYTES)
            stream((char *)s->start + i, (raw)vload((const real *)(s->bytes + i)));
    }
    s->start = bytes ? tail : 0;
    s->end = tail + bytes;
    return (address)s->bytes;
}
