/* XLEN, XRANGE and XREVRANGE. */
#include "commands/streams/arguments.h"
#include "commands/streams/replies.h"
#include "commands/streams/state.h"

static void xlen_command(struct call *call) {
    struct entry entry;
    if (call_read(call, call->argv[1], TYPE_STREAM, &entry))
        reply_integer(call->out, entry.object ? (int64_t)stream_of(entry.object)->count : 0);
}

static void read_range(struct call *call, bool is_reversed) {
    struct stream_id low, high;
    int64_t limit = INT64_MAX;
    if (!streams_parse_range(call, call->argv[2 + is_reversed], &call->argv[3 - is_reversed], &low, &high))
        return;
    for (size_t i = 4; i < call->argc; i += 2) {
        if (!slice_is(call->argv[i], "count") || i + 1 == call->argc) {
            call_syntax_error(call);
            return;
        }
        if (!call_integer(call, call->argv[i + 1], &limit, NULL))
            return;
    }
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_STREAM, &entry))
        return;
    if (!entry.object) {
        reply_array(call->out, 0);
    } else if (limit <= 0) {
        reply_null_array(call->out);
    } else {
        struct stream_range range = {low, high, stream_count(stream_of(entry.object), low, high, (uint64_t)limit),
                                     is_reversed};
        reply_stream_range(call, entry.object, range);
    }
}

static void xrange_command(struct call *call) {
    read_range(call, false);
}

static void xrevrange_command(struct call *call) {
    read_range(call, true);
}

static const struct command_row command_rows[] = {
    {"xlen",
     xlen_command,
     2,
     COMMAND_READONLY | COMMAND_FAST,
     {KEY(1, KEY_INSPECTED)},
     "key",
     "Returns the number of entries in a stream."},
    {"xrange",
     xrange_command,
     -4,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key start end [COUNT count]",
     "Returns a stream's entries between two IDs."},
    {"xrevrange",
     xrevrange_command,
     -4,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key end start [COUNT count]",
     "Returns a stream's entries between two IDs, the newest first."},
};

void streams_install_ranges(struct streams *streams) {
    command_table_add(streams->module.instance->commands, "stream", command_rows, COUNT_OF(command_rows), streams);
}
