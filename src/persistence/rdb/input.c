#include "persistence/rdb/input.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <lzf.h>
#include <unistd.h>

#include "persistence/rdb/format.h"

enum {
    WINDOW_BYTES = 128 * KIB,
    PAYMENT_BYTES = 16 * KIB,
    CACHE_DROP_BYTES = 8 * MIB,
    /* A feed's lengths cannot be checked against what is left. */
    FED_STRING_MAX_BYTES = GIB
};

void rdb_input_open_bytes(struct rdb_input *input, struct slice bytes) {
    input->at = input->unsummed = (const uint8_t *)bytes.data;
    input->end = input->at + bytes.length;
    input->end_offset = input->size = bytes.length;
}

void rdb_input_open_file(struct rdb_input *input, int fd, uint64_t offset, uint64_t size) {
    input->window = memory_allocate(input->memory, MEMORY_BUFFER, WINDOW_BYTES);
    input->at = input->end = input->unsummed = input->window;
    input->fd = fd;
    input->end_offset = offset;
    input->size = size;
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
}

void rdb_input_open_feed(struct rdb_input *input, struct rdb_feed *feed) {
    input->window = memory_allocate(input->memory, MEMORY_BUFFER, WINDOW_BYTES);
    input->at = input->end = input->unsummed = input->window;
    input->feed = feed;
    input->size = INT64_MAX;
}

void rdb_input_close(struct rdb_input *input) {
    memory_free(input->memory, input->window);
}

static size_t in_window(const struct rdb_input *input) {
    return (size_t)(input->end - input->at);
}

uint64_t rdb_input_offset(const struct rdb_input *input) {
    return input->end_offset - in_window(input);
}

uint64_t rdb_input_checksum(struct rdb_input *input) {
    struct slice fresh = {(const char *)input->unsummed, (size_t)(input->at - input->unsummed)};
    input->unsummed = input->at;
    return input->checksum = rdb_checksum(input->checksum, fresh);
}

