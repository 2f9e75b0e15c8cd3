#include "tool/trace/gzip.h"

#include <errno.h>
#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/check.h"

enum {
    BLOCK_BYTES = 64 * KIB
};

struct gzip_reader {
    int descriptor;
    uint64_t offset;
    bool inflates, is_within_member;
    struct inflate_state state;
    uint8_t input[BLOCK_BYTES], output[BLOCK_BYTES];
};

struct gzip_reader *gzip_reader_create(int descriptor) {
    struct gzip_reader *reader = calloc(1, sizeof *reader);
    CHECK(reader);
    reader->descriptor = descriptor;
    isal_inflate_init(&reader->state);
    return reader;
}

void gzip_reader_destroy(struct gzip_reader *reader) {
    free(reader);
}

/* A whole block, unless the file ends: a pipe may give the first bytes one by one. */
static bool fill(struct gzip_reader *reader) {
    size_t length = 0;
    for (ssize_t got = 1; got && length < BLOCK_BYTES; length += (size_t)got) {
        if ((got = read(reader->descriptor, reader->input + length, BLOCK_BYTES - length)) < 0)
            return false;
    }
    reader->inflates |= !reader->offset && length >= 3 && memcmp(reader->input, "\x1f\x8b\x08", 3) == 0;
    reader->offset += length;
    reader->state.next_in = reader->input;
    reader->state.avail_in = (uint32_t)length;
    return true;
}

/* Files that were joined are several members in a row, and a tape's blocks leave zeros after them. */
static const char *inflate_some(struct gzip_reader *reader, struct slice *bytes) {
    struct inflate_state *state = &reader->state;
    for (; !reader->is_within_member && state->avail_in && !*state->next_in; state->avail_in--)
        state->next_in++;
    if (!reader->is_within_member && !state->avail_in)
        return NULL;
    if (!reader->is_within_member)
        isal_inflate_reset(state);
    state->crc_flag = ISAL_GZIP;
    state->next_out = reader->output;
    state->avail_out = BLOCK_BYTES;
    int result = isal_inflate(state);
    reader->is_within_member = state->block_state != ISAL_BLOCK_FINISH;
    *bytes = (struct slice){(const char *)reader->output, BLOCK_BYTES - state->avail_out};
    return result == ISAL_INCORRECT_CHECKSUM ? "its gzip checksum is wrong" : result < 0 ? "it is damaged" : NULL;
}

const char *gzip_reader_next(struct gzip_reader *reader, struct slice *bytes) {
    struct inflate_state *state = &reader->state;
    for (*bytes = SLICE(""); !bytes->length;) {
        if (!state->avail_in && !fill(reader))
            return strerror(errno);
        bool is_at_end = !state->avail_in;
        if (!reader->inflates) {
            *bytes = (struct slice){(const char *)state->next_in, state->avail_in};
            state->avail_in = 0;
            return NULL;
        }
        const char *cause = inflate_some(reader, bytes);
        if (cause || (is_at_end && !bytes->length))
            return cause ? cause : reader->is_within_member ? "it is cut short" : NULL;
    }
    return NULL;
}

uint64_t gzip_reader_offset(const struct gzip_reader *reader) {
    return reader->offset;
}
