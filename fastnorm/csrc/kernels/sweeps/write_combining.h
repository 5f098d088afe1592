/* The cache line that one streamed row ends in and the next begins in. Its two parts meet in a
 * buffer and are streamed as one: an ordinary store would have to fetch it, and hold up the rest.
 */
#pragma once

#include "../load_store.h"

typedef struct {
    _Alignas(64) char bytes[64];
    address start, end; /* in y, of the tail that waits; `start` is 0 if there is none */
} boundary_line;

INLINE void clear_boundary_line(boundary_line *s) { s->start = s->end = 0; }

/* For a tail that no head follows. */
INLINE void flush_boundary_line(boundary_line *s) {
    if (s->start) memcpy((char *)s->start, s->bytes, s->end - s->start);
    clear_boundary_line(s);
}

/* Where the head of the row at `y` is to be stored. */
INLINE address address_for_head(boundary_line *s, address y) {
    if (s->end == y) return (address)s->bytes + y % 64;
    flush_boundary_line(s);
    return y;
}

/* The same for its tail. By now the head's stores are done, so that reading them back is quick. */
INLINE address address_for_tail(boundary_line *s, address tail, int64_t bytes) {
    if (s->start) {
        UNROLL for (int i = 0; i < 64; i += VECTOR_BYTES)
            stream((char *)s->start + i, (raw)vload((const real *)(s->bytes + i)));
    }
    s->start = bytes ? tail : 0;
    s->end = tail + bytes;
    return (address)s->bytes;
}