void rdb_input_fail(struct rdb_input *input, const char *format, ...) {
    if (input->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    text_printf(input->error, "at offset %" PRIu64 ": ", rdb_input_offset(input));
    text_vprintf(input->error, format, arguments);
    va_end(arguments);
    input->failed = true;
    input->at = input->end;
}

static void report_progress(struct rdb_input *input) {
    if (input->host->progress && !input->host->progress(input->host, input->end_offset))
        rdb_input_fail(input, "the load was interrupted");
}

bool rdb_input_afford(struct rdb_input *input, size_t bytes) {
    if (LIKELY(!input->refused_bytes)) {
        size_t due_bytes = input->unpaid_bytes += bytes;
        if (LIKELY(due_bytes < PAYMENT_BYTES))
            return true;
        input->unpaid_bytes = 0;
        /* One window may hold tens of thousands of compressed or tiny elements. */
        report_progress(input);
        if (!input->host->make_room || input->host->make_room(input->host, due_bytes))
            return true;
    }
    input->refused_bytes += bytes + 1;
    return false;
}

static bool has_left(struct rdb_input *input, uint64_t size) {
    uint64_t left = input->size - rdb_input_offset(input);
    if (UNLIKELY(size > left))
        rdb_input_fail(input, "the data ends too soon (%" PRIu64 " bytes are needed and %" PRIu64 " are left)", size,
                       left);
    return !input->failed;
}

static size_t read_more(struct rdb_input *input, uint8_t *to, size_t size) {
    if (input->feed) {
        struct text cause = {0};
        size_t got = input->feed->read(input->feed, to, size, &cause);
        if (!got)
            rdb_input_fail(input, "%s", text_slice(&cause).data);
        text_free(&cause);
        return got;
    }
    ssize_t got = pread(input->fd, to, size, (off_t)input->end_offset);
    if (!got || (got < 0 && errno != EINTR))
        rdb_input_fail(input, "%s", got ? strerror(errno) : "the file has shrunk");
    return (size_t)MAX(got, 0);
}

/* Slides the window on, until it holds `size` unread bytes. */
static bool refill(struct rdb_input *input, size_t size) {
    if (!has_left(input, size))
        return false;
    rdb_input_checksum(input);
    size_t kept = in_window(input);
    memmove(input->window, input->at, kept);
    input->at = input->unsummed = input->window;
    input->end = input->window + kept;
    uint64_t stretch = input->end_offset / CACHE_DROP_BYTES;
    while (!input->failed && in_window(input) < size) {
        size_t wanted = MIN(WINDOW_BYTES - in_window(input), input->size - input->end_offset);
        size_t got = read_more(input, input->window + in_window(input), wanted);
        input->end += got;
        input->end_offset += got;
    }
    /* A container is charged for the page cache. */
    if (!input->feed && input->end_offset / CACHE_DROP_BYTES != stretch)
        posix_fadvise(input->fd, (off_t)(stretch * CACHE_DROP_BYTES), CACHE_DROP_BYTES, POSIX_FADV_DONTNEED);
    report_progress(input);
    return !input->failed;
}

/* At most a window of a file. NULL on failure. */
static inline const uint8_t *take(struct rdb_input *input, size_t size) {
    if (UNLIKELY(in_window(input) < size) && !refill(input, size))
        return NULL;
    input->at += size;
    return input->at - size;
}

const uint8_t *rdb_read_bytes(struct rdb_input *input, size_t size) {
    static const uint8_t zeros[256];
    const uint8_t *bytes = take(input, size);
    return LIKELY(bytes) ? bytes : zeros;
}

unsigned rdb_read_byte(struct rdb_input *input) {
    return *rdb_read_bytes(input, 1);
}

int64_t rdb_read_signed(struct rdb_input *input, size_t size) {
    return rdb_signed_at(rdb_read_bytes(input, size), size);
}

static inline uint64_t finish_length(struct rdb_input *input, unsigned first) {
    if (first < RDB_LENGTH_14)
        return first;
    if (first < RDB_LENGTH_32)
        return (first - RDB_LENGTH_14) << 8 | rdb_read_byte(input);
    if (first == RDB_LENGTH_32)
        return be32toh((uint32_t)rdb_read_signed(input, 4));
    if (first == RDB_LENGTH_64)
        return be64toh((uint64_t)rdb_read_signed(input, 8));
    rdb_input_fail(input, "no length starts with the byte 0x%02x", first);
    return 0;
}

uint64_t rdb_read_length(struct rdb_input *input) {
    return finish_length(input, rdb_read_byte(input));
}

uint64_t rdb_read_count(struct rdb_input *input) {
    uint64_t count = rdb_read_length(input);
    return has_left(input, count) ? count : 0;
}

/* `to` may be NULL. */
static void transfer(struct rdb_input *input, char *to, uint64_t size) {
    while (size && (in_window(input) || refill(input, 1))) {
        size_t part = MIN(size, in_window(input));
        if (to)
            to = mempcpy(to, input->at, part);
        input->at += part;
        size -= part;
    }
}

void rdb_skip_bytes(struct rdb_input *input, uint64_t size) {
    if (has_left(input, size))
        transfer(input, NULL, size);
}

void rdb_skip_string(struct rdb_input *input) {
    unsigned first = rdb_read_byte(input);
    if (first == RDB_STRING_LZF) {
        uint64_t size = rdb_read_length(input);
        rdb_read_length(input);
        rdb_skip_bytes(input, size);
    } else if (first >= RDB_STRING_INT8 && first <= RDB_STRING_INT32) {
        rdb_skip_bytes(input, 1U << (first - RDB_STRING_INT8));
    } else {
        rdb_skip_bytes(input, finish_length(input, first));
    }
}

/* Points the string at `length` bytes of its own, and returns them. NULL when room is refused. */
static char *allocate(struct rdb_input *input, struct rdb_string *string, size_t length) {
    char *bytes;
    if (length < BLOB_MIN_BYTES) {
        string->copy.memory = input->memory;
        string->copy.length = 0;
        bytes = buffer_extend(&string->copy, length);
    } else if (rdb_input_afford(input, length)) {
        string->blob = blob_resize(input->memory, blob_from(input->memory, SLICE("")), length);
        bytes = string->blob->data;
    } else {
        return NULL;
    }
    string->bytes = (struct slice){bytes, length};
    return bytes;
}

static inline void read_plain(struct rdb_input *input, struct rdb_string *string, uint64_t length) {
    if (LIKELY(length < BLOB_MIN_BYTES) || !input->window) {
        const uint8_t *bytes = take(input, length);
        if (bytes)
            string->bytes = (struct slice){(const char *)bytes, length};
        string->is_borrowed = input->window != NULL;
    } else if (input->feed && length > FED_STRING_MAX_BYTES) {
        rdb_input_fail(input, "a string of %" PRIu64 " bytes is too long for a diskless load", length);
    } else if (has_left(input, length)) {
        transfer(input, allocate(input, string, length), length);
    }
}

/* What LZF data says that it unpacks to. An item is a run of up to 32 literals, or a copy of 3 to 264 earlier bytes. */
static uint64_t unpacked_length(struct slice packed) {
    const uint8_t *bytes = (const uint8_t *)packed.data;
    uint64_t length = 0;
    for (size_t at = 0; at + 1 < packed.length;) {
        unsigned control = bytes[at], copied = control >> 5;
        length += !copied ? control + 1 : copied + 2 + (copied == 7 ? bytes[at + 1] : 0);
        at += !copied ? control + 2 : 2 + (copied == 7);
    }
    return length;
}

static void read_compressed(struct rdb_input *input, struct rdb_string *string) {
    uint64_t size = rdb_read_length(input), length = rdb_read_length(input);
    struct rdb_string packed = {.bytes = SLICE("")};
    read_plain(input, &packed, size);
    if (!input->failed && packed.bytes.length == size) {
        bool is_sound = size && size <= UINT32_MAX && length && length <= UINT32_MAX &&
                        (length < BLOB_MIN_BYTES || unpacked_length(packed.bytes) == length);
        char *bytes = is_sound ? allocate(input, string, length) : NULL;
        if (!is_sound ||
            (bytes && lzf_decompress(packed.bytes.data, (unsigned)size, bytes, (unsigned)length) != length))
            rdb_input_fail(input, "a compressed string is damaged");
    }
    rdb_string_free(input, &packed);
}

static inline void reset(struct rdb_input *input, struct rdb_string *string) {
    if (UNLIKELY(string->blob))
        rdb_string_free(input, string);
    string->bytes = SLICE("");
    string->is_borrowed = false;
}

struct slice rdb_read_raw(struct rdb_input *input, struct rdb_string *string, uint64_t length) {
    reset(input, string);
    read_plain(input, string, length);
    return UNLIKELY(input->failed) ? SLICE("") : string->bytes;
}

struct slice rdb_read_string(struct rdb_input *input, struct rdb_string *string) {
    reset(input, string);
    unsigned first = rdb_read_byte(input);
    if (first == RDB_STRING_LZF)
        read_compressed(input, string);
    else if (first >= RDB_STRING_INT8 && first <= RDB_STRING_INT32)
        string->bytes = number_format_integer(string->digits, rdb_read_signed(input, 1U << (first - RDB_STRING_INT8)));
    else
        read_plain(input, string, finish_length(input, first));
    return UNLIKELY(input->failed) ? SLICE("") : string->bytes;
}

struct slice rdb_read_kept_string(struct rdb_input *input, struct rdb_string *string) {
    struct slice bytes = rdb_read_string(input, string);
    if (!string->is_borrowed)
        return bytes;
    string->is_borrowed = false;
    memcpy(allocate(input, string, bytes.length), bytes.data, bytes.length);
    return string->bytes;
}

void rdb_string_free(struct rdb_input *input, struct rdb_string *string) {
    if (string->blob)
        blob_release(input->memory, string->blob);
    string->blob = NULL;
    if (string->copy.data)
        buffer_free(&string->copy);
}
