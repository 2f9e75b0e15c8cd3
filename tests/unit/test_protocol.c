#include "base/text.h"
#include "memory/blob.h"
#include "protocol/assembler.h"
#include "protocol/reply.h"
#include "support/engine.h"

static const struct assembler_limits usual_limits = {.bulk_bytes = 512 * MIB, .request_bytes = GIB};
static const char zeros[200000];

static int open_engine(void **state) {
    static struct engine engine;
    engine = engine_open(1);
    *state = &engine;
    return 0;
}

static int close_engine(void **state) {
    engine_close(*state);
    return 0;
}

static struct memory *memory_of(void **state) {
    return ((struct engine *)*state)->memory;
}

static enum assembler_state feed_in_pieces(struct assembler *assembler, struct slice input, size_t piece_bytes,
                                           const struct assembler_limits *limits) {
    enum assembler_state result = ASSEMBLER_HUNGRY;
    for (size_t at = 0; at < input.length && result == ASSEMBLER_HUNGRY; at += piece_bytes) {
        struct slice piece = {input.data + at, MIN(piece_bytes, input.length - at)};
        result = assembler_feed(assembler, &piece, limits);
    }
    return result;
}

static void assert_arguments(const struct slice *argv, size_t argc, const struct slice *expected, size_t count) {
    assert_int_equal(argc, count);
    for (size_t i = 0; i < count; i++)
        assert_true(slice_equal(argv[i], expected[i]));
}

static void test_a_request_is_the_same_however_it_is_cut(void **state) {
    const struct slice sent[] = {SLICE("SET"), SLICE("a\r\nb"), SLICE(""), {zeros, sizeof zeros}, SLICE("end")};
    struct buffer wire = {.memory = memory_of(state)};
    request_encode(&wire, sent, COUNT_OF(sent));
    struct slice argv[8];
    size_t argc;
    assert_int_equal(request_parse(buffer_slice(&wire), argv, COUNT_OF(argv), &argc), wire.length);
    assert_arguments(argv, argc, sent, COUNT_OF(sent));
    for (size_t length = 0; length < wire.length; length++)
        assert_int_equal(request_parse((struct slice){wire.data, length}, argv, COUNT_OF(argv), &argc), 0);
    for (size_t piece_bytes = 1; piece_bytes < 2 * wire.length; piece_bytes *= 3) {
        struct assembler *assembler = assembler_create(wire.memory);
        assert_int_equal(feed_in_pieces(assembler, buffer_slice(&wire), piece_bytes, &usual_limits),
                         ASSEMBLER_COMPLETE);
        struct request *copy = request_copy(wire.memory, assembler_request(assembler)->argv, COUNT_OF(sent));
        assert_ptr_equal(copy->argv[3].data, assembler_request(assembler)->argv[3].data);
        assembler_destroy(assembler);
        assert_arguments(copy->argv, copy->argc, sent, COUNT_OF(sent));
        request_free(wire.memory, copy);
    }
    buffer_free(&wire);
}

static void test_inline_requests_and_empty_ones(void **state) {
    const struct slice expected[] = {SLICE("set"), SLICE("a b"), SLICE("\n")};
    struct assembler *assembler = assembler_create(memory_of(state));
    struct slice input = SLICE("\r\n*0\r\n*-1\r\n  \nset 'a b' \"\\n\"\r\nPING");
    assert_int_equal(assembler_feed(assembler, &input, &usual_limits), ASSEMBLER_COMPLETE);
    assert_arguments(assembler_request(assembler)->argv, assembler_request(assembler)->argc, expected, 3);
    assert_true(slice_equal(input, SLICE("PING")));
    assembler_destroy(assembler);
}

