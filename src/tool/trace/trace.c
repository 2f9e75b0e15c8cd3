#include "tool/trace/trace.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tool/trace/csv.h"
#include "tool/trace/fields.h"
#include "tool/trace/monitor.h"

/* How many lines that are not blank are looked at to tell the format. A table's title may take up all but one. */
enum {
    HEAD_LINES = 16
};

struct trace_reader {
    enum trace_format format;
    trace_visitor *visit;
    void *context;
    struct text partial_line;
    bool after_carriage_return;
    uint64_t line_number;
    bool has_begun; /* the format is settled, and the head has been passed on */
    struct held_line {
        struct text text;
        uint64_t number;
    } head[HEAD_LINES];
    size_t head_count;
    struct csv csv;
    struct monitor_parser *monitor;
};

struct trace_reader *trace_reader_create(enum trace_format format, trace_visitor *visit, void *context) {
    struct trace_reader *reader = malloc(sizeof *reader);
    CHECK(reader);
    *reader = (struct trace_reader){.format = format, .visit = visit, .context = context, .line_number = 1};
    return reader;
}

void trace_reader_destroy(struct trace_reader *reader) {
    text_free(&reader->partial_line);
    for (size_t i = 0; i < reader->head_count; i++)
        text_free(&reader->head[i].text);
    csv_free(&reader->csv);
    if (reader->monitor)
        monitor_destroy(reader->monitor);
    free(reader);
}

static bool fail_at(uint64_t line_number, struct text *error, struct text *cause) {
    text_printf(error, "line %" PRIu64 ": ", line_number);
    text_append(error, text_slice(cause));
    text_free(cause);
    return false;
}

static bool fail_because(uint64_t line_number, struct text *error, const char *cause) {
    return text_fail(error, "line %" PRIu64 ": %s", line_number, cause);
}

static bool read_line(struct trace_reader *reader, struct slice line, uint64_t number, struct text *error) {
    struct text cause = {0};
    if (reader->format == TRACE_CSV)
        return csv_read_line(&reader->csv, line, number, reader->visit, reader->context, &cause) ||
               fail_at(reader->csv.row_line_number, error, &cause);
    line = field_trim(line);
    if (!line.length)
        return true;
    if (reader->format == TRACE_MONITOR)
        return monitor_read_line(reader->monitor, line, reader->visit, reader->context, &cause) ||
               fail_at(number, error, &cause);
    reader->visit(reader->context,
                  &(struct trace_request){TRACE_READ, 0, line, TRACE_UNKNOWN, TRACE_UNKNOWN, TRACE_UNKNOWN});
    return true;
}

static bool looks_like_a_table(const struct trace_reader *reader) {
    size_t delimited = 0;
    for (size_t i = 0; i < reader->head_count; i++)
        delimited += strpbrk(reader->head[i].text.data, CSV_DELIMITERS) != NULL;
    return delimited > reader->head_count / 2;
}

/* With no header and no command in the head, it is a list of keys unless something speaks against that. */
static bool begin_keys(struct trace_reader *reader, struct text *error) {
    if (reader->head_count && reader->format == TRACE_MONITOR && !slice_is(text_slice(&reader->head[0].text), "ok"))
        return fail_because(reader->head[0].number, error, "this is not a line of 'redis-cli monitor'");
    if (reader->head_count && reader->format == TRACE_CSV)
        return fail_because(reader->head[0].number, error, "expected a header with a column named 'key'");
    if (reader->format != TRACE_DETECT)
        return true;
    if (looks_like_a_table(reader))
        return fail_because(reader->head[0].number, error,
                            "this looks like a table, but no header has a column named 'key'; add one, or pass "
                            "'--input keys' if each whole line is a key");
    reader->format = TRACE_KEYS;
    for (size_t i = 0; i < reader->head_count; i++) {
        if (!read_line(reader, text_slice(&reader->head[i].text), reader->head[i].number, error))
            return false;
    }
    return true;
}

/* What comes before a header or the first command is a title, a prompt or the server's "OK". */
static bool read_head_line(struct trace_reader *reader, struct slice line, struct text *error) {
    if (csv_is_blank(line))
        return true;
    struct text cause = {0};
    if (reader->format != TRACE_CSV && monitor_is_command(field_trim(line))) {
        if (!(reader->monitor = monitor_create()))
            return fail_because(reader->line_number, error, "there is no memory for the table of commands");
        reader->format = TRACE_MONITOR;
        reader->has_begun = true;
        return read_line(reader, line, reader->line_number, error);
    }
    if (reader->format != TRACE_MONITOR && csv_find_header(&reader->csv, line)) {
        if (reader->format == TRACE_DETECT && reader->head_count && reader->csv.column_count == 1)
            return fail_because(reader->line_number, error,
                                "this may be a header or a key; pass '--input csv' or '--input keys'");
        reader->format = TRACE_CSV;
        reader->has_begun = true;
        return csv_read_header(&reader->csv, &cause) || fail_at(reader->line_number, error, &cause);
    }
    struct held_line *held = &reader->head[reader->head_count++];
    held->number = reader->line_number;
    text_append(&held->text, field_trim(line));
    if (reader->head_count < HEAD_LINES)
        return true;
    if (reader->format == TRACE_MONITOR)
        return fail_because(reader->line_number, error, "this is not a line of 'redis-cli monitor'");
    reader->has_begun = true;
    return begin_keys(reader, error);
}

static bool take_line(struct trace_reader *reader, struct slice line, struct text *error) {
    /* Also where files were joined. */
    if (line.length >= 3 && memcmp(line.data, "\xef\xbb\xbf", 3) == 0)
        line = (struct slice){line.data + 3, line.length - 3};
    bool is_good = reader->has_begun || reader->format == TRACE_KEYS
                       ? read_line(reader, line, reader->line_number, error)
                       : read_head_line(reader, line, error);
    reader->line_number++;
    reader->partial_line.length = 0;
    return is_good;
}

bool trace_reader_feed(struct trace_reader *reader, struct slice bytes, struct text *error) {
    for (const char *at = bytes.data, *end = at + bytes.length; at < end;) {
        at += reader->after_carriage_return && *at == '\n';
        reader->after_carriage_return = false;
        struct slice line = {at, 0};
        while (at < end && *at != '\n' && *at != '\r' && *at != '\0')
            at++;
        line.length = (size_t)(at - line.data);
        if (reader->partial_line.length + line.length > TRACE_LINE_MAX_BYTES)
            return fail_because(reader->line_number, error, "it is longer than 64 MiB");
        if (at == end || reader->partial_line.length) {
            text_append(&reader->partial_line, line);
            line = text_slice(&reader->partial_line);
        }
        if (at == end)
            break;
        if (*at == '\0')
            return fail_because(reader->line_number, error,
                                "it has a NUL byte; a trace is text in UTF-8, or in UTF-16 with a byte-order mark");
        reader->after_carriage_return = *at++ == '\r';
        if (!take_line(reader, line, error))
            return false;
    }
    return true;
}

bool trace_reader_finish(struct trace_reader *reader, struct text *error) {
    struct slice line = text_slice(&reader->partial_line);
    /* A capture that was interrupted ends in the middle of a command. */
    bool is_cut_short = reader->monitor && !monitor_is_whole(field_trim(line));
    if (line.length && !is_cut_short && !take_line(reader, line, error))
        return false;
    if (reader->has_begun && reader->csv.in_quotes)
        return fail_because(reader->csv.row_line_number, error, "a quotation mark is never closed");
    return reader->has_begun || begin_keys(reader, error);
}
