/* The fixed vocabulary of members, values and key names. The model holds their numbers in place of their bytes. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

/* The first band is integers, the second short texts, and the rest texts of any size up to 100 KB. */
enum {
    WORD_BAND = 640,
    LONG_WORD_STEP = 64, /* in the last band, its multiples are the long ones */
    WORD_COUNT = 8192,
    NAME_COUNT = 8192
};

struct words {
    struct slice words[WORD_COUNT], names[NAME_COUNT];
};

struct words *words_create(void);
void words_destroy(struct words *words);
/* Both fail for bytes that are not in the vocabulary. */
uint16_t words_number_of_word(const struct words *words, struct slice word);
uint16_t words_number_of_name(const struct words *words, struct slice name);
