/* CLIENT TRACKING and its relatives. */
#include <stdlib.h>

#include "commands/installers.h"
#include "memory/buffer.h"
#include "runtime/rights.h"
#include "runtime/tracking.h"

#define SWITCH_ADVICE " before disabling tracking for this client, and then re-enabling it with a different mode."

struct given_prefix {
    struct slice text;
    size_t position; /* among the arguments; 0 for one that the client has already */
};

struct tracking_request {
    unsigned mode;
    int64_t redirect_id;
    struct buffer prefixes; /* of struct given_prefix */
};

static const struct {
    const char *name;
    unsigned mode;
} modes[] = {{"bcast", TRACK_BROADCAST}, {"optin", TRACK_OPT_IN}, {"optout", TRACK_OPT_OUT}, {"noloop", TRACK_NO_LOOP}};

static unsigned mode_named(struct slice word) {
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (slice_is(word, modes[i].name))
            return modes[i].mode;
    }
    return 0;
}

static void parse_redirect(struct call *call, struct slice text, int64_t *id) {
    if (*id)
        call_error(call, "ERR A client can only redirect to a single other client");
    else if (call_integer(call, text, id, NULL) && !tracking_find_client(call->instance, (uint64_t)*id))
        call_error(call, "ERR The client ID you want redirect to does not exist");
}

static void add_prefix(struct tracking_request *request, struct slice text, size_t position) {
    buffer_append(&request->prefixes, &(struct given_prefix){text, position}, sizeof(struct given_prefix));
}

static bool parse_request(struct call *call, struct tracking_request *request) {
    for (size_t i = 3; i < call->argc && !call->failed; i++) {
        struct slice word = call->argv[i];
        bool has_value = i + 1 < call->argc;
        if (mode_named(word))
            request->mode |= mode_named(word);
        else if (has_value && slice_is(word, "redirect"))
            parse_redirect(call, call->argv[++i], &request->redirect_id);
        else if (!has_value || !slice_is(word, "prefix"))
            call_syntax_error(call);
        else if (call->argv[++i].length > TRACKING_PREFIX_MAX_BYTES)
            call_error(call, "ERR A prefix may have at most %d bytes", TRACKING_PREFIX_MAX_BYTES);
        else
            add_prefix(request, call->argv[i], i);
    }
    return !call->failed;
}

static bool check_mode(struct call *call, const struct tracking_request *request) {
    const unsigned opting = TRACK_OPT_IN | TRACK_OPT_OUT, mode = request->mode;
    unsigned old_mode = call->client->tracker ? call->client->tracker->mode : mode;
    if (!(mode & TRACK_BROADCAST) && request->prefixes.length)
        call_error(call, "ERR PREFIX option requires BCAST mode to be enabled");
    else if ((mode ^ old_mode) & TRACK_BROADCAST)
        call_error(call, "ERR You can't switch BCAST mode on/off" SWITCH_ADVICE);
    else if (mode & TRACK_BROADCAST && mode & opting)
        call_error(call, "ERR OPTIN and OPTOUT are not compatible with BCAST");
    else if ((mode & opting) == opting)
        call_error(call, "ERR You can't specify both OPTIN mode and OPTOUT mode");
    else if (((mode | old_mode) & opting) == opting)
        call_error(call, "ERR You can't switch OPTIN/OPTOUT mode" SWITCH_ADVICE);
    return !call->failed;
}

static int compare_prefixes(const void *left, const void *right) {
    return slice_compare(((const struct given_prefix *)left)->text, ((const struct given_prefix *)right)->text);
}

static void refuse_overlap(struct call *call, const struct given_prefix *one, const struct given_prefix *other) {
    if (!one->position || (other->position && other->position < one->position))
        refuse_overlap(call, other, one);
    else
        call_error(
            call, "ERR Prefix '%.*s' overlaps with %s prefix '%.*s'. Prefixes for a single client must not overlap.",
            CALL_SHOWN(one->text), other->position ? "another provided" : "an existing", CALL_SHOWN(other->text));
}

/* Adds those that the client has already, and sorts all. */
static void sort_with_own_prefixes(const struct tracker *tracker, struct tracking_request *request) {
    if (tracker) {
        CHAIN_EACH (link, &tracker->prefixes.entries)
            add_prefix(request, client_list_name(CONTAINER_OF(link, struct client_list_entry, member_link)->list), 0);
    }
    if (request->prefixes.length)
        qsort(request->prefixes.data, request->prefixes.length / sizeof(struct given_prefix),
              sizeof(struct given_prefix), compare_prefixes);
}

/* In sorted order a prefix is followed at once by one of those that it overlaps. */
static bool check_overlaps(struct call *call, struct tracking_request *request) {
    sort_with_own_prefixes(call->client->tracker, request);
    struct given_prefix *prefixes = (void *)request->prefixes.data;
    size_t count = request->prefixes.length / sizeof *prefixes;
    for (size_t i = 1; i < count && !call->failed; i++) {
        if (prefixes[i].position + prefixes[i - 1].position &&
            slice_starts_with(prefixes[i].text, prefixes[i - 1].text))
            refuse_overlap(call, &prefixes[i - 1], &prefixes[i]);
    }
    return !call->failed;
}

