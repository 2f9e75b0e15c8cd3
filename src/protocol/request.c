#include "protocol/request.h"

#include <endian.h>

#include "memory/blob.h"
#include "protocol/header.h"

enum {
    SHORTEST_HEADER_BYTES = 4,
    /* Longer lengths are left to the assembler, which knows the limits. The least of those is a megabyte. */
    LENGTH_DIGITS_MAX = 6
};

static inline bool is_line_end(const char *at) {
    return memcmp(at, "\r\n", 2) == 0;
}

/* Returns what follows the header, or NULL. */
static NEVER_INLINE const char *parse_header(const char *at, const char *end, char marker, size_t *number) {
    if (end - at < SHORTEST_HEADER_BYTES || at[0] != marker)
        return NULL;
    size_t value = (unsigned char)(at[1] - '0');
    if (value > 9)
        return NULL;
    const char *last = at + MIN(end - at - 2, LENGTH_DIGITS_MAX + 1);
    for (at += 2; !is_line_end(at); at++) {
        size_t digit = (unsigned char)(*at - '0');
        if (digit > 9 || !value || at == last)
            return NULL;
        value = value * 10 + digit;
    }
    *number = value;
    return at + 2;
}

static inline uint64_t load_word(const char *at, size_t size) {
    uint64_t word = 0;
    memcpy(&word, at, size);
    return le64toh(word);
}

/* Compares the start of `word` with a pattern that has zeros for digits from `digits_at` on. The lowest bytes of the
   result are the digits' values, and all others are 0 if the rest is the same. */
static inline uint64_t match(uint64_t word, const char *padded, unsigned size, unsigned digits_at) {
    unsigned unused_bits = 64 - 8 * size, turn = unused_bits + 8 * digits_at;
    uint64_t difference = (word ^ load_word(padded, sizeof word)) << unused_bits;
    return difference >> turn | difference << (64 - turn);
}

#define MATCH(word, pattern, digits_at) match(word, pattern "    ", sizeof(pattern) - 1, digits_at)

/* Takes the end of a line and a header of up to three digits after it from one load, and returns their size or 0. */
static inline size_t parse_short_length(uint64_t word, size_t *length) {
    uint64_t digits = MATCH(word, "\r\n$0\r\n", 3);
    *length = digits;
    if (digits <= 9)
        return 6;
    digits = MATCH(word, "\r\n$00\r\n", 3);
    size_t first = digits & 0xff, second = digits >> 8;
    *length = first * 10 + second;
    if (UNLIKELY(first - 1 > 8))
        return 0;
    if (LIKELY(second <= 9))
        return 7;
    digits = MATCH(word, "\r\n$000\r\n", 3);
    second = digits >> 8 & 0xff;
    *length = first * 100 + second * 10 + (digits >> 16);
    return second <= 9 && digits >> 16 <= 9 ? 8 : 0;
}

static inline bool has_line_end(struct slice input, size_t at) {
    return at + 2 <= input.length && is_line_end(input.data + at);
}

size_t request_parse(struct slice input, struct slice *argv, size_t limit, size_t *argc) {
    const char *end = input.data + input.length;
    if (input.length < SHORTEST_HEADER_BYTES)
        return 0;
    /* `at` stays on the end of a line, which is checked with the header that follows it. */
    size_t at = 2, count = MATCH(load_word(input.data, SHORTEST_HEADER_BYTES), "*0\r\n", 1), number;
    if (UNLIKELY(count > 9)) {
        const char *after = parse_header(input.data, end, '*', &number);
        if (!after)
            return 0;
        at = (size_t)(after - input.data) - 2;
        count = number;
    }
    if (!count || count > limit)
        return 0;
    for (const struct slice *argv_end = argv + count; argv < argv_end; argv++) {
        size_t length;
        size_t size = LIKELY(at + 8 <= input.length) ? parse_short_length(load_word(input.data + at, 8), &length) : 0;
        if (UNLIKELY(!size)) {
            const char *after = has_line_end(input, at) ? parse_header(input.data + at + 2, end, '$', &number) : NULL;
            if (!after)
                return 0;
            size = (size_t)(after - input.data) - at;
            length = number;
        }
        *argv = (struct slice){input.data + at + size, length};
        at += size + length;
    }
    *argc = count;
    return has_line_end(input, at) ? at + 2 : 0;
}

struct request *request_copy_as(struct memory *memory, enum memory_kind kind, const struct slice *argv, size_t argc) {
    size_t size = sizeof(struct request) + argc * sizeof *argv;
    for (size_t i = 0; i < argc; i++)
        size += blob_behind(memory, argv[i]) ? 0 : argv[i].length;
    struct request *request = memory_allocate(memory, kind, size);
    struct slice *copies = (struct slice *)(request + 1);
    char *bytes = (char *)(copies + argc);
    for (size_t i = 0; i < argc; i++) {
        if (blob_behind(memory, argv[i])) {
            copies[i] = blob_slice(blob_from(memory, argv[i]));
        } else {
            copies[i] = (struct slice){bytes, argv[i].length};
            bytes = mempcpy(bytes, argv[i].data, argv[i].length);
        }
    }
    *request = (struct request){.argv = copies, .argc = argc};
    return request;
}

void request_free(struct memory *memory, struct request *request) {
    for (size_t i = 0; i < request->argc; i++) {
        struct blob *blob = blob_behind(memory, request->argv[i]);
        if (blob)
            blob_release(memory, blob);
    }
    memory_free(memory, request);
}

void request_encode(struct buffer *to, const struct slice *argv, size_t argc) {
    size_t most_bytes = HEADER_MAX_BYTES;
    for (size_t i = 0; i < argc; i++)
        most_bytes += HEADER_MAX_BYTES + argv[i].length + 2;
    char *at = header_write(buffer_extend(to, most_bytes), '*', (int64_t)argc);
    for (size_t i = 0; i < argc; i++) {
        at = header_write(at, '$', (int64_t)argv[i].length);
        at = header_end_line(mempcpy(at, argv[i].data, argv[i].length));
    }
    to->length = (size_t)(at - to->data);
}
