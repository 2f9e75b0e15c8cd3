/* XGROUP. */
#include "commands/streams/arguments.h"
#include "commands/streams/edit.h"

struct group_options {
    bool makes_stream;
    int64_t entries_read;
};

static bool parse_options(struct call *call, bool creates, struct group_options *options) {
    *options = (struct group_options){.entries_read = STREAM_ENTRIES_READ_UNKNOWN};
    for (size_t i = 5; i < call->argc && !call->failed; i++) {
        if (creates && slice_is(call->argv[i], "mkstream"))
            options->makes_stream = true;
        else if (!slice_is(call->argv[i], "entriesread") || i + 1 == call->argc)
            call_subcommand_error(call);
        else if (call_integer(call, call->argv[++i], &options->entries_read, NULL) &&
                 options->entries_read < STREAM_ENTRIES_READ_UNKNOWN)
            call_error(call, "ERR value for ENTRIESREAD must be positive or -1");
    }
    if (!call->failed && call->argc > (creates ? 8 : 7))
        call_subcommand_error(call);
    return !call->failed;
}

static bool find_stream(struct call *call, bool may_be_absent, struct entry *entry) {
    if (call_write(call, call->argv[2], TYPE_STREAM, entry) && !entry->object && !may_be_absent)
        call_error(call,
                   "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use "
                   "the MKSTREAM option to create an empty stream automatically.");
    return !call->failed;
}

static bool has_group(const struct call *call, const struct entry *entry) {
    return entry->object && stream_group_find(stream_of(entry->object), call->argv[3]);
}

static bool find_group(struct call *call, struct entry *entry) {
    if (find_stream(call, false, entry) && !has_group(call, entry))
        streams_no_group_error(call, call->argv[2], call->argv[3]);
    return !call->failed;
}

static void begin_on_group(struct stream_edit *edit, struct call *call, struct entry *entry) {
    edit_begin(edit, call, entry);
    edit_select_group(edit, call->argv[3]);
}

static struct stream_id last_id_of(const struct entry *entry) {
    return entry->object ? stream_root(stream_of(entry->object))->last_id : STREAM_ID_MIN;
}

static int64_t plausible_count(const struct stream_edit *edit, int64_t entries_read) {
    uint64_t added = stream_root(edit->stream)->entries_added;
    return entries_read > 0 && (uint64_t)entries_read > added ? (int64_t)added : entries_read;
}

static void create_command(struct call *call) {
    struct group_options options;
    struct entry entry;
    if (!parse_options(call, true, &options) || !find_stream(call, options.makes_stream, &entry))
        return;
    struct stream_id id = last_id_of(&entry);
    if (!slice_is(call->argv[4], "$") && !streams_parse_id(call, call->argv[4], &id))
        return;
    if (has_group(call, &entry)) {
        call_error(call, "BUSYGROUP Consumer Group name already exists");
        return;
    }
    struct stream_edit edit;
    edit_begin(&edit, call, &entry);
    stream_group_create(edit.stream, call->argv[3], id, plausible_count(&edit, options.entries_read));
    edit_end(&edit, "xgroup-create");
    reply_ok(call->out);
}

static void setid_command(struct call *call) {
    struct group_options options;
    struct entry entry;
    if (!parse_options(call, false, &options) || !find_group(call, &entry))
        return;
    struct stream_id id = last_id_of(&entry);
    if (!slice_is(call->argv[4], "$") && !streams_parse_loose_id(call, call->argv[4], 0, &id))
        return;
    struct stream_edit edit;
    begin_on_group(&edit, call, &entry);
    edit.group->last_id = id;
    edit.group->entries_read = plausible_count(&edit, options.entries_read);
    edit_end(&edit, "xgroup-setid");
    reply_ok(call->out);
}

static void destroy_command(struct call *call) {
    struct entry entry;
    if (!find_stream(call, false, &entry))
        return;
    bool exists = has_group(call, &entry);
    if (exists) {
        struct stream_edit edit;
        begin_on_group(&edit, call, &entry);
        stream_group_destroy(edit.stream, edit.group);
        edit_end(&edit, "xgroup-destroy");
    }
    reply_integer(call->out, exists);
}

static void createconsumer_command(struct call *call) {
    struct entry entry;
    if (!find_group(call, &entry))
        return;
    struct stream_edit edit;
    begin_on_group(&edit, call, &entry);
    if (!stream_consumer_find(edit.stream, edit.group, call->argv[4]))
        edit_select_consumer(&edit, call->argv[4]);
    edit_end(&edit, NULL);
    reply_integer(call->out, edit.has_new_consumer);
}

static void delconsumer_command(struct call *call) {
    struct entry entry;
    if (!find_group(call, &entry))
        return;
    struct stream_edit edit;
    begin_on_group(&edit, call, &entry);
    uint32_t page = stream_names_find(edit.stream, &edit.group->consumers, call->argv[4]);
    struct stream_consumer *consumer = page ? pages_write(edit.stream, page) : NULL;
    reply_integer(call->out, consumer ? (int64_t)consumer->pending.count : 0);
    if (consumer)
        stream_consumer_destroy(edit.stream, edit.group, consumer);
    edit_end(&edit, page ? "xgroup-delconsumer" : NULL);
}

static const struct command_row command_rows[] = {
    {"xgroup|create",
     create_command,
     -5,
     COMMAND_WRITE | COMMAND_GROWS,
     {KEY(2, KEY_ADDED_TO)},
     "key group id|$ [MKSTREAM] [ENTRIESREAD count]",
     "Creates a consumer group."},
    {"xgroup|setid",
     setid_command,
     -5,
     COMMAND_WRITE,
     {KEY(2, KEY_UPDATED)},
     "key group id|$ [ENTRIESREAD count]",
     "Sets the last ID that a group has been given."},
    {"xgroup|destroy",
     destroy_command,
     4,
     COMMAND_WRITE,
     {KEY(2, KEY_TRIMMED)},
     "key group",
     "Deletes a group, with its consumers and pending entries."},
    {"xgroup|createconsumer",
     createconsumer_command,
     5,
     COMMAND_WRITE | COMMAND_GROWS,
     {KEY(2, KEY_ADDED_TO)},
     "key group consumer",
     "Creates a consumer in a group."},
    {"xgroup|delconsumer",
     delconsumer_command,
     5,
     COMMAND_WRITE,
     {KEY(2, KEY_TRIMMED)},
     "key group consumer",
     "Deletes a consumer and its pending entries."},
};

void streams_install_groups(struct streams *streams) {
    command_table_add(streams->module.instance->commands, "stream", command_rows, COUNT_OF(command_rows), streams);
}
