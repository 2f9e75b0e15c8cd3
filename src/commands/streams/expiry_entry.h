/* What an expiry stream says of a key or a field that has gone. */
#pragma once

#include "keyspace/rules/departures.h"

/* Appends a word: its length, and its bytes. */
void expiry_entry_put_word(struct buffer *to, struct slice word);
/* Reads one, and moves `at` past it. */
struct slice expiry_entry_take_word(const char **at);

struct expiry_entry_result {
    size_t word_count;
    bool omits_value;
};

/* Appends the entry's names and values as words. The first two are "key" and the key. */
struct expiry_entry_result expiry_entry_write(struct buffer *to, struct keyspace *keyspace,
                                              const struct departure *departure, size_t value_max_bytes);
