/* What a key's name says about its kind, where no rule does. Private to keyspace/. */
#pragma once

#include "base/check.h"
#include "base/slice.h"

enum {
    KEY_PREFIX_MAX_BYTES = 32,
    KEY_PREFIX_MAX_PARTS = 2,
    KEY_PREFIX_MIN_LETTERS = 3, /* fewer may be the start of a hexadecimal id */
};

/* "app:user:" of "app:user:17:name": the first parts, short of any that has a digit. "user" of "user17". */
static inline struct slice key_prefix(struct slice key) {
    size_t length = 0, parts = 0;
    for (size_t i = 0; i < MIN(key.length, KEY_PREFIX_MAX_BYTES) && parts < KEY_PREFIX_MAX_PARTS; i++) {
        char byte = key.data[i];
        if (byte >= '0' && byte <= '9')
            return (struct slice){key.data, length || i < KEY_PREFIX_MIN_LETTERS ? length : i};
        if (i && (byte == ':' || byte == '/' || byte == '.' || byte == '-' || byte == '_' || byte == '|')) {
            length = i + 1;
            parts++;
        }
    }
    return (struct slice){key.data, length};
}
