/* The part of DLPack 1's C exchange table that describes a tensor without taking ownership. */
#include <stdint.h>

enum { DL_MAJOR_VERSION = 1, DL_CPU = 1, DL_FLOAT = 2, DL_BFLOAT = 4 };

typedef struct {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides; /* in elements */
    uint64_t byte_offset;
} dl_tensor;

typedef struct {
    uint32_t major, minor;
    void *previous, *allocate, *to_managed, *from_managed;
    int (*describe)(void *python_object, dl_tensor *); /* on failure, sets a Python error */
} dl_exchange;
