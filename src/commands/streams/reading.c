/* XREAD and XREADGROUP. */
#include "commands/streams/arguments.h"
#include "commands/streams/delivery.h"
#include "commands/streams/replies.h"
#include "runtime/blocking.h"

enum {
    NO_BLOCK = -1,
    /* Up to this many entries are written as they are handed out. */
    SHORT_READ_ENTRIES = 256,
    /* Without COUNT. Each becomes pending within the command, while other clients wait. */
    DELIVERY_MAX_ENTRIES = 50000,
    FEW_STREAMS = 8
};

/* It holds places among the arguments and no pointers, as a blocked client keeps it. */
struct stream_read {
    size_t keys_at, key_count;
    size_t group_at; /* 0 for XREAD. The consumer's name follows. */
    uint64_t limit;
    int64_t timeout_ms, claim_idle_ms;
    bool needs_ack;
};

static struct slice id_text(const struct stream_read *read, const struct slice *argv, size_t index) {
    return argv[read->keys_at + read->key_count + index];
}

static bool allow_group_option(struct call *call, bool has_groups, const char *name) {
    if (!has_groups)
        call_error(call, "ERR The %s option is only supported by XREADGROUP. You called XREAD instead.", name);
    return has_groups;
}

static void parse_timeout(struct call *call, struct slice text, int64_t *timeout_ms) {
    if (!call_integer(call, text, timeout_ms, "ERR timeout is not an integer or out of range"))
        return;
    if (*timeout_ms < 0)
        call_error(call, "ERR timeout is negative");
    else if (*timeout_ms > INT64_MAX - streams_now_ms(call->keyspace))
        call_error(call, "ERR timeout is out of range");
}

static void parse_keys(struct call *call, size_t at, bool has_groups, struct stream_read *read) {
    read->keys_at = at;
    read->key_count = (call->argc - at) / 2;
    if ((call->argc - at) % 2)
        call_error(call, "ERR Unbalanced '%s' list of streams: for each stream key an ID%s must be specified.",
                   call->command->row.name, has_groups ? " or '>'" : ", '+', or '$'");
    else if (has_groups && !read->group_at)
        call_error(call, "ERR Missing GROUP option for XREADGROUP");
}

static bool parse_options(struct call *call, bool has_groups, struct stream_read *read) {
    *read =
        (struct stream_read){.limit = UINT64_MAX, .timeout_ms = NO_BLOCK, .claim_idle_ms = NO_CLAIM, .needs_ack = true};
    for (size_t at = 1; !read->keys_at && !call->failed; at++) {
        struct slice word = at < call->argc ? call->argv[at] : SLICE("");
        bool has_value = at + 1 < call->argc;
        int64_t count;
        if (has_value && slice_is(word, "streams")) {
            parse_keys(call, at + 1, has_groups, read);
        } else if (has_value && slice_is(word, "count")) {
            if (call_integer(call, call->argv[++at], &count, NULL))
                read->limit = count > 0 ? (uint64_t)count : UINT64_MAX;
        } else if (has_value && slice_is(word, "block")) {
            parse_timeout(call, call->argv[++at], &read->timeout_ms);
        } else if (at + 2 < call->argc && slice_is(word, "group")) {
            allow_group_option(call, has_groups, "GROUP");
            read->group_at = at + 1;
            at += 2;
        } else if (slice_is(word, "noack")) {
            read->needs_ack = !allow_group_option(call, has_groups, "NOACK");
        } else if (!has_value || !slice_is(word, "claim")) {
            call_syntax_error(call);
        } else if (allow_group_option(call, has_groups, "CLAIM") &&
                   call_integer(call, call->argv[++at], &read->claim_idle_ms,
                                "ERR min-idle-time is not an integer or out of range") &&
                   read->claim_idle_ms < 0) {
            call_error(call, "ERR min-idle-time must be a positive integer");
        }
    }
    return !call->failed;
}

static bool check_id(struct call *call, const struct stream_read *read, struct slice text) {
    struct stream_id id;
    bool is_end = slice_is(text, "$") || slice_is(text, "+");
    if (!is_end && !slice_is(text, ">"))
        return streams_parse_id(call, text, &id);
    if (is_end && read->group_at)
        call_error(call,
                   "ERR The %s ID is meaningless in the context of XREADGROUP: you want to read the history of this "
                   "consumer by specifying a proper ID, or use the > ID to get new messages. The %s ID would just "
                   "return an empty result set.",
                   text.data[0] == '$' ? "$" : "\"+\"", text.data[0] == '$' ? "$" : "\"+\"");
    else if (!is_end && !read->group_at)
        call_error(call, "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> "
                         "<consumer> option.");
    return !call->failed;
}

