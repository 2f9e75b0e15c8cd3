#include "reply.h"

#include <inttypes.h>

#include "base/number.h"
#include "failure.h"

static struct slice take_line(struct reply *reply, char kind) {
    REQUIRE(reply->rest.length && reply->rest.data[0] == kind, "Expected a reply of kind %c, but got '%.*s'", kind,
            SHOWN(reply->rest));
    struct slice line = slice_cut(&reply->rest, '\n');
    return (struct slice){line.data + 1, line.length - 2};
}

static int64_t take_number(struct reply *reply, char kind) {
    int64_t number;
    CHECK(number_parse_integer(take_line(reply, kind), &number));
    return number;
}

bool reply_is_error(const struct reply *reply, const char *code) {
    struct slice rest = reply->rest;
    return rest.length && rest.data[0] == '-' &&
           slice_starts_with((struct slice){rest.data + 1, rest.length - 1}, slice_of(code));
}

bool reply_is_null(const struct reply *reply) {
    return slice_starts_with(reply->rest, SLICE("$-1")) || slice_starts_with(reply->rest, SLICE("*-1"));
}

int64_t take_integer(struct reply *reply) {
    return take_number(reply, ':');
}

size_t take_array(struct reply *reply) {
    return (size_t)take_number(reply, '*');
}

struct slice take_bulk(struct reply *reply) {
    int64_t length = take_number(reply, '$');
    REQUIRE(length >= 0, "Expected a string, but got null");
    struct slice bulk = {reply->rest.data, (size_t)length};
    CHECK(bulk.length + 2 <= reply->rest.length);
    reply->rest = (struct slice){bulk.data + bulk.length + 2, reply->rest.length - bulk.length - 2};
    return bulk;
}

void expect_status(struct reply *reply, const char *status) {
    struct slice line = take_line(reply, '+');
    REQUIRE(slice_equal(line, slice_of(status)), "Expected %s, but got %.*s", status, SHOWN(line));
}

void expect_error(struct reply *reply, const char *code) {
    REQUIRE(reply_is_error(reply, code), "Expected the error %s, but got '%.*s'", code, SHOWN(reply->rest));
    take_line(reply, '-');
}

void expect_integer(struct reply *reply, int64_t expected) {
    int64_t number = take_integer(reply);
    REQUIRE(number == expected, "Expected %" PRId64 ", but got %" PRId64, expected, number);
}

void expect_count(struct reply *reply, size_t expected) {
    expect_integer(reply, (int64_t)expected);
}

void expect_array(struct reply *reply, size_t expected) {
    size_t count = take_array(reply);
    REQUIRE(count == expected, "Expected an array of %zu, but got one of %zu", expected, count);
}

void expect_bulk(struct reply *reply, struct slice expected) {
    struct slice bulk = take_bulk(reply);
    REQUIRE(slice_equal(bulk, expected), "Expected the %zu bytes '%.*s', but got the %zu bytes '%.*s'", expected.length,
            SHOWN(expected), bulk.length, SHOWN(bulk));
}

void expect_bulk_integer(struct reply *reply, int64_t expected) {
    char digits[NUMBER_INTEGER_SIZE];
    expect_bulk(reply, number_format_integer(digits, expected));
}

void expect_null(struct reply *reply) {
    REQUIRE(reply_is_null(reply), "Expected null, but got '%.*s'", SHOWN(reply->rest));
    slice_cut(&reply->rest, '\n');
}

void expect_end(const struct reply *reply) {
    REQUIRE(!reply->rest.length, "The reply goes on with '%.*s'", SHOWN(reply->rest));
}
