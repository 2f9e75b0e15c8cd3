/* Whether a user may make a request, and if not, why. */
#pragma once

#include "access/user.h"

/* Where selectors disagree, the reason that comes last here is told: that selector came nearest to allowing it. */
enum denial_reason {
    DENIED_NOTHING,
    DENIED_DATABASE,
    DENIED_COMMAND,
    DENIED_KEY,
    DENIED_CHANNEL,
    DENIED_LOGIN,
    DENIAL_REASON_COUNT
};

struct denial {
    enum denial_reason reason;
    struct slice object; /* the key, the channel, the database or the command's name */
    size_t argument;     /* where it stands in the request: 0 for the command, past the end if it is only implied */
};

/* For ASK_REQUEST and ASK_PREFIX. Numbers of databases that do not exist are left for the handler to refuse. */
struct denial judge_request(const struct user *user, const struct rights_question *request, uint32_t database_count);
/* Whether any request with this command could be allowed. */
struct denial judge_command(const struct user *user, const struct command *command);
/* By any of its selectors, whatever the command. */
bool judge_key(const struct user *user, uint32_t db, struct slice key, unsigned rights);
bool judge_channel(const struct user *user, struct slice channel, bool is_pattern);
/* Redis's message. The short one, which a client gets, names no key, channel or database. */
void denial_explain(const struct denial *denial, const struct user *user, bool is_short, struct text *to);