/* Nothing is delivered unless all is well. `entry` is left at the last key. */
static bool check_streams(struct call *call, const struct stream_read *read, struct entry *entry) {
    for (size_t i = 0; i < read->key_count; i++) {
        struct slice key = call->argv[read->keys_at + i], group = call->argv[read->group_at];
        if (!call_read(call, key, TYPE_STREAM, entry))
            return false;
        if (read->group_at && (!entry->object || !stream_group_find(stream_of(entry->object), group))) {
            call_error(call, "NOGROUP No such key '%.*s' or consumer group '%.*s' in XREADGROUP with GROUP option",
                       CALL_SHOWN(key), CALL_SHOWN(group));
            return false;
        }
        if (!check_id(call, read, id_text(read, call->argv, i)))
            return false;
    }
    return true;
}

/* The ID after which XREAD reads. `object` may be NULL. */
static struct stream_id resolve(struct slice text, const struct object *object) {
    struct stream_id id = STREAM_ID_MIN;
    if (stream_id_parse(text, 0, &id))
        return id;
    if (!object)
        return STREAM_ID_MIN;
    if (text.data[0] == '$' || !stream_of(object)->count)
        return stream_root(stream_of(object))->last_id;
    id = stream_last_entry_id(stream_of(object));
    stream_id_decrement(&id);
    return id;
}

static int64_t delay_for(const struct stream_read *read, const struct slice *argv, size_t index,
                         const struct object *object, int64_t now_ms) {
    bool is_stream = object && object_type(object) == TYPE_STREAM;
    struct slice text = id_text(read, argv, index);
    if (!read->group_at)
        return is_stream && stream_has_entry_after(stream_of(object), resolve(text, object)) ? 0 : INT64_MAX;
    const struct stream_group *group = is_stream ? stream_group_find(stream_of(object), argv[read->group_at]) : NULL;
    /* A group's reader hears at once that its group has gone. */
    return group && slice_is(text, ">") ? delivery_delay_ms(stream_of(object), group, read->claim_idle_ms, now_ms) : 0;
}

static int64_t delay_of_waiter(const struct awakening *awakening) {
    const struct stream_read *read = awakening->state;
    int64_t least_ms = INT64_MAX, now_ms = streams_now_ms(awakening->keyspace);
    for (size_t i = 0; i < read->key_count; i++) {
        if (slice_equal(awakening->argv[read->keys_at + i], awakening->key)) {
            int64_t delay_ms = delay_for(read, awakening->argv, i, awakening->object, now_ms);
            least_ms = MIN(least_ms, delay_ms);
        }
    }
    return least_ms;
}

/* `entry` is at the last key, and so at the right one if there is no other. */
static void find_again(struct call *call, const struct stream_read *read, size_t index, struct entry *entry) {
    if (read->key_count > 1)
        keyspace_find(call->keyspace, call->client->db, call->argv[read->keys_at + index], FIND_QUIETLY, entry);
}

/* "$" and "+" mean the stream's end as it is now, so the request that is kept has IDs in their place. */
static void block(struct call *call, const struct stream_read *read, struct entry *entry, int64_t delay_ms) {
    size_t argv_bytes = call->argc * sizeof *call->argv;
    struct slice *argv =
        memory_allocate(call->memory, MEMORY_BUFFER, argv_bytes + read->key_count * STREAM_ID_TEXT_SIZE);
    char *texts = mempcpy(argv, call->argv, argv_bytes);
    for (size_t i = 0; !read->group_at && i < read->key_count; i++) {
        struct slice *text = &argv[read->keys_at + read->key_count + i];
        find_again(call, read, i, entry);
        *text = stream_id_format(texts + i * STREAM_ID_TEXT_SIZE, resolve(*text, entry->object));
    }
    struct wait_condition condition = {
        delay_of_waiter, read, sizeof *read, argv, delay_ms, read->claim_idle_ms != NO_CLAIM, read->group_at != 0};
    blocking_wait_until(call, call->argv + read->keys_at, read->key_count, TYPE_STREAM, read->timeout_ms, &condition);
    memory_free(call->memory, argv);
}

/* What a read has found so far. Plain entries are noted as ranges, to be written last and maybe in slices. Others are
   written at once, and then `ranges` is NULL. */
struct read_result {
    size_t count;
    const struct object **streams;
    struct stream_range *ranges;
    struct output_mark mark;
    int64_t least_delay_ms;
};

static bool can_be_sliced(const struct call *call, const struct stream_read *read) {
    if (!read->group_at)
        return true;
    for (size_t i = 0; i < read->key_count; i++) {
        if (!slice_is(id_text(read, call->argv, i), ">"))
            return false;
    }
    return read->limit > SHORT_READ_ENTRIES && read->claim_idle_ms == NO_CLAIM;
}

static void note_range(struct read_result *result, const struct object *stream, struct stream_range range) {
    result->streams[result->count] = stream;
    result->ranges[result->count++] = range;
}

static void read_plainly(struct call *call, const struct stream_read *read, size_t index, const struct object *object,
                         struct read_result *result) {
    struct stream_range range = {resolve(id_text(read, call->argv, index), object), STREAM_ID_MAX, 0, false};
    stream_id_increment(&range.low);
    range.count = stream_count(stream_of(object), range.low, range.high, read->limit);
    note_range(result, object, range);
}

