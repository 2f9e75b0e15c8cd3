#include "persistence/aof/reader.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    DIGITS_MAX = 10
};

static uint64_t bytes_left(const struct aof_reader *reader) {
    return reader->input.failed ? 0 : reader->input.size - rdb_input_offset(&reader->input);
}

/* EOF at the end. Unlike an image, a log may end anywhere without its input failing. */
static inline int next_byte(struct aof_reader *reader) {
    if (LIKELY(reader->input.at < reader->input.end))
        return *reader->input.at++;
    return bytes_left(reader) ? (int)rdb_read_byte(&reader->input) : EOF;
}

/* After a power cut a file can have its length without its last data, which then reads as zeros. */
static enum aof_reading judge_unexpected(struct aof_reader *reader, int byte) {
    while (byte == 0)
        byte = next_byte(reader);
    return byte == EOF ? AOF_TORN : AOF_DAMAGED;
}

static inline enum aof_reading expect(struct aof_reader *reader, char wanted) {
    int byte = next_byte(reader);
    return LIKELY(byte == wanted) ? AOF_COMMAND : judge_unexpected(reader, byte);
}

static inline enum aof_reading read_number_line(struct aof_reader *reader, uint64_t *number) {
    int byte, digits = 0;
    for (*number = 0; (byte = next_byte(reader)) >= '0' && byte <= '9' && digits < DIGITS_MAX; digits++)
        *number = *number * 10 + (uint64_t)(byte - '0');
    return byte == '\r' && digits ? expect(reader, '\n') : judge_unexpected(reader, byte);
}

/* A small argument is copied to `bytes`, which may yet move, so its slice has no address until the command is whole. */
static void keep_argument(struct aof_reader *reader, uint64_t length) {
    struct slice argument = rdb_read_raw(&reader->input, &reader->string, length);
    if (!reader->string.blob) {
        buffer_append(&reader->bytes, argument.data, argument.length);
        argument.data = NULL;
    } else {
        argument = blob_slice(reader->string.blob);
        reader->string.blob = NULL;
    }
    buffer_append(&reader->arguments, &argument, sizeof argument);
}

static enum aof_reading read_argument(struct aof_reader *reader, bool keep) {
    uint64_t length = 0;
    enum aof_reading reading = expect(reader, '$');
    if (reading == AOF_COMMAND)
        reading = read_number_line(reader, &length);
    if (reading != AOF_COMMAND)
        return reading;
    if (length > bytes_left(reader))
        return AOF_TORN;
    if (keep)
        keep_argument(reader, length);
    else
        rdb_skip_bytes(&reader->input, length);
    reading = expect(reader, '\r');
    return reading == AOF_COMMAND ? expect(reader, '\n') : reading;
}

/* Starts after the '*'. */
static enum aof_reading read_command(struct aof_reader *reader, bool keep) {
    uint64_t count;
    enum aof_reading reading = read_number_line(reader, &count);
    if (reading == AOF_COMMAND && !count)
        return AOF_DAMAGED;
    for (; count && reading == AOF_COMMAND; count--)
        reading = read_argument(reader, keep);
    return reading;
}

/* A length that runs past the end is a torn write, unless it is a lie: then whole commands follow it, to the end. */
static bool ends_with_a_command(struct aof_reader *reader) {
    for (int byte, previous = 0; (byte = next_byte(reader)) != EOF; previous = byte) {
        if (previous != '\n' || byte != '*' || read_command(reader, false) != AOF_COMMAND)
            continue;
        if (!bytes_left(reader))
            return true;
        byte = '\n';
    }
    return false;
}

static struct slice *arguments_of(const struct aof_reader *reader, size_t *count) {
    *count = reader->arguments.length / sizeof(struct slice);
    return (struct slice *)(void *)reader->arguments.data;
}

static void drop_arguments(struct aof_reader *reader) {
    struct memory *memory = reader->arguments.memory = reader->bytes.memory = reader->input.memory;
    size_t count;
    const struct slice *arguments = arguments_of(reader, &count);
    for (size_t i = 0; i < count; i++) {
        if (arguments[i].length >= BLOB_MIN_BYTES)
            blob_release(memory, blob_behind(memory, arguments[i]));
    }
    reader->arguments.length = reader->bytes.length = 0;
}

static const struct slice *place_arguments(struct aof_reader *reader, size_t *count) {
    struct slice *arguments = arguments_of(reader, count);
    const char *at = buffer_slice(&reader->bytes).data;
    for (size_t i = 0; i < *count; i++) {
        if (!arguments[i].data) {
            arguments[i].data = at;
            at += arguments[i].length;
        }
    }
    return arguments;
}

static enum aof_reading read_next(struct aof_reader *reader) {
    for (;;) {
        reader->command_offset = rdb_input_offset(&reader->input);
        int byte = next_byte(reader);
        if (byte == '*')
            return read_command(reader, true);
        if (byte != '#')
            return byte == EOF ? AOF_END : judge_unexpected(reader, byte);
        /* An annotation, such as Redis's timestamps. */
        while (byte != '\n') {
            if ((byte = next_byte(reader)) == EOF)
                return AOF_TORN;
        }
    }
}

enum aof_reading aof_reader_next(struct aof_reader *reader, const struct slice **argv, size_t *argc) {
    drop_arguments(reader);
    enum aof_reading reading = read_next(reader);
    if (reading == AOF_DAMAGED && !reader->input.failed)
        text_printf(reader->input.error, "at offset %" PRIu64 ": the command that starts here is damaged",
                    reader->command_offset);
    if (reading == AOF_TORN && ends_with_a_command(reader) && !reader->input.failed) {
        text_printf(reader->input.error,
                    "at offset %" PRIu64 ": a length in this command runs past the end, over other commands",
                    reader->command_offset);
        return AOF_DAMAGED;
    }
    *argv = place_arguments(reader, argc);
    return reader->input.failed ? AOF_DAMAGED : reading;
}

void aof_reader_close(struct aof_reader *reader) {
    drop_arguments(reader);
    buffer_free(&reader->arguments);
    buffer_free(&reader->bytes);
    rdb_string_free(&reader->input, &reader->string);
    rdb_input_close(&reader->input);
}
