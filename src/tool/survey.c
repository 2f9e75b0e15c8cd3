#include "tool/survey.h"

#include <stdio.h>
#include <stdlib.h>

#include "audit/audit.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/random.h"
#include "tool/inquiry.h"
#include "tool/progress.h"

enum {
    GROUP_KEYS = 200,
    TRAFFIC_SAMPLES = 9
};

struct survey {
    struct remote *remote;
    struct audit *audit;
    bool exact_deadlines;
    uint32_t db;
    uint64_t seen_keys, expected_keys;
    struct progress progress;
};

/* Takes the next "dbN:keys=..." line of INFO that is in scope. */
static bool next_database(struct slice *info, int64_t scope, uint32_t *db, uint64_t *keys) {
    while (info->length) {
        struct slice line = slice_cut(info, '\n'), name = slice_cut(&line, ':');
        int64_t number;
        slice_cut(&line, '=');
        if (slice_starts_with(name, SLICE("db")) &&
            number_parse_integer((struct slice){name.data + 2, name.length - 2}, &number) && number >= 0 &&
            number <= INT32_MAX && (scope == AUDIT_ALL_DATABASES || scope == number) &&
            number_parse_unsigned(slice_cut(&line, ','), keys)) {
            *db = (uint32_t)number;
            return true;
        }
    }
    return false;
}

uint64_t survey_key_count(const struct text *info, int64_t db) {
    struct slice rest = text_slice(info);
    uint64_t total = 0, keys;
    for (uint32_t number; next_database(&rest, db, &number, &keys);)
        total += keys;
    return total;
}

bool survey_is_ebb(const struct text *info) {
    return info_field(info, "audit_seen_keys").length != 0;
}

static void copy_word(char to[AUDIT_WORD_SIZE], const char *before, struct slice word) {
    (void)snprintf(to, AUDIT_WORD_SIZE, "%s%.*s", before, (int)MIN(word.length, AUDIT_WORD_SIZE), word.data);
}

static struct server_facts read_facts(const struct text *info) {
    static const char *const products[][2] = {
        {"ebb_version", "Ebb "}, {"valkey_version", "Valkey "}, {"redis_version", "Redis "}};
    struct server_facts facts = {.name = "A server that hides its INFO",
                                 .is_ebb = survey_is_ebb(info),
                                 .used_bytes = info_number(info, "used_memory"),
                                 .limit_bytes = info_number(info, "maxmemory"),
                                 .container_bytes = info_number(info, "total_system_memory"),
                                 .keys_calls = info_number(info, "cmdstat_keys")};
    copy_word(facts.policy, "", info_field(info, "maxmemory_policy"));
    for (size_t i = COUNT_OF(products); i-- > 0;) {
        if (info_field(info, products[i][0]).length)
            copy_word(facts.name, products[i][1], info_field(info, products[i][0]));
    }
    return facts;
}

/* Before the walk, whose own lookups the server counts as hits. Returns how many samples it took. */
static size_t observe(struct remote *remote, int64_t observe_ms, struct traffic_sample samples[TRAFFIC_SAMPLES]) {
    struct progress progress = progress_start("Watching traffic", "samples");
    struct text info = {0};
    size_t count = 0;
    do {
        progress_update(&progress, (double)count / TRAFFIC_SAMPLES, count);
        remote_sleep(remote, count ? observe_ms * 1000 / (TRAFFIC_SAMPLES - 1) : 0);
        inquiry_info(remote, "stats", &info);
        struct traffic_sample sample = {clock_monotonic_us() / 1000, info_number(&info, "keyspace_hits"),
                                        info_number(&info, "keyspace_misses"), info_number(&info, "evicted_keys")};
        const struct traffic_sample *last = count ? &samples[count - 1] : &sample;
        bool was_reset =
            sample.hits < last->hits || sample.misses < last->misses || sample.evicted_keys < last->evicted_keys;
        count = was_reset ? 0 : count;
        samples[count++] = sample;
    } while (observe_ms && count < TRAFFIC_SAMPLES && info.length && remote_is_going(remote));
    text_free(&info);
    progress_clear(&progress);
    return count;
}

/* Where MEMORY USAGE or TYPE is not allowed, the keys are still counted. */
static void audit_group(void *context, struct key_group group) {
    struct survey *survey = context;
    struct remote *remote = survey->remote;
    int64_t deadlines_ms[GROUP_KEYS];
    inquiry_deadlines(remote, survey->exact_deadlines, group, deadlines_ms);
    for (size_t i = 0; i < group.count; i++) {
        remote_send(remote, "MEMORY USAGE %b", group.keys[i]->str, group.keys[i]->len);
        remote_send(remote, "TYPE %b", group.keys[i]->str, group.keys[i]->len);
    }
    for (size_t i = 0; i < group.count; i++) {
        const redisReply *reply = remote_read(remote);
        uint64_t bytes = reply && reply->type == REDIS_REPLY_INTEGER ? (uint64_t)MAX(reply->integer, 0) : 0;
        if (!(reply = remote_read(remote)) || deadlines_ms[i] == DEADLINE_KEY_GONE)
            continue;
        audit_add(survey->audit, &(struct audited_key){remote_slice(group.keys[i]),
                                                       reply->type == REDIS_REPLY_STATUS ? reply->str : "", survey->db,
                                                       bytes, deadlines_ms[i]});
    }
    survey->seen_keys += group.count;
    progress_update(&survey->progress,
                    survey->expected_keys ? (double)survey->seen_keys / (double)survey->expected_keys : -1,
                    survey->seen_keys);
}

static void walk_databases(struct survey *survey, const struct text *info, int64_t db) {
    if (db != AUDIT_ALL_DATABASES) {
        survey->db = (uint32_t)db;
        inquiry_scan(survey->remote, "*", GROUP_KEYS, audit_group, survey);
        return;
    }
    uint64_t keys;
    for (struct slice rest = text_slice(info);
         remote_is_going(survey->remote) && next_database(&rest, db, &survey->db, &keys);) {
        if (survey->db) {
            remote_send(survey->remote, "SELECT %u", survey->db);
            remote_expect(survey->remote, REDIS_REPLY_STATUS, "SELECT");
        }
        inquiry_scan(survey->remote, "*", GROUP_KEYS, audit_group, survey);
    }
}

bool survey_server(struct remote *remote, const struct text *info, int64_t db, int64_t observe_ms,
                   struct audit_report *report) {
    /* Only INFO says which databases there are. */
    db = info->length ? db : MAX(db, 0);
    struct traffic_sample samples[TRAFFIC_SAMPLES];
    struct audit_context context = {read_facts(info), samples, observe(remote, observe_ms, samples), .rules = NULL};
    void *block = malloc(audit_size());
    CHECK(block);
    struct survey survey = {remote, audit_start(block, inquiry_time_ms(remote), db, random_seed()),
                            .expected_keys = survey_key_count(info, db),
                            .progress = progress_start("Scanning", "keys")};
    survey.exact_deadlines = inquiry_has_exact_deadlines(remote);
    walk_databases(&survey, info, db);
    progress_clear(&survey.progress);
    if (remote_is_going(remote))
        audit_finish(survey.audit, inquiry_time_ms(remote), &context, report);
    free(block);
    return remote_is_going(remote);
}