static void deliver(struct stream_edit *edit, const struct stream_read *read, size_t index,
                    struct read_result *result) {
    struct call *call = edit->call;
    bool is_bounded = read->limit == UINT64_MAX && read->needs_ack && !call->nested;
    uint64_t limit = is_bounded ? DELIVERY_MAX_ENTRIES : read->limit;
    if (result->ranges) {
        note_range(result, edit->entry->object, delivery_without_reply(edit, limit, read->needs_ack));
        return;
    }
    /* One stream is the usual case, and needs no place left open for a count. */
    if (read->key_count == 1)
        (call->out->protocol == 2 ? reply_array : reply_map)(call->out, 1);
    else if (!result->count)
        result->mark = output_leave_mark(call->out);
    result->count++;
    reply_stream_key(call->out, edit->entry->key);
    struct stream_id after;
    if (stream_id_parse(id_text(read, call->argv, index), 0, &after))
        delivery_of_history(edit, after, read->limit);
    else
        delivery_of_news(edit, limit, read->claim_idle_ms, read->needs_ack);
}

static void read_stream(struct call *call, const struct stream_read *read, size_t index, struct entry *entry,
                        struct read_result *result) {
    int64_t delay_ms = delay_for(read, call->argv, index, entry->object, streams_now_ms(call->keyspace));
    result->least_delay_ms = MIN(result->least_delay_ms, delay_ms);
    if (!read->group_at) {
        if (!delay_ms)
            read_plainly(call, read, index, entry->object, result);
        return;
    }
    /* A consumer that gets nothing has still been seen. */
    struct stream_edit edit;
    edit_begin(&edit, call, entry);
    edit_select_group(&edit, call->argv[read->group_at]);
    edit_select_consumer(&edit, call->argv[read->group_at + 1]);
    if (!delay_ms)
        deliver(&edit, read, index, result);
    edit_end(&edit, NULL);
    if (!delay_ms && read->needs_ack)
        blocking_reconsider(call, entry->key);
}

static void read_streams(struct call *call, bool has_groups) {
    struct stream_read read;
    struct entry entry = {0};
    if (!parse_options(call, has_groups, &read) || !check_streams(call, &read, &entry))
        return;
    const struct object *few_streams[FEW_STREAMS];
    struct stream_range few_ranges[FEW_STREAMS], *many_ranges = NULL;
    struct read_result result = {.streams = few_streams, .ranges = few_ranges, .least_delay_ms = INT64_MAX};
    if (!can_be_sliced(call, &read)) {
        result.ranges = NULL;
    } else if (read.key_count > FEW_STREAMS) {
        size_t size = read.key_count * (sizeof *many_ranges + sizeof(struct object *));
        result.ranges = many_ranges = memory_allocate(call->memory, MEMORY_BUFFER, size);
        result.streams = (void *)(many_ranges + read.key_count);
    }
    for (size_t i = 0; i < read.key_count; i++) {
        find_again(call, &read, i, &entry);
        read_stream(call, &read, i, &entry, &result);
    }
    if (!result.count && read.timeout_ms != NO_BLOCK && !call->nested)
        block(call, &read, &entry, result.least_delay_ms);
    else if (!result.count)
        reply_null_array(call->out);
    else if (result.ranges)
        reply_stream_ranges(call, result.streams, result.ranges, result.count);
    else if (read.key_count > 1)
        (call->out->protocol == 2 ? reply_array_at : reply_map_at)(call->out, result.mark, result.count);
    memory_free(call->memory, many_ranges);
}

static void xread_command(struct call *call) {
    read_streams(call, false);
}

static void xreadgroup_command(struct call *call) {
    read_streams(call, true);
}

/* The word STREAMS may also be the name of a group or a consumer. */
static void find_keys(struct key_run *run, const struct slice *argv, size_t argc) {
    size_t at = 1;
    while (at < argc && !slice_is(argv[at], "streams"))
        at += slice_is(argv[at], "group") ? 3 : 1;
    run->first = at + 1;
    run->count = at < argc ? (argc - run->first) / 2 : 0;
    run->step = 1;
}

/* clang-format off */
#define STREAM_KEYS(from) {.flags = KEY_READ, .first = (from), .last = -1, .step = 1, .share = 2, .keyword = "STREAMS", .adjust = find_keys}
/* clang-format on */

static const struct command_row command_rows[] = {
    {"xread",
     xread_command,
     -4,
     COMMAND_READONLY | COMMAND_BLOCKING,
     {STREAM_KEYS(1)},
     "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
     "Returns the entries after an ID in each stream, and may wait for some."},
    {"xreadgroup",
     xreadgroup_command,
     -7,
     COMMAND_WRITE | COMMAND_BLOCKING,
     {STREAM_KEYS(4)},
     "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] STREAMS key [key ...] id "
     "[id ...]",
     "Gives a consumer of a group new entries or its pending ones, and may wait for some."},
};

void streams_install_reading(struct streams *streams) {
    command_table_add(streams->module.instance->commands, "stream", command_rows, COUNT_OF(command_rows), streams);
}
