/* The commands that read and set the deadlines of a hash's fields, and HGETDEL. */
#include "commands/hashes/deadlines.h"

#include "base/number.h"
#include "commands/installers.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "memory/buffer.h"
#include "types/members/members.h"

enum field_reply {
    FIELD_ABSENT = -2,
    FIELD_UNTIMED = -1,
    FIELD_SKIPPED = 0,
    FIELD_UPDATED = 1,
    FIELD_REMOVED = 2
};

enum {
    /* In the field's record and in the tree of deadlines, with slack. */
    DEADLINE_COST_BYTES = 32,
    EFFECT_HEAD_MAX_WORDS = 6
};

const struct timed_family timed_hashes = {TYPE_HASH,  CHANGE_HASH, "FIELDS",   "HSET",    "HDEL",    "HPEXPIREAT",
                                          "HPERSIST", "hdel",      "hexpired", "hexpire", "hpersist"};
const struct timed_family timed_sets = {TYPE_SET,   CHANGE_SET, "MEMBERS",  "SADD",    "SREM",    "SPEXPIREAT",
                                        "SPERSIST", "srem",     "sexpired", "sexpire", "spersist"};
const struct timed_family timed_zsets = {TYPE_ZSET,  CHANGE_ZSET, "MEMBERS",  "ZADD",    "ZREM",    "ZPEXPIREAT",
                                         "ZPERSIST", "zrem",      "zexpired", "zexpire", "zpersist"};

static const struct timed_family *family_of(const struct call *call) {
    return call->module;
}

static bool is_for_hash(const struct call *call) {
    return family_of(call)->type == TYPE_HASH;
}

static bool parse_options(struct call *call, size_t first, unsigned allowed, struct hash_options *options) {
    return hash_options_parse(call, first, allowed | (is_for_hash(call) ? 0 : FIELDS_ARE_MEMBERS), options);
}

/* `object` may be NULL. */
static bool find_element(const struct call *call, const struct object *object, struct slice name,
                         struct element *element) {
    return is_for_hash(call) ? hashes_find(call, object, name, element) : object && members_find(object, name, element);
}

/* The arguments of an effect: the fields first, and then, in the room left before them, the head. */
struct effect_words {
    struct buffer slices;
    size_t count;
};

static struct effect_words effect_start(const struct call *call) {
    struct effect_words words = {.slices.memory = call->memory};
    if (call_has_followers(call))
        buffer_extend(&words.slices, EFFECT_HEAD_MAX_WORDS * sizeof(struct slice));
    return words;
}

static void effect_add(struct effect_words *words, const struct slice *field, size_t slice_count) {
    words->count++;
    if (words->slices.data)
        buffer_append(&words->slices, field, slice_count * sizeof *field);
}

static void effect_finish(struct call *call, struct effect_words *words, const struct slice *head, size_t head_count) {
    if (words->slices.data && words->count) {
        size_t unused = EFFECT_HEAD_MAX_WORDS - head_count;
        struct slice *argv = (struct slice *)(void *)words->slices.data + unused;
        memcpy(argv, head, head_count * sizeof *head);
        call_propagate(call, argv, words->slices.length / sizeof *argv - unused);
    }
    buffer_free(&words->slices);
}

/* One command's change to fields of a hash: a new deadline, none, or their removal. */
struct field_edit {
    struct call *call;
    struct entry entry;
    int64_t deadline_ms;
    bool removes;
    struct effect_words changed;
};

static bool is_future(const struct call *call, int64_t deadline_ms) {
    return deadline_ms != NO_DEADLINE && !deadline_has_passed(call, deadline_ms);
}

/* Like EXPIRE, a command that only sets TTLs is never refused: TTLs are how a full server gets memory back. */
static bool find_with_room(struct call *call, const struct hash_options *options, struct entry *entry) {
    size_t bytes = is_future(call, options->deadline_ms) ? options->fields.count * DEADLINE_COST_BYTES : 0;
    bool asks = call->flags & COMMAND_GROWS || room_could_fit(call->keyspace, bytes);
    return (!bytes || !asks || call_make_room(call, bytes)) &&
           (is_for_hash(call) ? hashes_write(call, options->fields, entry)
                              : call_write(call, call->argv[1], family_of(call)->type, entry));
}

