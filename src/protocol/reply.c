#include "protocol/reply.h"

#include "protocol/header.h"

_Static_assert((int)HEADER_MAX_BYTES <= (int)OUTPUT_MARK_BYTES, "a mark holds any header");

static inline void put(struct output *output, struct slice short_text) {
    memcpy(output_reserve(output, short_text.length), short_text.data, short_text.length);
    output->cursor += short_text.length;
}

static void put_header(struct output *output, char marker, int64_t number) {
    output->cursor = header_write(output_reserve(output, HEADER_MAX_BYTES), marker, number);
}

static void put_line(struct output *output, char marker, struct slice line) {
    put(output, (struct slice){&marker, 1});
    for (size_t i = 0; i < line.length; i++) {
        bool is_break = line.data[i] == '\r' || line.data[i] == '\n';
        put(output, (struct slice){is_break ? " " : &line.data[i], 1});
    }
    put(output, SLICE("\r\n"));
}

void reply_ok(struct output *output) {
    put(output, SLICE("+OK\r\n"));
}

void reply_status(struct output *output, struct slice status) {
    put_line(output, '+', status);
}

void reply_error(struct output *output, struct slice message) {
    put_line(output, '-', message);
}

void reply_integer(struct output *output, int64_t value) {
    put_header(output, ':', value);
}

void reply_bulk(struct output *output, struct slice bytes) {
    char *at = header_write(output_reserve(output, HEADER_MAX_BYTES), '$', (int64_t)bytes.length);
    if (LIKELY((size_t)(output->end - at) >= bytes.length + 2)) {
        output->cursor = header_end_line(at + bytes.length);
        memcpy(at, bytes.data, bytes.length);
        return;
    }
    output->cursor = at;
    output_append(output, bytes);
    put(output, SLICE("\r\n"));
}

void reply_bulk_text(struct output *output, const char *text) {
    reply_bulk(output, slice_of(text));
}

void reply_bulk_integer(struct output *output, int64_t value) {
    char digits[NUMBER_INTEGER_SIZE];
    reply_bulk(output, number_format_integer(digits, value));
}

void reply_double(struct output *output, double value) {
    char digits[NUMBER_DOUBLE_SIZE];
    struct slice text = number_format_double(digits, value);
    if (output->protocol == 2)
        reply_bulk(output, text);
    else
        put_line(output, ',', text);
}

void reply_long_double(struct output *output, long double value) {
    char digits[NUMBER_LONG_DOUBLE_SIZE];
    struct slice text = number_format_long_double(digits, value);
    if (output->protocol == 2) {
        reply_bulk(output, text);
        return;
    }
    output_append(output, SLICE(","));
    output_append(output, text);
    output_append(output, SLICE("\r\n"));
}

void reply_bool(struct output *output, bool value) {
    if (output->protocol == 2)
        reply_integer(output, value);
    else
        put(output, value ? SLICE("#t\r\n") : SLICE("#f\r\n"));
}

void reply_verbatim(struct output *output, struct slice text) {
    if (output->protocol == 2) {
        reply_bulk(output, text);
        return;
    }
    struct slice format = SLICE("txt:");
    put_header(output, '=', (int64_t)(format.length + text.length));
    put(output, format);
    output_append(output, text);
    put(output, SLICE("\r\n"));
}

void reply_null(struct output *output) {
    put(output, output->protocol == 2 ? SLICE("$-1\r\n") : SLICE("_\r\n"));
}

void reply_null_array(struct output *output) {
    put(output, output->protocol == 2 ? SLICE("*-1\r\n") : SLICE("_\r\n"));
}

static char *write_aggregate(const struct output *output, char *at, char marker, size_t count) {
    if (output->protocol == 2)
        return header_write(at, '*', (int64_t)(marker == '%' ? 2 * count : count));
    return header_write(at, marker, (int64_t)count);
}

static void put_aggregate(struct output *output, char marker, size_t count) {
    output->cursor = write_aggregate(output, output_reserve(output, HEADER_MAX_BYTES), marker, count);
}

static void fill_aggregate(struct output *output, struct output_mark mark, char marker, size_t count) {
    char header[HEADER_MAX_BYTES];
    output_fill_mark(output, mark,
                     (struct slice){header, (size_t)(write_aggregate(output, header, marker, count) - header)});
}

void reply_array(struct output *output, size_t count) {
    put_aggregate(output, '*', count);
}

void reply_map(struct output *output, size_t pairs) {
    put_aggregate(output, '%', pairs);
}

void reply_set(struct output *output, size_t count) {
    put_aggregate(output, '~', count);
}

void reply_push(struct output *output, size_t count) {
    put_aggregate(output, '>', count);
}

void reply_array_at(struct output *output, struct output_mark mark, size_t count) {
    fill_aggregate(output, mark, '*', count);
}

void reply_map_at(struct output *output, struct output_mark mark, size_t pairs) {
    fill_aggregate(output, mark, '%', pairs);
}

void reply_set_at(struct output *output, struct output_mark mark, size_t count) {
    fill_aggregate(output, mark, '~', count);
}
