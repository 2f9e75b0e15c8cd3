#include "net/tls/heap_use.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdatomic.h>

/* OpenSSL's hooks take no context. */
static atomic_size_t held_bytes;

static void *allocate(size_t size, const char *file, int line) {
    (void)file, (void)line;
    void *block = malloc(size);
    atomic_fetch_add_explicit(&held_bytes, malloc_usable_size(block), memory_order_relaxed);
    return block;
}

static void release(void *block, const char *file, int line) {
    (void)file, (void)line;
    if (block)
        atomic_fetch_sub_explicit(&held_bytes, malloc_usable_size(block), memory_order_relaxed);
    free(block);
}

static void *resize(void *block, size_t size, const char *file, int line) {
    if (!size) {
        release(block, file, line);
        return NULL;
    }
    size_t old_bytes = malloc_usable_size(block);
    void *resized = realloc(block, size);
    if (resized)
        atomic_fetch_add_explicit(&held_bytes, malloc_usable_size(resized) - old_bytes, memory_order_relaxed);
    return resized;
}

void tls_heap_start_counting(void) {
    CRYPTO_set_mem_functions(allocate, resize, release);
}

size_t tls_heap_bytes(void) {
    return atomic_load_explicit(&held_bytes, memory_order_relaxed);
}