static struct field_edit edit_for(struct call *call, int64_t deadline_ms) {
    return (struct field_edit){
        .call = call, .deadline_ms = deadline_ms, .removes = deadline_has_passed(call, deadline_ms)};
}

static bool edit_begin(struct field_edit *edit, const struct hash_options *options) {
    struct call *call = edit->call;
    if (!find_with_room(call, options, &edit->entry))
        return false;
    if (edit->entry.object)
        keyspace_edit(call->keyspace, &edit->entry, family_of(call)->type);
    edit->changed = effect_start(call);
    return true;
}

/* For a field that exists. */
static void edit_apply(struct field_edit *edit, struct slice field) {
    struct memory *memory = edit->call->memory;
    struct element element;
    if (edit->removes && edit->deadline_ms != NO_DEADLINE &&
        find_element(edit->call, edit->entry.object, field, &element)) {
        element.deadline_ms = edit->deadline_ms;
        keyspace_report_expired_field(edit->call->keyspace, &edit->entry, &element);
    }
    if (!edit->removes)
        (is_for_hash(edit->call) ? dictionary_set_deadline : members_set_deadline)(memory, &edit->entry.object, field,
                                                                                   edit->deadline_ms);
    else if (is_for_hash(edit->call))
        dictionary_remove(memory, &edit->entry.object, field);
    else
        members_remove(memory, &edit->entry.object, field);
    effect_add(&edit->changed, &field, 1);
}

static void propagate_edit(struct field_edit *edit) {
    struct call *call = edit->call;
    char count_digits[NUMBER_INTEGER_SIZE], deadline_digits[NUMBER_INTEGER_SIZE];
    struct slice key = call->argv[1], count = number_format_integer(count_digits, (int64_t)edit->changed.count);
    if (edit->removes) {
        struct slice head[] = {slice_of(family_of(call)->remove_command), key};
        effect_finish(call, &edit->changed, head, COUNT_OF(head));
    } else if (edit->deadline_ms == NO_DEADLINE) {
        struct slice head[] = {slice_of(family_of(call)->persist_command), key, slice_of(family_of(call)->list_word),
                               count};
        effect_finish(call, &edit->changed, head, COUNT_OF(head));
    } else {
        struct slice deadline = deadline_format(call, edit->deadline_ms, deadline_digits);
        struct slice head[] = {slice_of(family_of(call)->expire_command), key, deadline,
                               slice_of(family_of(call)->list_word), count};
        effect_finish(call, &edit->changed, head, COUNT_OF(head));
    }
}

static const char *edit_event(const struct field_edit *edit) {
    const struct timed_family *family = family_of(edit->call);
    if (!edit->changed.count)
        return NULL;
    if (edit->removes)
        return edit->deadline_ms == NO_DEADLINE ? family->remove_event : family->expired_event;
    return edit->deadline_ms == NO_DEADLINE ? family->persist_event : family->expire_event;
}

static void edit_end(struct field_edit *edit) {
    if (edit->removes && edit->deadline_ms != NO_DEADLINE)
        keyspace_count_expired_fields(edit->call->keyspace, edit->call->argv[1], family_of(edit->call)->type,
                                      edit->changed.count);
    if (edit->entry.object)
        call_commit(edit->call, &edit->entry, family_of(edit->call)->class, edit_event(edit));
    propagate_edit(edit);
}

/* No deadline counts as the latest of all. */
static bool conditions_hold(unsigned conditions, int64_t old_ms, int64_t new_ms) {
    unsigned holding = (old_ms == NO_DEADLINE ? IF_NO_DEADLINE : IF_DEADLINE) | (new_ms > old_ms ? IF_LATER : 0) |
                       (new_ms < old_ms ? IF_EARLIER : 0);
    return !(conditions & ~holding);
}

static enum field_reply change_deadline(struct field_edit *edit, struct slice field, unsigned conditions) {
    struct element element;
    if (!find_element(edit->call, edit->entry.object, field, &element))
        return FIELD_ABSENT;
    if (edit->deadline_ms == NO_DEADLINE && element.deadline_ms == NO_DEADLINE)
        return FIELD_UNTIMED;
    if (!conditions_hold(conditions, element.deadline_ms, edit->deadline_ms))
        return FIELD_SKIPPED;
    edit_apply(edit, field);
    return edit->removes ? FIELD_REMOVED : FIELD_UPDATED;
}

