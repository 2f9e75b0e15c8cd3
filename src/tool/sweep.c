/* ebb sweep: deletes keys by pattern without holding up the server. */
#include <inttypes.h>
#include <stdio.h>

#include "audit/wording.h"
#include "base/markup.h"
#include "tool/chore.h"
#include "tool/subcommands.h"

struct sweep {
    struct chore *chore;
    bool no_ttl_only;
    uint64_t selected; /* in a run that only counts */
};

static bool has_no_ttl(void *context, int64_t deadline_ms) {
    (void)context;
    return deadline_ms == DEADLINE_NONE;
}

static void send_unlink(void *context, const redisReply *key, int64_t deadline_ms) {
    (void)deadline_ms;
    remote_send(&((struct sweep *)context)->chore->remote, "UNLINK %b", key->str, key->len);
}

static void count_group(void *context, struct key_group group) {
    struct sweep *sweep = context;
    struct chore *chore = sweep->chore;
    if (sweep->no_ttl_only && !inquiry_deadlines(&chore->remote, chore->exact_deadlines, group, chore->deadlines_ms))
        return;
    for (size_t i = 0; i < group.count; i++)
        sweep->selected += !sweep->no_ttl_only || has_no_ttl(sweep, chore->deadlines_ms[i]);
}

/* One command a key: a node of a cluster refuses several from different slots. */
static void delete_group(void *context, struct key_group group) {
    struct sweep *sweep = context;
    struct chore *chore = sweep->chore;
    if (sweep->no_ttl_only) {
        chore_change_guarded(chore, group, &(struct guarded_change){has_no_ttl, send_unlink, sweep});
    } else if (chore_pace(chore, group.count)) {
        for (size_t i = 0; i < group.count; i++)
            send_unlink(sweep, group.keys[i], DEADLINE_NONE);
        for (size_t i = 0; i < group.count; i++) {
            const redisReply *reply = remote_expect(&chore->remote, REDIS_REPLY_INTEGER, "UNLINK");
            chore->changed += reply && reply->integer == 1;
        }
    }
}

static void report(const struct sweep *sweep, struct text *to) {
    const struct chore *chore = sweep->chore;
    bool is_complete = remote_is_going(&chore->remote);
    if (chore->as_json) {
        struct json *json = &(struct json){.to = to};
        chore_open_json(chore, json);
        json_count(json, "selected", chore->confirmed ? chore->changed + chore->contended : sweep->selected);
        json_count(json, "deleted", chore->changed);
        json_close(json, '}');
        return;
    }
    text_printf(to, "%" PRIu64 " keys match \"%s\"%s. ", chore->matched, wording_name(slice_of(chore->pattern)).text,
                is_complete ? "" : " so far");
    const char *which = sweep->no_ttl_only ? " without a TTL" : "";
    if (chore->confirmed)
        text_printf(to, "Deleted %" PRIu64 "%s.", chore->changed, which);
    else
        text_printf(to, "Would delete %" PRIu64 "%s; add --yes to do so.", sweep->selected, which);
    if (chore->contended)
        text_printf(to, " Left %" PRIu64 " that others were changing.", chore->contended);
}

static int work(struct chore *chore) {
    struct sweep sweep = {chore, .no_ttl_only = chore->has_own_option};
    if (chore_connect(chore)) {
        struct text outcome = {0};
        chore_walk(chore, chore->confirmed ? "Deleting" : "Counting", chore->confirmed ? delete_group : count_group,
                   &sweep);
        report(&sweep, &outcome);
        puts(outcome.data);
        text_free(&outcome);
    }
    return remote_status(&chore->remote, &sweep_subcommand);
}

static int run(int argc, char **argv) {
    return chore_run(&sweep_subcommand, argc, argv, (struct option){"no-ttl-only", no_argument, NULL, CHORE_OWN}, work);
}

const struct subcommand sweep_subcommand = {
    .name = "sweep",
    .summary = "Deletes the keys that match a pattern, in small batches.",
    .usage = "PATTERN [--no-ttl-only] [--yes] [OPTION...]",
    .help = "  --no-ttl-only       only keys without a TTL; one that gets a TTL meanwhile stays\n" CHORE_HELP
            "\n" ENDPOINT_HELP,
    .run = run,
};
