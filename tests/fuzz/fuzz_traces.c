/* An access trace in any format. It must give the same requests wherever it is cut. */
#include <inttypes.h>

#include "fuzz/support/scratch.h"
#include "fuzz/support/target.h"
#include "tool/trace/file.h"

static void describe(void *to, const struct trace_request *request) {
    const int64_t numbers[] = {request->size_bytes, request->ttl_ms, request->time_ms};
    CHECK(request->db < TRACE_DATABASES && request->size_bytes <= TRACE_SIZE_MAX_BYTES);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        CHECK(numbers[i] >= TRACE_UNKNOWN && numbers[i] <= INT64_C(1000000000000000));
    text_append(to, (struct slice){(const char *)numbers, sizeof numbers});
    text_printf(to, "%d %" PRIu32 " ", request->action, request->db);
    if (request->action < TRACE_FLUSH)
        text_append(to, request->key);
}

static bool read_in_pieces(struct slice input, enum trace_format format, size_t piece_bytes, struct text *to) {
    struct text error = {0};
    struct trace_reader *reader = trace_reader_create(format, describe, to);
    bool is_good = true;
    for (size_t at = 0; is_good && at < input.length; at += piece_bytes)
        is_good =
            trace_reader_feed(reader, (struct slice){input.data + at, MIN(piece_bytes, input.length - at)}, &error);
    is_good = is_good && trace_reader_finish(reader, &error);
    CHECK(is_good || error.length);
    trace_reader_destroy(reader);
    text_free(&error);
    return is_good;
}

static void read_from_file(struct slice input, struct text *to) {
    struct text error = {0};
    scratch_enter();
    scratch_write("trace", input);
    CHECK(trace_read_file("trace", TRACE_DETECT, "", describe, to, &error) || error.length);
    scratch_leave();
    text_free(&error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct slice input = target_input(data, size);
    struct text whole = {0}, pieces = {0};
    for (int format = TRACE_DETECT; format <= TRACE_MONITOR; format++) {
        whole.length = pieces.length = 0;
        bool is_good = read_in_pieces(input, format, size, &whole);
        CHECK(is_good == read_in_pieces(input, format, 1 + size % 5, &pieces));
        CHECK(!is_good || slice_equal(text_slice(&whole), text_slice(&pieces)));
    }
    if (slice_starts_with(input, SLICE("\xff\xfe")) || slice_starts_with(input, SLICE("\xfe\xff")))
        read_from_file(input, &whole);
    text_free(&whole);
    text_free(&pieces);
    return 0;
}