static void change_deadlines(struct call *call, const struct hash_options *options) {
    struct field_edit edit = edit_for(call, options->deadline_ms);
    if (!edit_begin(&edit, options))
        return;
    reply_array(call->out, options->fields.count);
    for (size_t i = 0; i < options->fields.count; i++)
        reply_integer(call->out, change_deadline(&edit, options->fields.names[i], options->given));
    edit_end(&edit);
}

void timed_expire_one(struct call *call, const struct timed_family *family, const struct hash_options *options) {
    call->module = (void *)family;
    struct field_edit edit = edit_for(call, options->deadline_ms);
    if (!edit_begin(&edit, options))
        return;
    reply_integer(call->out, change_deadline(&edit, options->fields.names[0], 0) != FIELD_ABSENT);
    edit_end(&edit);
}

static void expire(struct call *call, enum deadline_unit unit) {
    struct hash_options options;
    if (parse_options(call, 3, IF_NO_DEADLINE | IF_DEADLINE | IF_LATER | IF_EARLIER, &options) &&
        hash_options_parse_deadline(call, call->argv[2], unit, &options.deadline_ms))
        change_deadlines(call, &options);
}

void timed_run_expire(struct call *call) {
    expire(call, DEADLINE_EX);
}

void timed_run_pexpire(struct call *call) {
    expire(call, DEADLINE_PX);
}

void timed_run_expireat(struct call *call) {
    expire(call, DEADLINE_EXAT);
}

void timed_run_pexpireat(struct call *call) {
    expire(call, DEADLINE_PXAT);
}

void timed_run_persist(struct call *call) {
    struct hash_options options;
    if (parse_options(call, 2, 0, &options))
        change_deadlines(call, &options);
}

static void get_and_edit(struct field_edit *edit, const struct hash_options *options) {
    struct call *call = edit->call;
    if (!edit_begin(edit, options))
        return;
    reply_array(call->out, options->fields.count);
    for (size_t i = 0; i < options->fields.count; i++) {
        struct element element;
        if (!find_element(call, edit->entry.object, options->fields.names[i], &element)) {
            reply_null(call->out);
            continue;
        }
        reply_bulk(call->out, element.value);
        if (edit->removes || options->given & DEADLINE_GIVEN ||
            (options->given & DEADLINE_DROPPED && element.deadline_ms != NO_DEADLINE))
            edit_apply(edit, options->fields.names[i]);
    }
    edit_end(edit);
}

static void run_hgetex(struct call *call) {
    struct hash_options options;
    if (!parse_options(call, 2, DEADLINE_GIVEN | DEADLINE_DROPPED, &options))
        return;
    struct field_edit edit = edit_for(call, options.deadline_ms);
    get_and_edit(&edit, &options);
}

static void run_hgetdel(struct call *call) {
    struct hash_options options;
    if (parse_options(call, 2, 0, &options))
        get_and_edit(&(struct field_edit){.call = call, .deadline_ms = NO_DEADLINE, .removes = true}, &options);
}

static bool may_set(const struct call *call, const struct object *hash, const struct hash_options *options) {
    if (options->given & (hash ? IF_NO_KEY : IF_KEY))
        return false;
    if (!(options->given & (IF_NO_FIELD | IF_ALL_FIELDS)))
        return true;
    for (size_t i = 0; i < options->fields.count; i++) {
        struct element element;
        bool exists = find_element(call, hash, options->fields.names[2 * i], &element);
        if (options->given & (exists ? IF_NO_FIELD : IF_ALL_FIELDS))
            return false;
    }
    return true;
}