static void test_malformed_requests_get_the_errors_of_redis(void **state) {
    static const char *const cases[][2] = {
        {"*x\r\n", "invalid multibulk length"},
        {"*01\r\n$1\r\na\r\n", "invalid multibulk length"},
        {"*3000000000\r\n", "invalid multibulk length"},
        {"*1\r\nfoo\r\n", "expected '$', got 'f'"},
        {"*1\r\n$-1\r\n", "invalid bulk length"},
        {"*1\r\n$1\na\r\n", "invalid bulk length"},
        {"*1\r\n$536870913\r\n", "invalid bulk length"},
        {"*1\r\n$18446744073709551617\r\na\r\n", "invalid bulk length"},
        {"*1\r\n$1\r\nabc", "invalid CRLF in request"},
        {"set \"a\r\n", "unbalanced quotes in request"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice argv[4];
        size_t argc;
        assert_int_equal(request_parse(slice_of(cases[i][0]), argv, COUNT_OF(argv), &argc), 0);
        struct assembler *assembler = assembler_create(memory_of(state));
        assert_int_equal(feed_in_pieces(assembler, slice_of(cases[i][0]), 2, &usual_limits), ASSEMBLER_MALFORMED);
        assert_string_equal(assembler_error(assembler) + strlen("ERR Protocol error: "), cases[i][1]);
        assembler_destroy(assembler);
    }
}

static void test_no_changed_byte_is_parsed_as_something_that_it_does_not_spell(void **state) {
    const struct slice sent[] = {{zeros, 9},   {zeros, 10},   {zeros, 0}, {zeros, 99},
                                 {zeros, 100}, {zeros, 1000}, {zeros, 1}};
    struct buffer wire = {.memory = memory_of(state)}, again = wire;
    request_encode(&wire, sent, COUNT_OF(sent));
    for (size_t at = 0; at < wire.length; at++) {
        bool is_content = !wire.data[at];
        for (int turn = 0; turn < 256; turn++) {
            struct slice argv[16];
            size_t argc;
            wire.data[at] = (char)(wire.data[at] + 1);
            size_t size = request_parse(buffer_slice(&wire), argv, COUNT_OF(argv), &argc);
            assert_true(size == wire.length || !(is_content || turn == 255));
            if (!size)
                continue;
            again.length = 0;
            request_encode(&again, argv, argc);
            assert_true(slice_equal(buffer_slice(&again), (struct slice){wire.data, size}));
        }
    }
    buffer_free(&wire);
    buffer_free(&again);
}

static void test_a_declared_length_takes_no_memory(void **state) {
    size_t before = memory_used(memory_of(state));
    struct assembler *assembler = assembler_create(memory_of(state));
    struct slice input = SLICE("*2000000000\r\n$500000000\r\nab");
    assert_int_equal(assembler_feed(assembler, &input, &usual_limits), ASSEMBLER_HUNGRY);
    assert_in_range(memory_used(memory_of(state)) - before, 0, 16 * KIB);
    assembler_destroy(assembler);
}

static enum growth_answer admit_nothing(void *context, const struct request_growth *growth) {
    *(size_t *)context = growth->declared_bytes;
    return GROWTH_REFUSED;
}

static void test_a_refused_request_is_read_to_its_end_and_keeps_its_name(void **state) {
    const struct slice sent[] = {SLICE("SET"), SLICE("key"), {zeros, sizeof zeros}, SLICE("NX")};
    struct buffer wire = {.memory = memory_of(state)};
    request_encode(&wire, sent, COUNT_OF(sent));
    size_t declared_bytes = 0;
    struct assembler_limits limits = {GIB, GIB, false, admit_nothing, &declared_bytes};
    struct assembler *assembler = assembler_create(wire.memory);
    assert_int_equal(feed_in_pieces(assembler, buffer_slice(&wire), 1000, &limits), ASSEMBLER_COMPLETE);
    assert_true(assembler_request(assembler)->refused);
    assert_arguments(assembler_request(assembler)->argv, assembler_request(assembler)->argc, sent, 1);
    assert_in_range(declared_bytes, sizeof zeros - BLOB_MIN_BYTES, sizeof zeros);
    assembler_destroy(assembler);
    buffer_free(&wire);
}

static enum growth_answer admit_every_other_time(void *context, const struct request_growth *growth) {
    (void)growth;
    return ++*(size_t *)context % 2 ? GROWTH_WAITS : GROWTH_ALLOWED;
}

static void test_a_request_that_waits_for_room_loses_nothing(void **state) {
    const struct slice sent[] = {SLICE("MSET"), {zeros, 20000}, {zeros, 20000}, SLICE("key"), {zeros, sizeof zeros}};
    struct buffer wire = {.memory = memory_of(state)};
    request_encode(&wire, sent, COUNT_OF(sent));
    size_t asked = 0, waits = 0;
    struct assembler_limits limits = {GIB, GIB, false, admit_every_other_time, &asked};
    struct assembler *assembler = assembler_create(wire.memory);
    for (struct slice input = buffer_slice(&wire); assembler_feed(assembler, &input, &limits) == ASSEMBLER_HUNGRY;)
        waits++;
    assert_int_equal(waits, 2);
    assert_arguments(assembler_request(assembler)->argv, assembler_request(assembler)->argc, sent, COUNT_OF(sent));
    assembler_destroy(assembler);
    buffer_free(&wire);
}

static void assert_output(struct output *output, struct slice expected) {
    assert_int_equal(output_size(output), expected.length);
    struct iovec first;
    for (size_t at = 0, size; output_peek(output, &first, 1); at += size) {
        size = MIN(first.iov_len, 777);
        assert_memory_equal(first.iov_base, expected.data + at, size);
        output_consume(output, size);
    }
    assert_int_equal(output->chunk_bytes, 0);
}

static void test_replies_in_both_versions(void **state) {
    const char *expected[] = {"*4\r\n$3\r\n1.5\r\n:1\r\n$-1\r\n$1\r\nx\r\n-ERR a  b\r\n:-1000\r\n",
                              "%2\r\n,1.5\r\n#t\r\n_\r\n=5\r\ntxt:x\r\n-ERR a  b\r\n:-1000\r\n"};
    struct output output;
    output_init(&output, memory_of(state));
    for (output.protocol = 2; output.protocol <= 3; output.protocol++) {
        reply_map(&output, 2);
        reply_double(&output, 1.5);
        reply_bool(&output, true);
        reply_null(&output);
        reply_verbatim(&output, SLICE("x"));
        reply_error(&output, SLICE("ERR a\r\nb"));
        reply_integer(&output, -1000);
        assert_output(&output, slice_of(expected[output.protocol - 2]));
    }
}

static void test_marks_and_shared_strings_across_chunks(void **state) {
    struct output output, other;
    struct text expected = {0};
    struct blob *blob = blob_from(memory_of(state), (struct slice){zeros, sizeof zeros});
    output_init(&output, memory_of(state));
    output_init(&other, memory_of(state));
    struct output_mark outer = output_leave_mark(&output);
    text_printf(&expected, "*3000\r\n");
    for (int i = 0; i < 2999; i++) {
        struct output_mark inner = output_leave_mark(&output);
        reply_integer(&output, i);
        reply_array_at(&output, inner, 1);
        text_printf(&expected, "*1\r\n:%d\r\n", i);
    }
    reply_bulk(&other, blob_slice(blob));
    assert_in_range(other.chunk_bytes, 0, sizeof zeros / 10);
    blob_release(memory_of(state), blob);
    output_transfer(&output, &other);
    reply_array_at(&output, outer, 3000);
    text_printf(&expected, "$%zu\r\n", sizeof zeros);
    text_append(&expected, (struct slice){zeros, sizeof zeros});
    text_printf(&expected, "\r\n");
    assert_output(&output, text_slice(&expected));
    text_free(&expected);
}

static void test_an_output_past_its_limit_stops_growing(void **state) {
    struct output output;
    output_init(&output, memory_of(state));
    output.limit_bytes = 100000;
    struct output_mark mark = output_leave_mark(&output);
    for (int i = 0; i < 100000; i++)
        reply_bulk(&output, (struct slice){zeros, 100});
    reply_array_at(&output, mark, 100000);
    assert_true(output.overflowed);
    assert_in_range(output.chunk_bytes, 0, output.limit_bytes);
    output_clear(&output);
}

#define PROTOCOL_TEST(test) cmocka_unit_test_setup_teardown(test, open_engine, close_engine)

int main(void) {
    const struct CMUnitTest tests[] = {
        PROTOCOL_TEST(test_a_request_is_the_same_however_it_is_cut),
        PROTOCOL_TEST(test_inline_requests_and_empty_ones),
        PROTOCOL_TEST(test_malformed_requests_get_the_errors_of_redis),
        PROTOCOL_TEST(test_no_changed_byte_is_parsed_as_something_that_it_does_not_spell),
        PROTOCOL_TEST(test_a_declared_length_takes_no_memory),
        PROTOCOL_TEST(test_a_refused_request_is_read_to_its_end_and_keeps_its_name),
        PROTOCOL_TEST(test_a_request_that_waits_for_room_loses_nothing),
        PROTOCOL_TEST(test_replies_in_both_versions),
        PROTOCOL_TEST(test_marks_and_shared_strings_across_chunks),
        PROTOCOL_TEST(test_an_output_past_its_limit_stops_growing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
