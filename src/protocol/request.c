#include "protocol/request.h"

#include <endian.h>

#include "memory/blob.h"
#include "protocol/header.h"

enum {
    CRLF = '\r' | '\n' << 8,
    SHORTEST_HEADER_BYTES = 4,
    /* Longer lengths are left to the assembler, which knows the limits. The least of those is a megabyte. */
    LENGTH_DIGITS_MAX = 6
};

static inline bool is_line_end(const char *at) {
    return memcmp(at, "\r\n", 2) == 0;
}

/* Returns what follows the header, or NULL. */
static inline const char *parse_any_header(const char *at, const char *end, char marker, size_t *number) {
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

/* Nearly every header has one or two digits, and those are told from one load. Eight bytes must be there. */
static inline const char *parse_short_header(const char *at, char marker, size_t *number) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    word = le64toh(word) ^ (unsigned char)marker;
    size_t first = (word >> 8 & 0xff) - '0', second = (word >> 16 & 0xff) - '0';
    if ((word & 0xffff00ff) == (uint64_t)CRLF << 16 && first <= 9) {
        *number = first;
        return at + 4;
    }
    if ((word & 0xffff0000ff) == (uint64_t)CRLF << 24 && first - 1 <= 8 && second <= 9) {
        *number = first * 10 + second;
        return at + 5;
    }
    return NULL;
}

static inline const char *parse_header(const char *at, const char *end, char marker, size_t *number) {
    const char *after = LIKELY(end - at >= (ptrdiff_t)sizeof(uint64_t)) ? parse_short_header(at, marker, number) : NULL;
    return LIKELY(after) ? after : parse_any_header(at, end, marker, number);
}

size_t request_parse(struct slice input, struct slice *argv, size_t limit, size_t *argc) {
    const char *end = input.data + input.length;
    size_t count, length;
    const char *at = parse_header(input.data, end, '*', &count);
    if (!at || !count || count > limit)
        return 0;
    for (size_t i = 0; i < count; i++) {
        at = parse_header(at, end, '$', &length);
        if (!at || (size_t)(end - at) < length + 2 || !is_line_end(at + length))
            return 0;
        argv[i] = (struct slice){at, length};
        at += length + 2;
    }
    *argc = count;
    return (size_t)(at - input.data);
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
