/* Partial loads and stores for instruction sets without byte masks. The bytes are assembled in
 * registers, because going through the stack would stall on store forwarding. */
#pragma once

#include "types.h"

typedef uint64_t word_pair __attribute__((vector_size(16)));

/* Fewer than 8 bytes, moved as 4, 2 and 1. Lanes are little-endian. */
INLINE uint64_t load_short_word(const char *from, int bytes) {
    uint32_t four = 0;
    uint16_t two = 0;
    uint8_t one = 0;
    if (bytes & 4) memcpy(&four, from, 4);
    if (bytes & 2) memcpy(&two, from + (bytes & 4), 2);
    if (bytes & 1) memcpy(&one, from + (bytes & 6), 1);
    return four | (uint64_t)two << 8 * (bytes & 4) | (uint64_t)one << 8 * (bytes & 6);
}

/* At most 16 bytes. */
INLINE word_pair load_pair(const char *from, int bytes) {
    word_pair pair;
    uint64_t low;
    if (bytes < 8) return (word_pair){load_short_word(from, bytes), 0};
    if (bytes < 16) {
        memcpy(&low, from, 8);
        return (word_pair){low, load_short_word(from + 8, bytes - 8)};
    }
    memcpy(&pair, from, 16);
    return pair;
}

/* At most 16 bytes. */
INLINE void store_pair(char *to, word_pair pair, int bytes) {
    uint64_t word = pair[0];
    if (bytes & 16) memcpy(to, &pair, 16);
    if (bytes & 8) {
        memcpy(to, &word, 8);
        word = pair[1];
        to += 8;
    }
    if (bytes & 4) {
        memcpy(to, &word, 4);
        word >>= 32;
        to += 4;
    }
    if (bytes & 2) {
        memcpy(to, &word, 2);
        word >>= 16;
        to += 2;
    }
    if (bytes & 1) memcpy(to, &word, 1);
}