static bool check_prefixes(struct call *call, struct tracking_request *request) {
    const struct tracker *tracker = call->client->tracker;
    bool takes_all = request->prefixes.length == 0;
    if (takes_all)
        add_prefix(request, SLICE(""), 1);
    const struct given_prefix *prefixes = (void *)request->prefixes.data;
    size_t bytes = 0;
    for (size_t i = 0; i < request->prefixes.length / sizeof *prefixes; i++) {
        if (!rights_require_prefix(call, call->client->db, prefixes[i].text, RIGHT_READ))
            return false;
        bytes += client_lists_bytes_for(&prefixes[i].text, 1);
    }
    return (takes_all || check_overlaps(call, request)) &&
           call_may_hold(call, tracker ? tracker->prefixes.bytes : 0, bytes);
}

static void turn_on(struct call *call, struct tracking_request *request) {
    if (!check_mode(call, request) || (request->mode & TRACK_BROADCAST && !check_prefixes(call, request)))
        return;
    tracking_start(call->module, call->client, request->mode, (uint64_t)request->redirect_id);
    const struct given_prefix *prefixes = (void *)request->prefixes.data;
    for (size_t i = 0; i < request->prefixes.length / sizeof *prefixes; i++)
        tracking_add_prefix(call->module, call->client->tracker, prefixes[i].text);
    reply_ok(call->out);
}

static void run_tracking(struct call *call) {
    struct tracking_request request = {.prefixes.memory = call->memory};
    if (parse_request(call, &request)) {
        if (slice_is(call->argv[2], "on") && call->client->connection) {
            turn_on(call, &request);
        } else if (slice_is(call->argv[2], "off")) {
            tracking_stop(call->module, call->client);
            reply_ok(call->out);
        } else {
            call_syntax_error(call);
        }
    }
    buffer_free(&request.prefixes);
}

static void run_caching(struct call *call) {
    struct tracker *tracker = call->client->tracker;
    bool caches = slice_is(call->argv[2], "yes");
    if (!tracker) {
        call_error(call, "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or "
                         "OPTOUT mode enabled");
    } else if (!caches && !slice_is(call->argv[2], "no")) {
        call_syntax_error(call);
    } else if (!(tracker->mode & (caches ? TRACK_OPT_IN : TRACK_OPT_OUT))) {
        call_error(call, "ERR CLIENT CACHING %s is only valid when tracking is enabled in %s mode.",
                   caches ? "YES" : "NO", caches ? "OPTIN" : "OPTOUT");
    } else {
        tracker->has_opted = true;
        reply_ok(call->out);
    }
}

static void run_getredir(struct call *call) {
    reply_integer(call->out, tracking_redirect_of(call->client));
}

static void reply_flags(struct output *out, const struct tracker *tracker) {
    const char *flags[COUNT_OF(modes) + 3] = {tracker ? "on" : "off"};
    size_t count = 1;
    for (size_t i = 0; tracker && i < COUNT_OF(modes); i++) {
        if (tracker->mode & modes[i].mode)
            flags[count++] = modes[i].name;
        if (tracker->mode & modes[i].mode & (TRACK_OPT_IN | TRACK_OPT_OUT) && tracker->has_opted)
            flags[count++] = tracker->mode & TRACK_OPT_IN ? "caching-yes" : "caching-no";
    }
    if (tracker && tracker->is_redirect_broken)
        flags[count++] = "broken_redirect";
    reply_set(out, count);
    for (size_t i = 0; i < count; i++)
        reply_bulk_text(out, flags[i]);
}

static void run_trackinginfo(struct call *call) {
    const struct tracker *tracker = call->client->tracker;
    reply_map(call->out, 3);
    reply_bulk_text(call->out, "flags");
    reply_flags(call->out, tracker);
    reply_bulk_text(call->out, "redirect");
    run_getredir(call);
    reply_bulk_text(call->out, "prefixes");
    struct tracking_request own = {.prefixes.memory = call->memory};
    sort_with_own_prefixes(tracker, &own);
    const struct given_prefix *prefixes = (void *)own.prefixes.data;
    reply_array(call->out, own.prefixes.length / sizeof *prefixes);
    for (size_t i = 0; i < own.prefixes.length / sizeof *prefixes; i++)
        reply_bulk(call->out, prefixes[i].text);
    buffer_free(&own.prefixes);
}

#define OWN (COMMAND_NO_SCRIPT | COMMAND_ANY_TIME)

static const struct command_row command_rows[] = {
    {"client|tracking", run_tracking, -3, OWN, NO_KEYS,
     "ON|OFF [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
     "Asks to be told when keys that the client has cached change."},
    {"client|caching", run_caching, 3, OWN, NO_KEYS, "YES|NO",
     "Says whether the keys of the next command are to be tracked."},
    {"client|getredir", run_getredir, 2, OWN, NO_KEYS, "",
     "The id of the connection that gets this one's invalidations."},
    {"client|trackinginfo", run_trackinginfo, 2, OWN, NO_KEYS, "", "Describes the connection's tracking."},
};

void caching_install(struct instance *instance) {
    command_table_add(instance->commands, "connection", command_rows, COUNT_OF(command_rows),
                      tracking_create(instance));
}
