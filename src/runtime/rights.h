/*
 * What a client's user may do, for commands that reach keys which their key specifications do not name. All that a
 * row declares is checked by the gate at GATE_ACCESS, which also answers these questions. While there is no such gate
 * everyone may do everything. A script has its caller's rights; the log and a primary have all.
 */
#pragma once

#include "memory/buffer.h"
#include "runtime/admission.h"

enum key_right {
    RIGHT_ANY = 0, /* either of the two, which is enough to learn that a key exists */
    RIGHT_READ = 1 << 0,
    RIGHT_WRITE = 1 << 1,
};

#define RIGHTS_EVERY_DB UINT32_MAX

/* Whether anything is denied to it. Ask this once before a loop over many keys. */
bool rights_are_limited(const struct client *client);
bool rights_allow_key(const struct client *client, uint32_t db, struct slice key, unsigned rights);
/* Appends the patterns of the keys that it may learn of, as slices that last until a user is changed. It must be
 * limited. */
void rights_list_key_patterns(const struct client *client, uint32_t db, struct buffer *patterns);
/* Whether the gate would pass this request, which has the command's arity. */
bool rights_allow_request(const struct client *client, const struct command *command, const struct slice *argv,
                          size_t argc);
/* Whether this call may use every key that starts with `prefix`. */
bool rights_allow_prefix(const struct call *call, uint32_t db, struct slice prefix, unsigned rights);

/* These three reply to a refusal with NOPERM, and put it in ACL LOG. */
bool rights_require_key(struct call *call, uint32_t db, struct slice key, unsigned rights);
bool rights_require_prefix(struct call *call, uint32_t db, struct slice prefix, unsigned rights);
/* For a request of which only the name is known. */
bool rights_require_command(struct call *call);

/* The rest is for the gate's owner. */

struct rights_question {
    enum {
        ASK_EVERYTHING,
        ASK_KEY,
        ASK_COMMAND,
        ASK_REQUEST,
        ASK_PREFIX /* along with the request */
    } kind;
    const struct command *command;
    const struct slice *argv;
    size_t argc;
    uint32_t db;
    struct slice name;
    unsigned rights;
    struct call *to_refuse; /* or NULL */
};

struct authority {
    struct gate gate;
    bool (*allows)(struct authority *authority, const struct client *client, const struct rights_question *question);
    void (*list_key_patterns)(struct authority *authority, const struct client *client, uint32_t db,
                              struct buffer *patterns);
};