/* As HSET and HPEXPIREAT, which more replicas know than HSETEX. */
void timed_propagate_put(struct call *call, const struct timed_family *family, const struct object *object,
                         struct field_list names) {
    if (!call_has_followers(call))
        return;
    struct effect_words words = effect_start(call);
    effect_add(&words, names.names, names.step * names.count);
    effect_finish(call, &words, (struct slice[]){slice_of(family->put_command), call->argv[1]}, 2);
    struct field_edit run = {.call = call, .deadline_ms = NO_DEADLINE};
    for (size_t i = 0; i < names.count; i++) {
        struct element field;
        const struct slice *name = &names.names[names.step * i];
        if (!find_element(call, object, *name, &field) || field.deadline_ms == NO_DEADLINE)
            continue;
        if (field.deadline_ms != run.deadline_ms) {
            propagate_edit(&run);
            run = (struct field_edit){.call = call, .deadline_ms = field.deadline_ms, .changed = effect_start(call)};
        }
        effect_add(&run.changed, name, 1);
    }
    propagate_edit(&run);
}

static void set_fields(struct call *call, struct entry *entry, const struct hash_options *options) {
    keyspace_edit(call->keyspace, entry, TYPE_HASH);
    for (size_t i = 0; i < options->fields.count; i++) {
        const struct slice *pair = options->fields.names + 2 * i;
        struct element old, element = {.member = pair[0], .value = pair[1], .deadline_ms = options->deadline_ms};
        if (options->given & DEADLINE_KEPT && dictionary_find(entry->object, element.member, &old))
            element.deadline_ms = old.deadline_ms;
        dictionary_put(call->memory, &entry->object, &element, true);
    }
    call_commit(call, entry, CHANGE_HASH, "hset");
    if (options->given & DEADLINE_GIVEN)
        call_changed(call, CHANGE_HASH, "hexpire", entry->key);
    timed_propagate_put(call, &timed_hashes, entry->object, options->fields);
}

/* Fields that are set with a past deadline go at once. */
static void set_past_fields(struct call *call, const struct entry *entry, const struct hash_options *options) {
    struct field_edit edit = edit_for(call, options->deadline_ms);
    edit.entry = *entry;
    edit.changed = effect_start(call);
    if (!entry->object)
        call_changed(call, CHANGE_NEW, "new", entry->key);
    call_changed(call, CHANGE_HASH, "hset", entry->key);
    call_changed(call, CHANGE_HASH, "hexpire", entry->key);
    keyspace_edit(call->keyspace, &edit.entry, TYPE_HASH);
    for (size_t i = 0; i < options->fields.count; i++)
        edit_apply(&edit, options->fields.names[2 * i]);
    edit_end(&edit);
    if (!entry->object)
        call_changed(call, CHANGE_GENERIC, "del", entry->key);
}

static void run_hsetex(struct call *call) {
    struct hash_options options;
    struct entry entry;
    unsigned allowed =
        IF_NO_KEY | IF_KEY | IF_NO_FIELD | IF_ALL_FIELDS | DEADLINE_GIVEN | DEADLINE_KEPT | FIELDS_HAVE_VALUES;
    if (!parse_options(call, 2, allowed, &options) || !find_with_room(call, &options, &entry))
        return;
    bool sets = may_set(call, entry.object, &options);
    if (sets && deadline_has_passed(call, options.deadline_ms))
        set_past_fields(call, &entry, &options);
    else if (sets)
        set_fields(call, &entry, &options);
    reply_integer(call->out, sets);
}

/* Seconds are rounded up, as Redis does for fields. */
static int64_t shown_deadline(const struct call *call, int64_t deadline_ms, enum deadline_unit unit) {
    if (deadline_ms == NO_DEADLINE)
        return FIELD_UNTIMED;
    bool absolute = unit == DEADLINE_EXAT || unit == DEADLINE_PXAT;
    int64_t ms = absolute ? timeline_to_unix(call->keyspace, deadline_ms) : deadline_ms - timeline_now(call->keyspace);
    return unit == DEADLINE_PX || unit == DEADLINE_PXAT ? ms : ms / 1000 + (ms % 1000 > 0);
}

static void reply_deadlines(struct call *call, enum deadline_unit unit) {
    struct hash_options options;
    struct entry entry;
    if (!parse_options(call, 2, 0, &options) || !call_read(call, call->argv[1], family_of(call)->type, &entry))
        return;
    reply_array(call->out, options.fields.count);
    for (size_t i = 0; i < options.fields.count; i++) {
        struct element element;
        bool found = find_element(call, entry.object, options.fields.names[i], &element);
        reply_integer(call->out, found ? shown_deadline(call, element.deadline_ms, unit) : FIELD_ABSENT);
    }
}

