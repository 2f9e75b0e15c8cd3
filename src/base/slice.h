/* A borrowed run of bytes. It is not terminated, may hold any byte, and `data` is never NULL unless a call says so. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

struct slice {
    const char *data;
    size_t length;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})

static inline struct slice slice_of(const char *text) {
    return (struct slice){text, strlen(text)};
}

static inline bool slice_equal(struct slice a, struct slice b) {
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

/* Compares the first and the last `size` bytes. */
static inline bool slice_ends_equal(struct slice a, struct slice b, size_t size) {
    return memcmp(a.data, b.data, size) == 0 && memcmp(a.data + a.length - size, b.data + a.length - size, size) == 0;
}

/* As slice_equal, with more code and no call for up to 32 bytes. */
static inline __attribute__((always_inline)) bool slice_equal_inline(struct slice a, struct slice b) {
    if (a.length != b.length)
        return false;
    if (a.length >= 8)
        return a.length <= 16   ? slice_ends_equal(a, b, 8)
               : a.length <= 32 ? slice_ends_equal(a, b, 16)
                                : slice_equal(a, b);
    if (a.length >= 4)
        return slice_ends_equal(a, b, 4);
    return a.length >= 2 ? slice_ends_equal(a, b, 2) : !a.length || a.data[0] == b.data[0];
}

static inline bool slice_starts_with(struct slice slice, struct slice prefix) {
    return slice.length >= prefix.length && memcmp(slice.data, prefix.data, prefix.length) == 0;
}

/* Orders by bytes; a prefix comes first. */
static inline int slice_compare(struct slice a, struct slice b) {
    int order = memcmp(a.data, b.data, a.length < b.length ? a.length : b.length);
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

/* Cuts the text before the first `separator` off `rest`, or all of it, and drops the separator. */
static inline struct slice slice_cut(struct slice *rest, char separator) {
    const char *found = memchr(rest->data, separator, rest->length);
    struct slice head = {rest->data, found ? (size_t)(found - rest->data) : rest->length};
    size_t taken = head.length + (found != NULL);
    *rest = (struct slice){rest->data + taken, rest->length - taken};
    return head;
}

/* Whether the slice is `word`, which is written in lower case, in any letter case. */
static inline bool slice_is(struct slice slice, const char *word) {
    size_t length = strlen(word);
    if (slice.length != length)
        return false;
    for (size_t i = 0; i < length; i++) {
        char letter = slice.data[i];
        if ((letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter) != word[i])
            return false;
    }
    return true;
}
