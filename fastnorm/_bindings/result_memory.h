/* A NumPy allocator for large results.
 *
 * Page faults on a fresh array cost about as much as a norm does, so a few freed blocks are reused.
 * Blocks start on a page: stores then fill whole cache lines, and never run just ahead of the
 * input's loads modulo 4 KiB, which processors mistake for a dependency. The memory comes from
 * NumPy's own allocator, which asks for huge pages if its settings allow them. */
#include <numpy/arrayobject.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

enum { PAGE_BYTES = 4096, KEPT_BLOCKS = 4, KEPT_BYTES = 128 << 20 };

/* This header lies just before the data that NumPy is given. */
typedef struct {
    void *allocation;
    size_t bytes;
} block_header;
enum { PADDING = sizeof(block_header) + PAGE_BYTES };

static const PyDataMemAllocator *numpy_allocator;

static void free_block(block_header *block) {
    numpy_allocator->free(numpy_allocator->ctx, block->allocation, block->bytes + PADDING);
}

/* This flag guards the kept blocks. A thread that finds it set uses NumPy's allocator instead of
 * waiting, so a child that was forked while it was set cannot hang. */
static atomic_flag in_use = ATOMIC_FLAG_INIT;
static bool claim_blocks(void) { return !atomic_flag_test_and_set(&in_use); }
static void release_blocks(void) { atomic_flag_clear_explicit(&in_use, memory_order_release); }

static block_header *kept_blocks[KEPT_BLOCKS]; /* the oldest first */
static int kept_count;
static size_t kept_bytes;

static block_header *take_kept_block(int index) {
    block_header *block = kept_blocks[index];
    for (kept_count--; index < kept_count; index++) kept_blocks[index] = kept_blocks[index + 1];
    kept_bytes -= block->bytes;
    return block;
}

static block_header *reuse_block(size_t bytes) {
    if (!claim_blocks()) return NULL;
    block_header *block = NULL;
    for (int i = kept_count - 1; i >= 0 && !block; i--)
        if (kept_blocks[i]->bytes >= bytes && kept_blocks[i]->bytes - bytes <= bytes / 8)
            block = take_kept_block(i);
    release_blocks();
    return block;
}

static void *result_malloc(void *context, size_t bytes) {
    (void)context;
    block_header *kept = reuse_block(bytes);
    if (kept) return kept + 1;
    char *allocation = numpy_allocator->malloc(numpy_allocator->ctx, bytes + PADDING);
    if (!allocation) return NULL;
    char *data = allocation + sizeof(block_header);
    data += -(uintptr_t)data % PAGE_BYTES;
    ((block_header *)data)[-1] = (block_header){allocation, bytes};
    return data;
}

static void result_free(void *context, void *data, size_t bytes) {
    (void)context;
    (void)bytes;
    if (!data) return;
    block_header *block = (block_header *)data - 1;
    if (block->bytes > KEPT_BYTES || !claim_blocks()) {
        free_block(block);
        return;
    }
    while (kept_count == KEPT_BLOCKS || kept_bytes + block->bytes > KEPT_BYTES)
        free_block(take_kept_block(0));
    kept_blocks[kept_count++] = block;
    kept_bytes += block->bytes;
    release_blocks();
}

static void *result_calloc(void *context, size_t count, size_t size) {
    void *data = result_malloc(context, count * size);
    return data ? memset(data, 0, count * size) : NULL;
}

static void *result_realloc(void *context, void *old, size_t bytes) {
    void *data = result_malloc(context, bytes);
    if (!data || !old) return data;
    const size_t old_bytes = ((block_header *)old)[-1].bytes;
    memcpy(data, old, old_bytes < bytes ? old_bytes : bytes);
    result_free(context, old, old_bytes);
    return data;
}

static PyObject *new_result_handler(void) {
    static PyDataMem_Handler handler = {
        "fastnorm", 1, {NULL, result_malloc, result_calloc, result_realloc, result_free}};
    const PyDataMem_Handler *numpys = PyCapsule_GetPointer(PyDataMem_DefaultHandler, "mem_handler");
    numpy_allocator = &numpys->allocator;
    return PyCapsule_New(&handler, "mem_handler", NULL);
}