void timed_run_ttl(struct call *call) {
    reply_deadlines(call, DEADLINE_EX);
}

void timed_run_pttl(struct call *call) {
    reply_deadlines(call, DEADLINE_PX);
}

void timed_run_expiretime(struct call *call) {
    reply_deadlines(call, DEADLINE_EXAT);
}

void timed_run_pexpiretime(struct call *call) {
    reply_deadlines(call, DEADLINE_PXAT);
}

#define FIELDS "FIELDS numfields field [field ...]"
#define CONDITION "[NX|XX|GT|LT] "
#define TIMES "EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds"

#define TIMES_FIELDS (EDITS | COMMAND_SETS_ELEMENT_TTLS | UNKNOWN_TO(PEER_REDIS_7))

enum {
    EDITS = COMMAND_WRITE | COMMAND_FAST,
    PEEKS = COMMAND_READONLY | COMMAND_FAST
};

static const struct command_row command_rows[] = {
    {"hexpire",
     timed_run_expire,
     -6,
     EDITS,
     {KEY(1, KEY_UPDATED)},
     "key seconds " CONDITION FIELDS,
     "Sets the TTL of fields in seconds."},
    {"hpexpire",
     timed_run_pexpire,
     -6,
     EDITS,
     {KEY(1, KEY_UPDATED)},
     "key milliseconds " CONDITION FIELDS,
     "Sets the TTL of fields in milliseconds."},
    {"hexpireat",
     timed_run_expireat,
     -6,
     EDITS,
     {KEY(1, KEY_UPDATED)},
     "key unix-time-seconds " CONDITION FIELDS,
     "Sets the deadline of fields in Unix seconds."},
    {"hpexpireat",
     timed_run_pexpireat,
     -6,
     TIMES_FIELDS,
     {KEY(1, KEY_UPDATED)},
     "key unix-time-milliseconds " CONDITION FIELDS,
     "Sets the deadline of fields in Unix milliseconds."},
    {"hpersist", timed_run_persist, -5, TIMES_FIELDS, {KEY(1, KEY_UPDATED)}, "key " FIELDS, "Drops the TTL of fields."},
    {"httl", timed_run_ttl, -5, PEEKS, {KEY(1, KEY_READ)}, "key " FIELDS, "Returns the TTL of fields in seconds."},
    {"hpttl",
     timed_run_pttl,
     -5,
     PEEKS,
     {KEY(1, KEY_READ)},
     "key " FIELDS,
     "Returns the TTL of fields in milliseconds."},
    {"hexpiretime",
     timed_run_expiretime,
     -5,
     PEEKS,
     {KEY(1, KEY_READ)},
     "key " FIELDS,
     "Returns deadlines in Unix seconds."},
    {"hpexpiretime",
     timed_run_pexpiretime,
     -5,
     PEEKS,
     {KEY(1, KEY_READ)},
     "key " FIELDS,
     "Returns deadlines in Unix milliseconds."},
    {"hgetdel",
     run_hgetdel,
     -5,
     EDITS,
     {KEY(1, KEY_POPPED)},
     "key " FIELDS,
     "Removes fields and returns their values."},
    {"hgetex",
     run_hgetex,
     -5,
     EDITS,
     {KEY(1, KEY_RW | KEY_ACCESS)},
     "key [" TIMES "|PERSIST] " FIELDS,
     "Returns the values of fields and sets their TTL."},
    {"hsetex",
     run_hsetex,
     -6,
     EDITS | COMMAND_GROWS | UNKNOWN_TO(PEER_REDIS_7),
     {KEY(1, KEY_ADDED_TO)},
     "key [NX|XX] [FNX|FXX] [" TIMES "|KEEPTTL] FIELDS numfields field value [field value ...]",
     "Sets fields and their TTL."},
};

void hashes_install_deadlines(struct instance *instance) {
    command_table_add(instance->commands, "hash", command_rows, COUNT_OF(command_rows), (void *)&timed_hashes);
}
