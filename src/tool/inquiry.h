/* Questions that every version of Redis, Valkey and Ebb can answer. */
#pragma once

#include "tool/remote.h"

enum {
    DEADLINE_NONE = -1,
    DEADLINE_KEY_GONE = -2,
    INQUIRY_KEYS_MAX = 10000
};

/* Some keys, as strings of a reply. */
struct key_group {
    redisReply *const *keys;
    size_t count;
};

typedef void key_group_visitor(void *context, struct key_group group);
/* SCANs the selected database to its end, or until the remote stops going. Groups have 1 to `group_size` keys, and
   `visit` also gets an empty one for each step that found none. */
void inquiry_scan(struct remote *remote, const char *pattern, size_t group_size, key_group_visitor *visit,
                  void *context);

/* Whether the server has PEXPIRETIME, which came with Redis 7. */
bool inquiry_has_exact_deadlines(struct remote *remote);
/* In Unix milliseconds, or one of the two constants. Unless `exact`, they may be a little late, but never early. */
bool inquiry_deadlines(struct remote *remote, bool exact, struct key_group group, int64_t *deadlines_ms);
/* The server's clock; this machine's if TIME is not allowed. */
int64_t inquiry_time_ms(struct remote *remote);

/* Replaces `info` by INFO's text, or by nothing where that is not allowed. */
void inquiry_info(struct remote *remote, const char *section, struct text *info);
/* A field's value, or an empty slice. */
struct slice info_field(const struct text *info, const char *name);
/* The number that the value starts with, after any "name="; 0 when there is none. */
uint64_t info_number(const struct text *info, const char *name);
