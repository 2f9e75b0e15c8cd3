/* Loading memory ahead of its use. */
#pragma once

/* Use this and never the builtin: GCC takes a function that only prefetches for one without effects, and drops it. */
static inline void cache_line_load(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile("");
}
