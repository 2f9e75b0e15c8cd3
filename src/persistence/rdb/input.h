/*
 * The lengths and strings of an RDB image or payload, from memory or a file. Nothing in it is trusted: no length is
 * believed beyond the bytes that are left. The first failure sticks, and later reads give zeros and empty strings.
 */
#pragma once

#include "base/number.h"
#include "base/text.h"
#include "memory/blob.h"
#include "memory/buffer.h"

/* An image that arrives as it is read, with no known length. */
struct rdb_feed {
    /* Waits for some bytes, and returns how many it gave. 0 after writing why there are no more. */
    size_t (*read)(struct rdb_feed *feed, void *to, size_t size, struct text *cause);
    /* Told the length of a sound image, beyond which it may have given bytes. False fails the load. */
    bool (*end)(struct rdb_feed *feed, uint64_t image_bytes, struct text *cause);
};

/* Whoever wants the data. Both calls are optional. */
struct rdb_host {
    /* Asked before about `bytes` more are allocated. */
    bool (*make_room)(struct rdb_host *host, size_t bytes);
    /* Told of each window of a file. False stops the load. */
    bool (*progress)(struct rdb_host *host, uint64_t offset);
};

struct rdb_input {
    const uint8_t *at, *end; /* what is unread of the window */
    uint8_t *window;         /* of a file */
    struct memory *memory;
    struct rdb_host *host;
    struct text *error;
    int fd;
    struct rdb_feed *feed; /* in place of `fd` */
    uint64_t end_offset, size;
    uint64_t checksum;
    const uint8_t *unsummed;
    size_t unpaid_bytes;
    /* Not 0 once the host has refused room, until the reader resets it: values are then measured and not kept. */
    uint64_t refused_bytes;
    bool failed;
};

/* A string that was read, and its storage. Start from {0}. */
struct rdb_string {
    struct slice bytes;
    struct buffer copy;
    struct blob *blob;
    bool is_borrowed; /* from the window, so that the next read of any kind may overwrite it */
    char digits[NUMBER_INTEGER_SIZE];
};

/* Set `memory`, `host` and `error` first. A file is read by pread, from `offset` to `size`. */
void rdb_input_open_bytes(struct rdb_input *input, struct slice bytes);
void rdb_input_open_file(struct rdb_input *input, int fd, uint64_t offset, uint64_t size);
void rdb_input_open_feed(struct rdb_input *input, struct rdb_feed *feed);
void rdb_input_close(struct rdb_input *input);
uint64_t rdb_input_offset(const struct rdb_input *input);
/* Of all that has been read. */
uint64_t rdb_input_checksum(struct rdb_input *input);
/* Adds the offset to the message. */
void rdb_input_fail(struct rdb_input *input, const char *format, ...) PRINTF_LIKE(2);
/* Whether `bytes` may be allocated. Small amounts are added up, and asked for together. */
bool rdb_input_afford(struct rdb_input *input, size_t bytes);

/* At most 256 bytes, which last until the next read. */
const uint8_t *rdb_read_bytes(struct rdb_input *input, size_t size);
unsigned rdb_read_byte(struct rdb_input *input);
/* Little-endian. */
int64_t rdb_read_signed(struct rdb_input *input, size_t size);
uint64_t rdb_read_length(struct rdb_input *input);
/* A length that counts items of at least a byte each. */
uint64_t rdb_read_count(struct rdb_input *input);
#define EACH_COUNTED(left, input) for (uint64_t left = rdb_read_count(input); (left) && !(input)->failed; (left)--)
/* A large one is a blob; it is empty if room for it was refused. */
struct slice rdb_read_string(struct rdb_input *input, struct rdb_string *string);
/* The same for `length` bytes as they lie. */
struct slice rdb_read_raw(struct rdb_input *input, struct rdb_string *string, uint64_t length);
/* As rdb_read_string, but lasting until `string` is used again. */
struct slice rdb_read_kept_string(struct rdb_input *input, struct rdb_string *string);
void rdb_skip_bytes(struct rdb_input *input, uint64_t size);
void rdb_skip_string(struct rdb_input *input);
void rdb_string_free(struct rdb_input *input, struct rdb_string *string);
