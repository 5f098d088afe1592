/* The cache line that one streamed row ends in and the next begins in. Its two parts meet in a
 * buffer and are streamed as one: an ordinary store would have to fetch it, and hold up the rest.
 */
#pragma once

#include "../load_store.h"

typedef struct {
    _Alignas(64) char bytes[64];
    place start, end; /* in y, of the tail that waits; `start` is 0 if there is none */
} seam;

INLINE void clear_seam(seam *s) { s->start = s->end = 0; }

/* For a tail that no head follows. */
INLINE void flush_seam(seam *s) {
    if (s->start) memcpy((char *)s->start, s->bytes, s->end - s->start);
    clear_seam(s);
}

/* Where the head of the row at `y` is to be stored. */
INLINE place place_for_head(seam *s, place y) {
    if (s->end == y) return (place)s->bytes + y % 64;
    flush_seam(s);
    return y;
}

/* The same for its tail. By now the head's stores are done, so that reading them back is quick. */
INLINE place place_for_tail(seam *s, place tail, int64_t bytes) {
    if (s->start) {
        UNROLL for (int i = 0; i < 64; i += VECTOR_BYTES)
            stream((char *)s->start + i, (raw)get((const real *)(s->bytes + i)));
    }
    s->start = bytes ? tail : 0, s->end = tail + bytes;
    return (place)s->bytes;
}
