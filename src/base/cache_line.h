/* Loading memory ahead of its use. */
#pragma once

/* Use this and never the builtin: GCC takes a function that only prefetches for one without effects, and drops it. */
static inline void cache_line_load(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile("");
}

/* A CPU may drop prefetches from a long burst, but never a read, and several reads in a row still overlap. The address
   need only be mapped, as the byte is not used. */
__attribute__((no_sanitize("address", "thread"))) static inline void cache_line_await(const void *address) {
    (void)*(const volatile char *)address;
}
