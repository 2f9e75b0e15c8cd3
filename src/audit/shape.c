#include "audit/shape.h"

#include "audit/finding.h"
#include "base/hashing.h"

enum {
    PARTS_MAX = 3,
    WORD_BYTES_MIN = 3,
    ORDINAL_DIGITS_MAX = 3,
    FORM_BITS = 64,
    NO_WORD_BIT = 1,
    /* Last parts are taken for fixed names, and not for identifiers, when so few recur so often. */
    FIXED_WORDS_MAX = 8,
    FIXED_WORD_KEYS_MIN = 8
};

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_separator(char byte) {
    return byte == ':' || byte == '_' || byte == '-' || byte == '.' || byte == '/' || byte == '|' || byte == '#';
}

static size_t bytes_before_digit(struct slice part) {
    size_t length = 0;
    while (length < part.length && !is_digit(part.data[length]))
        length++;
    return length;
}

/* The length of "key" in "key123", or 0 if the part is not a word and then a number. */
static size_t word_before_number(struct slice part) {
    size_t length = bytes_before_digit(part);
    for (size_t i = length; i < part.length; i++) {
        if (!is_digit(part.data[i]))
            return 0;
    }
    return length < part.length ? length : 0;
}

/* Digits make an identifier, but for a version, as in "app:v2:" and Django's ":1:", and one of a few, as "shop12". */
static bool is_name(struct slice part, bool follows_bare_separator) {
    size_t word = bytes_before_digit(part), digits = part.length - word;
    if (!digits || (follows_bare_separator && part.length == 1))
        return true;
    return digits <= ORDINAL_DIGITS_MAX && word_before_number(part) &&
           (word >= WORD_BYTES_MIN || (word == 1 && part.data[0] == 'v'));
}

/* The prefix's length, if it may have `most_bytes`. */
static size_t measure_prefix(struct slice key, size_t most_bytes) {
    const char *end = key.data + MIN(key.length, most_bytes);
    const char *last = memchr(key.data, ':', (size_t)(end - key.data));
    if (!last) {
        for (last = key.data; last < end && !is_separator(*last);)
            last++;
        size_t word = last == end && key.length <= most_bytes ? word_before_number(key) : 0;
        if (last == end)
            return word >= WORD_BYTES_MIN ? word : 0;
    }
    for (unsigned parts = 1; parts < PARTS_MAX; parts++) {
        const char *next = memchr(last + 1, *last, (size_t)(end - last - 1));
        if (!next || !is_name((struct slice){last + 1, (size_t)(next - last - 1)}, last == key.data))
            break;
        last = next;
    }
    return (size_t)(last + 1 - key.data);
}

struct slice prefix_of_key(struct slice key) {
    return (struct slice){key.data, measure_prefix(key, AUDIT_PREFIX_BYTES)};
}

/* The first part without digits after the identifier that `rest` starts with. */
static struct slice find_tag(struct slice rest) {
    const char *end = rest.data + rest.length;
    for (const char *at = memchr(rest.data, ':', rest.length), *next; at; at = next) {
        next = memchr(at + 1, ':', (size_t)(end - at - 1));
        struct slice part = {at + 1, (size_t)((next ? next : end) - at - 1)};
        if (part.length && part.length + 2 <= AUDIT_TAG_BYTES && bytes_before_digit(part) == part.length)
            return (struct slice){at, 1 + part.length + (next != NULL)};
    }
    return SLICE("");
}

struct key_shape shape_of_key(struct slice key, size_t within_length) {
    struct slice rest = {key.data + within_length, key.length - within_length};
    size_t length = within_length + measure_prefix(rest, AUDIT_PREFIX_BYTES - within_length);
    bool may_have_tag = length && key.data[length - 1] == ':';
    return (struct key_shape){{key.data, length},
                              may_have_tag ? find_tag((struct slice){key.data + length, key.length - length})
                                           : SLICE("")};
}

bool prefix_ends_with_separator(struct slice prefix) {
    return prefix.length && is_separator(prefix.data[prefix.length - 1]);
}

struct slice prefix_first_part(struct slice prefix) {
    if (!prefix_ends_with_separator(prefix))
        return prefix;
    const char *separator = memchr(prefix.data, prefix.data[prefix.length - 1], prefix.length);
    return (struct slice){prefix.data, (size_t)(separator + 1 - prefix.data)};
}

struct slice prefix_without_last_part(struct slice prefix) {
    const char *separator = prefix_ends_with_separator(prefix)
                                ? memrchr(prefix.data, prefix.data[prefix.length - 1], prefix.length - 1)
                                : NULL;
    return (struct slice){prefix.data, separator ? (size_t)(separator + 1 - prefix.data) : 0};
}

/* As "token" and "resetToken" are, and random letters seldom. */
static bool is_word(struct slice part) {
    size_t capitals = 0;
    for (size_t i = 0; i < part.length; i++)
        capitals += part.data[i] >= 'A' && part.data[i] <= 'Z';
    return bytes_before_digit(part) == part.length && (capitals <= 2 || capitals == part.length);
}

struct name_forms name_forms_of(struct slice key) {
    const char *end = key.data + key.length, *last = memchr(key.data, ':', key.length);
    for (const char *at = key.data; !last && at < end; at++)
        last = is_separator(*at) ? at : NULL;
    size_t separators = last != NULL;
    for (const char *next; last && (next = memchr(last + 1, *last, (size_t)(end - last - 1))); last = next)
        separators++;
    struct slice part = last ? (struct slice){last + 1, (size_t)(end - last - 1)} : key;
    bool is_named = part.length <= AUDIT_TAG_BYTES && is_word(part);
    return (struct name_forms){UINT64_C(1) << MIN(separators, FORM_BITS - 1),
                               is_named ? UINT64_C(2) << hashing_of(part, 0) % (FORM_BITS - 1) : NO_WORD_BIT};
}

static bool has_fixed_words(struct name_forms forms, uint64_t count) {
    return (uint64_t)__builtin_popcountll(forms.last_words) <=
           MIN(FIXED_WORDS_MAX, MAX(count / FIXED_WORD_KEYS_MIN, 1));
}

bool name_forms_differ(struct name_forms forms, uint64_t count, struct name_forms others, uint64_t other_count) {
    if (others.part_counts & ~forms.part_counts)
        return true;
    if (has_fixed_words(forms, count))
        return others.last_words & ~forms.last_words;
    return other_count >= FIXED_WORD_KEYS_MIN && has_fixed_words(others, other_count) &&
           !(others.last_words & NO_WORD_BIT);
}

bool name_forms_share_numbered(struct name_forms forms, struct name_forms others, struct slice prefix) {
    return prefix_ends_with_separator(prefix) && forms.part_counts == name_forms_of(prefix).part_counts &&
           forms.last_words == NO_WORD_BIT && others.part_counts & forms.part_counts && others.last_words & NO_WORD_BIT;
}
