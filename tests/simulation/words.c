#include "words.h"

#include <stdlib.h>

#include "base/random.h"
#include "base/text.h"
#include "failure.h"

static struct slice spell(struct random *random, const char *prefix, size_t number, size_t padding) {
    struct text text = {0};
    text_printf(&text, "%s%zu", prefix, number);
    /* Few letters compress, and many do not. */
    uint64_t letters = number % 2 ? 2 : 190;
    for (size_t i = 0; i < padding; i++)
        text_append(&text, (struct slice){&(char){(char)('A' + random_below(random, letters))}, 1});
    return text_slice(&text);
}

static size_t word_padding(struct random *random, size_t number) {
    if (number < WORD_BAND)
        return 0;
    if (number < 2 * (size_t)WORD_BAND)
        return 1 + random_below(random, 20);
    if (number % 1024 == 0)
        return 30000 + random_below(random, 70000);
    return 1 + random_below(random, number % LONG_WORD_STEP == 0 ? 6000 : number % 8 == 0 ? 600 : 60);
}

struct words *words_create(void) {
    static const char *const prefixes[] = {"a:", "b:", "c:"};
    struct words *words = malloc(sizeof *words);
    struct random random = {1};
    for (size_t i = 0; i < WORD_COUNT; i++)
        words->words[i] = spell(&random, "", i, word_padding(&random, i));
    for (size_t i = 0; i < NAME_COUNT; i++)
        words->names[i] = spell(&random, prefixes[i % COUNT_OF(prefixes)], i, i % 61 == 60 ? 200 : 0);
    return words;
}

void words_destroy(struct words *words) {
    for (size_t i = 0; i < WORD_COUNT; i++)
        free((char *)words->words[i].data);
    for (size_t i = 0; i < NAME_COUNT; i++)
        free((char *)words->names[i].data);
    free(words);
}

static uint16_t find(const struct slice *table, size_t count, struct slice bytes, size_t digits_at) {
    size_t number = 0;
    for (size_t i = digits_at; i < bytes.length && bytes.data[i] >= '0' && bytes.data[i] <= '9'; i++)
        number = number * 10 + (size_t)(bytes.data[i] - '0');
    REQUIRE(number < count && slice_equal(table[number], bytes), "Nobody wrote the %zu bytes '%.*s'", bytes.length,
            SHOWN(bytes));
    return (uint16_t)number;
}

uint16_t words_number_of_word(const struct words *words, struct slice word) {
    return find(words->words, WORD_COUNT, word, 0);
}

uint16_t words_number_of_name(const struct words *words, struct slice name) {
    return find(words->names, NAME_COUNT, name, strlen("a:"));
}
