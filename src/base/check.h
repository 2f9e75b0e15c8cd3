/* Assertions, and the few macros that all modules share. */
#pragma once

#include <stddef.h>

_Noreturn void check_failed(const char *condition, const char *file, int line);

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* For the path of every request, where GCC's own choices cost a third more instructions. With link-time optimisation
   they also hold for callers in other files. */
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define CHECK(condition) (LIKELY(condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

/* CHECK stays on in every build. What would slow each command is checked in debug builds, and compiled in all. */
#ifdef EBB_DEBUG
#define IS_DEBUG_BUILD 1
#else
#define IS_DEBUG_BUILD 0
#endif
#define DEBUG_CHECK(condition) (!IS_DEBUG_BUILD || (condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* `step` is a power of two. */
static inline size_t round_up(size_t size, size_t step) {
    return (size + step - 1) & ~(step - 1);
}
