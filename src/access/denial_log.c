#include "access/denial_log.h"

#include "base/metric.h"
#include "base/option.h"
#include "protocol/request.h"

enum {
    GROUPING_MS = 60 * 1000,
    GROUPING_DEPTH = 10, /* how many entries are searched for a like one */
    TEXT_MAX_BYTES = 1024,
};

enum entry_text {
    ENTRY_OBJECT,
    ENTRY_USER,
    ENTRY_CLIENT,
    ENTRY_TEXT_COUNT
};

struct denial_entry {
    struct chain link;
    int64_t id, count, created_ms, updated_ms;
    enum denial_reason reason;
    const char *context;
    struct request *texts;
};

static struct denial_entry *entry_of(struct chain *link) {
    return CONTAINER_OF(link, struct denial_entry, link);
}

static void trim(struct denial_log *log, int64_t count) {
    for (; log->count > count; log->count--) {
        struct denial_entry *oldest = entry_of(log->entries.previous);
        chain_remove(&oldest->link);
        request_free(log->instance->memory, oldest->texts);
        memory_free(log->instance->memory, oldest);
    }
}

void denial_log_clear(struct denial_log *log) {
    trim(log, 0);
}

static struct slice shortened(struct slice text) {
    return (struct slice){text.data, MIN(text.length, TEXT_MAX_BYTES)};
}

static struct denial_entry *find_like(const struct denial_log *log, const struct denial_entry *wanted,
                                      const struct slice texts[ENTRY_TEXT_COUNT]) {
    size_t depth = 0;
    CHAIN_EACH (link, &log->entries) {
        struct denial_entry *entry = entry_of(link);
        if (depth++ == GROUPING_DEPTH)
            break;
        if (entry->reason == wanted->reason && strcmp(entry->context, wanted->context) == 0 &&
            wanted->updated_ms - entry->updated_ms <= GROUPING_MS &&
            slice_equal(entry->texts->argv[ENTRY_OBJECT], texts[ENTRY_OBJECT]) &&
            slice_equal(entry->texts->argv[ENTRY_USER], texts[ENTRY_USER]))
            return entry;
    }
    return NULL;
}

void denial_log_add(struct denial_log *log, const struct denial *denial, struct slice user_name, const char *context,
                    const struct client *client) {
    struct memory *memory = log->instance->memory;
    log->totals[denial->reason]++;
    if (!log->count_max) {
        trim(log, 0);
        return;
    }
    struct text description = {0};
    if (client && client->connection && log->describe_client)
        log->describe_client(client, &description);
    struct slice lines = text_slice(&description);
    struct slice texts[] = {shortened(denial->object), shortened(user_name), slice_cut(&lines, '\n')};
    int64_t now_ms = log->instance->wall_us / 1000;
    struct denial_entry fresh = {
        .id = log->next_id, .created_ms = now_ms, .updated_ms = now_ms, .reason = denial->reason, .context = context};
    struct denial_entry *entry = find_like(log, &fresh, texts);
    if (entry) {
        chain_remove(&entry->link);
        request_free(memory, entry->texts);
    } else {
        entry = memory_allocate(memory, MEMORY_FIXED, sizeof *entry);
        *entry = fresh;
        log->next_id++;
        log->count++;
    }
    entry->count++;
    entry->updated_ms = now_ms;
    entry->texts = request_copy(memory, texts, COUNT_OF(texts));
    chain_insert_after(&log->entries, &entry->link);
    trim(log, log->count_max);
    text_free(&description);
}

static void reply_text(struct output *out, const char *name, struct slice value) {
    reply_bulk_text(out, name);
    reply_bulk(out, value);
}

static void reply_number(struct output *out, const char *name, int64_t value) {
    reply_bulk_text(out, name);
    reply_integer(out, value);
}

void denial_log_reply(const struct denial_log *log, struct output *out, int64_t count_max) {
    static const char *const reasons[DENIAL_REASON_COUNT] = {"", "database", "command", "key", "channel", "auth"};
    int64_t left = MAX(MIN(count_max, log->count), 0);
    reply_array(out, (size_t)left);
    for (struct chain *link = log->entries.next; left--; link = link->next) {
        const struct denial_entry *entry = entry_of(link);
        reply_map(out, 10);
        reply_number(out, "count", entry->count);
        reply_text(out, "reason", slice_of(reasons[entry->reason]));
        reply_text(out, "context", slice_of(entry->context));
        reply_text(out, "object", entry->texts->argv[ENTRY_OBJECT]);
        reply_text(out, "username", entry->texts->argv[ENTRY_USER]);
        reply_bulk_text(out, "age-seconds");
        int64_t age_ms = log->instance->wall_us / 1000 - entry->updated_ms;
        reply_double(out, (double)age_ms / 1000);
        reply_text(out, "client-info", entry->texts->argv[ENTRY_CLIENT]);
        reply_number(out, "entry-id", entry->id);
        reply_number(out, "timestamp-created", entry->created_ms);
        reply_number(out, "timestamp-last-updated", entry->updated_ms);
    }
}

static const struct option_row option_rows[] = {
    {"acllog-max-len", .type = OPTION_INTEGER, .offset = offsetof(struct denial_log, count_max), .initial = "128",
     .help = "How many entries ACL LOG keeps."},
};

#define TOTAL(reason) METRIC_COUNTER, offsetof(struct denial_log, totals[reason])

static const struct metric_row metric_rows[] = {
    {"stats", "acl_access_denied_auth", TOTAL(DENIED_LOGIN), .help = "Logins that failed."},
    {"stats", "acl_access_denied_cmd", TOTAL(DENIED_COMMAND), .help = "Requests refused for their command."},
    {"stats", "acl_access_denied_key", TOTAL(DENIED_KEY), .help = "Requests refused for a key."},
    {"stats", "acl_access_denied_channel", TOTAL(DENIED_CHANNEL), .help = "Requests refused for a channel."},
    {"stats", "acl_access_denied_db", TOTAL(DENIED_DATABASE), .help = "Requests refused for a database."},
};

void denial_log_init(struct denial_log *log, struct instance *instance) {
    log->instance = instance;
    chain_init(&log->entries);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), log);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), log);
}
