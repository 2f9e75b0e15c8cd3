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
