#include "tool/inquiry.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"

enum {
    /* Keys that one SCAN looks at, however few of them a visitor takes at once. */
    SCAN_COUNT_MIN = 200
};

static bool is_array_of_strings(const redisReply *reply) {
    for (size_t i = 0; i < reply->elements; i++) {
        if (reply->element[i]->type != REDIS_REPLY_STRING)
            return false;
    }
    return reply->type == REDIS_REPLY_ARRAY;
}

void inquiry_scan(struct remote *remote, const char *pattern, size_t group_size, key_group_visitor *visit,
                  void *context) {
    uint64_t cursor = 0;
    do {
        remote_send(remote, "SCAN %llu MATCH %s COUNT %d", (unsigned long long)cursor, pattern,
                    (int)MAX(group_size, SCAN_COUNT_MIN));
        if (!remote_expect(remote, REDIS_REPLY_ARRAY, "SCAN"))
            return;
        redisReply *reply = remote_keep(remote);
        if (reply->elements != 2 || !number_parse_unsigned(remote_slice(reply->element[0]), &cursor) ||
            !is_array_of_strings(reply->element[1]))
            remote_fail(remote, "SCAN got an unexpected reply");
        for (size_t done = 0; remote_is_going(remote) && done < MAX(reply->element[1]->elements, 1);) {
            const redisReply *keys = reply->element[1];
            size_t count = MIN(keys->elements - done, group_size);
            visit(context, (struct key_group){count ? keys->element + done : NULL, count});
            done += group_size;
        }
        freeReplyObject(reply);
    } while (cursor && remote_is_going(remote));
}

/* COMMAND INFO would not tell whether this user may run it. */
bool inquiry_has_exact_deadlines(struct remote *remote) {
    remote_send(remote, "PEXPIRETIME %s", "");
    const redisReply *reply = remote_read(remote);
    return reply && reply->type == REDIS_REPLY_INTEGER;
}

/* Rounded up. */
static int64_t read_time_ms(struct remote *remote) {
    const redisReply *reply = remote_read(remote);
    int64_t seconds, microseconds;
    if (reply && reply->type == REDIS_REPLY_ARRAY && reply->elements == 2 &&
        number_parse_integer(remote_slice(reply->element[0]), &seconds) && seconds >= 0 && seconds <= UINT32_MAX &&
        number_parse_integer(remote_slice(reply->element[1]), &microseconds))
        return seconds * 1000 + microseconds / 1000 % 1000 + 1;
    return clock_wall_us() / 1000 + 1;
}

int64_t inquiry_time_ms(struct remote *remote) {
    remote_send(remote, "TIME");
    return read_time_ms(remote);
}

bool inquiry_deadlines(struct remote *remote, bool exact, struct key_group group, int64_t *deadlines_ms) {
    const char *command = exact ? "PEXPIRETIME" : "PTTL";
    for (size_t i = 0; i < group.count; i++)
        remote_send(remote, "%s %b", command, group.keys[i]->str, group.keys[i]->len);
    if (!exact)
        remote_send(remote, "TIME");
    for (size_t i = 0; i < group.count; i++) {
        const redisReply *reply = remote_expect(remote, REDIS_REPLY_INTEGER, command);
        deadlines_ms[i] = reply ? reply->integer : DEADLINE_KEY_GONE;
    }
    int64_t now_ms = exact ? 0 : read_time_ms(remote);
    for (size_t i = 0; i < group.count; i++) {
        if (deadlines_ms[i] >= 0)
            deadlines_ms[i] = MIN(deadlines_ms[i], INT64_MAX - now_ms) + now_ms;
    }
    return !remote->failed;
}

void inquiry_info(struct remote *remote, const char *section, struct text *info) {
    text_free(info);
    remote_send(remote, "INFO %s", section);
    const redisReply *reply = remote_read(remote);
    if (reply && reply->type == REDIS_REPLY_STRING)
        text_append(info, remote_slice(reply));
    else if (reply && slice_starts_with(remote_slice(reply), SLICE("NOAUTH")))
        remote_fail(remote, "the server wants a password (NOAUTH); give it with -a, --askpass or REDISCLI_AUTH");
}

struct slice info_field(const struct text *info, const char *name) {
    for (struct slice rest = text_slice(info); rest.length;) {
        struct slice line = slice_cut(&rest, '\n');
        if (slice_equal(slice_cut(&line, ':'), slice_of(name)))
            return slice_cut(&line, '\r');
    }
    return SLICE("");
}

uint64_t info_number(const struct text *info, const char *name) {
    struct slice value = info_field(info, name), first = slice_cut(&value, ',');
    if (memchr(first.data, '=', first.length))
        slice_cut(&first, '=');
    uint64_t number;
    return number_parse_unsigned(first, &number) ? number : 0;
}
