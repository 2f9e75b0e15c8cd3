#include "commands/keys/key_names.h"

#include "base/glob.h"
#include "keyspace/database.h"
#include "keyspace/listing.h"
#include "protocol/request.h"
#include "runtime/long_reply.h"
#include "runtime/rights.h"

enum {
    FEW_KEYS = 1000
};

struct direct_listing {
    const struct client *limited; /* or NULL for one that may see every key that can match */
    struct output *out;
    struct slice pattern;
    size_t count;
};

static void list_if_matching(void *context, const struct object *object) {
    struct direct_listing *listing = context;
    const struct client *client = listing->limited;
    if (glob_match(listing->pattern, object_key(object), false) &&
        (!client || rights_allow_key(client, client->db, object_key(object), RIGHT_ANY))) {
        reply_bulk(listing->out, object_key(object));
        listing->count++;
    }
}

static void reply_at_once(struct call *call, struct slice pattern, bool sees_all) {
    struct direct_listing listing = {.limited = sees_all ? NULL : call->client, .out = call->out, .pattern = pattern};
    struct output_mark mark = output_leave_mark(call->out);
    uint64_t cursor = 0;
    do
        cursor = database_scan(call->keyspace, call->client->db, cursor, list_if_matching, &listing);
    while (cursor);
    reply_array_at(call->out, mark, listing.count);
}

struct names_reply {
    struct long_reply base;
    struct listing *listing;
    struct memory *memory;
    struct request *patterns; /* the listing's */
    bool is_counted;
};

static void write_name(void *out, struct slice name) {
    reply_bulk(out, name);
}

static bool write_names(struct long_reply *base) {
    struct names_reply *reply = CONTAINER_OF(base, struct names_reply, base);
    if (reply->is_counted)
        return listing_visit_some(reply->listing, write_name, base->out);
    reply->is_counted = !listing_count_some(reply->listing);
    if (reply->is_counted)
        reply_array(base->out, listing_count(reply->listing));
    return true;
}

static void close_listing(struct long_reply *base) {
    struct names_reply *reply = CONTAINER_OF(base, struct names_reply, base);
    listing_close(reply->listing);
    request_free(reply->memory, reply->patterns);
}

static size_t held_bytes(const struct long_reply *base) {
    return listing_bytes(CONTAINER_OF(base, struct names_reply, base)->listing);
}

/* A user's patterns are copied too: it may change between the count and the names. */
static struct request *copy_patterns(const struct call *call, struct slice pattern, bool sees_all) {
    struct buffer patterns = {.memory = call->memory};
    buffer_append(&patterns, &pattern, sizeof pattern);
    if (!sees_all)
        rights_list_key_patterns(call->client, call->client->db, &patterns);
    struct request *copy = request_copy(call->memory, (const void *)patterns.data, patterns.length / sizeof pattern);
    buffer_free(&patterns);
    return copy;
}

void key_names_reply(struct call *call, struct slice pattern) {
    bool sees_all = rights_allow_prefix(call, call->client->db, glob_literal_prefix(pattern), RIGHT_ANY);
    if (long_reply_is_whole(call) || database_size(call->keyspace, call->client->db).keys <= FEW_KEYS) {
        reply_at_once(call, pattern, sees_all);
        return;
    }
    struct request *patterns = copy_patterns(call, pattern, sees_all);
    if (!sees_all && patterns->argc == 1) {
        request_free(call->memory, patterns);
        reply_array(call->out, 0);
        return;
    }
    struct names_reply reply = {.base = {.write = write_names, .release = close_listing, .held_bytes = held_bytes},
                                .listing =
                                    listing_open(call->keyspace, call->client->db, patterns->argv, patterns->argc),
                                .memory = call->memory,
                                .patterns = patterns};
    long_reply_run(call, &reply.base, sizeof reply);
}
